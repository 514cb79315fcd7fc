"""A folder such as `surgtool pick` writes, with known labels."""

import numpy as np

from surgtool_detector.data.labels.skeleton import make_label
from surgtool_detector.labelling.folder import new_folder

POINTS = {'jaw1': (140, 90), 'jaw2': (140, 120), 'hinge': (105, 105), 'wrist': (70, 105)}
ARM = make_label('left', (60, 80, 150, 130), POINTS)


def make_folder(folder, count=4):
    """Each frame is 320 x 240, and has `ARM`."""
    with new_folder(folder, ('left', 'right')) as add:
        for index in range(count):
            rgb = np.random.default_rng(index).integers(0, 255, (240, 320, 3), np.uint8)
            add(str(index), rgb, [ARM], index + 1)
    return folder
