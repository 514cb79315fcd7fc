"""`surgtool label`."""

import shlex
import threading
import webbrowser
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer


def label(
    folder: Annotated[Path, typer.Argument(help='A folder that `pick` or `adapt` wrote.')],
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="0 takes any. [default: the folder's own]")
    ] = None,
    browser: Annotated[bool, typer.Option(help='Open the page in your browser.')] = True,
) -> None:
    """Correct and accept a folder's labels, on a page that is served to this machine alone."""
    from surgtool_detector.labelling.page.server import page_server

    with page_server(folder, port) as (server, address), suppress(KeyboardInterrupt):
        print(f'Open {address}\nChanges are saved as you go. Ctrl+C stops.', flush=True)
        if browser:
            threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
        server.serve_forever()
    command = f'surgtool train {shlex.quote(str(folder))} --from default --out DIR'
    print(f'To train on the accepted frames: {command}')
