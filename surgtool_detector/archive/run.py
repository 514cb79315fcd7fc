"""`predict`: each recording's results in a folder, and one summary of them all."""

import errno
import logging
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from surgtool_detector.archive.folder import REPORT, RESULTS, SUMMARY, ResultsFolder
from surgtool_detector.archive.report import write_index, write_report
from surgtool_detector.archive.summary import Row, Summary, write_summary
from surgtool_detector.archive.uncertain import UncertainFrames
from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.logs import collect_warnings
from surgtool_detector.core.progress import progress_bar
from surgtool_detector.core.records import Result
from surgtool_detector.data.bags.files import METADATA, is_storage
from surgtool_detector.data.sources import Frame
from surgtool_detector.data.sources.stills import is_image
from surgtool_detector.inference import offline
from surgtool_detector.inference.detector import Detector
from surgtool_detector.inference.offline import Predicted, Recording

if TYPE_CHECKING:
    from surgtool_detector.inference.robot.recordings import Replay

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    """What is done to each recording."""

    open: Callable[[Path], Recording]
    load: Callable[[], Detector]
    video: bool = False
    bag: bool = False
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Whatever else the results depend on, as JSON values. Results with others are not done."""
    replay: Callable[[Recording, Detector], 'Replay'] | None = None
    """Opens a recording's poses."""

    @property
    def results(self) -> list[str]:
        """The names of the files that it writes for each."""
        unwanted = {
            offline.VIDEO: not self.video,
            offline.BAG: not self.bag,
            offline.POSES: not self.replay,
        }
        return [name for name in RESULTS if not unwanted.get(name)]

    @cached_property
    def detector(self) -> Detector:
        """Loaded on first use, so that a mistyped source fails at once."""
        return self.load()


@dataclass(slots=True)
class Batch:
    """What became of many recordings."""

    predicted: Predicted = field(default_factory=Predicted)
    """Summed over those that were run now."""
    skipped: int = 0
    failures: dict[str, str] = field(default_factory=dict)
    """By the recording's name, the error's text."""


def predict_one(job: Job, path: Path, out: Path) -> Predicted:
    """Write one recording's results into `out`."""
    with progress_bar(1) as show:
        return _predict(job, path, out, path.resolve().name, show)


def predict_many(job: Job, recordings: Mapping[str, Path], out: Path) -> Batch:
    """Give each recording a folder of its name in `out`, unless that holds its results already.

    One that fails is logged and passed over.
    """
    batch, rows, warnings = Batch(), list[Row](), {}
    out.mkdir(parents=True, exist_ok=True)
    pending = {n for n, path in recordings.items() if not _is_done(job, path, out / n)}
    batch.skipped = len(recordings) - len(pending)
    if pending:
        _ = job.detector  # A model that fails to load is no recording's fault.
    with progress_bar(len(recordings)) as show:
        for place, (name, path) in enumerate(recordings.items()):
            try:
                if name in pending:
                    batch.predicted.add(_predict(job, path, out / name, name, show, place))
            except (SurgtoolError, OSError) as error:
                if isinstance(error, OSError) and error.errno == errno.ENOSPC:
                    raise
                batch.failures[name] = str(error)
                log.error(f'passed over {name}: {error}')
                continue
            record = ResultsFolder(out / name).record
            rows += [row | {'recording': name} for row in record['summary']]
            warnings[name] = record['warnings']
    with ResultsFolder(out).replacing({'failures': batch.failures}, recordings.values()) as scratch:
        write_summary(scratch / SUMMARY, rows)
        write_index(scratch / REPORT, job.settings, rows, warnings, batch.failures)
    return batch


def _predict(
    job: Job, path: Path, out: Path, name: str, show: Callable[[float, str], None], place: int = 0
) -> Predicted:
    with collect_warnings() as warnings:
        recording, record = job.open(path), _inputs(job, path)
        eyes = offline.eyes_of(recording)
        source, paths = eyes[0], [each.path.resolve() for each in eyes]
        for result in (out / each for each in job.results):
            if any(each.is_relative_to(result.resolve()) for each in paths):
                raise SurgtoolError(f'{result} is the source; choose another --out')
        summary = Summary(source, stereo=recording is not source)
        uncertain = UncertainFrames(job.detector.threshold, job.detector.has_tips)

        def observe(frame: Frame, result: Result) -> None:
            summary.add(frame, result.detections)
            uncertain.add(frame, result.detections, summary.time)
            show(place + min(1, frame.index / (source.count or math.inf)), name)

        with ResultsFolder(out).replacing(record, paths) as scratch:
            done = offline.predict(
                job.detector,
                recording,
                scratch,
                video=job.video,
                bag=job.bag,
                home=out,
                observe=observe,
                replay=job.replay(recording, job.detector) if job.replay else None,
            )
            summary.finish()
            record |= {'summary': summary.rows(name), 'warnings': warnings}
            write_summary(scratch / SUMMARY, record['summary'])
            write_report(scratch / REPORT, record, summary, uncertain.moments, done)
    return done


def _inputs(job: Job, source: Path) -> dict[str, Any]:
    """Return what a recording's results depend on. Its files go by their size and time."""
    files = sorted(source.iterdir()) if source.is_dir() else [source]
    if source.is_dir():
        files = [f for f in files if is_storage(f) or is_image(f) or f.name == METADATA]
    facts = [file.stat() for file in files]
    return {
        'source': str(source.resolve()),
        'bytes': sum(each.st_size for each in facts),
        'modified_ns': max((each.st_mtime_ns for each in facts), default=0),
        'settings': dict(job.settings),
    }


def _is_done(job: Job, source: Path, out: Path) -> bool:
    record = ResultsFolder(out).record
    try:
        inputs = _inputs(job, source)
    except OSError:
        return False
    has_files = all(name in record['files'] and (out / name).exists() for name in job.results)
    return has_files and all(record.get(key) == value for key, value in inputs.items())
