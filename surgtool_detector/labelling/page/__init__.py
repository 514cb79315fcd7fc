"""The page of `surgtool label`."""
