"""The `paper` preset against the published text."""

import copy
import math

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import default_collate

from surgtool_detector import Detection, Detector
from surgtool_detector.engines import open_engine
from surgtool_detector.engines.eager import EagerEngine
from surgtool_detector.engines.folding import folded
from surgtool_detector.model.blocks import Residual
from surgtool_detector.model.info import ModelInfo
from surgtool_detector.model.paper import Block, PaperCascade
from surgtool_detector.model.weights import save_model
from surgtool_detector.synthetic import Scene
from surgtool_detector.training.config import TrainConfig
from surgtool_detector.training.distributed import World
from surgtool_detector.training.recipes import recipe_for
from surgtool_detector.training.recipes.two_step.losses import box_loss, discs, heatmap_loss
from surgtool_detector.training.targets import Targets
from surgtool_detector.training.trainer import Trainer


def paper(width=0.03):
    torch.manual_seed(0)
    return PaperCascade(ModelInfo('paper', ('left', 'right'), (640, 480), (640, 480), width=width))


def batch_of(*boxes, pictures=1):
    """Targets with a box for each class in turn, and one of padding."""
    labels = [Detection(name, box) for name, box in zip('ab', boxes, strict=False)]
    return default_collate([Targets.of(labels, 'ab', (1, 1)).padded(len(boxes) + 1)] * pictures)


def calls(part, run):
    """Each module that runs inside `part`, in order of finishing, with its shapes in and out."""
    seen = []
    for module in part.modules():
        module.register_forward_hook(lambda m, x, y: seen.append((m, x[0].shape, y.shape)))
    run()
    return seen


def of_kind(seen, kind):
    return [(before, after) for module, before, after in seen if isinstance(module, kind)]


@pytest.fixture
def full_width():
    with torch.device('meta'):
        yield paper(1.0).eval()


def test_the_hourglass_has_5_poolings_4_upsamplings_and_13_blocks(full_width):
    seen = calls(full_width.hourglass, lambda: full_width.logits(torch.empty(1, 3, 480, 640)))
    assert [after[2] for _, after in of_kind(seen, nn.MaxPool2d)] == [240, 120, 60, 30, 15]
    rising = [before[2] for module, before, _ in seen if module in set(full_width.hourglass.up)]
    assert rising == [30, 60, 120, 240]
    assert len(of_kind(seen, Block)) == 13
    assert len(of_kind(seen, Residual)) == 26
    assert seen[-1][1:] == ((1, 3, 480, 640), (1, 2, 240, 320))


def test_the_vgg_has_6_blocks_6_poolings_and_3_linear_layers(full_width):
    inputs = torch.empty(1, 3, 480, 640), torch.empty(1, 2, 240, 320)
    seen = calls(full_width.box_net, lambda: full_width.place(*inputs))
    assert [len(block) - 1 for block in full_width.box_net.features] == [2, 2, 3, 3, 3, 3]
    assert [after[1] for _, after in of_kind(seen, nn.MaxPool2d)] == [64, 128, 256, 512, 512, 512]
    assert [after[1] for _, after in of_kind(seen, nn.Linear)] == [4096, 4096, 8]
    assert seen[-1][1:] == ((1, 5, 240, 320), (1, 2, 4))


def test_batchnorm_comes_before_every_relu(full_width):
    planes = torch.empty(1, 3, 480, 640)
    seen = calls(full_width, lambda: full_width.place(planes, full_width.logits(planes)))
    layers = [module for module, *_ in seen if not list(module.children())]
    before = [layers[i - 1] for i, layer in enumerate(layers) if isinstance(layer, nn.ReLU)]
    assert len(before) == 1 + 26 * 3 + 16 + 2
    assert all(isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d) for layer in before)


