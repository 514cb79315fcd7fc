"""Training. `run.train` is the way in; it needs no ROS."""
