"""Positions against exact ones in generated stereo scenes, and what a pair costs.

python benchmarks/stereo_scenes.py [--weights FILE] [--device DEVICE] [--scenes N] [--width PIXELS]
"""

import argparse
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np

from surgtool_detector import Detector, StereoDetector
from surgtool_detector.core.records import REGION_95
from surgtool_detector.synthetic.stereo import StereoScene

FRAMES = range(0, 360, 18)
BANDS = ((50, 150), (50, 83), (83, 117), (117, 150))
"""Of depth, in millimetres."""
GAUSSIAN_95 = 2.448
"""The radius that holds 95% of a Gaussian in two dimensions, in standard deviations."""


def accuracy(stereo: StereoDetector, scenes: list[StereoScene]) -> None:
    """Each pair is taken by itself. A position is judged against the arm that its class names."""
    rows, outcomes = [], Counter()
    for scene in scenes:
        for index in FRAMES:
            left, right, tips = scene.pair(index)
            stereo.reset()
            result = stereo(left, right)
            outcomes.update(reason or 'measured' for reason in result.reasons)
            for each in result.detections:
                if each.position:
                    xyz, truth = np.array(each.position.xyz), tips[each.instrument]
                    error = xyz - truth
                    inside = error @ np.linalg.solve(each.position.covariance, error) <= REGION_95
                    aside = np.linalg.norm(xyz / xyz[2] - truth / truth[2]) * stereo.rig.left.focal
                    millimetres = 1e3 * np.array([truth[2], np.linalg.norm(error), abs(error[2])])
                    rows.append((*millimetres, inside, aside / each.keypoints['tip'].sigma))
    depth, error, in_depth, inside, aside = np.array(rows).T
    print('depth, mm     n  median mm  95th centile  median in z  inside the 95% region')
    for near, far in BANDS:
        band = (near <= depth) & (depth <= far)
        print(
            f'{near:3} to {far:3} {band.sum():4} {np.median(error[band]):10.2f} '
            f'{np.percentile(error[band], 95):13.2f} {np.median(in_depth[band]):12.2f} '
            f'{inside[band].mean():10.1%}'
        )
    for outcome, count in outcomes.most_common():
        print(f'{count / outcomes.total():6.1%} {outcome}')
    spread = np.percentile(aside, 95) / GAUSSIAN_95
    print(f'the tips are off by {spread:.2f} times their own sigma')


def cost(stereo: StereoDetector, scene: StereoScene, rounds: int) -> None:
    """Time a frame and a pair in turn, so that both meet the same load."""
    pairs = [scene.pair(index) for index in range(8)]
    times, measured = [], 0
    for left, right, _ in (pairs + pairs[-2:0:-1]) * rounds:
        began = time.perf_counter()
        stereo.detector(left)
        between = time.perf_counter()
        result = stereo(left, right)
        times.append((between - began, time.perf_counter() - between))
        measured += result.reasons.count('')
    print(f'on {stereo.detector.device}, with {measured / len(times):.1f} positions a pair:')
    for name, centile in (('median', 50), ('5th centile', 5)):
        single, pair = 1e3 * np.percentile(times, centile, axis=0)
        print(f'  {name}: a frame {single:.2f} ms, a pair {pair:.2f} ms, {pair / single:.2f} times')


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument('--weights')
    parser.add_argument('--device', default='auto')
    parser.add_argument('--scenes', type=int, default=10)
    parser.add_argument('--width', type=int, default=640)
    options = parser.parse_args()
    size = options.width, options.width * 3 // 4
    scenes = [StereoScene(seed, size) for seed in range(options.scenes)]
    with tempfile.TemporaryDirectory() as folder:
        calibrations = scenes[0].write_calibrations(Path(folder))
        stereo = StereoDetector(*calibrations, detector=Detector(options.weights, options.device))
    accuracy(stereo, scenes)
    cost(stereo, scenes[0], rounds=12)


if __name__ == '__main__':
    main()
