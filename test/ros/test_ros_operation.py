"""Running the node: lifecycle, parameters, and a model that is slow, stuck or broken."""

import threading

import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from rcl_interfaces.srv import DescribeParameters, GetParameters
from ros_bench import node_in_thread, reference, scene_frame, until, values
from std_srvs.srv import Trigger
from vision_msgs.msg import Detection2DArray

from surgtool_detector import Detector
from surgtool_detector.ros.node.parameters import SPECS

pytestmark = pytest.mark.slow

RGB, _ = scene_frame()


class Gate:
    """Holds the real model before each frame, for as long as a test wants."""

    def __init__(self, monkeypatch):
        self.open, self.entered, self.error = threading.Event(), threading.Event(), None
        self.open.set()
        detect = Detector.__call__

        def gated(*arguments):
            self.entered.set()
            self.open.wait()
            if self.error:
                raise self.error
            return detect(*arguments)

        monkeypatch.setattr(Detector, '__call__', gated)

    def hold(self, bench):
        """Send a frame, and return its id once the model is stuck on it."""
        self.open.clear()
        self.entered.clear()
        frame_id = bench.send(RGB)
        until(self.entered.is_set)
        return frame_id


@pytest.fixture
def gate(monkeypatch):
    gate = Gate(monkeypatch)
    yield gate
    gate.open.set()


@pytest.fixture(scope='module')
def shared():
    with node_in_thread() as bench:
        bench.connect()
        yield bench


def threshold_of(bench):
    reply = bench.call(GetParameters, 'surgtool_detector/get_parameters', names=['threshold'])
    return reply.values[0].double_value


def test_a_managed_node_publishes_only_while_active(gate):
    with node_in_thread(autostart=False) as bench:
        assert bench.state() == 'unconfigured'
        assert not bench.call(Trigger, 'instruments/reset').success
        assert not bench.change('activate')
        for _ in range(2):
            assert bench.change('configure') and bench.state() == 'inactive'
            assert bench.status('model', lambda status: status.message == 'inactive')
            until(lambda: not bench.node.count_subscribers(bench.topic))
            assert bench.change('activate')
            bench.connect()

            in_flight = gate.hold(bench)
            assert bench.change('deactivate')
            gate.open.set()
            assert bench.answer(in_flight, timeout=0.5) is None
            assert bench.change('cleanup')
            topic = f'{bench.namespace}/instruments/detections'
            until(lambda topic=topic: not bench.node.count_publishers(topic))
        assert bench.change('unconfigured_shutdown') and bench.state() == 'finalized'


def test_a_managed_node_can_be_configured_again_after_bad_weights(tmp_path):
    with node_in_thread(autostart=False, weights=tmp_path / 'gone.safetensors') as bench:
        assert not bench.change('configure') and bench.state() == 'unconfigured'
        status = bench.status('model', lambda s: s.level == DiagnosticStatus.ERROR)
        assert 'gone.safetensors' in status.message
        assert bench.set('weights', '').successful
        assert bench.change('configure') and bench.change('activate')
        assert bench.connect(picture=RGB)[0].detections


def test_threshold_and_names_change_while_running():
    with node_in_thread(rename='left=PSM2, right=PSM1') as bench:
        _, tips = bench.connect(bench.inbox(Detection2DArray, 'instruments/tips'), picture=RGB)
        assert {d.id for d in tips.detections} >= {'PSM1', 'PSM2'}
        assert {(d.id, d.instrument) for d in bench.detect(RGB)} >= {('PSM2', 'left')}
        assert threshold_of(bench) == reference().default_threshold

        assert bench.set('threshold', 1).successful
        assert bench.detect(RGB) == []
        assert bench.set('threshold', 0.2).successful and bench.set('rename', '').successful
        assert {d.id for d in bench.detect(RGB)} >= {'left', 'right'}
        assert bench.change('deactivate') and bench.change('cleanup') and bench.change('configure')
        assert threshold_of(bench) == 0.2


