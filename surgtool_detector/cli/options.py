"""Options that mean the same in every command."""

from pathlib import Path
from typing import Annotated

import typer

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
