"""The node as a process: cameras in other processes, signals, and starts that fail."""

import os
import pickle
import signal
import subprocess
import sys
import time
from pathlib import Path

import cv2
import psutil
import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from ros_bench import PATIENCE, node_in_process, reference, scene_frame, until, values
from safetensors.numpy import save
from std_msgs.msg import String

from surgtool_detector.model.info import DEFAULT_WEIGHTS
from surgtool_detector.ros.tools.player import Player
from surgtool_detector.ros.tools.program import DETECTOR, Program, ros_arguments
from surgtool_detector.ros.tools.session import background_node

pytestmark = pytest.mark.slow

RGB, _ = scene_frame()
HD = cv2.resize(RGB, (1920, 1080))


@pytest.fixture(scope='module', autouse=True)
def warm_cache():
    reference()


def patched_node(*lines):
    """Python's arguments for the node, after some lines that break its surroundings."""
    start = 'from surgtool_detector.ros.main import detector_node; detector_node()'
    return ('-c', '\n'.join(['import sys, time', *lines, start]))


def only_line(python=DETECTOR, environment=None, **parameters):
    """What a node that cannot start says, as it ends with an error."""
    ended = subprocess.run(
        [sys.executable, *python, *ros_arguments(parameters)],
        env={**os.environ, **(environment or {})},
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert ended.returncode == 1
    (line,) = (ended.stdout + ended.stderr).splitlines()
    return line


def test_each_camera_that_comes_is_heard_with_its_own_qos():
    with node_in_process() as bench:
        status = bench.status('image', lambda s: s.level == DiagnosticStatus.WARN)
        assert bench.topic in status.message and 'nothing publishes it' in status.message
        until(lambda: status.message in bench.program.output)

        for reliability in ('best effort', 'reliable', 'best effort'):
            with background_node('camera') as node:
                camera = Player(node, bench.topic, reliable=reliability == 'reliable')
                bench.status('image', lambda s, r=reliability: values(s)['reliability'] == r)
                for picture in (RGB, HD):
                    assert bench.connect(picture=picture, camera=camera)[0].detections

        status = bench.status('image', lambda s: s.level == DiagnosticStatus.ERROR)
        assert 'no frames' in status.message


def test_a_camera_that_died_unannounced_does_not_hide_the_next():
    with node_in_process() as bench, background_node('old') as old:
        Player(old, bench.topic, reliable=True)  # Still listed, and silent.
        camera = Player(bench.node, bench.topic, reliable=False)
        assert bench.connect(picture=RGB, camera=camera)[0].detections


def test_a_topic_of_another_type_is_named():
    with node_in_process() as bench:
        bench.node.create_publisher(String, bench.topic, 1)
        assert bench.status('image', lambda s: 'carries std_msgs/msg/String' in s.message)


def test_frames_lost_without_the_profile_are_reported_with_the_cure(tmp_path, monkeypatch):
    for name, size in (('fits', (64, 48)), ('overflows', (3840, 2160))):
        cv2.imwrite(str(tmp_path / f'{name}.bmp'), cv2.resize(RGB, size))
    with node_in_process() as bench:
        (tmp_path / 'plain.xml').write_text('<profiles/>')
        for name in ('FASTRTPS_DEFAULT_PROFILES_FILE', 'FASTDDS_DEFAULT_PROFILES_FILE'):
            monkeypatch.setenv(name, str(tmp_path / 'plain.xml'))
        play = ['play', str(tmp_path), '--to', bench.topic, '--best-effort', '--loop']
        with Program('-m', 'surgtool_detector', *play):
            status = bench.status('image', lambda s: 'lost on the way' in s.message)
    assert bench.topic in status.message and 'FASTRTPS_DEFAULT_PROFILES_FILE' in status.message


STALL = """from surgtool_detector import Detector
Detector.{} = lambda *_, **__: print('stalled', flush=True) or time.sleep(999)"""


@pytest.mark.parametrize(
    ('number', 'doing'),
    [
        (signal.SIGINT, 'nothing'),
        (signal.SIGTERM, 'frames'),
        (signal.SIGINT, '__init__'),
        (signal.SIGTERM, '__call__'),
    ],
)
def test_a_signal_ends_the_node_cleanly(number, doing):
    stalled = doing.startswith('__')
    with node_in_process(
        python=patched_node(STALL.format(doing)) if stalled else DETECTOR
    ) as bench:
        process = bench.program.process
        if stalled:
            until(lambda: bench.send(RGB) and 'stalled' in bench.program.output)
        else:
            bench.connect()
        if doing == '__init__':
            assert bench.status('model', lambda status: status.message == 'loading')
        children = psutil.Process(process.pid).children(recursive=True)
        segments = [m.path for m in psutil.Process(process.pid).memory_maps() if m.rss > 30e6]
        (segment,) = (Path(path) for path in segments if path.startswith('/dev/shm/'))
        process.send_signal(number)
        until(lambda: (doing != 'frames' or bench.send(HD)) and process.poll() is not None)
        assert process.returncode == 0 and not children
        assert 'Traceback' not in bench.program.output
        assert not segment.exists()


@pytest.mark.parametrize(
    ('content', 'cause'),
    [
        (None, 'no such'),
        (lambda: DEFAULT_WEIGHTS.read_bytes()[:-1000], 'cut short'),
        (lambda: pickle.dumps({'weights': [1.0]}), 'pickle'),
        (lambda: save({}, {'format_version': '99'}), 'newer'),
    ],
)
def test_bad_weights_end_a_self_starting_node_with_one_line(tmp_path, content, cause):
    path = tmp_path / 'my model.safetensors'
    if content:
        path.write_bytes(content())
    assert cause in only_line(weights=path).partition(str(path))[2]


@pytest.mark.parametrize(
    ('parameters', 'cause'),
    [
        ({'threshold': 1.5}, 'threshold'),
        ({'device': 'cuda:99'}, 'cuda:99'),
        ({'crop': [0, 0, 0, 10]}, 'crop'),
        ({'threads': -1}, 'threads'),
        ({'rename': 'left'}, 'OLD=NEW'),
    ],
)
def test_a_bad_parameter_ends_it_with_one_line(parameters, cause):
    assert cause in only_line(**parameters)


def test_without_torch_it_names_the_interpreter_and_the_cure(tmp_path):
    python = patched_node('sys.modules["torch"] = None')
    line = only_line(python, {'XDG_CACHE_HOME': str(tmp_path)}, weights='large')
    assert sys.executable in line and 'torch' in line and 'python -m colcon build' in line


def test_a_cv_bridge_built_for_another_numpy_is_named(tmp_path):
    (tmp_path / 'cv_bridge.py').write_text(
        'import sys; print("A module that was compiled using NumPy 1.x", file=sys.stderr)\n'
        'raise ImportError("numpy.core.multiarray failed to import")'
    )
    line = only_line(patched_node(f'sys.path.insert(0, {str(tmp_path)!r})'))
    assert sys.executable in line and 'numpy<2' in line


def test_the_example_follows_a_tip_and_holds_when_answers_stop():
    example = Path(__file__).parents[2] / 'examples/follow_tip.py'
    tip = next(d.tip for d in reference()(RGB).detections if d.instrument == 'left')
    with node_in_process(rename='left=PSM2') as bench:
        arguments = ros_arguments({}, [f'__ns:={bench.namespace}'])
        with Program(str(example), 'PSM2', *arguments) as follower:
            bench.connect()
            line = 'PSM2 tip at ({:.1f}, {:.1f})'.format(*tip)
            until(lambda: bench.detect(RGB) and line in follower.output)
            until(lambda: follower.last_words == 'holding still: no answer')
            old = time.time_ns() - 5 * 10**9
            until(lambda: bench.detect(RGB, old) and 'too old' in follower.last_words)
