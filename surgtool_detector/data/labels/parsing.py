"""Names, numbers, boxes and XML as label files spell them, with errors that name the fault."""

import math
import re
import unicodedata
from functools import lru_cache
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.records import Box
from surgtool_detector.data.paths import MAX_DEPTH, TOO_DEEP

LINE = ' line'
"""The attribute that holds an element's line number. No real one can have this name."""
_MAX_XML = 80 * 10**6
"""Bytes: about 40,000 frames with two skeletons each."""
_MAX_ELEMENTS = 1_000_000
_THOUSANDS = re.compile('[1-8][.,][0-9]{3}')
"""A number of pixels that a picture can have, or a decimal: 1,234."""


@lru_cache(maxsize=1024)
def class_key(name: str) -> str:
    """What two spellings of a class share: they may differ in case, spacing or Unicode form."""
    return ' '.join(unicodedata.normalize('NFKC', name).casefold().split())


def number(value: Any, name: str) -> float:
    """A finite number, which as text may have a decimal comma."""
    if value is None or value == '':
        raise SurgtoolError(f'{name} is missing')
    spelled = value
    if isinstance(value, str) and ',' in value:
        check_one_reading(value.strip(), name, ',')
        spelled = value.replace(',', '.')
    try:
        result = float(spelled)
    except (TypeError, ValueError):
        result = math.nan
    if not math.isfinite(result):
        raise SurgtoolError(f'{name} is {value!r}, not a number')
    return result


def check_one_reading(text: str, name: str, separator: str) -> None:
    """Refuse a number in which `separator` could mark either decimals or thousands."""
    if separator in text and _THOUSANDS.fullmatch(text):
        raise SurgtoolError(
            f'{name} is {text!r}, which has two readings; '
            'write it with no thousands separator and at most two decimals'
        )


def checked(box: Box) -> Box:
    """`box`, if it has an area."""
    if box[2] <= box[0] or box[3] <= box[1]:
        raise SurgtoolError(f'the box {_spelled(box)} must have x2 above x1 and y2 above y1')
    return box


def clipped(box: Box, size: tuple[float, float]) -> Box:
    """The part of `box` that is inside a picture of that width and height."""
    x1, y1, x2, y2 = checked(box)
    width, height = map(float, size)
    if x2 <= 0 or y2 <= 0 or x1 >= width or y1 >= height:
        raise SurgtoolError(f'the box {_spelled(box)} is outside the {width:g}x{height:g} picture')
    return max(x1, 0.0), max(y1, 0.0), min(x2, width), min(y2, height)


def check_xml_size(path: Path, size: int) -> None:
    """Refuse XML of `size` bytes, in or at `path`, that would fill the memory."""
    if size > _MAX_XML:
        raise SurgtoolError(f'{path}: its XML is over {_MAX_XML // 10**6} MB; export it in parts')


def parse_xml(path: Path) -> Element:
    """Like `ElementTree.parse`, but each element knows its line."""
    check_xml_size(path, path.stat().st_size)
    builder, parser = TreeBuilder(), expat.ParserCreate()
    depth = elements = 0

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal depth, elements
        depth, elements = depth + 1, elements + 1
        if depth > MAX_DEPTH:
            raise SurgtoolError(f'{path}: {TOO_DEEP}')
        if elements > _MAX_ELEMENTS:
            raise SurgtoolError(f'{path}: over {_MAX_ELEMENTS:,} elements; export it in parts')
        builder.start(tag, attributes | {LINE: str(parser.CurrentLineNumber)})

    def end(tag: str) -> None:
        nonlocal depth
        depth -= 1
        builder.end(tag)

    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler = builder.data
    try:
        parser.Parse(path.read_bytes(), True)
    except (expat.ExpatError, ValueError, LookupError) as error:
        raise SurgtoolError(f'{path}: not valid XML: {error}') from error
    return builder.close()


def _spelled(box: Box) -> str:
    return f'({", ".join(f"{side:g}" for side in box)})'
