"""The web application: the page's files, a folder's images, and its labels as JSON."""

import threading
from dataclasses import replace
from typing import Any

import cv2
from flask import Flask, Response, abort, request

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.records import KEYPOINTS, TOOLS, Detection
from surgtool_detector.data.labels.review import REVIEW, is_accepted
from surgtool_detector.data.labels.skeleton import make_label
from surgtool_detector.data.labels.table import other_cells
from surgtool_detector.data.sources import open_source
from surgtool_detector.labelling.review_table import Conflict, ReviewTable

Json = dict[str, Any]

_MAX_REQUEST = 1_000_000
"""Bytes. A frame's labels take about a thousand."""
_JPEG = (cv2.IMWRITE_JPEG_QUALITY, 98)
_HEADERS = {
    'Content-Security-Policy': "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    'Cross-Origin-Resource-Policy': 'same-origin',
    'Referrer-Policy': 'same-origin',
    'X-Content-Type-Options': 'nosniff',
    'Cache-Control': 'no-store',
}


def make_app(table: ReviewTable, lock: threading.Lock, token: str) -> Flask:
    """Serve `table` under `/token/`. `lock` is held whenever the table is used."""
    app = Flask(__name__, static_url_path=f'/{token}/static')
    app.config.update(TRUSTED_HOSTS=['127.0.0.1', 'localhost'], MAX_CONTENT_LENGTH=_MAX_REQUEST)

    @app.before_request
    def refuse_other_sites() -> None:
        is_ours = request.headers.get('Sec-Fetch-Site', 'none') in ('none', 'same-origin')
        if not is_ours or request.origin not in (None, f'http://{request.host}'):
            abort(403)

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    @app.errorhandler(404)
    def not_found(_: Exception) -> tuple[Json, int]:
        return {'error': 'not found; open the whole address that `surgtool label` printed'}, 404

    @app.errorhandler(SurgtoolError)
    @app.errorhandler(OSError)
    def cannot(error: Exception) -> tuple[Json, int]:
        return {'error': getattr(error, 'strerror', None) or str(error)}, 503

    @app.get(f'/{token}/')
    def page() -> Response:
        return app.send_static_file('index.html')

    @app.get(f'/{token}/frames')
    def frames() -> Json:
        with lock:
            table.refresh()
            return {
                'folder': table.folder.name,
                'tools': TOOLS,
                'frames': [_frame(table, name) for name in table.images],
                'notice': table.notice,
            }

    @app.put(f'/{token}/frames')
    def save() -> tuple[Json, int]:
        try:
            sent = request.get_json()
            name, version, accepted = str(sent['name']), sent['version'], sent['accepted'] is True
            labels = [_label(each) for each in sent['instruments']]
        except (KeyError, TypeError, ValueError, AttributeError):
            return {'error': 'not the labels of a frame'}, 400
        with lock:
            status = 200
            try:
                table.save(name, version, labels, accepted)
            except Conflict:
                status = 409
            return {'frame': _frame(table, name), 'notice': table.notice}, status

    @app.get(f'/{token}/image')
    def image() -> Response:
        source, _ = table.images.get(request.args['name']) or abort(404)
        # Decoded as for training, since browsers lack some formats and depths.
        rgb = next(open_source(source).frames()).rgb
        jpeg = cv2.imencode('.jpg', rgb[..., ::-1], _JPEG)[1]
        return Response(jpeg.tobytes(), mimetype='image/jpeg')

    return app


def _frame(table: ReviewTable, name: str) -> Json:
    rows = table.rows(name)
    return {
        'name': name,
        'version': table.version(name),
        'accepted': is_accepted(row.cells[REVIEW] for row in rows),
        'instruments': [_instrument(each, row.cells) for row in rows for each in row.instruments],
    }


def _instrument(label: Detection, cells: dict[str, str]) -> Json:
    """A point is null if it is hidden, and absent if it is unlabelled."""
    points = {name: point[:2] for name, point in label.keypoints.items()}
    return {
        'name': label.instrument,
        'id': label.id,
        'tool': label.tool,
        'box': label.box,
        'points': points | dict.fromkeys(label.hidden),
        'cells': {column: text for column, text in other_cells(cells).items() if text},
    }


def _label(sent: Json) -> tuple[Detection, dict[str, str]]:
    x1, y1, x2, y2 = map(float, sent['box'])
    points = {
        name: point and (float(point[0]), float(point[1]))
        for name, point in sent['points'].items()
        if name in KEYPOINTS
    }
    label = make_label(sent['name'].strip(), (x1, y1, x2, y2), points)
    cells = {column: text.strip() for column, text in sent['cells'].items()}
    return replace(label, id=sent['id'].strip(), tool=sent['tool'].strip()), cells
