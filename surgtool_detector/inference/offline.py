"""The detector run over a source, and its results written out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING

from surgtool_detector.core.drawing import annotate
from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.progress import progress
from surgtool_detector.core.records import Result
from surgtool_detector.data.bags.writer import bag_writer
from surgtool_detector.data.labels import table_writer
from surgtool_detector.data.messages.detections import NANOSECONDS
from surgtool_detector.data.prefetch import prefetch
from surgtool_detector.data.sources import Frame, Source, video_writer

if TYPE_CHECKING:
    from surgtool_detector.inference.detector import Detector
    from surgtool_detector.inference.stereo.detector import StereoDetector
    from surgtool_detector.inference.stereo.recordings import StereoRecording


@dataclass(slots=True)
class Predicted:
    """What `predict` did."""

    frames: int = 0
    detections: int = 0
    seconds: float = 0.0
    files: list[Path] = field(default_factory=list)
    unmeasured: Counter[str] = field(default_factory=Counter)
    """In stereo, how many detections got no position, by reason."""


def detect(detector: Detector, frame: Frame) -> Result:
    """The result for `frame`, which starts afresh unless it follows on from the one before."""
    if not frame.follows_on:
        detector.reset()
    return detector(frame.rgb, frame.stamp_ns / NANOSECONDS)


def predict(
    detector: Detector,
    source: Source,
    out: Path,
    *,
    video: bool = False,
    bag: bool = False,
) -> Predicted:
    """Write `out/detections.csv`, and a video and a bag if asked. None appears before the end."""
    results = ((frame, detect(detector, frame)) for frame in prefetch(source.frames()))
    return _write(results, detector.classes, [source], out, video=video, bag=bag)


def predict_stereo(
    stereo: StereoDetector,
    recording: StereoRecording,
    out: Path,
    *,
    video: bool = False,
    bag: bool = False,
) -> Predicted:
    """As `predict` on the left eye, with each tip's position."""
    reasons: Counter[str] = Counter()

    def results() -> Iterator[tuple[Frame, Result]]:
        for left, right in prefetch(recording.pairs()):
            if not left.follows_on:
                stereo.reset()
            skew = (right.stamp_ns - left.stamp_ns) / NANOSECONDS if right else 0.0
            rgb = right.rgb if right else None
            result = stereo(left.rgb, rgb, left.stamp_ns / NANOSECONDS, skew)
            reasons.update(filter(None, result.reasons))
            yield left, result

    sources = [each for each in (recording.left, recording.right) if each]
    classes = stereo.detector.classes
    done = _write(results(), classes, sources, out, video=video, bag=bag, positions=True)
    done.unmeasured = reasons
    return done


def _write(
    results: Iterable[tuple[Frame, Result]],
    classes: Sequence[str],
    sources: Sequence[Source],
    out: Path,
    *,
    video: bool,
    bag: bool,
    positions: bool = False,
) -> Predicted:
    """Write the results for the first of `sources`."""
    source, done, start = sources[0], Predicted(), perf_counter()
    with ExitStack() as outputs:

        def output(name: str) -> Path:
            if any((out / name).resolve() == each.path.resolve() for each in sources):
                raise SurgtoolError(f'{out / name} is the source; choose another --out')
            done.files.append(out / name)
            return out / name

        write_row = outputs.enter_context(
            table_writer(output('detections.csv'), positions=positions)
        )
        if video:
            write_picture = outputs.enter_context(video_writer(output('annotated.mp4'), source.fps))
        if bag:
            arrays = outputs.enter_context(bag_writer(output('detections_bag')))
        for frame, result in progress(results, source.path.name, source.count):
            write_row(source.path, frame.index, result.detections)
            if video:
                write_picture(annotate(frame.rgb, result.detections, result.heatmaps, classes))
            if bag:
                arrays.write(result.detections, frame.stamp_ns, frame.frame_id)
            done.frames += 1
            done.detections += len(result.detections)
    done.seconds = perf_counter() - start
    return done
