"""`surgtool pick`."""

import shlex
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
    """Pick the frames most worth labelling, with a model's labels to correct.

    Without --weights, the default model picks them, and large labels them if it loads.
    """
    from surgtool_detector.data.sources import open_source
    from surgtool_detector.inference.detector import Detector
    from surgtool_detector.labelling import picking

    frames, detector = open_source(source, topic), Detector(weights, device, crop=crop)
    picked = picking.pick(detector, frames, out, count, threshold, use_teacher=weights is None)
    command = f'surgtool label {shlex.quote(str(out))}'
    print(f'Wrote {picked} model-labelled frames. To correct them: {command}')
