"""Reading and writing rosbag2, with no ROS installed."""
