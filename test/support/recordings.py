"""Small videos, folders and bags for the tests."""

import cv2
import numpy as np
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer
from videos import encode

from surgtool_detector.data.bags.types import typestore
from surgtool_detector.data.messages.detections import make_header
from surgtool_detector.data.sources import video_writer

TYPES = typestore().types.__getitem__
CAMERA = '/endoscope/image_raw'
START, PERIOD = 1_700_000_000_000_000_000, 40_000_000


def noise(seed, size=(64, 48)):
    return np.random.default_rng(seed).integers(0, 256, (size[1], size[0], 3), np.uint8)


def write_image(path, rgb):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(path.suffix.lower(), rgb[..., ::-1])[1].tobytes())
    return path


def write_video(path, pictures, fps=25):
    if path.suffix == '.avi':
        return encode(path, list(pictures), 'mpeg4', fps=fps)
    with video_writer(path, fps) as write:
        for rgb in pictures:
            write(rgb)
    return path


def image_message(rgb, stamp, compressed=False):
    header = make_header(stamp, 'left_eye', TYPES)
    if compressed:
        data = cv2.imencode('.png', rgb[..., ::-1])[1].ravel()
        return TYPES('sensor_msgs/msg/CompressedImage')(header, 'rgb8; png compressed bgr8', data)
    height, width = rgb.shape[:2]
    return TYPES('sensor_msgs/msg/Image')(header, height, width, 'rgb8', 0, width * 3, rgb.ravel())


def camera(pictures, topic=CAMERA, compressed=False):
    """Topic, time of recording and message for each picture, at 25 Hz."""
    for index, rgb in enumerate(pictures):
        stamp = START + index * PERIOD
        yield topic, stamp + 1000, image_message(rgb, stamp, compressed)


def write_bag(path, messages, storage='mcap', compression='none'):
    writer = Writer(path, version=8, storage_plugin=StoragePlugin[storage.upper()])
    writer.set_compression(CompressionMode[compression.upper()], CompressionFormat.ZSTD)
    connections, store = {}, typestore()
    with writer:
        for topic, time, message in messages:
            kind = message.__msgtype__
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, kind, typestore=store)
            writer.write(connections[topic], time, store.serialize_cdr(message, kind))
    return path


def cut(path, share):
    """Keep only the start of a file, as a crash would."""
    data = path.read_bytes()
    path.write_bytes(data[: int(len(data) * share)])