def test_a_discs_radius_grows_with_its_box():
    truth = batch_of((0.1, 0.1, 0.3, 0.3), (0.4, 0.4, 0.8, 0.8))
    targets = discs(truth, torch.empty(1, 2, 240, 320))[0]
    small = math.pi * 0.35**2 * 64 * 48
    assert targets.sum((1, 2)).tolist() == pytest.approx([small, 4 * small], rel=0.02)
    assert targets.unique().tolist() == [0, 1]
    assert targets[0].nonzero().float().mean(0).tolist() == pytest.approx([47.5, 63.5], abs=0.1)


def test_the_heatmap_loss_by_hand():
    chances = torch.tensor([[[[0.5, 0.25]], [[0.8, 0.1]]]])
    targets = torch.tensor([[[[1.0, 0.0]], [[1.0, 1.0]]]])
    # (0.6931 + 0.2877) for one map and (0.2231 + 2.3026) for the other, over M = 2.
    assert heatmap_loss(chances.logit(), targets).item() == pytest.approx(1.7533, abs=1e-4)


def test_the_box_loss_by_hand():
    placed = torch.tensor([[(0.25, 0.4, 0.2, 0.5), (0.6, 0.6, 0.1, 0.1), (0.9, 0.9, 0.9, 0.9)]])
    truth = batch_of((0.1, 0.2, 0.3, 0.6), (0.5, 0.5, 0.9, 0.7))
    # (0.05 + 0 + 0 + 0.1) and (0.1 + 0 + 0.3 + 0.1), over the two instruments that are present.
    assert box_loss(placed, truth).item() == pytest.approx(0.325)


def test_the_published_settings():
    first, second = recipe_for(paper(), TrainConfig([], None)).stages
    for stage, rate in ((first, 5e-9), (second, 2e-3)):
        assert isinstance(stage.optimiser, torch.optim.SGD)
        settings = [stage.optimiser.defaults[key] for key in ('lr', 'momentum', 'weight_decay')]
        assert settings == [rate, 0.9, 5e-5]
    assert [second.schedule(0, epoch) for epoch in (0, 4.9, 5, 10)] == pytest.approx(
        [1, 1, 0.9, 0.81]
    )


@pytest.mark.slow
def test_each_step_leaves_the_other_network_untouched():
    model = paper()
    trainer = Trainer(model, World(torch.device('cpu')), seed=0)
    pictures = torch.from_numpy(np.stack([Scene().frame(i)[0] for i in (0, 40)]))
    batch = [pictures, batch_of((0.1, 0.2, 0.3, 0.6), pictures=2)]
    for stage, part in zip(
        recipe_for(model, TrainConfig([], None, learning_rates=[1e-5])).stages,
        ('hourglass', 'box_net'),
        strict=True,
    ):
        before = copy.deepcopy(model.state_dict())
        list(trainer.steps(stage, [batch], 0, 1, 1))
        for after in (model.state_dict(), trainer.ema.state_dict()):
            changed = [key for key in before if not torch.equal(before[key], after[key])]
            assert {key.partition('.')[0] for key in changed} == {part}
            assert any('running_mean' in key for key in changed)


@pytest.mark.slow
def test_the_engines_take_it_and_a_cold_heatmap_is_an_absent_instrument(tmp_path):
    model, path, frame = paper().eval(), tmp_path / 'paper.safetensors', Scene().frame(0)[0]
    with torch.no_grad():
        model.hourglass.head.bias[1] = 3
        model.box_net.head.bias += 0.5
    save_model(model, path)
    plain, heatmaps = EagerEngine(model)(frame, 0)
    devices = ['cpu'] + ['cuda:0'] * torch.cuda.is_available()
    engines = [EagerEngine(folded(model, torch.float32)), *(open_engine(path, d) for d in devices)]
    for engine in engines:
        np.testing.assert_allclose(engine(frame, 0)[0].boxes, plain.boxes, atol=1 / 640)
    result = Detector(path)(frame)
    assert [(d.id, d.tip) for d in result.detections] == [('right', None)]
    assert result.heatmaps.shape == heatmaps.shape == (2, 240, 320)
