"""Finding files, and reading the text ones."""

import json
import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import yaml

from surgtool_detector.core.errors import SurgtoolError, located

MAX_DEPTH = 100
"""The most levels of nesting in a JSON, YAML or XML file."""
TOO_DEEP = f'it is nested more than {MAX_DEPTH} levels deep'
_MAX_YAML = 2_000_000
"""Characters, with every alias written out. A day's split bag has a tenth of that."""


def files_in(folder: Path, suffixes: Collection[str], *, deep: bool = False) -> list[Path]:
    """The visible files with one of `suffixes`, in natural order: `2.png` before `10.png`."""
    found: list[Path] = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if deep and not name.startswith('.')]
        paths = (Path(parent, name) for name in names if not name.startswith('.'))
        found += (path for path in paths if path.suffix.lower() in suffixes)
    return sorted(found, key=natural_order)


def named_path(folder: Path, name: str) -> Path:
    """The path that a file in `folder` means by `name`, which may have been typed on Windows."""
    return folder / name.strip().replace('\\', '/')


def printable(name: object) -> str:
    """A name as text that UTF-8 can hold: a byte that is no character becomes `%E9`."""
    return re.sub('[\udc80-\udcff]', lambda byte: f'%{ord(byte[0]) - 0xDC00:02X}', str(name))


def read_text(path: Path) -> str:
    """A UTF-8 file's text, without its byte-order mark."""
    try:
        return path.read_text(encoding='utf-8-sig')
    except UnicodeDecodeError as error:
        raise SurgtoolError(f'{path}: not UTF-8 text; save it as UTF-8') from error


def read_json(path: Path) -> Any:
    """A JSON file's content."""
    try:
        content = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise SurgtoolError(f'{path}, line {error.lineno}: not JSON: {error.msg}') from error
    except ValueError as error:
        raise SurgtoolError(f'{path}: a number in it has thousands of digits') from error
    except RecursionError as error:
        raise SurgtoolError(f'{path}: {TOO_DEEP}') from error
    level = [content]
    for _ in range(MAX_DEPTH + 1):
        nested = [each for each in level if isinstance(each, list | dict)]
        level = [e for each in nested for e in (each.values() if isinstance(each, dict) else each)]
    if nested:
        raise SurgtoolError(f'{path}: {TOO_DEEP}')
    return content


def read_yaml(path: Path) -> Any:
    """A YAML file's content, with every value as text: a class called `no` is no boolean."""
    text = read_text(path)
    try:
        with located(path):
            _check_yaml_size(text)
        return yaml.load(text, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        line = f', line {error.problem_mark.line + 1}' if error.problem_mark else ''
        raise SurgtoolError(f'{path}{line}: not YAML: {error.problem}') from error
    except yaml.YAMLError as error:
        raise SurgtoolError(f'{path}: not YAML: {" ".join(str(error).split())}') from error


def _check_yaml_size(text: str) -> None:
    """Refuse YAML that would be too deep or too long once its aliases are written out."""
    too_long = f'it has over {_MAX_YAML:,} characters, with its aliases written out'
    if len(text) > _MAX_YAML:
        raise SurgtoolError(too_long)
    anchors: dict[str | None, tuple[int, int]] = {}  # Each one's size and height.
    opened: list[list[Any]] = [[None, 0, 0]]  # The anchor, size and height of each open node.
    for event in yaml.parse(text, yaml.BaseLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append([event.anchor, 1, 1])
            anchor, size, height = None, 0, 0
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, size, height = opened.pop()
        elif isinstance(event, yaml.AliasEvent):
            anchor, (size, height) = None, anchors.get(event.anchor, (0, 0))
        elif isinstance(event, yaml.ScalarEvent):
            anchor, size, height = event.anchor, len(event.value) + 1, 0
        else:
            continue
        anchors[anchor] = size, height
        opened[-1][1:] = opened[-1][1] + size, max(opened[-1][2], height + 1)
        if opened[-1][1] > _MAX_YAML:
            raise SurgtoolError(too_long)
        if len(opened) - 1 + height > MAX_DEPTH:
            raise SurgtoolError(TOO_DEEP)


def natural_order(path: Path) -> tuple[list[Any], str]:
    """The key that sorts `2.png` before `10.png`."""
    parts = re.split('([0-9]+)', str(path).casefold())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], str(path)
