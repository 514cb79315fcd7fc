"""Whether picked frames teach more than evenly spaced ones, where hard moments are rare.

    scripts/run python benchmarks/fine_tuning.py DATA --out DIR [--weights FILE]

DATA holds jigsaws/ and wild/. The model must not have seen wild/val.csv. The recording is JIGSAWS'
labelled frames, into which the first half of each source of wild/val.csv is cut as one moment. The
second halves are scored. The tables' labels stand in for corrections.
"""

import argparse
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

from surgtool_detector import Detector
from surgtool_detector.core.records import MIN_SCORE, LabelledFrame
from surgtool_detector.data.labels import labelled_pictures, read_labels, table_writer
from surgtool_detector.data.sources import Frame
from surgtool_detector.evaluation.metrics import score
from surgtool_detector.labelling import picking
from surgtool_detector.training import run
from surgtool_detector.training.config import TrainConfig

COUNT = 40
Frames = list[LabelledFrame]


def scores(weights: Path | str, sets: dict[str, Frames]) -> str:
    """Instruments found and tips hit in each set, every frame judged alone."""
    detector, parts = Detector(weights, threshold=MIN_SCORE, track=False), []
    for name, frames in sets.items():
        rows = [(f, detector(rgb).detections, rgb.shape[1]) for f, rgb in labelled_pictures(frames)]
        truth, found, widths = zip(*rows, strict=True)
        metrics = score(truth, found, detector.default_threshold, widths)
        tip = metrics['keypoints']['tip']
        parts.append(
            f'{name}: found {metrics["found"]} of {metrics["labels"]}, tips hit {tip["hits"]} of '
            f'{tip["labelled"]}, off {tip["off"]}, AP50 {100 * metrics["ap50"]:.1f}'
        )
    return '; '.join(parts)


def spliced(easy: Frames, hard: Frames, seed: int) -> tuple[Frames, Frames]:
    """The recording, with its hard moments at random places, and the frames held back from it."""
    moments = defaultdict(list)
    for frame in hard:
        moments[frame.source.parent].append(frame)
    recording, held, random = list(easy), [], np.random.default_rng(seed)
    places = sorted(random.integers(len(easy), size=len(moments)), reverse=True)
    for place, frames in zip(places, moments.values(), strict=True):
        recording[place:place] = frames[: len(frames) // 2]
        held += frames[len(frames) // 2 :]
    return recording, held


def picked(weights: str, recording: Frames) -> Frames:
    """What `pick` takes, with the frames as stills since they lie half a second apart."""
    detector = Detector(weights, threshold=picking.LOW_SCORE, track=False)
    index = {(each.source, each.frame): place for place, each in enumerate(recording)}
    pictures = labelled_pictures(recording)
    frames = (Frame(index[f.source, f.frame], rgb, 0, '', False) for f, rgb in pictures)
    summaries = picking.summarise(detector, frames, detector.default_threshold)
    return [recording[each.index] for each in picking.choose(summaries, COUNT)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument('data', type=Path)
    parser.add_argument('--out', type=Path, required=True)
    parser.add_argument('--weights', default='default')
    parser.add_argument('--seed', type=int, default=0)
    arguments = parser.parse_args()
    weights, seed = arguments.weights, arguments.seed

    def read(*tables: str) -> Frames:
        paths = [arguments.data / table for table in tables]
        return read_labels(paths, {'other': ''}, check_map=False).frames

    hard = read('wild/val.csv')
    recording, held = spliced(read('jigsaws/train.csv', 'jigsaws/val.csv'), hard, seed)
    print(f'{len(recording)} frames, of which {len(hard) - len(held)} are hard')
    even = ((np.arange(COUNT) + 0.5) * len(recording) / COUNT).astype(int)
    choices = {'picked': picked(weights, recording), 'even': [recording[i] for i in even]}
    sets = {'hard': held, 'JIGSAWS test': read('jigsaws/test.csv')}
    print(f'before: {scores(weights, sets)}', flush=True)
    for name, frames in choices.items():
        table = arguments.out / f'{name}.csv'
        with table_writer(table) as write:
            for frame in frames:
                write(frame.source, frame.frame, frame.instruments)
        began = time.process_time()
        config = TrainConfig(
            [table], arguments.out / name, start_from=weights, seed=seed, workers=0
        )
        model = run.train(config).model
        cost = f'{sum(f in hard for f in frames)} hard, {time.process_time() - began:.0f} CPU s'
        print(f'{name} ({cost}): {scores(model, sets)}', flush=True)


if __name__ == '__main__':
    main()
