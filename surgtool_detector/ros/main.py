"""The nodes' executables: start-up, signals and exit."""

import os
import signal
import sys
import threading

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.ros.dependencies import explain, require_ros
from surgtool_detector.ros.transport import NODE_PROFILE, prepare_for_large_frames


def stereo_node() -> None:
    detector_node(stereo=True)


def detector_node(stereo: bool = False) -> None:
    """Spin the node until SIGINT or SIGTERM."""
    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.set())
    try:
        require_ros()
        status = _spin(stopping, stereo)
    except (SurgtoolError, ImportError) as error:
        print(f'surgtool_detector: {explain(error)}', file=sys.stderr)
        status = 1
    if threading.active_count() > 1:
        # A thread that is still inside the model would crash the interpreter's own exit.
        sys.stdout.flush()
        os._exit(status)
    sys.exit(status)


def _spin(stopping: threading.Event, stereo: bool) -> int:
    import rclpy
    from rclpy.executors import SingleThreadedExecutor
    from rclpy.signals import SignalHandlerOptions

    from surgtool_detector.ros.node.node import DetectorNode

    prepare_for_large_frames(NODE_PROFILE)
    try:
        # rclpy's handlers would end the context under the model's thread, mid-publish.
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        raise SurgtoolError(f'ROS did not start: {error}') from error
    try:
        node = DetectorNode(stopping, stereo)
        try:
            if not node.autostart() and not stopping.is_set():
                return 1
            executor = SingleThreadedExecutor()
            executor.add_node(node)
            while not stopping.is_set():
                executor.spin_once(timeout_sec=0.25)  # A signal is seen only between waits.
            return 0
        finally:
            node.destroy_node()
    finally:
        rclpy.shutdown()


if __name__ == '__main__':
    detector_node()
