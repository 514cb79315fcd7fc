"""The programs that the ROS benchmarks start: python ros_nodes.py NAME [ARGUMENT...]"""

import atexit
import itertools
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

    from surgtool_detector.ros.transport import NODE_PROFILE, prepare_for_large_frames

    prepare_for_large_frames(NODE_PROFILE)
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


def faulty_camera():
    """Sends COUNT good frames at 30 Hz, and a bad one each second: faulty_camera QOS COUNT"""
    from sensor_msgs.msg import Image

    from surgtool_detector.evaluation.timing import sample_frames
    from surgtool_detector.ros.tools.player import Player, paced
    from surgtool_detector.ros.tools.session import background_node

    frames = sample_frames((640, 480))
    short = Image(height=2, width=2, step=6, encoding='rgb8', data=bytes(11))
    depth = Image(height=2, width=2, step=8, encoding='32FC1', data=bytes(16))
    bad = itertools.cycle([Image(), short, depth])
    with background_node('camera') as node:
        player = Player(node, 'image', reliable=sys.argv[2] == 'reliable')
        good = itertools.cycle([player.message(frame) for frame in frames])
        for number in paced(range(int(sys.argv[3])), 30):
            player.send(next(good), 'good')
            if number % 30 == 15:
                time.sleep(1 / 60)
                player.send(next(bad), 'bad')
        player.flush()


def robot():
    """Two still arms at 100 Hz, and a reader of the keypoints, the heatmaps, the poses and TF."""
    from geometry_msgs.msg import PoseWithCovarianceStamped
    from sensor_msgs.msg import Image
    from tf2_msgs.msg import TFMessage
    from vision_msgs.msg import Detection2DArray

    from surgtool_detector.data.messages import topics
    from surgtool_detector.ros.tools.player import paced
    from surgtool_detector.ros.tools.pose_player import ArmPublishers
    from surgtool_detector.ros.tools.program import ending_on_sigterm
    from surgtool_detector.ros.tools.session import background_node

    readings, poses = {name: arm.reading(0) for name, arm in still_robot().arms.items()}, []
    atexit.register(lambda: print(len(poses)))
    with ending_on_sigterm(), background_node('robot') as node:
        others = {topics.KEYPOINTS_TOPIC: Detection2DArray, topics.TF_TOPIC: TFMessage}
        others |= dict.fromkeys(topics.heatmap_topics(('left', 'right')), Image)
        for topic, kind in others.items():
            node.create_subscription(kind, topic, lambda _: None, 1, raw=True)
        for arm in readings:
            topic = f'{topics.POSES_TOPIC}/{arm}'
            node.create_subscription(PoseWithCovarianceStamped, topic, poses.append, 1, raw=True)
        arms = ArmPublishers(node, list(readings))
        for _ in paced(itertools.count(), 100):
            for arm, reading in readings.items():
                arms.send(arm, reading._replace(time=time.time()))


def still_robot():
    """A generated robot that stands where it is six seconds into its motion."""
    from surgtool_detector.synthetic.robot import RobotScene

    scene = RobotScene(2)
    for arm in scene.arms.values():
        arm.motors = lambda _, rest=arm.motors(6): rest  # noqa: B008
    return scene


if __name__ == '__main__':
    programs = {
        'echo': echo,
        'timed': real,
        'slow': lambda: real(0.2),
        'faulty_camera': faulty_camera,
        'robot': robot,
    }
    programs[sys.argv[1]]()
