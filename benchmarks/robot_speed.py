"""What following a robot costs the node, and whether its memory grows.

    scripts/run python benchmarks/robot_speed.py [--seconds 15] [--minutes 60] [--lag 0.08]

The node's own stage hears two arms at 100 Hz over ROS, and fits in its own process. Each step is
timed straight after the model, in the thread's processor time, so that other load does not count.
"""

import argparse
import itertools
import time
from types import SimpleNamespace

import numpy as np
import psutil
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage

from surgtool_detector import Detector, Result
from surgtool_detector.inference.robot.camera import Camera
from surgtool_detector.inference.robot.robot import Robot
from surgtool_detector.ros.node.outputs import Answer, Outputs
from surgtool_detector.ros.node.robot import RobotStage
from surgtool_detector.ros.tools.domain import private_domain
from surgtool_detector.ros.tools.player import paced
from surgtool_detector.ros.tools.pose_player import ArmPublishers
from surgtool_detector.ros.tools.session import Inbox, background_node
from surgtool_detector.synthetic.robot import RobotScene

REGION = 0, 0, 640, 480


def latency(seconds, lag):
    scene, detector, rows = RobotScene(2, lag=lag), Detector(), []
    rgb, settings = scene.frame(0)[0], SimpleNamespace(arms=list(scene.arms), registration='')
    with private_domain(), background_node('stage') as node, background_node('robot') as other:
        outputs = Outputs(node, detector.info, print)
        outputs.enable(True)
        stage, robot = RobotStage(node, settings, outputs), ArmPublishers(other, settings.arms)
        transforms = Inbox(other, TFMessage, '/tf')
        for index in paced(range(round(seconds * scene.fps)), scene.fps):
            for arm, reading in scene.readings(index):
                robot.send(arm, reading._replace(time=1 + reading.time))
            result = Result(list(scene.detections(index).values()), np.zeros((2, 1, 1)))
            marks = [time.thread_time()]
            detector(rgb)
            marks.append(time.thread_time())
            stage.name(result, 1 + index / scene.fps, None, scene.size, REGION)
            marks.append(time.thread_time())
            stage.publish(Answer(Header(), rgb, result, lambda: True))
            marks.append(time.thread_time())
            stage.learn(rgb)
            if transforms.take_all():
                rows.append(1e3 * np.diff([*marks, time.thread_time()]))
        stage.close()
        outputs.close()
    steps = 'the model', 'naming, before the detections go out', 'poses and TF, after', 'the rest'
    print(f'{len(rows)} frames with poses; median and 99th centile:')
    for step, (median, most) in zip(steps, np.percentile(rows, (50, 99), axis=0).T, strict=True):
        print(f'{median:6.2f} {most:6.2f} ms  {step}')


def memory(minutes):
    """Play half a minute forwards and backwards, as fast as it goes."""
    scene, count = RobotScene(2, lag=0), 900
    clip = [
        (
            list(scene.detections(i).values()),
            [(n, a.reading(i / 30)) for n, a in scene.arms.items()],
        )
        for i in range(count)
    ]
    robot, camera, sizes, posed = Robot(list(scene.arms)), Camera.uncalibrated(REGION), [], 0
    frames, rgb = round(minutes * 60 * scene.fps), scene.background(0)[::2, ::2].copy()
    for index, (found, readings) in zip(range(frames), itertools.cycle(clip + clip[::-1])):
        stamp = 1 + index / scene.fps
        for arm, reading in readings:
            robot.add_pose(arm, reading._replace(time=stamp))
        robot.name(found, stamp, camera)
        posed += len(robot.correct())
        robot.watch(rgb)
        robot.learn()
        if (index + 1) % (frames // 6) == 0:
            sizes.append(psutil.Process().memory_info().rss / 2**20)
    print(f'MB after each sixth of {minutes:g} minutes:', *(f'{size:.1f}' for size in sizes))
    print(f'{posed / frames / len(scene.arms):.1%} of the poses were given')


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--seconds', type=float, default=15)
    parser.add_argument('--minutes', type=float, default=60)
    parser.add_argument('--lag', type=float, default=0.08, help='Of the pictures, in seconds.')
    options = parser.parse_args()
    if options.seconds:
        latency(options.seconds, options.lag)
    if options.minutes:
        memory(options.minutes)
