"""`poses.csv`: each arm's corrected pose in each frame."""

import csv
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from surgtool_detector.core.files import replacing
from surgtool_detector.core.poses import quaternion
from surgtool_detector.inference.robot.correction import ArmPose

_COLUMNS = (
    *('frame', 'time', 'arm', 'x', 'y', 'z', 'qx', 'qy', 'qz', 'qw'),
    *(f'{name}_{axis}' for name in ('tip', 'sigma') for axis in 'xyz'),
)


@contextmanager
def pose_writer(path: Path) -> Iterator[Callable[[int, float, Mapping[str, ArmPose]], None]]:
    """Yield `write(frame, time, poses)`. The table appears when the block ends."""

    def write(frame: int, time: float, poses: Mapping[str, ArmPose]) -> None:
        for arm, pose in poses.items():
            sigmas = pose.covariance.diagonal()[:3] ** 0.5
            numbers = *pose.position, *quaternion(pose.rotation), *pose.tip, *sigmas
            writer.writerow([frame, f'{time:.6f}', arm, *(f'{each:.6f}' for each in numbers)])

    with replacing(path) as scratch, scratch.open('w', encoding='utf-8', newline='') as file:
        writer = csv.writer(file, lineterminator='\n')
        writer.writerow(_COLUMNS)
        yield write
