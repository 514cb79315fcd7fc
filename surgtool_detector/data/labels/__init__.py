"""Labels in each format that is read, as one set of labelled frames."""

from surgtool_detector.data.labels.pictures import labelled_pictures
from surgtool_detector.data.labels.sets import LabelSet, parse_class_map, read_labels
from surgtool_detector.data.labels.table import read_table, table_writer

__all__ = [
    'LabelSet',
    'labelled_pictures',
    'parse_class_map',
    'read_labels',
    'read_table',
    'table_writer',
]
