"""The `fast` preset's hourglass: a MobileNet, trained on, and a slim decoder."""

import timm
from torch import nn

from surgtool_detector.model.blocks import conv, scaled
from surgtool_detector.model.info import ModelInfo
from surgtool_detector.model.windowed import WindowedCascade


class FastCascade(WindowedCascade):
    """Its maps are a quarter of `hourglass_size`."""

    def __init__(self, info: ModelInfo) -> None:
        stages = _stages(timm.create_model(str(info.traits.encoder)))
        channels = (96, 64, 48, 32) if info.traits.skeleton else (96, 64, 32, 24)
        w32, w16, w8, w4 = (scaled(each, info.width) for each in channels)
        down = [*stages[:3], nn.Sequential(stages[3], conv(128, w32, 1))]
        skips = [conv(96, w32, 1), conv(64, w16, 1), conv(32, w8, 1)]
        super().__init__(info, (down, skips, [conv(w32, w16), conv(w16, w8), conv(w8, w4)]), w4)
        self._pretrained = stages

    def load_encoder(self, net: nn.Module) -> None:
        for own, given in zip(self._pretrained, _stages(net), strict=True):
            own.load_state_dict(given.state_dict())

    def pretrained_stages(self) -> list[nn.Module]:
        return self._pretrained


def _stages(net: nn.Module) -> list[nn.Module]:
    """Return a MobileNet's layers down to strides 4, 8, 16 and 32."""
    first, *blocks = net.get_submodule('blocks').children()
    stem = nn.Sequential(net.get_submodule('conv_stem'), net.get_submodule('bn1'), first)
    return [stem, *blocks[:3]]
