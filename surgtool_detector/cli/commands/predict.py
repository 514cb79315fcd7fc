"""`surgtool predict`."""

from pathlib import Path
from typing import Annotated

import typer

from surgtool_detector.cli.options import Device, Out, Threshold, Topic, Weights

Stream = Annotated[
    bool,
    typer.Option('--stream', help="A folder's images are consecutive frames: track across them."),
]


def predict(
    source: Annotated[
        Path, typer.Argument(help='A video, an image, a folder of images or a rosbag.')
    ],
    out: Out,
    threshold: Threshold = None,
    video: Annotated[bool, typer.Option('--video', help='Also write annotated.mp4.')] = False,
    bag: Annotated[
        bool, typer.Option('--bag', help='Also write the detections as a rosbag.')
    ] = False,
    stream: Stream = False,
    topic: Topic = None,
    weights: Weights = None,
    device: Device = 'auto',
) -> None:
    """Find the instruments in every frame, and write detections.csv."""
    from surgtool_detector.data.sources import open_source

    frames = open_source(source, topic)  # Before the slow imports, so that a typo fails at once.

    from surgtool_detector.detector import Detector
    from surgtool_detector.evaluation import prediction

    detector = Detector(weights, device, threshold)
    done = prediction.predict(detector, frames, out, video=video, bag=bag, stream=stream)
    typer.echo(
        f'{done.detections} detections in {done.frames} frames, '
        f'at {done.frames / done.seconds:.0f} frames a second on {detector.device}'
    )
    typer.echo(f'Wrote {", ".join(map(str, done.files))}')
