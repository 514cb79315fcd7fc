"""The field's own scoring tools, given our records."""

import contextlib
import io

import motmetrics
import numpy as np
from pycocotools import mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval


def _xywh(detection):
    x1, y1, x2, y2 = detection.box
    return [x1, y1, x2 - x1, y2 - y1]


def _coco(frames, classes):
    boxes = [(image, each) for image, frame in enumerate(frames) for each in frame]
    coco = COCO()
    coco.dataset = {
        'images': [{'id': image} for image in range(len(frames))],
        'categories': [{'id': kind} for kind in range(len(classes))],
        'annotations': [
            {
                'id': number,
                'image_id': image,
                'category_id': classes.index(each.instrument),
                'bbox': _xywh(each),
                'area': _xywh(each)[2] * _xywh(each)[3],
                'score': each.score,
                'iscrowd': 0,
            }
            for number, (image, each) in enumerate(boxes, 1)
        ],
    }
    coco.createIndex()
    return coco


def coco_ap(truth, found):
    """AP50 and AP50:95 by pycocotools."""
    labels = [frame.instruments for frame in truth]
    classes = sorted({each.instrument for frame in (*labels, *found) for each in frame})
    with contextlib.redirect_stdout(io.StringIO()):
        run = COCOeval(_coco(labels, classes), _coco(found, classes), 'bbox')
        run.evaluate()
        run.accumulate()
        run.summarize()
    return run.stats[1], run.stats[0]


def mot_identity(truth, found):
    """Id switches and IDF1 by py-motmetrics, for one source's frames in order."""
    events, numbers = motmetrics.MOTAccumulator(auto_id=True), {}
    for frame, detections in zip(truth, found, strict=True):
        sides = (frame.instruments, detections)
        boxes = ([_xywh(each) for each in side] for side in sides)
        iou = np.reshape(mask.iou(*boxes, [0] * len(detections)), tuple(map(len, sides)))
        ids = (
            [numbers.setdefault(each.id or each.instrument, len(numbers)) for each in side]
            for side in sides
        )
        events.update(*ids, np.where(iou >= 0.5, 1 - iou, np.nan))
    metrics = motmetrics.metrics.create().compute(
        events, metrics=['num_switches', 'idf1'], return_dataframe=False
    )
    return int(metrics['num_switches']), float(metrics['idf1'])
