"""The layers that both presets are built from. BatchNorm comes before every ReLU."""

from collections.abc import Sequence

from torch import Tensor, nn


def scaled(channels: int, width: float) -> int:
    """Return `channels` times `width`, as a multiple of 4."""
    return max(4, 4 * round(channels * width / 4))


def conv(inputs: int, outputs: int, kernel: int = 3, dilation: int = 1) -> nn.Sequential:
    """Return a convolution that keeps the size, then BatchNorm and ReLU."""
    padding = dilation * (kernel // 2)
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, padding=padding, dilation=dilation, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


def vgg_block(inputs: int, outputs: Sequence[int]) -> nn.Sequential:
    """Return one 3x3 convolution per entry of `outputs`, then a max-pooling."""
    pairs = zip((inputs, *outputs), outputs, strict=False)
    return nn.Sequential(*(conv(*pair) for pair in pairs), nn.MaxPool2d(2))


class Residual(nn.Module):
    """The bottleneck module of Newell et al.'s hourglass: 1x1, 3x3, 1x1, plus its input."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        middle = max(outputs // 2, 4)
        self.branch = nn.Sequential(
            conv(inputs, middle, 1), conv(middle, middle), nn.Conv2d(middle, outputs, 1, bias=False)
        )
        self.shortcut = (
            nn.Identity() if inputs == outputs else nn.Conv2d(inputs, outputs, 1, bias=False)
        )
        self.finish = nn.Sequential(nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))

    def forward(self, features: Tensor) -> Tensor:
        return self.finish(self.branch(features) + self.shortcut(features))
