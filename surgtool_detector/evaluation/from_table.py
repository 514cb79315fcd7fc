"""Answers from any detector's CSV file."""

import logging
from collections.abc import Collection, Sequence
from functools import cache
from pathlib import Path

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.records import LabelledFrame
from surgtool_detector.data.bags.reader import is_bag
from surgtool_detector.data.labels import read_table
from surgtool_detector.data.sources.stills import StillsSource
from surgtool_detector.evaluation.answers import Answers, Key

log = logging.getLogger(__name__)


def answers_from_table(path: Path, frames: Sequence[LabelledFrame], threshold: float) -> Answers:
    """The table's rows for the labelled frames.

    An image is the same frame whether it is named itself, or by its folder and its place there.
    """

    @cache
    def images_in(source: Path) -> list[Path]:
        is_folder = source.is_dir() and not is_bag(source)
        return [file.resolve() for file in StillsSource(source).files] if is_folder else []

    def plain(source: Path, index: int) -> Key:
        images = images_in(source)
        return (images[index], 0) if index < len(images) else (source, index)

    labelled = {plain(each.source, each.frame): (each.source, each.frame) for each in frames}
    sources = {each.source for each in frames}
    rows = read_table(path, labels=False)
    moved = _moved({row.source for row in rows} - sources, sources, path)
    answers = Answers(path.name, threshold)
    for row in rows:
        key = moved.get(row.source, row.source), row.frame
        own = labelled.get(plain(*key))
        answers.add(own or key, row.instruments, own is not None)
    if not answers.found:
        has = (
            f'its first is frame {rows[0].frame} of {rows[0].source}' if rows else 'it has no rows'
        )
        raise SurgtoolError(
            f'{path}: no row is for a labelled frame, such as frame {frames[0].frame} of '
            f'{frames[0].source}; {has}'
        )
    return answers


def _moved(named: Collection[Path], sources: Collection[Path], table: Path) -> dict[Path, Path]:
    """A table that was copied from elsewhere names paths that don't exist: go by unique names."""
    here, there = _by_unique_name(sources), _by_unique_name(named)
    moved = {old: here[name] for name, old in there.items() if name in here and not old.exists()}
    if moved:
        log.warning(
            f'{table}: matched {len(moved)} sources by name, since their paths do not exist'
        )
    return moved


def _by_unique_name(paths: Collection[Path]) -> dict[str, Path]:
    by_name: dict[str, list[Path]] = {}
    for path in paths:
        by_name.setdefault(path.name, []).append(path)
    return {name: same[0] for name, same in by_name.items() if len(same) == 1}
