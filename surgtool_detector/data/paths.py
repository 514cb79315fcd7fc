"""Finding files, and reading the text ones."""

import json
import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import yaml

from surgtool_detector.core.errors import SurgtoolError


def files_in(folder: Path, suffixes: Collection[str], *, deep: bool = False) -> list[Path]:
    """The visible files with one of `suffixes`, in natural order: `2.png` before `10.png`."""
    found: list[Path] = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if deep and not name.startswith('.')]
        paths = (Path(parent, name) for name in names if not name.startswith('.'))
        found += (path for path in paths if path.suffix.lower() in suffixes)
    return sorted(found, key=_natural)


def named_path(folder: Path, name: str) -> Path:
    """The path that a file in `folder` means by `name`, which may have been typed on Windows."""
    return folder / name.strip().replace('\\', '/')


def read_text(path: Path) -> str:
    """A UTF-8 file's text, without its byte-order mark."""
    try:
        return path.read_text(encoding='utf-8-sig')
    except UnicodeDecodeError as error:
        raise SurgtoolError(f'{path}: not UTF-8 text; save it as UTF-8') from error


def read_json(path: Path) -> Any:
    """A JSON file's content."""
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise SurgtoolError(f'{path}, line {error.lineno}: not JSON: {error.msg}') from error


def read_yaml(path: Path) -> Any:
    """A YAML file's content, with every value as text: a class called `no` is no boolean."""
    try:
        return yaml.load(read_text(path), yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        line = f', line {error.problem_mark.line + 1}' if error.problem_mark else ''
        raise SurgtoolError(f'{path}{line}: not YAML: {error.problem}') from error
    except yaml.YAMLError as error:
        raise SurgtoolError(f'{path}: not YAML: {" ".join(str(error).split())}') from error


def _natural(path: Path) -> tuple[list[Any], str]:
    parts = re.split('([0-9]+)', str(path).casefold())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], str(path)
