"""Follows one instrument's tip, as a controller would: python3 follow_tip.py [ID]"""

import sys
import time

import rclpy
from rclpy.clock import Clock, ClockType
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from rclpy.time import Time
from rclpy.utilities import remove_ros_args
from vision_msgs.msg import Detection2DArray

MAX_AGE = 0.2  # Seconds from the camera's stamp. Both machines' clocks must be synchronised.


class TipFollower(Node):
    def __init__(self, instrument):
        super().__init__('tip_follower')
        self.instrument = instrument
        self.valid_until = None
        self.reason = None
        # Depth 1: a controller wants the newest answer, never a queue of old ones.
        self.create_subscription(Detection2DArray, 'instruments/tips', self.on_tips, 1)
        # On the steady clock, so that it also fires while simulated time stands still.
        steady = Clock(clock_type=ClockType.STEADY_TIME)
        self.create_timer(MAX_AGE / 10, self.on_timer, clock=steady)

    def on_tips(self, tips):
        age = (self.get_clock().now() - Time.from_msg(tips.header.stamp)).nanoseconds / 1e9
        # By id, never by place in the array: other instruments come and go.
        tip = next((each for each in tips.detections if each.id == self.instrument), None)
        if abs(age) > MAX_AGE:
            self.hold('the answer is too old, or stamped by another clock')
        elif tip is None:
            self.hold('its tip is not seen')
        else:
            self.valid_until, self.reason = time.monotonic() + MAX_AGE - max(age, 0), None
            point = tip.bbox.center.position
            print(f'{self.instrument} tip at ({point.x:.1f}, {point.y:.1f})', flush=True)

    def on_timer(self):
        # When the camera stops, freezes or lags, the messages stop: silence means "don't know".
        if self.valid_until is not None and time.monotonic() > self.valid_until:
            self.hold('no answer')

    def hold(self, reason):
        if reason != self.reason:
            print(f'holding still: {reason}', flush=True)
        self.valid_until, self.reason = None, reason


if __name__ == '__main__':
    rclpy.init()
    names = remove_ros_args(sys.argv)[1:]
    try:  # noqa: SIM105
        rclpy.spin(TipFollower(names[0] if names else 'left'))
    except (KeyboardInterrupt, ExternalShutdownException):
        pass
