"""The detector run over a source, and its results written out."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING

from surgtool_detector.data.ahead import read_ahead
from surgtool_detector.data.bags.writer import bag_writer
from surgtool_detector.data.labels import table_writer
from surgtool_detector.data.sources import Frame, Source, video_writer
from surgtool_detector.detection import Result, SurgtoolError
from surgtool_detector.drawing import annotate
from surgtool_detector.messages.detections import NANOSECONDS
from surgtool_detector.progress import progress

if TYPE_CHECKING:
    from surgtool_detector.detector import Detector


@dataclass(slots=True)
class Predicted:
    """What `predict` did."""

    frames: int = 0
    detections: int = 0
    seconds: float = 0.0
    files: list[Path] = field(default_factory=list)


def detect(detector: Detector, frame: Frame, follows_on: bool) -> Result:
    """The result for `frame`, which starts afresh unless it follows on from the one before."""
    if not follows_on:
        detector.reset()
    return detector(frame.rgb, frame.stamp_ns / NANOSECONDS)


def predict(
    detector: Detector,
    source: Source,
    out: Path,
    *,
    video: bool = False,
    bag: bool = False,
    stream: bool = False,
) -> Predicted:
    """Write `out/detections.csv`, and a video and a bag if asked. None appears before the end.

    `stream` says that a folder's images are consecutive frames.
    """
    done, start = Predicted(), perf_counter()
    with ExitStack() as outputs:

        def output(name: str) -> Path:
            if (out / name).resolve() == source.path.resolve():
                raise SurgtoolError(f'{out / name} is the source; choose another --out')
            done.files.append(out / name)
            return out / name

        write_row = outputs.enter_context(table_writer(output('detections.csv')))
        if video:
            write_picture = outputs.enter_context(video_writer(output('annotated.mp4'), source.fps))
        if bag:
            arrays = outputs.enter_context(bag_writer(output('detections_bag')))
        for frame in progress(read_ahead(source.frames()), source.path.name, source.count):
            result = detect(detector, frame, (stream or source.is_stream) and done.frames > 0)
            write_row(source.path, frame.index, result.detections)
            if video:
                write_picture(
                    annotate(frame.rgb, result.detections, result.heatmaps, detector.classes)
                )
            if bag:
                arrays.write(result.detections, frame.stamp_ns, frame.frame_id)
            done.frames += 1
            done.detections += len(result.detections)
    done.seconds = perf_counter() - start
    return done
