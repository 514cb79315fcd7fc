"""`surgtool pick`."""

from pathlib import Path
from typing import Annotated

import typer

from surgtool_detector.cli.options import Crop, Device, Out, Threshold, Topic, Weights


def pick(
    source: Annotated[Path, typer.Argument(help='A video, a folder of images or a rosbag.')],
    out: Out,
    count: Annotated[int, typer.Option(min=1, max=5000, help='How many frames to pick.')] = 40,
    threshold: Threshold = None,
    topic: Topic = None,
    crop: Crop = None,
    weights: Weights = None,
    device: Device = 'auto',
) -> None:
    """Pick the frames most worth labelling, with predicted boxes and points to correct in CVAT."""
    from surgtool_detector.data.sources import open_source
    from surgtool_detector.inference.detector import Detector
    from surgtool_detector.labelling import picking
    from surgtool_detector.model.info import read_info, weights_path

    frames = open_source(source, topic)
    threshold = read_info(weights_path(weights)).threshold if threshold is None else threshold
    detector = Detector(weights, device, min(threshold, picking.LOW_SCORE), crop)
    picked = picking.pick(detector, frames, out, count, threshold)
    print(f'Wrote {picked} frames to {out / "images"}, labelled by the model in annotations.xml')
    print('(for CVAT) and labels.csv. Correct either, then: surgtool train IT --from default')
