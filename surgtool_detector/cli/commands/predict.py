"""`surgtool predict`."""

from pathlib import Path
from typing import Annotated

import typer

from surgtool_detector.cli.options import Device, Out, Threshold, Topic, Weights
from surgtool_detector.core.errors import SurgtoolError

Stream = Annotated[
    bool,
    typer.Option('--stream', help="A folder's images are consecutive frames: track across them."),
]
Right = Annotated[Path | None, typer.Option(help="Stereo: the right eye's source.")]
RightTopic = Annotated[str | None, typer.Option(help="Stereo: the right eye's topic in a bag.")]
SideBySide = Annotated[
    bool, typer.Option('--side-by-side', help="Stereo: each frame's right half is the right eye.")
]
Calibrations = Annotated[
    tuple[Path, Path] | None,
    typer.Option(
        metavar='LEFT.yaml RIGHT.yaml',
        help="Stereo: ROS calibration files. [default: a bag's camera_info]",
    ),
]
Rectified = Annotated[
    bool | None,
    typer.Option(
        '--rectified/--raw',
        help='Stereo: what the pictures are. [default: raw, but for topics such as image_rect]',
    ),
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
    right: Right = None,
    right_topic: RightTopic = None,
    side_by_side: SideBySide = False,
    calibration: Calibrations = None,
    rectified: Rectified = None,
    weights: Weights = None,
    device: Device = 'auto',
) -> None:
    """Find the instruments in every frame, and write detections.csv.

    With a right eye, SOURCE is the left one, and the table gains each point in metres.
    """
    from surgtool_detector.data.sources import Source, open_source
    from surgtool_detector.inference.stereo.recordings import StereoRecording, open_stereo

    # Before the slow imports, so that a typo fails at once.
    recording: Source | StereoRecording
    if side_by_side and (right or right_topic):
        raise SurgtoolError('--side-by-side takes both eyes from SOURCE: give no other right eye')
    if right or right_topic or side_by_side:
        recording = open_stereo(source, right, topic, right_topic, stream)
        recording.calibrate(calibration, rectified)
    elif calibration or rectified is not None:
        raise SurgtoolError(
            'positions need a right eye: give --right, --right-topic or --side-by-side'
        )
    else:
        recording = open_source(source, topic, stream)

    from surgtool_detector.inference import offline
    from surgtool_detector.inference.detector import Detector

    detector = Detector(weights, device, threshold)
    done = offline.predict(detector, recording, out, video=video, bag=bag)
    typer.echo(
        f'{done.detections} detections in {done.frames} frames, '
        f'at {done.frames / done.seconds:.0f} frames a second on {detector.device}'
    )
    if isinstance(recording, StereoRecording):
        typer.echo(f'{done.detections - done.unmeasured.total()} have a position')
    for reason, count in done.unmeasured.most_common():
        typer.echo(f'{count} have none, because {reason}')
    typer.echo(f'Wrote {", ".join(map(str, done.files))}')
