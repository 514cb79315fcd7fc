"""The stereo node, over rclpy."""

import itertools
import runpy
import signal
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import yaml
from diagnostic_msgs.msg import DiagnosticStatus
from geometry_msgs.msg import PointStamped
from rclpy.qos import DurabilityPolicy, QoSProfile
from ros_bench import Bench, launched, node_in_process, node_in_thread, until, values
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import CameraInfo
from std_srvs.srv import Trigger
from stereo_pairs import assert_near, calibrations, camera_info, pair, scene
from vision_msgs.msg import Detection2DArray
from visualization_msgs.msg import Marker, MarkerArray

from surgtool_detector import StereoDetector
from surgtool_detector.core.records import REGION_95
from surgtool_detector.data.messages.detections import make_header, read_detections
from surgtool_detector.ros.conversions import message_type
from surgtool_detector.ros.node.parameters import STEREO_SPECS
from surgtool_detector.ros.tools.player import Player
from surgtool_detector.ros.tools.program import ros_arguments

pytestmark = pytest.mark.slow

PERIOD, SKEW = 33_000_000, 3_000_000
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class Endoscope:
    """Both eyes and their calibrations, for a bench whose own camera is the left eye."""

    def __init__(self, bench, right='right/image', info_qos=1, rectified=False):
        self.bench, self._rectified = bench, rectified
        self.right = Player(bench.node, f'{bench.namespace}/{right}')
        self.next_stamp = itertools.count(PERIOD, PERIOD).__next__
        self.infos = [
            bench.node.create_publisher(
                CameraInfo, f'{topic.rpartition("/")[0]}/camera_info', info_qos
            )
            for topic in (bench.topic, self.right.publisher.topic_name)
        ]

    def calibrate(self, eyes):
        header = make_header(0, '', message_type)
        for publisher, eye in zip(self.infos, eyes, strict=True):
            publisher.publish(camera_info(eye, header, message_type))

    def send(self, hidden=(), eyes=2):
        """Publish a pair, or its left frame alone, and return that one's `frame_id`."""
        left, right, _ = pair(0, hidden, self._rectified)
        stamp = self.next_stamp()
        frame_id = self.bench.send(left, stamp)
        if eyes == 2:
            self.bench.send(right, stamp + SKEW, self.right)
        return frame_id

    def until(self, wanted, *inboxes, eyes=None):
        """Send until the boxes are `wanted` and `inboxes` answer too. Return those answers."""
        waits = itertools.count(0.2, 0.1)

        def answers():
            if eyes:
                self.calibrate(eyes)
            frame_id, wait = self.send(), next(waits)
            heard = [self.bench.answer(frame_id, each, wait) for each in (None, *inboxes)]
            return None not in heard and wanted(heard[0]) and heard

        return until(answers)


def xyz(point):
    return [point.x, point.y, point.z]


def places(boxes):
    """The positions by id. A pose without one must be NaN all through."""
    found = {}
    for each in boxes.detections:
        pose = each.results[0].pose
        if not np.isnan([*xyz(pose.pose.position), *pose.covariance]).all():
            found[each.id] = xyz(pose.pose.position)
    return found


def both(boxes):
    return len(places(boxes)) == 2


def neither(boxes):
    return len(boxes.detections) == 2 and not places(boxes)


def stereo_node(**parameters):
    return node_in_thread('left/image', stereo=True, **parameters)


@pytest.fixture(scope='module')
def endoscope():
    """A left frame waits for as long as the machine takes to bring its partner."""
    with stereo_node(max_wait=600) as bench:
        yield Endoscope(bench)


