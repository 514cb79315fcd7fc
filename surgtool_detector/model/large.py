"""The `large` preset's hourglass: a small decoder on the tokens of a frozen DINOv2."""

import timm
import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn

from surgtool_detector.model.blocks import conv, scaled
from surgtool_detector.model.info import ModelInfo
from surgtool_detector.model.windowed import WindowedCascade

LAYERS = [5, 8, 11]
"""The transformer blocks whose tokens are stacked: earlier ones place, and later ones recognise."""


class LargeCascade(WindowedCascade):
    """Its maps have 2 x 2 cells for each of the encoder's 14-pixel patches."""

    mean: Tensor
    std: Tensor

    def __init__(self, info: ModelInfo) -> None:
        encoder = timm.create_model(str(info.traits.encoder), img_size=info.hourglass_size[::-1])
        wide, narrow = scaled(128, info.width), scaled(48, info.width)
        tokens = len(LAYERS) * encoder.get_parameter('norm.weight').numel()
        down = [
            nn.Sequential(nn.Dropout2d(0.15), conv(tokens, wide, 1), conv(wide, wide)),
            nn.Sequential(nn.MaxPool2d(2), conv(wide, wide), conv(wide, wide, dilation=2)),
        ]
        up = nn.Sequential(conv(wide, wide), conv(wide, 4 * narrow, 1), nn.PixelShuffle(2))
        super().__init__(info, (down, [nn.Identity()], [up]), narrow)
        self.encoder = encoder
        for name, values in (('mean', IMAGENET_DEFAULT_MEAN), ('std', IMAGENET_DEFAULT_STD)):
            self.register_buffer(name, 255 * torch.tensor(values)[:, None, None], persistent=False)

    def load_encoder(self, net: nn.Module) -> None:
        net.set_input_size(img_size=self.info.hourglass_size[::-1])  # type: ignore[operator]
        self.encoder.load_state_dict(net.state_dict())

    def encode(self, small: Tensor) -> Tensor:
        pixels = ((small - self.mean) / self.std).to(self.hourglass.head.weight.dtype)
        layers = self.encoder.forward_intermediates(  # type: ignore[operator]
            pixels, LAYERS, norm=True, intermediates_only=True
        )
        return torch.cat(layers, 1)
