"""The node with a robot, over rclpy."""

import json
import math
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from ament_index_python import get_package_share_path
from diagnostic_msgs.msg import DiagnosticStatus
from geometry_msgs.msg import PoseStamped, PoseWithCovarianceStamped
from robots import Rig
from ros_bench import node_in_process, node_in_thread, until
from sensor_msgs.msg import Image
from tf2_msgs.msg import TFMessage

from surgtool_detector.data.bags.types import typestore
from surgtool_detector.data.messages.detections import read_position, stamp_ns
from surgtool_detector.inference.robot.files import Saved, as_json
from surgtool_detector.ros.tools.pose_player import ArmPublishers
from surgtool_detector.ros.tools.program import Program
from surgtool_detector.ros.tools.session import Inbox, background_node
from surgtool_detector.synthetic.robot import RobotScene

pytestmark = pytest.mark.slow

ARMS = ['PSM1', 'PSM2']


class Show:
    """Sends a scene's poses and frames, each frame once the one before is answered."""

    def __init__(self, bench, scene):
        self.bench, self.scene, self.index = bench, scene, 0
        self.robot = ArmPublishers(bench.node, ARMS)
        bench.connect()

    def step(self, spoil=lambda reading: reading):
        self.index += 1
        for arm, reading in self.scene.readings(self.index):
            self.robot.send(arm, spoil(reading._replace(time=2e9 + reading.time)))
        stamp = 2 * 10**18 + round(self.index / self.scene.fps * 1e9)
        return self.bench.detect(self.scene.frame(self.index)[0], stamp)


def test_the_node_starts_from_a_file_publishes_poses_and_reports_bad_ones(tmp_path):
    rig = Rig(scene := RobotScene(2))
    rig.run(10)
    fits = {name: arm.registration for name, arm in rig.robot.arms.items()}
    path = tmp_path / 'registration.json'
    path.write_text(json.dumps(as_json(Saved(rig.camera, fits), dict.fromkeys(fits, ''))))
    with node_in_thread(arms=ARMS, registration=path) as bench:
        poses = bench.inbox(PoseWithCovarianceStamped, 'instruments/poses/PSM2')
        tf, show = Inbox(bench.node, TFMessage, '/tf'), Show(bench, scene)
        pose = until(lambda: (show.step(), poses.take())[1]).message
        links = until(lambda: (show.step(), tf.take())[1]).message.transforms
        truth = scene.skeleton('PSM2', stamp_ns(pose.header) / 1e9 - 2e9).hinge
        assert math.dist(read_position(pose.pose).xyz, truth) < 0.008
        assert links[2].header.frame_id == links[0].child_frame_id.replace('_registered', '')
        assert until(lambda: 'PSM2' in [each.id for each in show.step()])
        assert bench.status('PSM2', lambda s: s.message == 'registered', show.step).values

        def unhomed():
            return show.step(lambda reading: reading._replace(time=0))

        status = bench.status('PSM2', lambda s: 'stamp is 0' in s.message, unhomed)
        assert status.level == DiagnosticStatus.ERROR
        poses.take_all()
        assert any(unhomed() for _ in range(5)) and not poses.take(0.2)


@pytest.mark.parametrize(
    ('parameters', 'words'),
    [
        ({'arms': ARMS, 'rename': 'left=PSM2'}, 'named by its motion alone'),
        ({'arms': ARMS, 'registration': 'absent.json'}, 'no such file'),
    ],
)
def test_settings_that_cannot_work_end_the_node_with_a_reason(parameters, words):
    with node_in_process(**parameters) as bench:
        assert bench.program.process.wait(90) and words in bench.program.output


def test_play_sends_poses_on_the_frames_clock(tmp_path):
    (scene := RobotScene(2, size=(160, 120))).write(tmp_path, 1)
    play = '-m', 'surgtool_detector', 'play', str(tmp_path / 'left.mp4'), '--loop', '--kinematics'
    with background_node('listener') as node, Program(*play, str(tmp_path / 'kinematics.csv')):
        frames = Inbox(node, Image, '/endoscope/image_raw')
        pose = Inbox(node, PoseStamped, '/PSM2/measured_cp').take(90).message
        frame = frames.find(lambda header: stamp_ns(header) >= stamp_ns(pose.header), 90).message
    assert pose.header.frame_id == 'PSM2_base'
    assert stamp_ns(frame.header) - stamp_ns(pose.header) < 5e9
    path = [reading.position for i in range(31) for a, reading in scene.readings(i) if a == 'PSM2']
    at = pose.pose.position
    assert min(math.dist((at.x, at.y, at.z), each) for each in path) < 1e-5


def test_the_example_servoes_to_its_pixel():
    example = Path(__file__).parents[2] / 'examples/servo_to_pixel.py'
    ended = subprocess.run([sys.executable, example], capture_output=True, text=True, timeout=600)
    assert ended.returncode == 0, ended.stderr
    assert float(ended.stdout.split()[-3]) < 15


def test_tf_messages_have_the_real_type():
    description = get_package_share_path('tf2_msgs') / 'msg/TFMessage.json'
    if not description.exists():
        pytest.skip('this release of ROS has no type hashes')
    found = yaml.safe_load(description.read_text())['type_hashes'][0]['hash_string']
    assert found == typestore().hash_rihs01('tf2_msgs/msg/TFMessage')
