"""Gets large frames between processes quickly."""

import ctypes
import gc
import os
from contextlib import suppress
from pathlib import Path

PROFILE_VARIABLES = ('FASTRTPS_DEFAULT_PROFILES_FILE', 'FASTDDS_DEFAULT_PROFILES_FILE')
SENDER_PROFILE, NODE_PROFILE = 'fastdds.xml', 'fastdds_node.xml'


def profile_path(name: str = SENDER_PROFILE) -> Path | None:
    """Find one of our Fast DDS profiles, in a source tree or under the package's prefix."""
    above = Path(__file__).resolve().parents[2:]
    places = [above[0], *(prefix / 'share/surgtool_detector' for prefix in above)]
    return next(filter(Path.is_file, (place / 'config' / name for place in places)), None)


def prepare_for_large_frames(name: str = SENDER_PROFILE) -> None:
    """Tune this process, before `rclpy.init`. The user's own Fast DDS settings are left alone."""
    given = (os.environ.get(each) for each in (*PROFILE_VARIABLES, 'FASTDDS_BUILTIN_TRANSPORTS'))
    # Ours for the camera, which the node inherits when one launch file starts both, is no setting.
    own_settings = any(
        each and Path(each).resolve() != (profile_path() or Path()).resolve() for each in given
    ) or any(Path().glob('DEFAULT_FAST*_PROFILES.xml'))
    if not own_settings and (profile := profile_path(name)):
        os.environ.update(dict.fromkeys(PROFILE_VARIABLES, str(profile)))

    # glibc would hand each frame's buffers back to the kernel, and fault them in again.
    trim_threshold, mmap_threshold, arena_max = -1, -3, -8
    with suppress(AttributeError):
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(mmap_threshold, 32 << 20)
        mallopt(trim_threshold, 256 << 20)
        mallopt(arena_max, 1)  # Else each thread would keep that much for itself.


def release_memory() -> None:
    """Free what only cycles refer to, and return what the tuning above would hold back."""
    gc.collect()
    with suppress(AttributeError):
        ctypes.CDLL(None).malloc_trim(0)