def test_a_pair_gives_poses_points_and_markers(endoscope):
    bench = endoscope.bench
    markers = bench.inbox(MarkerArray, 'instruments/markers')
    inbox = bench.inbox(PointStamped, 'instruments/points/left')
    boxes, point = endoscope.until(both, inbox, eyes=calibrations())
    assert_near(places(boxes), pair().tips)
    assert (point.header, xyz(point.point)) == (boxes.header, places(boxes)['left'])

    until(lambda: bench.answer(endoscope.send()) and markers.take(0.2))
    boxes = bench.answer(endoscope.send())
    shown = until(markers.take).message.markers
    while shown[0].header != boxes.header:
        shown = until(markers.take).message.markers
    assert shown[0].action == Marker.DELETEALL
    name = boxes.detections[0].id
    region, label = (each for each in shown if each.ns == name)
    assert (region.type, label.type, label.text) == (Marker.SPHERE, Marker.TEXT_VIEW_FACING, name)
    assert xyz(region.pose.position) == places(boxes)[name]
    turn = region.pose.orientation
    axes = Rotation.from_quat([*xyz(turn), turn.w]).as_matrix() * xyz(region.scale) / 2
    covariance = boxes.detections[0].results[0].pose.covariance.reshape(6, 6)
    assert axes @ axes.T == pytest.approx(REGION_95 * covariance[:3, :3], abs=1e-12)
    assert covariance.diagonal()[3:].min() > 1000


def test_each_keypoint_has_its_own_position_in_metres(endoscope):
    inbox = endoscope.bench.inbox(Detection2DArray, 'instruments/keypoints')
    boxes, keypoints = endoscope.until(both, inbox, eyes=calibrations())
    for each in read_detections(boxes, keypoints=keypoints):
        assert each.positions.keys() == each.keypoints.keys() >= {'tip'}
        assert list(each.position.xyz) == places(boxes)[each.id]
        if hinge := each.positions.get('hinge'):
            assert 0.003 < np.linalg.norm(np.subtract(hinge.xyz, each.position.xyz)) < 0.03
        assert all(np.linalg.eigvalsh(p.covariance).min() > 0 for p in each.positions.values())


def test_with_eyes_3_ms_apart_a_dropped_right_frame_costs_only_its_own_pair(endoscope):
    bench = endoscope.bench
    endoscope.until(both, eyes=calibrations())
    left, right, tips = pair()
    alone = endoscope.send(eyes=1)
    # The next right frame, 36 ms on, shows that the partner is not coming.
    stamp = endoscope.next_stamp()
    bench.send(right, stamp + SKEW, endoscope.right)
    assert neither(bench.answer(alone))
    assert_near(places(bench.answer(bench.send(left, stamp))), tips)
    # Each right frame lacks another instrument, so a shift would show.
    for hidden, shown in (('left', 'right'), ('right', 'left')):
        assert_near(places(bench.answer(endoscope.send(hidden=(hidden,)))), {shown: tips[shown]})


def test_an_instrument_in_one_eye_gets_no_point_and_a_diagnostic(endoscope):
    bench = endoscope.bench
    inbox = bench.inbox(PointStamped, 'instruments/points/left')
    endoscope.until(both, inbox, eyes=calibrations())
    boxes = bench.answer(endoscope.send(hidden=('left',)))
    assert (len(boxes.detections), list(places(boxes))) == (2, ['right'])
    following = endoscope.send()
    assert until(inbox.take).message.header.frame_id == following
    bench.status('stereo', lambda status: 'left: the right eye does not see' in status.message)


@pytest.mark.parametrize(
    ('change', 'words'),
    [
        ({'k': (0,) * 9, 'p': (0,) * 12, 'r': (0,) * 9, 'd': ()}, 'all zeros'),
        ({'size': (320, 240)}, 'is for 320x240, but the picture is 640x480'),
    ],
)
def test_a_useless_calibration_ends_the_positions_but_not_the_boxes(endoscope, change, words):
    endoscope.until(both, eyes=calibrations())
    endoscope.until(neither, eyes=[replace(each, **change) for each in calibrations()])
    status = endoscope.bench.status('stereo', lambda status: words in status.message)
    assert status.level == DiagnosticStatus.ERROR


def test_without_a_calibration_and_then_without_a_right_eye_the_boxes_go_on():
    with stereo_node(max_wait=0.5, rename='left=PSM2') as bench:
        endoscope = Endoscope(bench)
        endoscope.until(neither)
        bench.status('stereo', lambda s: f'no calibration on {bench.namespace}/left/' in s.message)
        endoscope.until(
            both, bench.inbox(PointStamped, 'instruments/points/PSM2'), eyes=calibrations()
        )
        for _ in range(5):
            assert neither(bench.answer(endoscope.send(eyes=1)))
        status = bench.status('stereo', lambda status: 'had no right frame' in status.message)
        assert int(values(status)['unpaired']) > 0
        endoscope.until(both)
        assert all(map(bench.change, ('deactivate', 'cleanup', 'configure', 'activate')))
        endoscope.until(both, eyes=calibrations())


