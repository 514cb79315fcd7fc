"""Serving a folder's page, to this machine and to whoever can read the folder's secret."""

import hashlib
import logging
import os
import secrets
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from werkzeug.serving import BaseWSGIServer, make_server

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.files import replacing
from surgtool_detector.data.labels.review import TABLE
from surgtool_detector.labelling.page.app import make_app
from surgtool_detector.labelling.review_table import ReviewTable

_HOST = '127.0.0.1'
_PORTS = range(20_000, 32_000)
"""Below those that Linux hands out by itself."""


@contextmanager
def page_server(folder: Path, port: int | None = None) -> Iterator[tuple[BaseWSGIServer, str]]:
    """Yield a server that listens, and its page's address.

    A folder keeps its address, so that a tab left open carries on once the server is back.
    """
    if not (folder / TABLE).is_file():
        raise SurgtoolError(f'{folder} holds no {TABLE}: give a folder made by `surgtool pick`')
    logging.getLogger('werkzeug').setLevel(logging.WARNING)
    try:
        only_server = FileLock(folder / '.label.lock').acquire(timeout=0)
    except Timeout as error:
        raise SurgtoolError(f'another `surgtool label` has {folder} open') from error
    with only_server:
        token, lock = _token(folder), threading.Lock()
        with _listen(_PORTS[int(token[:4], 16) % len(_PORTS)] if port is None else port) as bound:
            port, table = bound.getsockname()[1], ReviewTable(folder)
            app = make_app(table, lock, token)
            server = make_server(_HOST, port, app, threaded=True, fd=bound.fileno())
        try:
            yield server, f'http://{_HOST}:{port}/{token}/'
        finally:
            server.server_close()
            with lock, suppress(SurgtoolError):
                table.refresh()  # Keeps the edits, if another program has written over them.


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server((_HOST, port))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise SurgtoolError(f'cannot listen on port {port} ({cause}): give --port') from error


def _token(folder: Path) -> str:
    """The secret part of the address, which keeps the machine's other users out."""
    file = folder / f'.label-secret-{os.getuid()}'
    if not file.is_file():
        with replacing(file) as scratch:
            scratch.touch(0o600)
            scratch.write_text(secrets.token_hex())
    return hashlib.sha256(file.read_bytes() + bytes(folder.resolve())).hexdigest()[:32]
