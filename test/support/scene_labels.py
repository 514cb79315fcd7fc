"""Label tables of generated frames, and runs prepared from them."""

import cv2
import torch

from surgtool_detector.data.labels.table import table_writer
from surgtool_detector.model.info import weights_path
from surgtool_detector.model.weights import load_model
from surgtool_detector.synthetic import Scene
from surgtool_detector.training import run
from surgtool_detector.training.splits import describe_model, read_splits


def write_labels(folder, count, relabel=lambda label: label, instruments=('left', 'right')):
    scene = Scene(0, (320, 240), instruments)
    with table_writer(folder / 'labels.csv') as write:
        for index in range(count):
            rgb, labels = scene.frame(3 * index)
            cv2.imwrite(str(folder / f'{index}.png'), rgb[..., ::-1])
            write(folder / f'{index}.png', 0, [relabel(label) for label in labels])
    return folder / 'labels.csv'


ARMS = {'left': 'PSM2', 'right': 'PSM1', 'right_2': 'PSM3'}


def prepared(config):
    base = load_model(weights_path(config.start_from))
    splits = read_splits(config, base.info)
    info = describe_model(config, splits, base.info)
    return run.prepare(config, splits, info, base, torch.device('cpu'))
