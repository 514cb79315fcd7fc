"""Options that mean the same in every command."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer


def _parse_region(text: str) -> tuple[int, ...]:
    region = tuple(map(int, re.findall('[0-9]+', text)))
    if not re.fullmatch(r'\[? *([0-9]{1,5} *, *){3}[0-9]{1,5} *\]?', text) or min(region[2:]) < 1:
        raise typer.BadParameter(f'{text} is not X,Y,W,H in whole pixels, such as 320,28,1280,1024')
    return region


Weights = Annotated[
    str | None,
    typer.Option(metavar='NAME|FILE', help='default, large, paper, or a .safetensors file.'),
]
Device = Annotated[str, typer.Option(help='auto, cpu, cuda or cuda:N.')]
Threshold = Annotated[
    float | None,
    typer.Option(min=0.0, max=1.0, help="The lowest score that counts. [default: the model's]"),
]
Topic = Annotated[str | None, typer.Option(help='The image topic, where a bag has several.')]
Crop = Annotated[
    Any,  # A `Region` or None. Typer would take a tuple for four arguments.
    typer.Option(parser=_parse_region, metavar='X,Y,W,H', help='Use only this part of each frame.'),
]
Out = Annotated[Path, typer.Option(help='The folder to write to.')]
ClassMap = Annotated[
    list[str] | None,
    typer.Option(
        '--map',
        metavar='OLD=NEW',
        help='Rename a labelled class, or name a point: PART=POINT or PART=CLASS.POINT. '
        'OLD= leaves it out.',
    ),
]
PoseTable = Annotated[
    Path | None,
    typer.Option(
        '--kinematics',
        help="The robot's poses: a CSV of frame or time, arm, x,y,z,qx,qy,qz,qw,jaw.",
    ),
]
Arms = Annotated[
    Any,  # A list of names or None.
    typer.Option(
        parser=lambda text: re.findall(r'[^][,\s]+', text),
        metavar='PSM1,PSM2',
        help='The arms whose /ARM/measured_cp a bag holds, or some of those in --kinematics.',
    ),
]
