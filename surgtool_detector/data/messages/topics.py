"""The names of the node's topics and service."""

import re
from collections.abc import Sequence

DETECTIONS_TOPIC = 'instruments/detections'
TIPS_TOPIC = 'instruments/tips'
KEYPOINTS_TOPIC = 'instruments/keypoints'
OVERLAY_TOPIC = 'instruments/overlay'
MARKERS_TOPIC = 'instruments/markers'
POINTS_TOPIC = 'instruments/points'
"""Each id has a topic under this."""
POSES_TOPIC = 'instruments/poses'
"""Each arm has a topic under this."""
TF_TOPIC = '/tf'
RESET_SERVICE = 'instruments/reset'

_LONGEST_TOKEN = 64
"""Leaves room for a namespace within the middleware's limit on a whole name."""


def heatmap_topics(classes: Sequence[str]) -> list[str]:
    return [f'instruments/heatmaps/{token}' for token in topic_tokens(classes)]


def topic_tokens(classes: Sequence[str]) -> list[str]:
    """For each class, a part of a topic name that is valid in ROS and unlike the others.

    A name that is valid already stays as it is: `needle driver` becomes `needle_driver`, unless
    another class is called that.
    """
    tokens: list[str] = []
    for name in classes:
        token = base = _valid(name)
        number = 1
        while token in tokens or (token != name and token in classes):
            number += 1
            token = f'{base}_{number}'
        tokens.append(token)
    return tokens


def _valid(name: str) -> str:
    words = '_'.join(re.findall('[A-Za-z0-9]+', name[:_LONGEST_TOKEN]))
    return words if words[:1].isalpha() else f'class_{words}'.rstrip('_')
