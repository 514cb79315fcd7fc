"""Fine-tune on 40 frames of a new rig, and see what is gained there and lost elsewhere.

    scripts/run python benchmarks/fine_tuning.py DATA --out DIR --weights FILE

DATA holds endovis15/ and jigsaws/. The model must not have seen EndoVis. Frames come from the
first halves of its videos, picked or evenly spaced, and the public labels stand in for corrections.
"""

import argparse
import time
from pathlib import Path

import numpy as np

from surgtool_detector import Detector
from surgtool_detector.core.records import MIN_SCORE, LabelledFrame
from surgtool_detector.data.labels import labelled_pictures, read_labels, table_writer
from surgtool_detector.data.labels.pictures import by_source
from surgtool_detector.data.sources import open_source
from surgtool_detector.evaluation.metrics import score
from surgtool_detector.labelling import picking
from surgtool_detector.training import run
from surgtool_detector.training.config import TrainConfig

COUNT = 40


def ap(weights: Path | str, sets: dict[str, list[LabelledFrame]]) -> str:
    """AP50 and AP50:95 on each set, every frame judged alone."""
    detector, parts = Detector(weights, threshold=MIN_SCORE, track=False), []
    for name, frames in sets.items():
        pairs = [(frame, detector(rgb).detections) for frame, rgb in labelled_pictures(frames)]
        metrics = score(*zip(*pairs, strict=True), detector.default_threshold)
        parts.append(f'{name} {100 * metrics["ap50"]:.1f} / {100 * metrics["ap"]:.1f}')
    return ', '.join(parts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument('data', type=Path)
    parser.add_argument('--out', type=Path, required=True)
    parser.add_argument('--weights', required=True)
    arguments = parser.parse_args()

    detector = Detector(arguments.weights, threshold=picking.LOW_SCORE)
    first, second, summaries = [], [], []
    labels = read_labels([arguments.data / 'endovis15/boxes.csv']).frames
    for path, labelled in by_source(labels).items():
        whole = picking.summarise(detector, open_source(path), detector.default_threshold)
        for summary in (summary for summary in whole if summary.index in labelled):
            early = summary.index < len(whole) / 2
            (first if early else second).append(labelled[summary.index])
            summaries += [summary] * early
    frame_of = {id(summary): frame for summary, frame in zip(summaries, first, strict=True)}
    choices = {
        'picked': [frame_of[id(summary)] for summary in picking.choose(summaries, COUNT)],
        'even': [first[round(place)] for place in np.linspace(0, len(first) - 1, COUNT)],
    }
    jigsaws = read_labels([arguments.data / 'jigsaws/val.csv']).frames
    sets = {'second halves': second, 'JIGSAWS val': jigsaws}
    print(f'before: {ap(arguments.weights, sets)}', flush=True)
    for name, frames in choices.items():
        table = arguments.out / f'{name}.csv'
        with table_writer(table) as write:
            for frame in frames:
                write(frame.source, frame.frame, frame.instruments)
        began = time.perf_counter()
        outcome = run.train(
            TrainConfig([table], arguments.out / name, start_from=arguments.weights)
        )
        seconds = time.perf_counter() - began
        print(f'{name}, {seconds:.0f} s: {ap(outcome.model, sets)}', flush=True)


if __name__ == '__main__':
    main()
