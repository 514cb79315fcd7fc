"""The node's long and timed field cases. Prints each one's figures, and fails if one misses.

scripts/run python benchmarks/ros_endurance.py [soak] [cycles] [slow_model] [signals]
"""

import argparse
import itertools
import json
import signal
import sys
import time
from pathlib import Path

import numpy as np
import psutil
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from vision_msgs.msg import Detection2DArray

from surgtool_detector import Detector
from surgtool_detector.data.messages.detections import stamp_ns
from surgtool_detector.data.messages.topics import DETECTIONS_TOPIC
from surgtool_detector.evaluation.timing import SIZES, sample_frames
from surgtool_detector.ros.tools.benchmark import LatencyMeter
from surgtool_detector.ros.tools.harness import running_detector
from surgtool_detector.ros.tools.player import Player, paced
from surgtool_detector.ros.tools.program import Program
from surgtool_detector.ros.tools.session import Inbox

NODES = str(Path(__file__).with_name('ros_nodes.py'))
FRAMES = sample_frames(SIZES['640x480'])


def megabytes(harness):
    return psutil.Process(harness.detector.process.pid).memory_info().rss / 1e6


def soak(options):
    """30 Hz, with a bad frame after every 30 good ones, and three restarts that swap the QoS.

    A camera sends from the moment that it exists, so the frames that a restart costs are counted.
    """
    per_camera, latencies, memory = round(options.minutes * 60 * 30 / 4), [], []
    with running_detector({'weights': options.weights}) as harness:
        boxes = Inbox(harness.node, Detection2DArray, DETECTIONS_TOPIC)
        for qos in ('reliable', 'best_effort') * 2:
            with Program(NODES, 'faulty_camera', qos, str(per_camera)) as camera:
                while camera.process.poll() is None:
                    time.sleep(1)
                    latencies += [(at - stamp_ns(m.header)) / 1e6 for m, at in boxes.take_all()]
                    memory.append(megabytes(harness))
    answered = len(latencies) / (4 * per_camera)
    latency = [round(float(np.median(part)), 2) for part in np.array_split(latencies, 10)]
    memory = [round(float(np.median(part))) for part in np.array_split(memory, 10)]
    return {
        'answered_percent': round(100 * answered, 2),
        'median_ms_by_tenth': latency,
        'memory_mb_by_tenth': memory,
        'met': answered >= 0.99
        and sum(latency[-3:]) < 1.25 * sum(latency[:3])
        and memory[-1] - memory[0] < 50,
    }


def cycles(options):
    """20,000 frames over 20 configure and cleanup cycles, after one more as the warm-up."""
    memory = []
    with running_detector({'weights': options.weights, 'max_age': 0}) as harness:
        boxes, player = (
            Inbox(harness.node, Detection2DArray, DETECTIONS_TOPIC),
            Player(harness.node, 'image'),
        )
        manager = harness.node.create_client(ChangeState, 'surgtool_detector/change_state')
        manager.wait_for_service()
        messages = itertools.cycle([player.message(frame) for frame in FRAMES])
        for _ in range(21):
            for verb in ('DEACTIVATE', 'CLEANUP', 'CONFIGURE', 'ACTIVATE'):
                transition = Transition(id=getattr(Transition, f'TRANSITION_{verb}'))
                assert manager.call(ChangeState.Request(transition=transition)).success
            harness.warm_up(player, FRAMES[0], [boxes])
            for message in itertools.islice(messages, options.frames // 20):
                harness.answer(boxes, player.send(message, 'camera'))
            memory.append(round(megabytes(harness)))
    growth = max(memory) - memory[0]
    return {'memory_mb_by_cycle': memory, 'growth_mb': growth, 'met': growth < 50}


def slow_model(options):
    """30 Hz into a model that takes 200 ms."""
    with running_detector({'weights': options.weights, 'max_age': 0.5}, (NODES, 'slow')) as harness:
        boxes, player = (
            Inbox(harness.node, Detection2DArray, DETECTIONS_TOPIC),
            Player(harness.node, 'image'),
        )
        harness.warm_up(player, FRAMES[0], [boxes])
        message = player.message(FRAMES[0])
        stamps = [player.send(message, 'camera') for _ in paced(range(150), 30)]
        time.sleep(1)
    ages = {stamp_ns(m.header): (at - stamp_ns(m.header)) / 1e6 for m, at in boxes.take_all()}
    oldest, last = round(max(ages.values())), stamps[-1] in ages
    return {'oldest_ms': oldest, 'last_frame_answered': last, 'met': last and oldest < 500}


def signals(options):
    """Seconds from a signal to the exit, idle and with frames still coming."""
    seconds = {}
    for number, busy in itertools.product((signal.SIGINT, signal.SIGTERM), (False, True)):
        with running_detector({'weights': options.weights}) as harness:
            LatencyMeter(harness).run(FRAMES, 30, 0.1)
            player, process = Player(harness.node, 'image'), harness.detector.process
            message = player.message(FRAMES[0])
            for step in paced(itertools.count(), 100):
                if busy:
                    player.send(message, '-1')
                if step == 50:
                    began = time.monotonic()
                    process.send_signal(number)
                if process.poll() is not None:
                    break
            assert process.returncode == 0, harness.detector.output
        seconds[f'{number.name}, {"busy" if busy else "idle"}'] = round(time.monotonic() - began, 2)
    return {**seconds, 'met': max(seconds.values()) < 3}


if __name__ == '__main__':
    cases = {case.__name__: case for case in (soak, cycles, slow_model, signals)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument('cases', nargs='*', help=f'any of {", ".join(cases)}; by default, all')
    parser.add_argument('--minutes', type=float, default=10.0, help="the soak's length")
    parser.add_argument('--frames', type=int, default=20_000, help='over all the cycles')
    parser.add_argument('--weights')
    options = parser.parse_args()
    Detector(options.weights)  # The node starts with a warm cache.
    met = True
    for name in options.cases or cases:
        figures = cases[name](options)
        print(name, json.dumps(figures), flush=True)
        met &= figures['met']
    sys.exit(0 if met else 1)
