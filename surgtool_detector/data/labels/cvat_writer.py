"""Writing detections as "CVAT for images 1.1", to be corrected there."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from surgtool_detector.core.records import KEYPOINTS, TOOLS, LabelledFrame
from surgtool_detector.data.labels.cvat import ANNOTATIONS
from surgtool_detector.data.labels.cvat_shapes import SIDES
from surgtool_detector.data.sources.stills import image_size

_TOOL_ATTRIBUTE = {
    'name': 'tool',
    'input_type': 'select',
    'mutable': False,
    'values': TOOLS,
    'default_value': 'unknown',
}


def write_cvat(frames: Sequence[LabelledFrame], classes: Iterable[str], folder: Path) -> None:
    """Write the annotations of image files, and the label list that a CVAT task is made with.

    An instrument is a group: a box with its tool type, and a shape for each point.
    """
    root = Element('annotations')
    SubElement(root, 'version').text = '1.1'
    for index, frame in enumerate(frames):
        width, height = map(str, image_size(frame.source))
        image = SubElement(
            root, 'image', id=str(index), name=frame.source.name, width=width, height=height
        )
        for group, each in enumerate(frame.instruments, 1):
            shape = {'occluded': '0', 'source': 'auto', 'group_id': str(group)}
            sides = {side: f'{value:.2f}' for side, value in zip(SIDES, each.box, strict=True)}
            box = SubElement(image, 'box', {'label': each.instrument} | sides | shape)
            SubElement(box, 'attribute', name='tool').text = each.tool
            for name, (x, y, _) in each.keypoints.items():
                SubElement(image, 'points', {'label': name, 'points': f'{x:.2f},{y:.2f}'} | shape)
    ElementTree.indent(root)
    ElementTree.ElementTree(root).write(folder / ANNOTATIONS, 'utf-8', xml_declaration=True)
    labels = [
        *({'name': name, 'type': 'rectangle', 'attributes': [_TOOL_ATTRIBUTE]} for name in classes),
        *({'name': name, 'type': 'points', 'attributes': []} for name in KEYPOINTS),
    ]
    (folder / 'cvat_labels.json').write_text(json.dumps(labels, indent=2) + '\n')
