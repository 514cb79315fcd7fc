"""What freshness, framing, roll and ids each add to a frame, beside the model's own time.

python benchmarks/identity_cost.py VIDEO [--weights FILE]
"""

import argparse
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from surgtool_detector.core.geometry import cut
from surgtool_detector.data.sources import open_source
from surgtool_detector.inference.framing import Framing
from surgtool_detector.inference.predictor import Predictor
from surgtool_detector.inference.tracking import RollEstimator, Tracker
from surgtool_detector.ros.node.freshness import Envelope, Freshness
from surgtool_detector.ros.node.health import EventCounter

FRAMES = 450


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition('\n')[0])
    parser.add_argument('video', type=Path)
    parser.add_argument('--weights')
    args = parser.parse_args()
    predictor, source = Predictor(args.weights, 'cpu', threads=1), open_source(args.video)
    freshness = Freshness(EventCounter(), lambda: 0.25, lambda: 1)
    framing, roll = Framing(), RollEstimator()
    tracker = Tracker(predictor.info.classes, predictor.info.threshold)
    seconds: Counter[str] = Counter()

    def timed(part: str, call: Callable[..., Any], *arguments: Any) -> Any:
        began = time.process_time()
        result = call(*arguments)
        seconds[part] += time.process_time() - began
        return result

    for count, frame in enumerate(list(source.frames(range(FRAMES))), 1):
        rgb, now = frame.rgb, count / source.fps
        timed('freshness', freshness.admit, Envelope(now, now, 0.01, 0.002, 0.001, count))
        timed('freshness', freshness.is_frozen, rgb, now)
        region = timed('framing', framing.update, rgb)
        timed('roll', roll.update, cut(rgb, region), now)
        result = timed('model', partial(predictor, crop=region), rgb, predictor.info.threshold)
        timed('ids', tracker.update, result.detections, region, now, roll.degrees)
    for part, total in seconds.items():
        print(f'{part:10}{1e3 * total / count:8.3f} ms of processor time a frame')


if __name__ == '__main__':
    main()
