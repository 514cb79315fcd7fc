"""Makes rclpy's messages from the fields that `messages/` works out."""

from functools import cache
from importlib import import_module
from typing import Any

from cv_bridge import CvBridge
from sensor_msgs.msg import Image
from std_msgs.msg import Header

_BRIDGE = CvBridge()


@cache
def message_type(name: str) -> Any:
    """The class for a name such as `vision_msgs/msg/Point2D`."""
    package, _, kind = name.rpartition('/')
    return getattr(import_module(package.replace('/', '.')), kind)


def image_message(pixels: Any, encoding: str, header: Header) -> Image:
    message = _BRIDGE.cv2_to_imgmsg(pixels, encoding)
    message.header = header
    return message
