"""The paper's two measures for some models, with and without their second stage.

    python benchmarks/paper_measures.py LABELS [WEIGHTS ...]

Each frame is taken alone, through the plain torch model. The table is that of docs/paper.md.
"""

import argparse
import copy
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch

from surgtool_detector.core.records import MIN_SCORE
from surgtool_detector.data.labels import labelled_pictures, read_labels
from surgtool_detector.evaluation.matching import Matches
from surgtool_detector.evaluation.metrics import summarise
from surgtool_detector.inference.predictor import Predictor
from surgtool_detector.model.info import weights_path
from surgtool_detector.model.records import Predictions
from surgtool_detector.model.weights import load_model
from surgtool_detector.training.recipes.two_step.losses import DISC

DISTANCES = 5, 10, 20, 30, 50


def box_of_disc(heatmap: np.ndarray) -> np.ndarray:
    """Undo the disc target: a square on the blob that is over half as hot as the peak."""
    _, blobs, stats, centres = cv2.connectedComponentsWithStats(
        (heatmap >= heatmap.max() / 2).astype(np.uint8)
    )
    blob = blobs.flat[heatmap.argmax()]
    centre, half = centres[blob] + 0.5, np.sqrt(stats[blob, cv2.CC_STAT_AREA] / np.pi) / DISC / 2
    return np.concatenate([centre - half, centre + half]) / (heatmap.shape[::-1] * 2)


def first_stage_only(info, image, small, maps, candidates) -> Predictions:
    """Stand in for `Cascade.refine`, with the boxes that the hourglass alone gives."""
    scores, labels, boxes = candidates
    if not info.traits.windowed:
        boxes = torch.tensor(np.array([box_of_disc(each.numpy()) for each in maps[0][0, labels]]))
    return Predictions(scores, labels, boxes.clamp(0, 1))


def contenders(weights: str) -> dict[str, Predictor]:
    whole = load_model(weights_path(weights))
    halved = copy.deepcopy(whole)
    halved.info = replace(whole.info, keypoints=(), tools=False)
    halved.refine = partial(first_stage_only, whole.info)
    return {f'`{weights}`': Predictor(whole), f'`{weights}`, hourglass alone': Predictor(halved)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument('labels', type=Path)
    parser.add_argument('weights', nargs='*', default=['paper', 'default'])
    options = parser.parse_args()
    frames, pictures = zip(*labelled_pictures(read_labels([options.labels]).frames), strict=True)
    columns = ['', 'mAP at IoU 0.5', *(f'Within {each} px' for each in DISTANCES)]
    print('|', ' | '.join(columns), '|\n|' + ' --- |' * len(columns))
    for weights in options.weights:
        for name, predict in contenders(weights).items():
            found = [predict(picture, MIN_SCORE).detections for picture in pictures]
            matches = Matches(frames, found, predict.info.threshold)
            near = [f'{(matches.centre_error <= each).mean():.1%}' for each in DISTANCES]
            print(f'| {name} | {100 * summarise(matches)["ap50"]:.1f} | {" | ".join(near)} |')


if __name__ == '__main__':
    main()
