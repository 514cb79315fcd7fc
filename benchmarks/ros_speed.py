"""The node's speed over ROS, beside a node that only echoes an empty array.

    scripts/run python benchmarks/ros_speed.py [--rounds 3] [--seconds 5] [--only PART]

Camera, node and subscriber are separate processes. The two nodes take turns, so that a change in
the machine's load falls on both. Prints one JSON object.
"""

import argparse
import json
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager, nullcontext
from pathlib import Path

import numpy as np
import psutil
from ros_nodes import still_robot
from sensor_msgs.msg import Image
from vision_msgs.msg import Detection2DArray

from surgtool_detector import Detector
from surgtool_detector.data.messages.detections import NANOSECONDS
from surgtool_detector.data.messages.topics import (
    DETECTIONS_TOPIC,
    OVERLAY_TOPIC,
    TIPS_TOPIC,
    heatmap_topics,
)
from surgtool_detector.evaluation.timing import SIZES, sample_frames
from surgtool_detector.inference.robot.camera import Camera
from surgtool_detector.inference.robot.files import Saved, as_json
from surgtool_detector.inference.robot.robot import Robot
from surgtool_detector.inference.stereo.calibration import Calibration, make_eye
from surgtool_detector.ros.tools.benchmark import LatencyMeter
from surgtool_detector.ros.tools.harness import running_detector
from surgtool_detector.ros.tools.player import Player
from surgtool_detector.ros.tools.program import Program
from surgtool_detector.ros.tools.session import Inbox
from surgtool_detector.synthetic.robot import RobotScene

NODES = str(Path(__file__).with_name('ros_nodes.py'))
CASES = (('640x480', 30), ('720p', 30), ('1080p', 30), ('640x480', 60))


def percentiles(milliseconds):
    return {f'p{p}_ms': round(float(np.percentile(milliseconds, p)), 2) for p in (50, 95)}


def against_echo(parameters, options):
    return compare(parameters, options, CASES, {n: sample_frames(s) for n, s in SIZES.items()})


def with_robot(parameters, options):
    """The same with keypoints, heatmaps and two arms' poses in use. The arms run for both nodes."""
    scene, robot, still, counts = RobotScene(2), Robot(['PSM1', 'PSM2']), still_robot(), []
    camera = Camera(make_eye(Calibration.from_fields(scene.calibrations[0])))
    for index in range(360):
        for arm, reading in scene.readings(index):
            robot.add_pose(arm, reading._replace(time=1 + reading.time))
        robot.name(list(scene.detections(index).values()), 1 + index / scene.fps, camera)
        robot.correct()
        robot.learn()

    @contextmanager
    def arms():
        with Program(NODES, 'robot') as program:
            yield
            program.stop()
            counts.append(int(program.last_words))

    saved = Saved(camera, {name: arm.registration for name, arm in robot.arms.items()})
    frames = {'640x480': [still.frame(index)[0] for index in range(8)]}
    with tempfile.NamedTemporaryFile('w') as file:
        print(json.dumps(as_json(saved, dict.fromkeys(saved.arms, ''))), file=file, flush=True)
        given = parameters | {'arms': list(saved.arms), 'registration': file.name}
        return compare(given, options, CASES[:1], frames, arms) | {'poses': sum(counts)}


def compare(parameters, options, cases, frames, beside=nullcontext):
    """Each frame's latency, less that same frame's time in `Detector`."""
    runs, model_ms = defaultdict(list), {}
    for _ in range(options.rounds):
        for kind in ('echo', 'timed'):
            with running_detector(parameters, (NODES, kind)) as harness, beside():
                meter = LatencyMeter(harness)
                for size, rate in cases:
                    runs[kind, size, rate].append(meter.run(frames[size], rate, options.seconds))
                harness.detector.stop()
                if kind == 'timed':
                    model_ms.update(json.loads(harness.detector.last_words))
    rows = {}
    for size, rate in cases:
        ours, echo = runs['timed', size, rate], runs['echo', size, rate]
        pairs = [
            (latency, model_ms[stamp / NANOSECONDS])
            for run in ours
            for stamp, latency in run.latencies.items()
        ]
        total, model = np.transpose(pairs)
        echoed = [latency for run in echo for latency in run.latencies.values()]
        rows[f'{size} at {rate} Hz'] = {
            'node': percentiles(total),
            'model': percentiles(model),
            'node_less_model': percentiles(total - model),
            'echo': percentiles(echoed),
            'p95_ratio': round(np.percentile(total - model, 95) / np.percentile(echoed, 95), 2),
            'lost_percent': round(100 * np.mean([run.lost for run in ours]), 2),
            'echo_lost_percent': round(100 * np.mean([run.lost for run in echo]), 2),
        }
    return rows


def with_viewers(parameters, options):
    """What it costs the boxes when every other output has a subscriber."""
    classes, rows = Detector(options.weights, options.device).classes, {}
    with running_detector(parameters) as harness:
        meter = LatencyMeter(harness)
        for viewed in ('none', 'all'):
            if viewed == 'all':
                harness.node.create_subscription(Detection2DArray, TIPS_TOPIC, id, 1)
                for topic in (OVERLAY_TOPIC, *heatmap_topics(classes)):
                    harness.node.create_subscription(Image, topic, id, 1)
            for size in ('640x480', '1080p'):
                run = meter.run(sample_frames(SIZES[size]), 30, options.seconds)
                rows[f'{size}, {viewed} subscribed'] = {
                    **percentiles(list(run.latencies.values())),
                    'lost_percent': round(100 * run.lost, 2),
                }
    return rows


def footprint(parameters, options):
    """Start to first answer with a warm cache, then memory at 1080p, then idle processor use."""
    Detector(options.weights, options.device)
    frames = sample_frames(SIZES['1080p'])
    began = time.monotonic()
    with running_detector(parameters) as harness:
        boxes = Inbox(harness.node, Detection2DArray, DETECTIONS_TOPIC)
        player = Player(harness.node, 'image')
        message = player.message(frames[0])
        harness.detector.wait_until(
            lambda: player.send(message, '-1') and boxes.take(1 / 30), 'an answer', 60
        )
        first_answer = time.monotonic() - began
        time.sleep(0.5)
        LatencyMeter(harness).run(frames, 30, options.seconds)
        process = psutil.Process(harness.detector.process.pid)
        return {
            'start_to_first_answer_s': round(first_answer, 2),
            'memory_mb': round(process.memory_info().rss / 1e6),
            'idle_cpu_percent': process.cpu_percent(interval=10),
        }


if __name__ == '__main__':
    parts = {part.__name__: part for part in (against_echo, with_robot, with_viewers, footprint)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument('--rounds', type=int, default=3)
    parser.add_argument('--seconds', type=float, default=5.0)
    parser.add_argument('--only', choices=parts)
    parser.add_argument('--weights')
    parser.add_argument('--device', default='auto')
    options = parser.parse_args()
    parameters = {'weights': options.weights, 'device': options.device}
    chosen = [options.only] if options.only else parts
    print(json.dumps({name: parts[name](parameters, options) for name in chosen}, indent=2))
