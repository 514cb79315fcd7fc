"""A folder that holds the results of one run, and loses nothing that the run did not write."""

import json
import logging
import re
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.files import checksum, set_aside
from surgtool_detector.data.paths import read_json
from surgtool_detector.inference.offline import BAG, POSES, TABLE, VIDEO

log = logging.getLogger(__name__)

SUMMARY, REPORT, RECORD = 'summary.csv', 'report.html', 'predict.json'
RESULTS = (TABLE, SUMMARY, REPORT, VIDEO, BAG, POSES)
_SCRATCH = '.predict-'
_MEDIA = re.compile(r'annotated(\.[0-9]+)?\.mp4|detections_bag(\.[0-9]+)?')


def is_result(path: Path) -> bool:
    """Whether `path` is a video or a bag that `predict` wrote, and so no recording."""
    beside = (path.with_name(name).exists() for name in (TABLE, RECORD))
    return bool(_MEDIA.fullmatch(path.name)) and any(beside)


class ResultsFolder:
    """Its record holds each file's checksum, which tells a corrected file from a stale one."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.record: dict[str, Any] = {'files': {}}
        """What the last run noted, with the checksums under `files`."""
        with suppress(SurgtoolError, OSError):
            found = read_json(path / RECORD)
            if isinstance(found, dict) and isinstance(found.get('files'), dict):
                self.record = found

    @contextmanager
    def replacing(self, record: dict[str, Any], sources: Collection[Path] = ()) -> Iterator[Path]:
        """Yield a scratch folder, whose files take the place of the last run's if all goes well.

        `record` is stored with them, as it is when the block ends. `sources` are never moved.
        """
        is_new = not self.path.exists()
        self.path.mkdir(parents=True, exist_ok=True)
        for left_over in self.path.glob(f'{_SCRATCH}*'):  # From a run that was killed.
            shutil.rmtree(left_over, ignore_errors=True)
        try:
            with TemporaryDirectory(prefix=_SCRATCH, dir=self.path) as name:
                yield (scratch := Path(name))
                written = {file.name: checksum(file) for file in scratch.iterdir()}
                record = record | {'files': written}
                (scratch / RECORD).write_text(json.dumps(record, indent=1), encoding='utf-8')
                self._clear(written, {each.resolve() for each in sources})
                for each in (*written, RECORD):  # The record last, since it marks the run as done.
                    (scratch / each).replace(self.path / each)
        finally:
            if is_new and not any(self.path.iterdir()):
                self.path.rmdir()

    def _clear(self, written: dict[str, str], sources: Collection[Path]) -> None:
        """Delete the earlier results, but set aside any that may be the user's work."""
        earlier = self.record['files']
        stale = [name for name in RESULTS if name in written or name in earlier]
        stale += [name for name in (VIDEO, BAG) if is_result(self.path / name)]
        (self.path / RECORD).unlink(missing_ok=True)
        for path in (self.path / name for name in dict.fromkeys(stale)):
            if not path.exists() or path.resolve() in sources:
                continue
            if checksum(path) not in (earlier.get(path.name), written.get(path.name)):
                log.warning(f'kept the earlier {path} as {set_aside(path).name}')
            elif path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()
