"""The detector run over a source, and its results written out."""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from time import perf_counter

from surgtool_detector.core.drawing import annotate
from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.progress import progress
from surgtool_detector.core.records import Result
from surgtool_detector.data.bags.writer import bag_writer
from surgtool_detector.data.labels import table_writer
from surgtool_detector.data.messages.detections import NANOSECONDS
from surgtool_detector.data.prefetch import prefetch
from surgtool_detector.data.sources import Frame, Source, video_writer
from surgtool_detector.inference.detector import Detector
from surgtool_detector.inference.stereo.detector import StereoDetector, StereoResult
from surgtool_detector.inference.stereo.recordings import StereoRecording


@dataclass(slots=True)
class Predicted:
    """What `predict` did."""

    frames: int = 0
    detections: int = 0
    seconds: float = 0.0
    files: list[Path] = field(default_factory=list)
    unmeasured: Counter[str] = field(default_factory=Counter)
    """In stereo, how many detections got no position for any point, by reason."""


def detect(detector: Detector, frame: Frame) -> Result:
    """The result for `frame`, which starts afresh unless it follows on from the one before."""
    if not frame.follows_on:
        detector.reset()
    return detector(frame.rgb, frame.stamp_ns / NANOSECONDS)


def predict(
    detector: Detector,
    recording: Source | StereoRecording,
    out: Path,
    *,
    video: bool = False,
    bag: bool = False,
) -> Predicted:
    """Write `out/detections.csv`, and a video and a bag if asked. None appears before the end.

    For a stereo recording they are the left eye's, with positions.
    """
    eyes = (recording,) if isinstance(recording, Source) else (recording.left, recording.right)
    source, classes, done, start = eyes[0], detector.classes, Predicted(), perf_counter()
    with ExitStack() as outputs:

        def output(name: str) -> Path:
            if any((out / name).resolve() == each.path.resolve() for each in eyes if each):
                raise SurgtoolError(f'{out / name} is the source; choose another --out')
            done.files.append(out / name)
            return out / name

        write_row = outputs.enter_context(
            table_writer(output('detections.csv'), positions=len(eyes) > 1)
        )
        if video:
            write_picture = outputs.enter_context(video_writer(output('annotated.mp4'), source.fps))
        if bag:
            arrays = outputs.enter_context(bag_writer(output('detections_bag')))
        for frame, result in progress(
            _results(detector, recording), source.path.name, source.count
        ):
            write_row(source.path, frame.index, result.detections, frame.stamp_ns / NANOSECONDS)
            if video:
                write_picture(annotate(frame.rgb, result.detections, result.heatmaps, classes))
            if bag:
                arrays.write(result.detections, frame.stamp_ns, frame.frame_id)
            done.frames += 1
            done.detections += len(result.detections)
            if isinstance(result, StereoResult):
                outcomes = zip(result.detections, result.reasons, strict=True)
                done.unmeasured.update(why for each, why in outcomes if not each.positions)
    done.seconds = perf_counter() - start
    return done


def _results(
    detector: Detector, recording: Source | StereoRecording
) -> Iterator[tuple[Frame, Result]]:
    if isinstance(recording, Source):
        yield from ((frame, detect(detector, frame)) for frame in prefetch(recording.frames()))
        return
    stereo = StereoDetector(detector=detector)
    stereo.rig = recording.rig
    for left, right in prefetch(recording.pairs()):
        if not left.follows_on:
            stereo.reset()
        rgb, skew = (right.rgb, right.stamp_ns - left.stamp_ns) if right else (None, 0)
        yield left, stereo(left.rgb, rgb, left.stamp_ns / NANOSECONDS, skew / NANOSECONDS)
