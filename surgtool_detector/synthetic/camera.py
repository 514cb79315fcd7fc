"""What the camera's own motion does to a labelled picture."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from surgtool_detector.core.records import Detection, Keypoint, Picture


def rolled(
    rgb: Picture, labels: Sequence[Detection], degrees: float
) -> tuple[Picture, list[Detection]]:
    """Turn a picture clockwise about its centre, keeping its size.

    Points stay exact. A box becomes the extent of the turned ellipse within it, which is close for
    a wrist. A label whose box's centre leaves the picture is dropped.
    """
    size = rgb.shape[1], rgb.shape[0]
    middle = np.array(size) / 2
    matrix = cv2.getRotationMatrix2D((middle - 0.5).tolist(), -float(degrees), 1)
    spin = matrix[:, :2]
    moved = []
    for label in labels:
        corners = np.reshape(label.box, (2, 2))
        centre = spin @ (corners.mean(0) - middle) + middle
        half = np.linalg.norm(spin * (corners[1] - corners[0]) / 2, axis=1)
        if (np.abs(centre - middle) < middle).all():
            box = np.clip([centre - half, centre + half], 0, size).ravel().tolist()
            turned = {n: spin @ (p[:2] - middle) + middle for n, p in label.keypoints.items()}
            points = {
                n: Keypoint(*p.tolist())
                for n, p in turned.items()
                if (abs(p - middle) <= middle).all()
            }
            hidden = label.hidden | (turned.keys() - points.keys())
            moved.append(replace(label, box=tuple(box), keypoints=points, hidden=hidden))
    return np.asarray(cv2.warpAffine(rgb, matrix, size), np.uint8), moved
