"""Nodes that the ROS benchmarks start: python ros_nodes.py echo | timed | slow [--ros-args ...]"""

import atexit
import json
import sys
import time

from surgtool_detector.ros.main import detector_node


def echo():
    """The least that a node can do: an empty array for each frame, with our transport settings."""
    import rclpy
    from rclpy.executors import ExternalShutdownException
    from sensor_msgs.msg import Image
    from vision_msgs.msg import Detection2DArray

    from surgtool_detector.ros.transport import prepare_for_large_frames

    prepare_for_large_frames()
    rclpy.init()
    node = rclpy.create_node('echo')
    out = node.create_publisher(Detection2DArray, 'instruments/detections', 1)
    node.create_subscription(
        Image, 'image', lambda image: out.publish(Detection2DArray(header=image.header)), 1
    )
    try:
        rclpy.spin(node)
    except (KeyboardInterrupt, ExternalShutdownException):
        node.destroy_node()


def real(extra_seconds=0.0):
    """The real node. As it ends, it prints each frame's stamp and milliseconds in `Detector`."""
    from surgtool_detector import Detector

    detect, times = Detector.__call__, []

    def timed(detector, rgb, stamp):
        began = time.perf_counter()
        result = detect(detector, rgb, stamp)
        if extra_seconds:
            time.sleep(max(0, began + extra_seconds - time.perf_counter()))
        times.append((stamp, 1e3 * (time.perf_counter() - began)))
        return result

    Detector.__call__ = timed
    atexit.register(lambda: print(json.dumps(times)))
    detector_node()


if __name__ == '__main__':
    {'echo': echo, 'timed': real, 'slow': lambda: real(0.2)}[sys.argv[1]]()
