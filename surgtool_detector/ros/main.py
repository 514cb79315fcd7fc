"""The nodes' executables: start-up, signals and exit."""

import os
import signal
import sys
import threading
from importlib import import_module

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.ros.dependencies import explain, require_ros
from surgtool_detector.ros.transport import prepare_for_large_frames


def detector_node() -> None:
    run('surgtool_detector.ros.node.node:DetectorNode')


def stereo_node() -> None:
    run('surgtool_detector.ros.node.stereo_node:StereoNode')


def run(node_class: str) -> None:
    """Spin a node until SIGINT or SIGTERM. Its class comes by name, since importing it can fail."""
    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.set())
    try:
        require_ros()
        status = _spin(node_class, stopping)
    except (SurgtoolError, ImportError) as error:
        print(f'surgtool_detector: {explain(error)}', file=sys.stderr)
        status = 1
    if threading.active_count() > 1:
        # A thread that is still inside the model would crash the interpreter's own exit.
        sys.stdout.flush()
        os._exit(status)
    sys.exit(status)


def _spin(node_class: str, stopping: threading.Event) -> int:
    import rclpy
    from rclpy.executors import SingleThreadedExecutor
    from rclpy.signals import SignalHandlerOptions

    module, name = node_class.split(':')
    make_node = getattr(import_module(module), name)
    prepare_for_large_frames()
    try:
        # rclpy's handlers would end the context under the model's thread, mid-publish.
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        raise SurgtoolError(f'ROS did not start: {error}') from error
    try:
        node = make_node(stopping)
        try:
            if not node.autostart() and not stopping.is_set():
                return 1
            executor = SingleThreadedExecutor()
            executor.add_node(node)
            # The node's timers end each wait within a second, and then a signal is seen.
            while not stopping.is_set():
                executor.spin_once()
            return 0
        finally:
            node.destroy_node()
    finally:
        rclpy.shutdown()


if __name__ == '__main__':
    detector_node()