@pytest.fixture
def files(tmp_path):
    paths = {f'{eye}_calibration': tmp_path / f'{eye}.yaml' for eye in ('left', 'right')}
    for path, fields in zip(paths.values(), scene().calibrations, strict=True):
        path.write_text(yaml.safe_dump(fields))
    return paths


def test_calibration_files_overrule_a_placeholder_on_camera_info(files):
    with stereo_node(max_wait=600, **files) as bench:
        placeholders = [replace(each, size=(320, 240)) for each in calibrations()]
        (boxes,) = Endoscope(bench).until(both, eyes=placeholders)
        assert_near(places(boxes), pair().tips)


def test_one_calibration_file_alone_is_refused(files):
    with stereo_node(autostart=False, left_calibration=files['left_calibration']) as bench:
        assert not bench.change('configure')
        assert bench.status('model', lambda status: 'give both' in status.message)


def test_a_side_by_side_topic_gives_positions_in_a_frame_that_tf2_takes(files):
    with stereo_node(**files) as bench:
        inbox, picture = bench.inbox(PointStamped, 'instruments/points/left'), np.hstack(pair()[:2])
        bench.connect(inbox, picture=picture)
        bench.camera.send(bench.camera.message(picture), '/rig/left_frame')
        assert_near(places(bench.answer('rig/left_frame')), pair().tips)
        assert bench.answer('rig/left_frame', inbox)


def test_a_reset_reaches_the_stereo_detector_and_voids_a_waiting_frame(endoscope, monkeypatch):
    bench, resets, reset = endoscope.bench, [], StereoDetector.reset
    monkeypatch.setattr(StereoDetector, 'reset', lambda self: resets.append(reset(self)))
    endoscope.until(both, eyes=calibrations())
    (left, right, _), stamp = pair(), endoscope.next_stamp()
    waiting = bench.send(left, stamp)
    assert bench.call(Trigger, 'instruments/reset').success
    bench.send(right, stamp, endoscope.right)
    assert bench.answer(waiting, timeout=0.5) is None
    assert endoscope.until(both) and len(resets) == 1


def test_the_executable_finds_a_latched_calibration_beside_rectified_topics():
    remaps = ['left/image:=rig/left/image_rect', 'right/image:=rig/right/image_rect']
    python = '-c', 'from surgtool_detector.ros.main import stereo_node; stereo_node()'
    arguments = *python, *ros_arguments({}, remaps)
    with node_in_process('rig/left/image_rect', arguments, max_wait=600) as bench:
        endoscope = Endoscope(bench, 'rig/right/image_rect', LATCHED, rectified=True)
        endoscope.calibrate(calibrations())
        (boxes,) = endoscope.until(both)
        assert_near(places(boxes), pair().tips)
        bench.program.process.send_signal(signal.SIGINT)
        assert bench.program.process.wait(60) == 0
        assert 'Traceback' not in bench.program.output


def test_the_manual_and_the_launch_file_list_the_parameters():
    root = Path(__file__).parents[2]
    assert (
        runpy.run_path(root / 'launch/stereo.launch.py')['PARAMETERS'].keys() == STEREO_SPECS.keys()
    )
    manual = (root / 'docs/stereo.md').read_text()
    assert [name for name in STEREO_SPECS if f'| `{name}` |' not in manual] == []


@pytest.mark.skipif(not find_spec('launch_ros'), reason='launch_ros has no wheel')
def test_the_launch_file_passes_its_arguments_on():
    launch = 'surgtool_detector stereo.launch.py namespace:=rig max_age:=0 max_wait:=600'
    topics = 'left:=/rig/a/raw right:=/rig/b/raw right_info:=/rig/elsewhere rectified:=true'
    with launched(*f'{launch} {topics}'.split()) as (_, node):
        endoscope = Endoscope(Bench(node, '/rig', 'a/raw'), 'b/raw', rectified=True)
        endoscope.infos[1] = node.create_publisher(CameraInfo, '/rig/elsewhere', 1)
        (boxes,) = endoscope.until(both, eyes=calibrations())
    assert_near(places(boxes), pair().tips)
