"""The node with a robot, over rclpy."""

import json
import math
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
import yaml
from ament_index_python import get_package_share_path
from diagnostic_msgs.msg import DiagnosticStatus
from geometry_msgs.msg import PointStamped, PoseStamped, PoseWithCovarianceStamped
from robots import Rig
from ros_bench import Bench, launched, node_in_process, node_in_thread, until
from sensor_msgs.msg import Image
from tf2_msgs.msg import TFMessage

from surgtool_detector.data.bags.types import typestore
from surgtool_detector.data.messages.detections import read_position, stamp_ns
from surgtool_detector.inference.robot.files import Saved, as_json
from surgtool_detector.ros.tools.player import Player
from surgtool_detector.ros.tools.pose_player import ArmPublishers
from surgtool_detector.ros.tools.program import Program
from surgtool_detector.ros.tools.session import Inbox, background_node
from surgtool_detector.synthetic.robot import RobotScene

pytestmark = pytest.mark.slow

ARMS = ['PSM1', 'PSM2']


class Show:
    """Sends a scene's poses and frames, each frame once the one before is answered."""

    def __init__(self, bench, scene, right=None):
        self.bench, self.scene, self.index = bench, scene, 0
        self.right = right and Player(bench.node, f'{bench.namespace}/{right}')
        self.robot = ArmPublishers(bench.node, ARMS)
        bench.connect()
        until(lambda: not right or self.right.publisher.get_subscription_count())

    def step(self, spoil=lambda reading: reading):
        self.index += 1
        for arm, reading in self.scene.readings(self.index):
            self.robot.send(arm, spoil(reading._replace(time=2e9 + reading.time)))
        stamp = 2 * 10**18 + round(self.index / self.scene.fps * 1e9)
        if self.right:
            self.bench.send(self.scene.frame(self.index, 1)[0], stamp, self.right)
        return self.bench.detect(self.scene.frame(self.index)[0], stamp)


@pytest.fixture(scope='module')
def registration(tmp_path_factory):
    rig = Rig(RobotScene(2))
    rig.run(10)
    fits = {name: arm.registration for name, arm in rig.robot.arms.items()}
    path = tmp_path_factory.mktemp('robot') / 'registration.json'
    path.write_text(json.dumps(as_json(Saved(rig.camera, fits), dict.fromkeys(fits, ''))))
    return path


def test_the_node_starts_from_a_file_publishes_poses_and_reports_bad_ones(registration):
    scene = RobotScene(2)
    with node_in_thread(arms=ARMS, registration=registration) as bench:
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


def eyes(folder):
    RobotScene(2).write(folder, 0, eyes=2)
    return {f'{eye}_calibration': folder / f'{eye}.yaml' for eye in ('left', 'right')}


def test_the_stereo_node_gives_poses_and_points_under_the_arms_names(registration, tmp_path):
    scene, given = RobotScene(2), {'arms': ARMS, 'registration': registration, **eyes(tmp_path)}
    with node_in_thread('left/image', stereo=True, **given) as bench:
        poses = bench.inbox(PoseWithCovarianceStamped, 'instruments/poses/PSM2')
        points = bench.inbox(PointStamped, 'instruments/points/PSM2')
        show = Show(bench, scene, 'right/image')
        pose = until(lambda: (show.step(), poses.take())[1]).message
        point = until(lambda: (show.step(), points.take())[1]).message
    hinge = scene.skeleton('PSM2', stamp_ns(pose.header) / 1e9 - 2e9).hinge
    tip = scene.skeleton('PSM2', stamp_ns(point.header) / 1e9 - 2e9 - scene.lag).tip
    assert math.dist(read_position(pose.pose).xyz, hinge) < 0.005
    assert math.dist((point.point.x, point.point.y, point.point.z), tip) < 0.008


@pytest.mark.skipif(not find_spec('launch_ros'), reason='launch_ros has no wheel')
@pytest.mark.parametrize('stereo', [False, True])
def test_the_launch_files_follow_arms(registration, tmp_path, stereo):
    files = eyes(tmp_path)
    given = {'namespace': 'rig', 'max_age': 0, 'arms': '[PSM1,PSM2]', 'registration': registration}
    if stereo:
        given |= {'left': '/rig/eye', 'right': '/rig/other', **files}
    else:
        given |= {'image': '/rig/eye', 'calibration': files['left_calibration']}
    file = 'stereo.launch.py' if stereo else 'detector.launch.py'
    with launched('surgtool_detector', file, *(f'{k}:={v}' for k, v in given.items())) as (_, node):
        bench = Bench(node, '/rig', 'eye')
        show = Show(bench, RobotScene(2), 'other' if stereo else None)
        assert bench.status('PSM2', lambda s: s.message == 'registered', show.step)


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


def test_the_node_loads_no_library_that_it_has_no_use_for():
    nodes = 'import sys, surgtool_detector.ros.node.node, surgtool_detector.ros.node.robot'
    loaded = subprocess.check_output([sys.executable, '-c', f'{nodes}; print(*sys.modules)'])
    assert not {'scipy', 'av', 'torch', 'rosbags', 'matplotlib'} & set(loaded.decode().split())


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
