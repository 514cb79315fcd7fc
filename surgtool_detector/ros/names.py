"""The node's names that no bag holds. The others are in `messages/topics.py`."""

from collections.abc import Sequence

from surgtool_detector.data.messages.topics import topic_tokens

OVERLAY_TOPIC = 'instruments/overlay'
MARKERS_TOPIC = 'instruments/markers'
POINTS_TOPIC = 'instruments/points'
"""Each id has a topic under this."""
RESET_SERVICE = 'instruments/reset'


def heatmap_topics(classes: Sequence[str]) -> list[str]:
    return [f'instruments/heatmaps/{token}' for token in topic_tokens(classes)]