@pytest.mark.parametrize(
    ('name', 'value', 'reason'),
    [
        ('threshold', 1.5, 'range'),
        ('threshold', 2, 'from 0 to 1'),
        ('threshold', float('nan'), 'nan'),
        ('threshold', 'high', 'must be a number'),
        ('max_age', -1.0, 'range'),
        ('crop', [1, 2, 3], 'x, y, width, height'),
        ('crop', [0, 0, 100, 100], 'unconfigured'),
        ('weights', 'other.safetensors', 'unconfigured'),
        ('rename', 'left=right', "another instrument's id"),
        ('rename', 'Left=PSM2', 'the ids are left, left_2'),
        ('rename', 'right_1=PSM1', 'right, right_2, right_3'),
    ],
)
def test_a_bad_parameter_is_refused_with_the_reason(shared, name, value, reason):
    result = shared.set(name, value)
    assert not result.successful and reason in result.reason
    assert {d.id for d in shared.detect(RGB)} >= {'left', 'right'}


def test_every_parameter_is_described(shared):
    service = 'surgtool_detector/describe_parameters'
    described = shared.call(DescribeParameters, service, names=list(SPECS)).descriptors
    assert [each.name for each in described if each.description] == list(SPECS)


def test_reset_reaches_the_detector_before_the_next_frame(shared, monkeypatch):
    threads, reset = [], Detector.reset

    def watched(detector):
        threads.append(threading.current_thread().name)
        reset(detector)

    monkeypatch.setattr(Detector, 'reset', watched)
    assert shared.call(Trigger, 'instruments/reset').success
    assert shared.detect(RGB)
    assert threads == ['model']


def test_no_frame_from_before_a_reset_is_answered_or_seeds_the_ids(gate):
    with node_in_thread() as bench:
        bench.connect()
        gate.hold(bench)
        received = int(
            values(bench.status('image', lambda s: values(s)['input_hz'] == '0.0'))['received']
        )
        bench.send(RGB)
        bench.status('image', lambda s: int(values(s)['received']) > received)
        assert bench.call(Trigger, 'instruments/reset').success
        gate.entered.clear()
        gate.open.set()
        assert bench.boxes.take(timeout=0.5) is None and not gate.entered.is_set()
        assert bench.detect(RGB)


def test_a_slow_model_skips_to_the_newest_frame_and_services_still_answer(gate):
    with node_in_thread() as bench:
        bench.connect()
        first = gate.hold(bench)
        bench.status('image', lambda s: int(values(s)['received']) > 5, lambda: bench.send(RGB))
        assert bench.state() == 'active'
        assert 'stuck' in bench.status('model', lambda s: s.level == DiagnosticStatus.ERROR).message
        bench.status('image', lambda s: float(values(s)['input_hz']) == 0)
        last = bench.send(RGB)
        bench.status('image', lambda s: float(values(s)['input_hz']) > 0)

        gate.open.set()
        assert [bench.boxes.take(60).message.header.frame_id for _ in range(2)] == [first, last]
        assert int(values(bench.status('model', lambda s: 'stuck' not in s.message))['dropped']) > 0


def test_each_frame_wakes_the_models_thread_by_itself(monkeypatch):
    for module in ('listener', 'camera'):
        monkeypatch.setattr(f'surgtool_detector.ros.node.{module}.LOOK_EVERY', 600)
    with node_in_thread() as bench:
        bench.connect()
        assert all(bench.detect(RGB) for _ in range(20))


def test_a_late_result_is_reported_and_never_published(gate):
    with node_in_thread() as bench:
        tips = bench.inbox(Detection2DArray, 'instruments/tips')
        bench.connect(tips)
        assert bench.set('max_age', 0.05).successful
        gate.hold(bench)
        assert bench.boxes.take(timeout=0.1) is None
        gate.open.set()
        assert (
            'max_age (0.05 s)' in bench.status('model', lambda s: values(s)['late'] == '1').message
        )
        assert bench.boxes.take() is None and tips.take() is None
        assert bench.set('max_age', 60).successful
        assert bench.detect(RGB)


def test_a_model_that_raises_is_an_error_until_it_works_again(gate, capfd):
    with node_in_thread() as bench:
        bench.connect()
        gate.error = RuntimeError('CUDA error: device\nis lost')
        bench.send(RGB)
        for _ in range(2):
            status = bench.status('model', lambda s: 'failed' in s.message)
            assert status.level == DiagnosticStatus.ERROR
        assert status.message == 'the model failed: RuntimeError: CUDA error: device is lost'
        assert capfd.readouterr().err.count(status.message) >= 1

        gate.error = None
        assert bench.detect(RGB)
        assert bench.status('model', lambda s: s.level == DiagnosticStatus.OK)
