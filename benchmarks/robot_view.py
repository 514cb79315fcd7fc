"""Whether real tissue passes for a zoom of the endoscope, and whether a zoom shows on it.

    python benchmarks/robot_view.py VIDEO...

Each video, from a camera that stands still, is watched as it is. It is also enlarged by 11% over
0.3 s, as a move of 15 mm enlarges tissue that is 150 mm away, a second after its start.
"""

import sys
from pathlib import Path

import cv2
import numpy as np

from surgtool_detector.data.messages.detections import NANOSECONDS
from surgtool_detector.data.sources import open_source
from surgtool_detector.inference.robot.view import ViewMonitor

START, SECONDS, ZOOM = 1.0, 0.3, 150 / 135


def enlarged(rgb, factor):
    height, width = rgb.shape[:2]
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), 0, factor)
    return cv2.warpAffine(rgb, matrix, (width, height))


def run(video):
    """Return the false alarms, the largest false zoom, and the seconds until the true one shows."""
    plain, zoomed, alarms, largest, delay, first = ViewMonitor(), ViewMonitor(), 0, 0, np.inf, None
    for frame in open_source(video).frames():
        first = first or frame.stamp_ns
        time = (frame.stamp_ns - first) / NANOSECONDS
        plain.update(frame.rgb, time)
        largest = max(largest, abs(plain.zoom - plain.usual_zoom))
        if plain.has_zoomed:
            alarms += 1
            plain.settle()
        if time <= START + 1 and delay == np.inf:
            zoomed.update(
                enlarged(frame.rgb, ZOOM ** np.clip((time - START) / SECONDS, 0, 1)), time
            )
            delay = time - START if zoomed.has_zoomed else delay
    return alarms, largest, delay


if __name__ == '__main__':
    print('video                       false alarms  largest false zoom  noticed after, s')
    for path in map(Path, sys.argv[1:]):
        print('{:27} {:12} {:19.1%} {:17.2f}'.format(path.stem, *run(path)))
