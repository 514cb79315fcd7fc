"""The pictures that labels belong to."""

import logging
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.geometry import Region
from surgtool_detector.core.records import LabelledFrame, Picture
from surgtool_detector.data.labels.parsing import clipped, number
from surgtool_detector.data.sources import Source, open_source
from surgtool_detector.data.sources.stills import image_size, is_image

log = logging.getLogger(__name__)


def labelled_size(image: Path, width: Any, height: Any) -> tuple[int, int]:
    """An image's size, which must be the one that its labels state, if they state one."""
    size = image_size(image)
    stated = number(width or 0, 'width'), number(height or 0, 'height')
    if all(stated) and stated != size:
        raise SurgtoolError(
            f'the labels are for a {stated[0]:g}x{stated[1]:g} picture, but {image} is '
            f'{size[0]}x{size[1]}; use the image that was labelled, or correct the stated size'
        )
    return size


def by_source(frames: Iterable[LabelledFrame]) -> dict[Path, dict[int, LabelledFrame]]:
    """Frames by their source, then by their index."""
    groups: dict[Path, dict[int, LabelledFrame]] = {}
    for frame in frames:
        groups.setdefault(frame.source, {})[frame.frame] = frame
    return groups


def labelled_pictures(
    frames: Iterable[LabelledFrame], topic: str | None = None, crop: Region | None = None
) -> Iterator[tuple[LabelledFrame, Picture]]:
    """Each frame with its picture, source by source, decoding each source once.

    Frames that a damaged source has lost are left out, with a warning that counts them.
    With `crop`, the picture is only that part, and the labels are in its pixels.
    """
    for path, labelled in by_source(frames).items():
        source, unread = open_source(path, topic, crop=crop), dict(labelled)
        for frame in source.frames(labelled):
            labels = unread.pop(frame.index)
            yield _cropped(labels, crop) if crop else labels, frame.rgb
        check_labelled(source, labelled, unread)


def _cropped(frame: LabelledFrame, crop: Region) -> LabelledFrame:
    """Leave out the instruments whose boxes are outside `crop`, and hide the points that are."""
    left, top, width, height = crop
    kept = []
    for each in frame.instruments:
        moved = each.transformed(lambda x, y: (x - left, y - top))
        x1, y1, x2, y2 = moved.box
        if x2 > 0 and y2 > 0 and x1 < width and y1 < height:
            seen = {
                name: point
                for name, point in moved.keypoints.items()
                if name == 'shaft' or (0 <= point.x <= width and 0 <= point.y <= height)
            }
            box, hidden = clipped(moved.box, (width, height)), moved.keypoints.keys() - seen
            kept.append(replace(moved, box=box, keypoints=seen, hidden=moved.hidden | hidden))
    return replace(frame, instruments=tuple(kept))


def frame_widths(frames: Sequence[LabelledFrame], topic: str | None = None) -> list[int]:
    """Each frame's width in pixels. A frame that cannot be read takes that of another beside it."""
    widths: dict[Path, dict[int, int]] = {}
    for path, labelled in by_source(frames).items():
        if is_image(path) and path.is_file():
            widths[path] = {0: image_size(path)[0]}
            continue
        source = open_source(path, topic)
        read = islice(source.frames(), 1) if source.has_one_size else source.frames([0, *labelled])
        widths[path] = {frame.index: frame.rgb.shape[1] for frame in read}
        if not widths[path]:
            raise SurgtoolError(f'{path}: no frame could be read')
    return [widths[f.source].get(f.frame) or next(iter(widths[f.source].values())) for f in frames]


def check_labelled(source: Source, labelled: Collection[int], unread: Collection[int]) -> None:
    """After a source is read, refuse labels that name no frame of it, or perhaps a wrong one.

    `unread` are those that it did not give. If damage lost them, that is a warning.
    """
    if source.unsure_from is not None and max(labelled) >= source.unsure_from:
        raise SurgtoolError(
            f'{source.path}: frame {max(labelled)} is labelled, but damage may have renumbered the '
            f'frames from {source.unsure_from} on; use an intact copy, or delete those labels'
        )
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
