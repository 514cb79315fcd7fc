"""The one table of networks. Other code asks a preset what it can do, never what it is called."""

from typing import NamedTuple

from surgtool_detector.core.geometry import Size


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
    encoder: str | None = None
    """The timm model that its hourglass starts from."""


PRESETS = {
    'fast': Preset(
        'fast:FastCascade',
        'joint',
        (512, 384),
        (256, 192),
        keypoints=('tip',),
        encoder='mobilenetv4_conv_small.e2400_r224_in1k',
    ),
    'paper': Preset('paper:PaperCascade', 'two_step', (640, 480), (640, 480), windowed=False),
}
DEFAULT_PRESET = 'fast'
