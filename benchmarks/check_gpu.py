"""Hold the CUDA engine to the plain model, train a few steps, and time it: scripts/check-gpu.

It needs torch, timm, OpenCV and rich. With `--device cpu`, the half-precision network that a GPU
would capture runs on the CPU, so that all but CUDA itself is tried.
"""

import argparse
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import cv2
import torch
from rich.console import Console
from rich.table import Table
from rich.text import Text

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.data.labels import table_writer
from surgtool_detector.engines import Engine, choose_device
from surgtool_detector.engines.check import differences
from surgtool_detector.engines.cuda import open_checked
from surgtool_detector.engines.eager import EagerEngine
from surgtool_detector.engines.folding import folded
from surgtool_detector.evaluation.timing import sample_frames, time_calls
from surgtool_detector.model.info import SHIPPED
from surgtool_detector.model.weights import load_model
from surgtool_detector.synthetic import Scene
from surgtool_detector.training.config import TrainConfig
from surgtool_detector.training.distributed import World
from surgtool_detector.training.run import prepare
from surgtool_detector.training.splits import describe_model, read_splits
from surgtool_detector.training.trainer import Trainer

SIZES = (640, 480), (512, 384), (853, 481), (1920, 1080)
MAX_SHIFT, MAX_SCORE_GAP = 2 / 640, 0.02
STEPS = 12
Row = tuple[str, str, bool]
"""What was checked, what came of it, and whether that passes."""


def check_model(name: str, device: str, times: dict[str, float]) -> Iterator[Row]:
    """Open one shipped model, compare it at each size, and put its time into `times`."""
    model, began = load_model(SHIPPED[name]), time.perf_counter()
    if device == 'cpu':
        engine: Engine = EagerEngine(folded(model, torch.float16))
    else:
        engine = open_checked(SHIPPED[name], device)
    kernels = 'fused' if getattr(engine, 'fused', False) else 'plain'
    yield f'{name}: start', f'{time.perf_counter() - began:.1f} s, {kernels} kernels', True
    for seed, size in enumerate(SIZES):
        gaps = differences(engine, model, Scene(seed, size).frame(0)[0])
        shift = max(gaps['boxes'], gaps.get('keypoints', 0))
        agrees = shift <= MAX_SHIFT and gaps['scores'] <= MAX_SCORE_GAP and gaps['labels'] == 0
        result = f'{shift * size[0]:.2f} px and {gaps["scores"]:.3f} of score from the plain model'
        yield f'{name}: {size[0]}x{size[1]}', result, agrees
    if device != 'cpu' or name == 'default':
        times[name] = _median(partial(engine, threshold=model.info.threshold))
        yield f'{name}: speed', f'{times[name]:.2f} ms at 640x480', True


def check_training(device: str) -> Iterator[Row]:
    """Take a few steps on one batch of generated frames, whose loss must fall."""
    world, base = World(torch.device(device)), load_model(SHIPPED['default'])
    with tempfile.TemporaryDirectory() as name:
        folder, scene = Path(name), Scene()
        with table_writer(folder / 'labels.csv') as write:
            for index in range(4):
                rgb, labels = scene.frame(10 * index)
                cv2.imwrite(str(folder / f'{index}.png'), rgb[..., ::-1])
                write(folder / f'{index}.png', 0, labels)
        config = TrainConfig(
            [folder / 'labels.csv'], folder, encoder='none', epochs=[1], generated=0
        )
        splits = read_splits(config, None)
        info = describe_model(config, splits, base.info)
        model, recipe, dataset = prepare(config, splits, info, None, world.device)
        batches = dataset.batches([range(4)] * STEPS, world)
        steps = Trainer(model, world, seed=0).steps(recipe.stages[0], batches, 0, STEPS, STEPS)
        first, *_, last = (sum(each.values()).item() for each in steps)
    yield 'training', f'the loss goes from {first:.2f} to {last:.2f} in {STEPS} steps', last < first


def check_peer(device: str, times: dict[str, float]) -> Iterator[Row]:
    """Time YOLO26n-pose, if Ultralytics is installed."""
    if not find_spec('ultralytics') or 'default' not in times:
        yield 'YOLO26n-pose', 'not timed: that takes ultralytics and a working default', True
        return
    from peer_yolo import SIZES, yolo_contenders

    for side in SIZES:
        best = min(map(_median, yolo_contenders(side, device).values()))
        ratio = best / times['default']
        yield f'YOLO26n-pose at {side}', f'{best:.2f} ms, {ratio:.1f} times default', True


def _median(detect: Callable) -> float:
    return statistics.median(time_calls(detect, sample_frames((640, 480), 3), 1.0))


def _rows(name: str, rows: Iterator[Row]) -> list[Row]:
    """Run one check. Its failure is a row, and the others still run."""
    print(f'Checking {name}', file=sys.stderr)
    done: list[Row] = []
    try:
        done += rows
    except Exception as error:
        done.append((name, f'{type(error).__name__}: {error}'.splitlines()[0], False))
    return done


def main() -> None:
    parser = argparse.ArgumentParser(prog='scripts/check-gpu', description=__doc__)
    parser.add_argument('--device', default='cuda')
    try:
        device, times = choose_device(parser.parse_args().device), {}
    except SurgtoolError as error:
        sys.exit(f'check-gpu: {error}')
    checks = {name: check_model(name, device, times) for name in sorted(SHIPPED)}
    checks |= {'training': check_training(device), 'the peer': check_peer(device, times)}
    with ThreadPoolExecutor(1) as worker:  # The node keeps its model on a thread of its own too.
        rows = [row for part in worker.map(_rows, checks, checks.values()) for row in part]
    hardware = 'the CPU' if device == 'cpu' else torch.cuda.get_device_name(device)
    table = Table('Check', 'Result', '', title=Text(f'{hardware}, torch {torch.__version__}'))
    for check, result, passed in rows:
        table.add_row(check, Text(result), 'ok' if passed else 'FAILED')
    Console(width=110).print(table)
    sys.exit(not all(passed for *_, passed in rows))


if __name__ == '__main__':
    main()
