"""Ways to vary a training picture, with its targets following."""
