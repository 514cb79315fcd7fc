"""Stereo recordings: two sources, one with the eyes side by side, or a bag's two topics."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from surgtool_detector.core.errors import SurgtoolError, located
from surgtool_detector.data.bags.files import is_bag
from surgtool_detector.data.sources import Frame, Source, open_source
from surgtool_detector.data.sources.bag import BagSource
from surgtool_detector.data.sources.stills import StillsSource
from surgtool_detector.inference.stereo.calibration import (
    Calibration,
    are_rectified,
    info_topic,
    make_rig,
)
from surgtool_detector.inference.stereo.pairing import Pairer
from surgtool_detector.inference.stereo.rig import Rig

_INFO_TYPE = 'sensor_msgs/msg/CameraInfo'


@dataclass
class StereoRecording:
    left: Source
    right: Source | None
    """None where the right eye is the right half of each frame of `left`."""
    rig: Rig | None = None

    def pairs(self) -> Iterator[tuple[Frame, Frame | None]]:
        """Each left frame, with the right frame that was taken with it, if there is one."""
        if self.right is None:
            yield from map(self._halves, self.left.frames())
            return
        pairer: Pairer[Frame] = Pairer()
        rights = self.right.frames()
        for left in self.left.frames():
            yield from pairer.add_left(left.stamp_ns, left)
            while pairer.waiting:
                right = next(rights, None)
                yield from pairer.add_right(right.stamp_ns, right) if right else pairer.give_up()

    def calibrate(self, files: tuple[Path, Path] | None, rectified: bool | None) -> None:
        """Set `rig` from two calibration files or a bag's `camera_info`, if it suits the frames.

        Unless `rectified` says otherwise, pictures are raw, but for a topic named as rectified.
        """
        eyes = self.left, self.right
        if rectified is None:
            rectified = are_rectified(*(e.topic if isinstance(e, BagSource) else '' for e in eyes))
        left, right = (
            map(Calibration.from_file, files) if files else map(recorded_calibration, eyes)
        )
        with located(' and '.join(map(str, files)) if files else self.left.path):
            self.rig = make_rig(left, right, rectified)
        first = next(self.left.frames())
        one, other = (first, next(self.right.frames())) if self.right else self._halves(first)
        self.rig.check_sizes(one.rgb, other.rgb)

    def _halves(self, frame: Frame) -> tuple[Frame, Frame]:
        half, odd = divmod(frame.rgb.shape[1], 2)
        if odd:
            raise SurgtoolError(f'{self.left.path}: an odd width cannot hold two eyes side by side')
        return replace(frame, rgb=frame.rgb[:, :half]), replace(frame, rgb=frame.rgb[:, half:])


def open_stereo(
    path: Path,
    right: Path | None = None,
    topic: str | None = None,
    right_topic: str | None = None,
    stream: bool = False,
) -> StereoRecording:
    """With neither `right` nor `right_topic`, the eyes are side by side in `path`."""
    left = open_source(path, topic, stream)
    if right is None and right_topic is None:
        return StereoRecording(left, None)
    right = Path(right or path)
    if right.exists() and is_bag(right):
        other: Source = BagSource(right, right_topic, '--right-topic')
    else:
        other = open_source(right)
    if isinstance(left, BagSource) != isinstance(other, BagSource):
        raise SurgtoolError('one eye is in a bag and one is not, so their frames cannot be paired')
    topics = {each.topic if isinstance(each, BagSource) else '' for each in (left, other)}
    if right.samefile(path) and len(topics) == 1:
        raise SurgtoolError(f'{right}: both eyes are the same pictures')
    if isinstance(left, StillsSource) or isinstance(other, StillsSource):
        if left.count != other.count:
            raise SurgtoolError(
                f'{path} has {left.count} frames and {right} has {other.count}: '
                'images are paired in order, so each eye needs as many'
            )
        # Images have no rate of their own.
        left.fps = other.fps = (other if isinstance(left, StillsSource) else left).fps
    return StereoRecording(left, other)


def recorded_calibration(source: Source | None) -> Calibration:
    """The first `camera_info` beside a bag's image topic."""
    cure = 'give --calibration LEFT.yaml RIGHT.yaml'
    if not isinstance(source, BagSource):
        raise SurgtoolError(f'positions need a calibration: {cure}')
    bag, topic = source.bag, info_topic(source.topic)
    if topic not in bag.topics([_INFO_TYPE]):
        raise SurgtoolError(f'{source.path} has no calibration on {topic}: {cure}')
    with located(f'{source.path}, {topic}'):
        return Calibration.from_message(bag.message(next(bag.records([topic]))))
