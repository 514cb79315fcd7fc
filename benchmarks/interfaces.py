"""Time the other ways in: each pixel encoding, `predict` on bags, and `--help`.

scripts/run python benchmarks/interfaces.py VIDEO
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import cv2
from rosbags.rosbag2 import StoragePlugin, Writer

from surgtool_detector import Detector
from surgtool_detector.core.geometry import resize
from surgtool_detector.data.bags.types import typestore
from surgtool_detector.data.messages.detections import NANOSECONDS, make_header
from surgtool_detector.data.messages.images import decode_image
from surgtool_detector.data.sources import open_source
from surgtool_detector.evaluation.timing import SIZES, sample_frames, time_calls
from surgtool_detector.inference.offline import detect, predict
from surgtool_detector.inference.pipelined import PipelinedDetector

BYTES_PER_PIXEL = {
    'rgb8': 3,
    'bgr8': 3,
    'bgra8': 4,
    'rgb16': 6,
    'mono8': 1,
    'mono16': 2,
    'bayer_rggb8': 1,
    'bayer_rggb16': 2,
    'yuv422': 2,
    'nv12': 1.5,
}


def decoding() -> None:
    """Print each encoding's median time, from the message's fields to RGB."""
    for name in ('640x480', '1080p'):
        (width, height), rgb = SIZES[name], sample_frames(SIZES[name], 1)[0]
        messages = {
            encoding: SimpleNamespace(
                encoding=encoding,
                width=width,
                height=height,
                step=width * int(size),
                is_bigendian=0,
                data=(rgb.tobytes() * 2)[: int(width * height * size)],
            )
            for encoding, size in BYTES_PER_PIXEL.items()
        }
        for kind in ('jpeg', 'png'):
            data = cv2.imencode(f'.{kind}', rgb)[1].tobytes()
            messages[kind] = SimpleNamespace(format=kind, data=data)
        times = {
            k: statistics.median(time_calls(decode_image, [m], 0.1)) for k, m in messages.items()
        }
        print(f'decoding {name}, ms:', ', '.join(f'{k} {ms:.2f}' for k, ms in times.items()))


def predicting(name: str, source: Path) -> None:
    """Print `predict`'s rate, against that of decoding and the model one after the other."""
    detector, pipelined, seconds = Detector(), PipelinedDetector(), Counter()
    for _ in range(2):
        began = time.perf_counter()
        for frame in open_source(source).frames():
            detect(detector, frame)
        seconds['in turn'] += time.perf_counter() - began
        with tempfile.TemporaryDirectory() as out:
            done = predict(pipelined, open_source(source), Path(out))
        seconds['predict'] += done.seconds
    print(
        f'predict, {name} of {done.frames} frames: {2 * done.frames / seconds["predict"]:.0f} '
        f'a second, {seconds["in turn"] / seconds["predict"]:.0%} of decoding and model in turn'
    )


def write_bag(path: Path, pictures) -> Path:
    """Record RGB pictures as a camera at 25 Hz."""
    store, kind = typestore(), 'sensor_msgs/msg/Image'
    with Writer(path, version=8, storage_plugin=StoragePlugin.MCAP) as writer:
        connection = writer.add_connection('/image', kind, typestore=store)
        for index, rgb in enumerate(pictures, 1):
            stamp, (height, width) = index * NANOSECONDS // 25, rgb.shape[:2]
            header = make_header(stamp, 'camera', store.types.__getitem__)
            image = store.types[kind](header, height, width, 'rgb8', 0, 3 * width, rgb.ravel())
            writer.write(connection, stamp, store.serialize_cdr(image, kind))
    return path


def predicting_bags(video: Path) -> None:
    """Time the video as a bag of `rgb8`: its start, all of it, and enlarged."""
    for size, count in (('640x480', 100), ('640x480', None), ('1080p', 300)):
        pictures = (resize(f.rgb, SIZES[size]) for f in islice(open_source(video).frames(), count))
        with tempfile.TemporaryDirectory() as scratch:
            predicting(f'a {size} bag', write_bag(Path(scratch, 'bag'), pictures))


def helping() -> None:
    """Print the median time of `--help`."""
    command = [sys.executable, '-m', 'surgtool_detector', '--help']
    times = time_calls(lambda _: subprocess.check_output(command), [None], 1)
    print(f'--help: {statistics.median(times):.0f} ms')


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument('video', type=Path)
    arguments = parser.parse_args()
    decoding()
    predicting_bags(arguments.video)
    helping()
