"""`surgtool export`."""

import re
from pathlib import Path
from typing import Annotated

import typer

from surgtool_detector.cli.options import Weights
from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.records import MAX_SIDE


def export(
    out: Annotated[Path, typer.Option(help='An .onnx file, or a folder for model.onnx.')] = Path(
        'model.onnx'
    ),
    size: Annotated[str, typer.Option(help="The frames' WIDTHxHEIGHT.")] = '640x480',
    weights: Weights = None,
) -> None:
    """Write the whole cascade, from an 8-bit frame to boxes and points, as one ONNX file."""
    sides = re.fullmatch(r'([1-9]\d*)[xX]([1-9]\d*)', size)
    if not sides or max(map(int, sides.groups())) > MAX_SIDE:
        raise SurgtoolError(f'--size {size}: write WIDTHxHEIGHT, each from 1 to {MAX_SIDE}')
    from surgtool_detector.engines.onnx import export_cascade
    from surgtool_detector.model.info import weights_path
    from surgtool_detector.model.weights import load_model

    path = out if out.suffix.lower() == '.onnx' else out / 'model.onnx'
    export_cascade(load_model(weights_path(weights)), (int(sides[1]), int(sides[2])), path)
    print(f'Wrote {path}')
