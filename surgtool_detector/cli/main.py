"""The `surgtool` entry point."""

import sys
from io import TextIOWrapper

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.ros.dependencies import explain


def main() -> None:
    """Run the command line, turning each fault that the user can mend into one line."""
    if isinstance(sys.stdout, TextIOWrapper):  # A file's name need not be valid text.
        sys.stdout.reconfigure(errors='backslashreplace')
    try:
        from surgtool_detector.cli.app import app

        app(prog_name='surgtool')
    except (SurgtoolError, OSError) as error:
        sys.exit(f'surgtool: {error}')
    except ImportError as error:
        sys.exit(f'surgtool: {explain(error)}')
