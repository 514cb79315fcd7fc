"""Reading and writing video files, through PyAV. Nothing else in the package imports it."""
