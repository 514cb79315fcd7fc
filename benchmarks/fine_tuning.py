"""Whether picked frames teach more than evenly spaced ones, where hard moments are rare.

    scripts/run python benchmarks/fine_tuning.py DATA --out DIR [--weights FILE] [--epochs N]

DATA holds jigsaws/ and wild/. The model must not have seen wild/val.csv. The recording is JIGSAWS'
labelled frames, into which half of each source of wild/val.csv is cut as one moment. The other
halves are scored, and the halves take turns by seed. The tables' labels stand in for corrections.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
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
    """Instruments found and points hit in each set, every frame judged alone."""
    detector, parts = Detector(weights, threshold=MIN_SCORE, track=False), []
    for name, frames in sets.items():
        rows = [(f, detector(rgb).detections, rgb.shape[1]) for f, rgb in labelled_pictures(frames)]
        truth, found, widths = zip(*rows, strict=True)
        metrics = score(truth, found, detector.default_threshold, widths)
        tip = metrics['keypoints']['tip']
        points = [each for each in metrics['keypoints'].values() if each['hits'] is not None]
        hits, labelled = (sum(each[key] for each in points) for key in ('hits', 'labelled'))
        parts.append(
            f'{name}: found {metrics["found"]} of {metrics["labels"]}, tips hit {tip["hits"]} of '
            f'{tip["labelled"]}, off {tip["off"]}, all points hit {hits} of {labelled}, '
            f'AP50 {100 * metrics["ap50"]:.1f}'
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
        halves = frames[: len(frames) // 2], frames[len(frames) // 2 :]
        recording[place:place] = halves[seed % 2]
        held += halves[1 - seed % 2]
    return recording, held


def summaries_of(weights: str, frames: Frames) -> dict[LabelledFrame, picking.FrameSummary]:
    """What `pick` makes of each frame, as a still since they lie half a second apart."""
    detector, order = Detector(weights, threshold=picking.LOW_SCORE, track=False), []

    def stills() -> Iterator[Frame]:
        for frame, rgb in labelled_pictures(frames):
            order.append(frame)
            yield Frame(0, rgb, 0, '', False)

    summaries = picking.summarise(detector, stills(), detector.default_threshold)
    return dict(zip(order, summaries, strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument('data', type=Path)
    parser.add_argument('--out', type=Path, required=True)
    parser.add_argument('--weights', default='default')
    parser.add_argument('--seeds', type=int, default=3)
    parser.add_argument('--epochs', type=int, nargs=1, default=())
    args = parser.parse_args()

    def read(*tables: str) -> Frames:
        paths = [args.data / table for table in tables]
        return read_labels(paths, {'other': ''}, check_map=False).frames

    easy, hard = read('jigsaws/train.csv', 'jigsaws/val.csv'), read('wild/val.csv')
    summaries, test = summaries_of(args.weights, easy + hard), read('jigsaws/test.csv')
    for seed in range(args.seeds):
        recording, held = spliced(easy, hard, seed)
        numbered = [replace(summaries[frame], index=i) for i, frame in enumerate(recording)]
        choices = {
            'picked': [each.index for each in picking.choose(numbered, COUNT)],
            'even': ((np.arange(COUNT) + 0.5) * len(recording) / COUNT).astype(int),
        }
        sets = {'hard': held, 'JIGSAWS test': test}
        print(f'seed {seed}, before: {scores(args.weights, sets)}', flush=True)
        for name, places in choices.items():
            frames, out = [recording[place] for place in places], args.out / f'{name}-{seed}'
            with table_writer(table := out.with_suffix('.csv')) as write:
                for frame in frames:
                    write(frame.source, frame.frame, frame.instruments)
            config = TrainConfig(
                [table], out, start_from=args.weights, epochs=args.epochs, seed=seed, workers=0
            )
            model, rare = run.train(config).model, sum(frame in hard for frame in frames)
            print(f'seed {seed}, {name} ({rare} hard): {scores(model, sets)}', flush=True)


if __name__ == '__main__':
    main()
