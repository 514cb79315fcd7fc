"""Plays a source through the real node, and records its answers in a bag."""

from pathlib import Path

from rclpy.serialization import serialize_message
from vision_msgs.msg import Detection2DArray

from surgtool_detector.core.geometry import Region
from surgtool_detector.core.progress import progress
from surgtool_detector.data.bags.writer import bag_writer
from surgtool_detector.data.messages.detections import array_topics
from surgtool_detector.data.sources import open_source
from surgtool_detector.model.info import read_info, weights_path
from surgtool_detector.ros.tools.harness import running_detector
from surgtool_detector.ros.tools.player import Player
from surgtool_detector.ros.tools.program import ending_on_sigterm
from surgtool_detector.ros.tools.session import Inbox


def replay(
    source: Path,
    out_bag: Path,
    *,
    topic: str | None = None,
    weights: str | Path | None = None,
    device: str = 'auto',
    threshold: float | None = None,
    crop: Region | None = None,
) -> None:
    """Each frame keeps its header, and waits for the answer to the one before.

    So a slow machine records the same answers as a fast one. An answer is recorded at its stamp
    plus the time that it took.
    """
    opened = open_source(source, topic)
    topics = array_topics(read_info(weights_path(weights)).keypoints)
    model = {'weights': weights, 'device': device, 'threshold': threshold, 'crop': crop}
    parameters = {**model, 'max_age': 0.0}
    with ending_on_sigterm(), bag_writer(out_bag) as bag, running_detector(parameters) as harness:
        player = Player(harness.node, 'image')
        inboxes = {name: Inbox(harness.node, Detection2DArray, name) for name in topics}
        for count, frame in enumerate(progress(opened.frames(), 'Replaying', opened.count)):
            if count == 0:
                harness.warm_up(player, frame.rgb, list(inboxes.values()))
            elif not frame.follows_on:
                harness.reset()
            sent = player.send(player.message(frame.rgb), frame.frame_id, frame.stamp_ns)
            for name, inbox in inboxes.items():
                message, received = harness.answer(inbox, frame.stamp_ns)
                recorded = frame.stamp_ns + max(0, received - sent)
                bag.write_serialised(f'/{name}', recorded, serialize_message(message))
