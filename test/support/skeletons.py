"""Hand-built instruments with any subset of the skeleton."""

from dataclasses import replace

from hypothesis import strategies as st

from surgtool_detector.core.records import KEYPOINTS, TOOLS, Detection, Keypoint, Position

OPEN = Detection(
    'left',
    (200, 200, 300, 260),
    {
        'tip': Keypoint(295, 235, 2),
        'jaw1': Keypoint(298, 215, 1.5),
        'jaw2': Keypoint(292, 255, 3),
        'hinge': Keypoint(250, 228, 1),
        'wrist': Keypoint(210, 220, 4),
        'shaft': Keypoint(150, 160, 8),
    },
    0.75,
    'left',
    tool='forceps',
)


def without(detection, *names):
    return replace(
        detection, keypoints={n: p for n, p in detection.keypoints.items() if n not in names}
    )


def moved(detection, right, down):
    return detection.transformed(lambda x, y: (x + right, y + down))


@st.composite
def _instrument(draw, name):
    each = without(OPEN, *draw(st.sets(st.sampled_from(KEYPOINTS))))
    spread = ((1.0, 0.5, 0.0), (0.5, 2.0, 0.0), (0.0, 0.0, 3.0))
    positions = {
        point: Position((0.01, -0.02, 0.1 + number), spread)
        for number, point in enumerate(each.keypoints)
        if draw(st.booleans())
    }
    each = moved(each, draw(st.integers(-200, 340)), draw(st.integers(-200, 220)))
    return replace(each, id=name, positions=positions, tool=draw(st.sampled_from(TOOLS)))


frames = st.lists(st.sampled_from(['left', 'left_2', 'PSM1']), unique=True).flatmap(
    lambda ids: st.tuples(*map(_instrument, ids)).map(list)
)
"""One frame's detections, in a 640x480 picture."""
