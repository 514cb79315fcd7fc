"""Pixels and detections to and from message fields, for the node and for bags alike.

Nothing here imports ROS: a message is any object with the right fields.
"""
