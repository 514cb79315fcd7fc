"""Follows one instrument's tip, as a controller would: python3 follow_tip.py [ID]"""

import sys
import time

import rclpy
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from rclpy.utilities import remove_ros_args
from vision_msgs.msg import Detection2DArray

TIMEOUT = 0.2  # seconds


class TipFollower(Node):
    def __init__(self, instrument):
        super().__init__('tip_follower')
        self.instrument = instrument
        self.last_seen = None
        # Depth 1: a controller wants the newest answer, never a queue of old ones.
        self.create_subscription(Detection2DArray, 'instruments/tips', self.on_tips, 1)
        self.create_timer(TIMEOUT / 4, self.on_timer)

    def on_tips(self, tips):
        tip = next((each for each in tips.detections if each.id == self.instrument), None)
        if tip is None:
            self.hold('its tip is not seen')
            return
        self.last_seen = time.monotonic()
        point = tip.bbox.center.position
        print(f'{self.instrument} tip at ({point.x:.1f}, {point.y:.1f})', flush=True)

    def on_timer(self):
        # When the camera or the model stops, so do the messages: silence means "don't know".
        if self.last_seen is not None and time.monotonic() - self.last_seen > TIMEOUT:
            self.hold('no answer')

    def hold(self, reason):
        if self.last_seen is not None:
            print(f'holding still: {reason}', flush=True)
        self.last_seen = None


if __name__ == '__main__':
    rclpy.init()
    names = remove_ros_args(sys.argv)[1:]
    try:  # noqa: SIM105
        rclpy.spin(TipFollower(names[0] if names else 'left'))
    except (KeyboardInterrupt, ExternalShutdownException):
        pass
