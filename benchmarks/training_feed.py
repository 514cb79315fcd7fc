"""Whether training waits for its samples: its rate as fed, against that with one fixed batch.

    python benchmarks/training_feed.py LABELS [--device cuda] [--steps 100]

It needs no ROS and no download. From a bare source tree, set PYTHONPATH to its root.
"""

import argparse
import itertools
import tempfile
import time
from collections import Counter
from pathlib import Path

import cv2

from surgtool_detector.model.info import weights_path
from surgtool_detector.model.weights import load_model
from surgtool_detector.training.config import BATCH, TrainConfig
from surgtool_detector.training.distributed import process_group
from surgtool_detector.training.run import prepare
from surgtool_detector.training.splits import describe_model, read_splits
from surgtool_detector.training.targets import Targets
from surgtool_detector.training.trainer import Trainer

ROUNDS = 2
WARM_UP = 3


def timed(losses) -> float:
    """Seconds for all but the first steps. Reading a loss waits for the device."""
    for loss in itertools.islice(losses, WARM_UP):
        loss['heat'].item()
    began = time.perf_counter()
    list(losses)[-1]['heat'].item()
    return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument('labels', type=Path)
    parser.add_argument('--device', default='auto')
    parser.add_argument('--steps', type=int, default=100)
    options = parser.parse_args()
    cv2.setNumThreads(0)  # As in training.
    total, seconds = WARM_UP + options.steps, Counter()
    with process_group(options.device) as world, tempfile.TemporaryDirectory() as out:
        config = TrainConfig(
            [options.labels], Path(out), start_from='default', full=True, epochs=[3]
        )
        base = load_model(weights_path('default'))
        splits = read_splits(config, base.info)
        info = describe_model(config, splits, base.info)
        model, recipe, dataset = prepare(config, splits, info, base, world.device)
        trainer, (stage,) = Trainer(model, world, seed=0), recipe.stages
        numbers = [range(step * BATCH, (step + 1) * BATCH) for step in range(total)]
        pictures, targets = next(iter(dataset.batches(numbers, world)))
        fixed = pictures.to(world.device), Targets(*(each.to(world.device) for each in targets))
        for _ in range(ROUNDS):
            feeds = {'fed': dataset.batches(numbers, world), 'fixed': [fixed] * total}
            for name, batches in feeds.items():
                seconds[name] += timed(trainer.steps(stage, batches, 0, total, total))
    for name, spent in seconds.items():
        print(f'{name}: {ROUNDS * options.steps * BATCH / spent:.0f} frames a second')
    print(f'fed, on {world.device}: {seconds["fixed"] / seconds["fed"]:.0%} of the fixed rate')


if __name__ == '__main__':
    main()
