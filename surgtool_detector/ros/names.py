"""The node's names that no bag holds. The others are in `messages/topics.py`."""

from collections.abc import Sequence

from surgtool_detector.messages.topics import topic_tokens

OVERLAY_TOPIC = 'instruments/overlay'
RESET_SERVICE = 'instruments/reset'


def heatmap_topics(classes: Sequence[str]) -> list[str]:
    return [f'instruments/heatmaps/{token}' for token in topic_tokens(classes)]
