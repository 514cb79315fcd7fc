"""`surgtool register`."""

from pathlib import Path
from typing import Annotated

import typer

from surgtool_detector.cli.commands.predict import Rectified, Right, RightTopic, SideBySide, Stream
from surgtool_detector.cli.options import Arms, Crop, Device, Out, PoseTable, Topic, Weights
from surgtool_detector.core.errors import SurgtoolError


def register(
    source: Annotated[Path, typer.Argument(help='A video, a rosbag, or a folder of frames.')],
    out: Out,
    kinematics: PoseTable = None,
    arms: Arms = None,
    calibration: Annotated[
        Path | None,
        typer.Option(
            metavar='LEFT.yaml',
            help="A ROS calibration file. [default: a bag's camera_info, or else a fitted lens]",
        ),
    ] = None,
    right_calibration: Annotated[
        Path | None, typer.Option(metavar='RIGHT.yaml', help="Stereo: the right eye's.")
    ] = None,
    right: Right = None,
    right_topic: RightTopic = None,
    side_by_side: SideBySide = False,
    rectified: Rectified = None,
    stream: Stream = False,
    topic: Topic = None,
    crop: Crop = None,
    weights: Weights = None,
    device: Device = 'auto',
) -> None:
    """Find each arm's base in the camera's frame from its motion, and write registration.json."""
    from surgtool_detector.archive import registration
    from surgtool_detector.data.kinematics import open_kinematics
    from surgtool_detector.data.sources import open_source
    from surgtool_detector.inference.detector import Detector
    from surgtool_detector.inference.offline import Recording, eyes_of
    from surgtool_detector.inference.robot.recordings import Replay, left_eye
    from surgtool_detector.inference.stereo.recordings import open_stereo

    recording: Recording
    if right or right_topic or side_by_side:
        if bool(calibration) != bool(right_calibration) or not (calibration or right_topic):
            raise SurgtoolError('two eyes need both --calibration and --right-calibration')
        recording = open_stereo(source, right, topic, right_topic, stream)
        pair = (calibration, right_calibration) if calibration and right_calibration else None
        recording.calibrate(pair, rectified)
    elif right_calibration:
        raise SurgtoolError('give the right eye too: --right, --right-topic or --side-by-side')
    else:
        recording = open_source(source, topic, stream)
    poses = open_kinematics(eyes_of(recording)[0], kinematics, arms or ())
    if poses.problem:
        raise SurgtoolError(poses.problem)
    eye, detector = (
        left_eye(recording, calibration, rectified),
        Detector(weights, device, crop=crop),
    )
    replay = Replay(poses, eye, detector.classes)
    content, files = registration.register(detector, recording, replay, out)
    for name, arm in content['arms'].items():
        typer.echo(
            '{}: within {position_mm:.1f} mm and {rotation_deg:.1f} degrees (one sigma), '
            'with a misfit of {misfit_px:.1f} px'.format(name, **arm['errors'])
        )
    typer.echo(f'The pictures lag the poses by {1e3 * content["lag_s"]:.0f} ms')
    if not eye:
        typer.echo(
            f'With no calibration, the focal length is {content["focal_px"]:.0f} px, and it and '
            f'every depth are uncertain by {content["focal_sigma_px"] / content["focal_px"]:.0%}'
        )
    typer.echo(f'Wrote {", ".join(map(str, files))}')
