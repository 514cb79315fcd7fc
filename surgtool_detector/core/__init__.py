"""Records, errors, geometry and drawing, which every other layer uses."""
