"""The detector run over a source, and its results written out."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, TypeAlias

from surgtool_detector.core.drawing import add_notes, annotate
from surgtool_detector.core.files import checksum
from surgtool_detector.core.records import Result
from surgtool_detector.data.labels import table_writer
from surgtool_detector.data.messages.detections import NANOSECONDS, tf_frame
from surgtool_detector.data.prefetch import prefetch
from surgtool_detector.data.sources import Frame, Source, video_writer
from surgtool_detector.inference.detector import Detector
from surgtool_detector.inference.pipelined import PipelinedDetector
from surgtool_detector.inference.stereo.detector import StereoDetector, StereoResult
from surgtool_detector.inference.stereo.recordings import StereoRecording
from surgtool_detector.model.info import weights_path

if TYPE_CHECKING:
    from surgtool_detector.inference.robot.recordings import Replay

Recording: TypeAlias = Source | StereoRecording

TABLE, VIDEO, BAG, POSES = 'detections.csv', 'annotated.mp4', 'detections_bag', 'poses.csv'


@dataclass(slots=True)
class Predicted:
    """What `predict` did."""

    frames: int = 0
    detections: int = 0
    seconds: float = 0.0
    unmeasured: Counter[str] = field(default_factory=Counter)
    """In stereo, how many detections got no position for any point, by reason."""

    def add(self, more: 'Predicted') -> None:
        """Count another run too."""
        self.frames += more.frames
        self.detections += more.detections
        self.seconds += more.seconds
        self.unmeasured += more.unmeasured


def detect(detector: Detector, frame: Frame) -> Result:
    """The result for `frame`, which starts afresh unless it follows on from the one before."""
    if not frame.follows_on:
        detector.reset()
    return detector(frame.rgb, frame.stamp_ns / NANOSECONDS)


def eyes_of(recording: Recording) -> list[Source]:
    """A recording's sources, the left eye's first."""
    if isinstance(recording, Source):
        return [recording]
    return [each for each in (recording.left, recording.right) if each]


def weights_named(weights: str | Path | None) -> dict[str, str]:
    """The weights as the user named them, and their checksum, for the record of a run."""
    return {'weights': str(weights or 'default'), 'weights_sha256': checksum(weights_path(weights))}


def predict(
    detector: Detector,
    recording: Recording,
    out: Path,
    *,
    video: bool = False,
    bag: bool = False,
    home: Path | None = None,
    observe: Callable[[Frame, Result], None] | None = None,
    replay: 'Replay | None' = None,
) -> Predicted:
    """Write `out/detections.csv`, and a video and a bag if asked. None appears before the end.

    For a stereo recording they are the left eye's, with positions. `home` is the folder that they
    will be moved to, if any, and `observe` is shown each frame with its result. With a robot's
    `replay`, ids are the arms' names, and `poses.csv` is written too.
    """
    source, done, start = eyes_of(recording)[0], Predicted(), perf_counter()
    with ExitStack() as outputs:
        table = table_writer(out / TABLE, positions=recording is not source, home=home)
        write_row = outputs.enter_context(table)
        if video:
            writer = video_writer(out / VIDEO, source.fps, source.pixel_aspect)
            write_picture = outputs.enter_context(writer)
        if bag:
            from surgtool_detector.data.bags.writer import bag_writer

            arrays = outputs.enter_context(bag_writer(out / BAG))
        if replay:
            from surgtool_detector.inference.robot.table import pose_writer

            write_poses = outputs.enter_context(pose_writer(out / POSES))
        for frame, result in results(detector, recording, replay):
            found = result.detections
            reasons = result.reasons if isinstance(result, StereoResult) else []
            outcomes = [(each, why) for each, why in zip(found, reasons, strict=False) if why]
            write_row(source.path, frame.index, found, frame.stamp_ns / NANOSECONDS, reasons)
            if video:
                picture = annotate(frame.rgb, found, result.heatmaps, detector.classes)
                add_notes(picture, [f'{each.id} has no depth: {why}' for each, why in outcomes])
                write_picture(picture, frame.stamp_ns)
            if bag:
                frame_id = frame.frame_id if recording is source else tf_frame(frame.frame_id)
                arrays.write(found, frame.stamp_ns, frame_id)
            if replay:
                write_poses(frame.index, frame.stamp_ns / NANOSECONDS, replay.poses)
            if observe:
                observe(frame, result)
            done.frames += 1
            done.detections += len(found)
            done.unmeasured.update(why for each, why in outcomes if not each.positions)
    if replay:
        replay.warn_of_faults()
        replay.warn_of_unregistered()
    done.seconds = perf_counter() - start
    return done


def results(
    detector: Detector, recording: Recording, replay: 'Replay | None' = None
) -> Iterator[tuple[Frame, Result]]:
    """Each frame of the left eye, with its result."""
    for frame, result in _detected(detector, recording):
        if replay:
            assert detector.region
            result = replay(frame, result, detector.region)
        yield frame, result


def _detected(detector: Detector, recording: Recording) -> Iterator[tuple[Frame, Result]]:
    if not isinstance(recording, Source):
        return _measured(detector, recording)
    if isinstance(detector, PipelinedDetector):
        return detector.stream(recording.frames())
    return ((frame, detect(detector, frame)) for frame in prefetch(recording.frames()))


def _measured(detector: Detector, recording: StereoRecording) -> Iterator[tuple[Frame, Result]]:
    stereo = StereoDetector(detector=detector)
    stereo.rig = recording.rig
    for left, right in prefetch(recording.pairs()):
        if not left.follows_on:
            stereo.reset()
        rgb, skew = (right.rgb, right.stamp_ns - left.stamp_ns) if right else (None, 0)
        yield left, stereo(left.rgb, rgb, left.stamp_ns / NANOSECONDS, skew / NANOSECONDS)
