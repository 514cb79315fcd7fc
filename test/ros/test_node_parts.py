"""The parts of the node that need no ROS."""

import os
import re
import threading
import time
from collections import Counter
from xml.etree.ElementTree import canonicalize

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.ros.node.health import (
    EventCounter,
    Window,
    camera_problems,
    model_problems,
    roll_problems,
)
from surgtool_detector.ros.node.renaming import check_renaming, parse_renaming
from surgtool_detector.ros.node.worker import Worker
from surgtool_detector.ros.tools.domain import private_domain
from surgtool_detector.ros.transport import (
    NODE_PROFILE,
    PROFILE_VARIABLES,
    SENDER_PROFILE,
    prepare_for_large_frames,
    profile_path,
)

IDS = ['left', 'right', 'left_2', 'right_2']


@settings(max_examples=25)
@given(st.lists(st.sampled_from([0, 0, 0.001]), min_size=1, max_size=200))
def test_a_worker_keeps_order_loses_count_of_nothing_and_ends_on_the_last(pauses):
    count, handled, finished = len(pauses), [], threading.Event()

    def handle(item):
        handled.append(item)
        if item == count - 1:
            finished.set()

    worker = Worker('test', handle, pytest.fail)
    displaced = sum(time.sleep(pause) or worker.offer(item) for item, pause in enumerate(pauses))
    assert finished.wait(60)
    worker.stop()
    assert handled == sorted(set(handled)) and len(handled) + displaced == count


def test_a_worker_runs_calls_before_the_waiting_item_and_outlives_errors():
    order, release, finished = [], threading.Event(), threading.Event()

    def handle(item):
        raise ValueError(item)

    worker = Worker('test', handle, lambda error: (order.append(str(error)), finished.set()))
    worker.call(release.wait)
    worker.offer('item')
    worker.call(lambda: order.append('call'))
    release.set()
    assert finished.wait(60) and order == ['call', 'item']
    with pytest.raises(ZeroDivisionError):
        worker.call(lambda: 1 / 0).result(60)
    worker.stop()


@given(st.dictionaries(st.sampled_from(IDS), st.sampled_from([*IDS, 'PSM1', 'PSM2'])))
def test_no_accepted_renaming_gives_two_instruments_one_id(names):
    is_safe = len({names.get(name, name) for name in IDS}) == len(IDS)
    try:
        parsed = parse_renaming(' , '.join(f'{old} = {new}' for old, new in names.items()))
        check_renaming(parsed, ['left', 'right'])
    except SurgtoolError:
        assert not is_safe
    else:
        assert is_safe and parsed == names


@pytest.mark.parametrize('text', ['left', 'left=', '=PSM1', 'left=a=b', 'left=a,left=b'])
def test_a_malformed_renaming_is_refused(text):
    with pytest.raises(SurgtoolError, match='rename: '):
        parse_renaming(text)


@given(st.lists(st.lists(st.sampled_from(['lost', 'received']))))
def test_a_counter_has_each_event_in_one_window_and_in_the_totals(windows):
    counter, totals = EventCounter(), Counter()
    for events in windows:
        for event in events:
            counter.add(event)
        totals.update(events)
        window = counter.take()
        assert window.counts == Counter(events) and window.totals == totals


def window(**counts):
    return Window(1.0, Counter(counts), dict.fromkeys(counts, 'why'), totals=Counter(counts))


@pytest.mark.parametrize(
    ('counts', 'silent_for', 'verdict'),
    [
        ({'received': 30, 'usable': 30, 'lost': 1}, 0, []),
        ({}, 1, []),
        ({}, 3, [('silent', False)]),
        ({'received': 1}, 3, [('silent', True)]),
        ({'received': 5, 'usable': 5, 'lost': 25}, 0, [('lost', False)]),
        ({'received': 30, 'usable': 29, 'refused': 1}, 0, [('refused', False)]),
        ({'received': 30, 'refused': 30}, 0, [('refused', True)]),
    ],
)
def test_camera_faults_are_told_apart(counts, silent_for, verdict):
    problems = camera_problems('/eye', window(**counts), silent_for, {'Image'}, 'Image')
    assert [(problem.kind, problem.severe) for problem in problems] == verdict
    assert all('/eye' in problem.text for problem in problems)


@pytest.mark.parametrize(
    ('counts', 'busy_for', 'verdict'),
    [
        ({'answered': 28, 'dropped': 2}, 0.01, []),
        ({'answered': 5, 'dropped': 25}, 0.1, [('slow', False)]),
        ({'answered': 5, 'late': 1}, 0, [('late', False)]),
        ({'late': 3, 'dropped': 27}, 0, [('late', True)]),
        ({'answered': 29, 'failed': 1}, 0, [('failed', True)]),
        ({'dropped': 30}, 5, [('stuck', True)]),
    ],
)
def test_model_faults_are_told_apart(counts, busy_for, verdict):
    problems = model_problems(window(**counts), '', busy_for, 0.25)
    assert [(problem.kind, problem.severe) for problem in problems] == verdict


def test_private_domains_differ_shut_out_peers_and_leave_no_trace(monkeypatch):
    monkeypatch.setenv('ROS_STATIC_PEERS', 'localhost')
    before = dict(os.environ)
    with private_domain() as first, private_domain() as second:
        assert len({str(first), str(second), before['ROS_DOMAIN_ID']}) == 3
        assert os.environ['ROS_DOMAIN_ID'] == str(second)
        assert os.environ['ROS_AUTOMATIC_DISCOVERY_RANGE'] == 'LOCALHOST'
        assert 'ROS_STATIC_PEERS' not in os.environ
    assert dict(os.environ) == before


@pytest.mark.parametrize('own', [None, *PROFILE_VARIABLES])
def test_our_profile_applies_unless_the_user_has_one(own):
    with private_domain():
        if own:
            os.environ[own] = 'theirs.xml'
        prepare_for_large_frames()
        profiles = {os.environ.get(name) for name in PROFILE_VARIABLES}
    assert profiles == ({'theirs.xml', None} if own else {str(profile_path())})
    assert profile_path().is_file()


def test_a_node_that_inherits_the_cameras_profile_takes_its_own():
    with private_domain():
        prepare_for_large_frames()
        prepare_for_large_frames(NODE_PROFILE)
        assert os.environ[PROFILE_VARIABLES[0]] == str(profile_path(NODE_PROFILE))


def test_the_nodes_profile_differs_only_in_its_size():
    ours, senders = (
        re.sub('[0-9]{8}<', '', canonicalize(from_file=profile_path(name), strip_text=True))
        for name in (NODE_PROFILE, SENDER_PROFILE)
    )
    assert ours == senders


def test_a_turned_or_lost_roll_is_a_warning():
    assert [len(roll_problems(degrees)) for degrees in (0, -40, 70, -170, None)] == [0, 0, 1, 1, 1]
