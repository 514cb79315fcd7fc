"""Time `Detector` beside YOLO26n-pose, in turns, from a frame in memory to points in memory.

    scripts/run python benchmarks/peers.py [--device cpu] [--threads N] [--json]

Ultralytics is AGPL and no dependency of ours: the first run installs it into benchmarks/.peer, an
environment that adds to the current one, and every run continues in there.
"""

import argparse
import contextlib
import json
import os
import site
import statistics
import subprocess
import sys
import sysconfig
import time
import venv
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

HERE = Path(__file__).resolve().parent
PEER = HERE / '.peer'
ROUNDS = 10
SECONDS = 0.25
"""Of each contender in each round."""


def enter_peer_environment() -> None:
    """Make the environment if need be, and start this program again inside it."""
    python, ready = PEER / 'bin/python', PEER / 'made-for'
    if not ready.exists() or ready.read_text() != sys.prefix:
        venv.create(PEER, clear=True, symlinks=True, with_pip=True)
        packages = Path(sysconfig.get_path('purelib', vars={'base': PEER}))
        (packages / 'ours.pth').write_text('\n'.join([str(HERE.parent), *site.getsitepackages()]))
        # Without their dependencies, which we have, and of which OpenCV would clash with ours.
        names = ['ultralytics', 'onnxruntime', 'flatbuffers', 'requests', 'urllib3', 'chardet']
        for wanted in (['--no-deps', *names], ['nncf']):
            subprocess.run([python, '-m', 'pip', 'install', *wanted], check=True, stdout=sys.stderr)
        ready.write_text(sys.prefix)
    os.execve(python, [python, *sys.argv], os.environ | {'YOLO_CONFIG_DIR': str(PEER)})


def medians(contenders: dict[str, tuple[Callable, Sequence]]) -> dict[str, float]:
    """Give each its turn, `ROUNDS` times over, and return its median in milliseconds."""
    from surgtool_detector.evaluation.timing import time_calls

    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(ROUNDS):
        for name, (detect, frames) in contenders.items():
            times[name] += time_calls(detect, frames, SECONDS)
            time.sleep(0.1)  # The last one's threads spin for a while.
    return {name: round(statistics.median(each), 3) for name, each in times.items()}


def compare(device: str, threads: int) -> dict:
    """Return the medians and their ratios."""
    import torch
    from peer_yolo import yolo_contenders

    from surgtool_detector import Detector
    from surgtool_detector.engines.eager import EagerEngine
    from surgtool_detector.evaluation.timing import SIZES, sample_frames
    from surgtool_detector.model.info import DEFAULT_WEIGHTS
    from surgtool_detector.model.weights import load_model

    make = partial(Detector, device=device, threads=threads)
    detector, frames = make(), sample_frames(SIZES['640x480'])
    eager = EagerEngine(load_model(DEFAULT_WEIGHTS).to(detector.device))
    peers = {side: yolo_contenders(side, detector.device, threads) for side in (640, 320)}
    ms = medians(
        {
            'ours': (detector, frames),
            'ours, 1080p': (make(), sample_frames(SIZES['1080p'])),
            'large': (make('large'), frames),
            'ours, eager torch': (lambda frame: eager(frame, detector.threshold), frames),
        }
        | {
            f'YOLO26n-pose {side}, {name}': (detect, frames)
            for side, ways in peers.items()
            for name, detect in ways.items()
        }
    )
    best = {side: min(ms[f'YOLO26n-pose {side}, {name}'] for name in peers[side]) for side in peers}
    ratios = {
        'speedup': best[640],
        'speedup_at_320': best[320],
        'speedup_over_predict': ms['YOLO26n-pose 640, predict'],
        'speedup_over_eager': ms['ours, eager torch'],
        'cost_of_1080p': ms['ours, 1080p'],
    }
    on_gpu = detector.device != 'cpu'
    return {name: round(slower / ms['ours'], 2) for name, slower in ratios.items()} | {
        'device': torch.cuda.get_device_name(detector.device) if on_gpu else 'cpu',
        'cores': len(os.sched_getaffinity(0)),
        'median_ms': ms,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument('--device', default='auto')
    parser.add_argument('--threads', type=int, default=0, help='0 is one for each core')
    parser.add_argument('--json', action='store_true', help='print one JSON object')
    arguments = parser.parse_args()
    if Path(sys.prefix).resolve() != PEER:
        enter_peer_environment()
    with contextlib.redirect_stdout(sys.stderr):
        figures = compare(arguments.device, arguments.threads)
    if arguments.json:
        print(json.dumps(figures))
        return
    for name, median in figures.pop('median_ms').items():
        print(f'{name:46}{median:8.2f} ms')
    for name, value in figures.items():
        print(f'{name:46}{value:>8}')


if __name__ == '__main__':
    main()
