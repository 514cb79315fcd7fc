"""A folder of frames to correct: their images, a label table, and the same labels for CVAT."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import cv2

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.records import Detection, LabelledFrame, Picture
from surgtool_detector.data.labels import table_writer
from surgtool_detector.data.labels.cvat_writer import write_cvat
from surgtool_detector.data.labels.review import TABLE

AddFrame = Callable[[str, Picture, Sequence[Detection], float], None]


@contextmanager
def new_folder(out: Path, classes: Sequence[str]) -> Iterator[AddFrame]:
    """Yield `add(name, rgb, instruments, time)`. `out` is filled only if the block succeeds."""
    if out.exists() and any(out.iterdir()):
        raise SurgtoolError(f'{out} is not empty, and may hold corrections: give another --out')
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=f'.{out.name}-') as scratch:
        folder, frames = Path(scratch), []
        (folder / 'images').mkdir()

        def add(name: str, rgb: Picture, instruments: Sequence[Detection], time: float) -> None:
            image = folder / f'images/frame_{name}.png'
            image.write_bytes(cv2.imencode('.png', rgb[..., ::-1])[1].tobytes())
            frames.append(LabelledFrame(image, 0, tuple(instruments)))
            write(image, 0, instruments, time)

        with table_writer(folder / TABLE) as write:
            yield add
        write_cvat(frames, classes, folder)
        out.mkdir(exist_ok=True)
        for path in folder.iterdir():
            path.rename(out / path.name)
