"""The one table of networks. Other code asks a preset what it can do, never what it is called."""

from typing import NamedTuple

from surgtool_detector.core.geometry import Size
from surgtool_detector.core.records import KEYPOINTS


class Preset(NamedTuple):
    """What is known of a network without importing torch."""

    network: str
    """Its `Cascade` class, as `module:name` within `model`."""
    recipe: str
    """The module of `training.recipes` that trains it."""
    input_size: Size
    """The size that a frame is stretched to."""
    hourglass_size: Size
    windowed: bool = True
    """Whether the box net runs once per candidate, and so suits any classes."""
    keypoints: tuple[str, ...] = ()
    """The points that it can learn."""
    skeleton: bool = False
    """Whether each point has a visibility and a sigma, and each instrument a tool type."""
    jaw_window: int = 48
    """The side of the jaw net's window, in samples: a multiple of 8."""
    encoder: str | None = None
    """The timm model that its hourglass starts from."""
    frozen_encoder: str | None = None
    """Where that stays as it is and out of the weights file, the SHA-256 of its own file."""
    int8: tuple[str, ...] = ()
    """The parts whose convolutions, less their heads, a CPU runs in int8."""


_FAST = Preset(
    'fast:FastCascade',
    'joint',
    (512, 384),
    (256, 192),
    keypoints=KEYPOINTS,
    skeleton=True,
    encoder='mobilenetv4_conv_small.e2400_r224_in1k',
    int8=('hourglass', 'box_net', 'jaw_net'),
)
PRESETS = {
    'fast': _FAST,
    'large': _FAST._replace(
        network='large:LargeCascade',
        hourglass_size=(336, 252),
        jaw_window=64,
        encoder='vit_small_patch14_dinov2.lvd142m',
        frozen_encoder='04d27f3400d059fc0cfd7d17dd1909a75bf3ea8fb3eeb48b97cb99e57ee20081',
        int8=(),
    ),
    'paper': Preset('paper:PaperCascade', 'two_step', (640, 480), (640, 480), windowed=False),
    'fast_v1': _FAST._replace(keypoints=('tip',), skeleton=False, int8=()),
}
DEFAULT_PRESET = 'fast'
FORMAT_1_PRESETS = {'fast': 'fast_v1'}
"""What the presets that weights of format 1 name are called now."""
