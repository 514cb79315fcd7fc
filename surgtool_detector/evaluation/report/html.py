"""What every report needs: templates in which names stay text, and pictures to embed."""

import os
from base64 import b64encode
from functools import cache
from typing import Any
from urllib.parse import quote

import cv2
import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from surgtool_detector.core.records import Picture
from surgtool_detector.data.paths import printable
from surgtool_detector.data.sources.stills import is_image


def render(template: str, **values: Any) -> str:
    """Fill a template, which is named by its path in the package."""
    return printable(_environment().get_template(template).render(values))


def zoomed(rgb: Picture, zoom: float) -> Picture:
    """Return a picture at `zoom` times its size."""
    size = [max(1, round(side * zoom)) for side in rgb.shape[1::-1]]
    return np.asarray(cv2.resize(rgb, size, interpolation=cv2.INTER_AREA), np.uint8)


def jpeg(rgb: Picture) -> bytes:
    """Return a picture as a JPEG file's bytes."""
    bgr = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
    return cv2.imencode('.jpg', bgr, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()


@cache
def _environment() -> Environment:
    pages = Environment(
        loader=PackageLoader('surgtool_detector', ''),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    pages.filters['base64'] = lambda data: b64encode(data).decode()
    pages.filters['url'] = lambda path: quote(os.fsencode(path))
    pages.tests['image'] = is_image
    return pages
