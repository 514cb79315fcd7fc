"""OpenVINO, imported without its model converter, which reports the import to an analytics server.

We don't use the converter, and OpenVINO does without it where it cannot be imported.
"""

import sys

_CONVERTER = 'openvino.tools.ovc'
sys.modules.setdefault(_CONVERTER, None)  # type: ignore[arg-type]
import openvino.opset13  # noqa: E402

if sys.modules[_CONVERTER] is None:
    del sys.modules[_CONVERTER]

__all__ = ['openvino']
