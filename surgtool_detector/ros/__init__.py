"""The node, the player and what drives them: the only code that imports ROS."""
