"""`surgtool play`."""

from pathlib import Path
from typing import Annotated

import typer

from surgtool_detector.cli.options import Arms, Crop, PoseTable, Topic

CAMERA_TOPIC = '/endoscope/image_raw'


def play(
    source: Annotated[Path, typer.Argument(help='A video, an image, a folder or a rosbag.')],
    topic: Topic = None,
    crop: Crop = None,
    kinematics: PoseTable = None,
    arms: Arms = None,
    to: Annotated[
        str | None,
        typer.Option(
            help=f'Where to publish; JPEG if it ends in /compressed. [default: {CAMERA_TOPIC}]'
        ),
    ] = None,
    rate: Annotated[
        float | None, typer.Option(min=0.01, help="Frames a second. [default: the source's]")
    ] = None,
    loop: Annotated[bool, typer.Option('--loop', help='Start again at the end.')] = False,
    best_effort: Annotated[
        bool, typer.Option('--best-effort', help='Publish best effort instead of reliably.')
    ] = False,
    wait: Annotated[
        float, typer.Option(min=0, help='The most seconds to wait for a first subscriber.')
    ] = 5.0,
) -> None:
    """Publish a source as a camera would, and poses as a robot would. A bag keeps its headers."""
    from surgtool_detector.ros.dependencies import require_ros

    require_ros()
    from surgtool_detector.data.kinematics import open_with_poses
    from surgtool_detector.data.sources.bag import BagSource
    from surgtool_detector.ros.tools import player
    from surgtool_detector.ros.tools.program import ending_on_sigterm

    opened, poses = open_with_poses(source, topic, kinematics, arms, crop)
    # With no bag to pick from, --topic can only mean where to publish.
    to = to or (None if isinstance(opened, BagSource) else topic) or CAMERA_TOPIC
    with ending_on_sigterm():
        sent = player.play(
            opened, to, rate=rate, loop=loop, reliable=not best_effort, wait=wait, kinematics=poses
        )
    print(f'Published {sent} frames on {to}')
