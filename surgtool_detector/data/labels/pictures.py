"""The pictures that labels belong to."""

import logging
from collections.abc import Iterable, Iterator
from pathlib import Path

from surgtool_detector.data.sources import Source, open_source
from surgtool_detector.detection import LabelledFrame, Picture, SurgtoolError

log = logging.getLogger(__name__)


def by_source(frames: Iterable[LabelledFrame]) -> dict[Path, dict[int, LabelledFrame]]:
    """Frames by their source, then by their index."""
    groups: dict[Path, dict[int, LabelledFrame]] = {}
    for frame in frames:
        groups.setdefault(frame.source, {})[frame.frame] = frame
    return groups


def labelled_pictures(
    frames: Iterable[LabelledFrame], topic: str | None = None
) -> Iterator[tuple[LabelledFrame, Picture]]:
    """Each frame with its picture, source by source, decoding each source once.

    Frames that a damaged source has lost are left out, with a warning that counts them.
    """
    for path, labelled in by_source(frames).items():
        source = open_source(path, topic)
        for frame in source.frames(labelled):
            yield labelled.pop(frame.index), frame.rgb
        account_for_unread(source, list(labelled))


def account_for_unread(source: Source, unread: list[int]) -> None:
    """Warn of labelled frames that a damaged source lacks; refuse those that it never had."""
    if not unread:
        return
    if not source.cut_short and source.count is not None and max(unread) >= source.count:
        raise SurgtoolError(
            f'{source.path}: frame {max(unread)} is labelled, '
            f'but its frames are 0 to {source.count - 1}'
        )
    log.warning(
        f'{source.path}: left out {len(unread)} labelled frames that could not be read, '
        f'first frame {min(unread)}'
    )
