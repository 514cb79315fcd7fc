"""The message types that are read from bags and written to them."""

from functools import cache

from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

IMAGE_TYPES = ('sensor_msgs/msg/Image', 'sensor_msgs/msg/CompressedImage')
DETECTIONS_TYPE = 'vision_msgs/msg/Detection2DArray'

_VISION_MSGS = {
    'Point2D': ('float64 x', 'float64 y'),
    'Pose2D': ('Point2D position', 'float64 theta'),
    'BoundingBox2D': ('Pose2D center', 'float64 size_x', 'float64 size_y'),
    'ObjectHypothesis': ('string class_id', 'float64 score'),
    'ObjectHypothesisWithPose': (
        'ObjectHypothesis hypothesis',
        'geometry_msgs/PoseWithCovariance pose',
    ),
    'Detection2D': (
        'std_msgs/Header header',
        'ObjectHypothesisWithPose[] results',
        'BoundingBox2D bbox',
        'string id',
    ),
    'Detection2DArray': ('std_msgs/Header header', 'Detection2D[] detections'),
}


@cache
def typestore() -> Typestore:
    """Jazzy's types and vision_msgs 4. A bag's own definitions, if it has any, are not needed."""
    store = get_typestore(Stores.ROS2_JAZZY)
    for name, fields in _VISION_MSGS.items():
        store.register(get_types_from_msg('\n'.join(fields), f'vision_msgs/msg/{name}'))
    return store
