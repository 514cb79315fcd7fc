"""An arm's transforms for TF.

Each ends in a new frame of our own, so none can give a second parent to a frame of the robot or of
the camera, whatever their trees are, and however many arms share the camera.
"""

import numpy as np

from surgtool_detector.core.records import Floats
from surgtool_detector.data.messages.detections import tf_frame
from surgtool_detector.inference.robot.arm import Arm
from surgtool_detector.inference.robot.correction import ArmPose


def transforms(name: str, arm: Arm, pose: ArmPose, camera: str) -> list[tuple[str, str, Floats]]:
    """Return the parent, the child and the 4 x 4 matrix of each, for an arm that is registered."""
    assert arm.registration
    base, matrix = tf_frame(arm.poses.frame or f'{name}_base'), arm.registration.camera_from_base
    return [
        (camera, f'{name}_registered_base', matrix),
        (camera, f'{name}_corrected', pose.matrix),
        (base, f'{name}_registered_camera', np.linalg.inv(matrix)),
    ]
