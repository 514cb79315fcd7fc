"""XML label files, read so that an error can name its line."""

from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from surgtool_detector.core.errors import SurgtoolError

LINE = ' line'
"""The attribute that holds an element's line number. No real one can have this name."""


def parse_xml(path: Path) -> Element:
    """Like `ElementTree.parse`, but each element knows its line."""
    builder, parser = TreeBuilder(), expat.ParserCreate()
    parser.StartElementHandler = lambda tag, attributes: builder.start(
        tag, attributes | {LINE: str(parser.CurrentLineNumber)}
    )
    parser.EndElementHandler = builder.end
    parser.CharacterDataHandler = builder.data
    try:
        parser.Parse(path.read_bytes(), True)
    except (expat.ExpatError, ValueError, LookupError) as error:
        raise SurgtoolError(f'{path}: not valid XML: {error}') from error
    return builder.close()
