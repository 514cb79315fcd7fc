"""Answers from running the detector."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING

from surgtool_detector.core.progress import progress
from surgtool_detector.core.records import MIN_SCORE, LabelledFrame
from surgtool_detector.data.labels.pictures import account_for_unread, by_source
from surgtool_detector.data.prefetch import prefetch
from surgtool_detector.data.sources import Frame, open_source
from surgtool_detector.evaluation.answers import Answers
from surgtool_detector.inference.offline import detect

if TYPE_CHECKING:
    from surgtool_detector.inference.detector import Detector


def answers_from_model(
    detector: Detector,
    frames: Sequence[LabelledFrame],
    threshold: float,
    *,
    topic: str | None = None,
    stream: bool = False,
) -> Answers:
    """Run on every frame of a recording, since ids depend on them all, and on labelled stills.

    `stream` says that a folder's images are consecutive frames.
    """
    answers = Answers(f'the model on {detector.device}', threshold, latency_of='the detector alone')
    labelled = by_source(frames)

    def pictures() -> Iterator[tuple[Path, Frame]]:
        for path, wanted in labelled.items():
            source, unread = open_source(path, topic, stream), set(wanted)
            for frame in source.frames(None if source.is_stream else wanted):
                unread.discard(frame.index)
                yield path, frame
            account_for_unread(source, list(unread))
            answers.unread.update((path, index) for index in unread)

    detector.threshold = MIN_SCORE
    for path, frame in progress(prefetch(pictures()), 'Detecting'):
        start = perf_counter()
        result = detect(detector, frame)
        answers.latencies.append((perf_counter() - start) * 1000)
        answers.add((path, frame.index), result.detections, frame.index in labelled[path])
    return answers
