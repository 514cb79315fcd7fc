"""`surgtool predict`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from surgtool_detector import __version__
from surgtool_detector.cli.options import (
    Arms,
    Crop,
    Device,
    Out,
    PoseTable,
    Threshold,
    Topic,
    Weights,
)
from surgtool_detector.core.errors import SurgtoolError

if TYPE_CHECKING:
    from surgtool_detector.inference.offline import Predicted
    from surgtool_detector.inference.robot.recordings import Replay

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
    sources: Annotated[
        list[Path],
        typer.Argument(
            help='Videos, rosbags, images, folders of images, or folders of videos and rosbags.',
        ),
    ],
    out: Out,
    threshold: Threshold = None,
    video: Annotated[bool, typer.Option('--video', help='Also write annotated.mp4.')] = False,
    bag: Annotated[
        bool, typer.Option('--bag', help='Also write the detections as a rosbag.')
    ] = False,
    stream: Stream = False,
    topic: Topic = None,
    crop: Crop = None,
    right: Right = None,
    right_topic: RightTopic = None,
    side_by_side: SideBySide = False,
    calibration: Calibrations = None,
    rectified: Rectified = None,
    kinematics: PoseTable = None,
    arms: Arms = None,
    left_calibration: Annotated[
        Path | None,
        typer.Option(
            metavar='LEFT.yaml', help="With one eye and the robot's poses: its calibration."
        ),
    ] = None,
    weights: Weights = None,
    device: Device = 'auto',
) -> None:
    """Find the instruments in every frame, and write detections.csv, summary.csv and report.html.

    Several recordings each get a folder in OUT, and a rerun skips those that are done. With a right
    eye, the source is the left one, and the table gains each point in metres. With the robot's
    poses, ids are the arms' names, and poses.csv has each arm's pose in the camera's frame.
    """
    from surgtool_detector.archive.recordings import named_recordings, recordings_in
    from surgtool_detector.archive.run import Job, predict_many, predict_one
    from surgtool_detector.core.files import checksum
    from surgtool_detector.data.sources import open_source
    from surgtool_detector.inference.detector import Detector
    from surgtool_detector.inference.offline import Recording, eyes_of, weights_named
    from surgtool_detector.inference.pipelined import PipelinedDetector
    from surgtool_detector.inference.stereo.calibration import Calibration
    from surgtool_detector.inference.stereo.recordings import open_stereo
    from surgtool_detector.model.info import read_info, weights_path

    is_stereo = bool(right or right_topic or side_by_side)
    is_many = len(sources) > 1 or bool(recordings_in(sources[0]))
    has_robot = bool(kinematics or arms)
    if kinematics and is_many:
        raise SurgtoolError("--kinematics holds one recording's poses: give one SOURCE with it")
    if kinematics and not kinematics.is_file():
        raise SurgtoolError(f'{kinematics}: no such file')
    if left_calibration and (is_stereo or not has_robot):
        raise SurgtoolError('--left-calibration is for one eye, with --kinematics or --arms')
    if side_by_side and (right or right_topic):
        raise SurgtoolError('--side-by-side takes both eyes from SOURCE: give no other right eye')
    if not is_stereo and (calibration or (rectified is not None and not has_robot)):
        raise SurgtoolError(
            'positions need a right eye: give --right, --right-topic or --side-by-side'
        )
    if right and is_many:
        raise SurgtoolError("--right is one recording's right eye: give one SOURCE with it")
    calibrations = [left_calibration] if left_calibration else calibration or []
    for file in calibrations:
        Calibration.from_file(file)  # So that a bad one is not blamed on each recording.

    def open_recording(path: Path) -> Recording:
        if not is_stereo:
            return open_source(path, topic, stream)
        recording = open_stereo(path, right, topic, right_topic, stream)
        recording.calibrate(calibration, rectified)
        return recording

    def open_poses(recording: Recording, detector: Detector) -> 'Replay':
        from surgtool_detector.data.kinematics import open_kinematics
        from surgtool_detector.inference.robot.recordings import Replay, left_eye

        poses = open_kinematics(eyes_of(recording)[0], kinematics, arms or ())
        return Replay(poses, left_eye(recording, left_calibration, rectified), detector.classes)

    usual_threshold = read_info(weights_path(weights)).threshold
    settings = {
        **weights_named(weights),
        'version': __version__,
        'threshold': usual_threshold if threshold is None else threshold,
        'crop': crop and list(crop),
        'stream': stream,
        'topics': [topic, right_topic],
        'side_by_side': side_by_side,
        'calibration_sha256': list(map(checksum, calibrations)),
        'rectified': rectified,
        'arms': arms,
        'kinematics_sha256': kinematics and checksum(kinematics),
    }
    job = Job(
        open_recording,
        lambda: (Detector if is_stereo else PipelinedDetector)(weights, device, threshold, crop),
        video,
        bag,
        settings,
        open_poses if has_robot else None,
    )
    if not is_many:
        _tell(predict_one(job, sources[0], out), job.detector.device, is_stereo)
        typer.echo(f'Wrote {", ".join(str(out / name) for name in job.results)}')
        return
    recordings = named_recordings(sources)
    batch = predict_many(job, recordings, out)
    if batch.predicted.frames:
        _tell(batch.predicted, job.detector.device, is_stereo)
    done = len(recordings) - len(batch.failures)
    typer.echo(f'{done} recordings have results in {out}; {batch.skipped} were done before')
    typer.echo(f'Wrote {out / "summary.csv"} and {out / "report.html"}')
    if batch.failures:
        raise SurgtoolError(
            f'passed over {len(batch.failures)} of {len(recordings)} recordings: '
            + ', '.join(batch.failures)
        )


def _tell(done: 'Predicted', device: str, is_stereo: bool) -> None:
    typer.echo(
        f'{done.detections} detections in {done.frames} frames, '
        f'at {done.frames / done.seconds:.0f} frames a second on {device}'
    )
    if is_stereo:
        typer.echo(f'{done.detections - done.unmeasured.total()} have a position')
    for reason, count in done.unmeasured.most_common():
        typer.echo(f'{count} have none, because {reason}')
