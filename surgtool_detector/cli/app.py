"""The commands, gathered from the files in `commands/`."""

import logging
import pkgutil
from importlib import import_module
from typing import Annotated

import typer

from surgtool_detector import __version__
from surgtool_detector.cli import commands

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f'surgtool {__version__}')
        raise typer.Exit


@app.callback()
def _start(
    version: Annotated[
        bool,
        typer.Option(
            '--version', callback=_print_version, is_eager=True, help='Print the version.'
        ),
    ] = False,
) -> None:
    """Find surgical instruments in endoscope images."""
    # That handler follows `sys.stderr`, so its lines appear above a progress bar.
    logging.basicConfig(
        format='surgtool: %(message)s', handlers=[logging.lastResort or logging.StreamHandler()]
    )


for module in pkgutil.iter_modules(commands.__path__):
    app.command()(getattr(import_module(f'{commands.__name__}.{module.name}'), module.name))
