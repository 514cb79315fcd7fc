"""A run's folder: its settings, checkpoint, history and model, each written whole or not at all."""

import fcntl
import json
import os
from collections import defaultdict
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor
from torch.optim import Optimizer

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.files import replacing
from surgtool_detector.data.paths import read_json
from surgtool_detector.model.cascade import Cascade
from surgtool_detector.training.config import TrainConfig


@dataclass
class TrainState:
    """How far a run has come."""

    stage: int = 0
    samples: int = 0
    """Seen in this stage."""
    history: list[dict[str, Any]] = field(default_factory=list)


class RunFolder:
    """Guards against overwriting another run, and carries this one over a restart."""

    def __init__(self, path: Path, fingerprint: dict[str, Any]) -> None:
        """`fingerprint` tells this run from another."""
        self.path, self._fingerprint = path, json.loads(json.dumps(fingerprint))
        self.model = path / 'model.safetensors'
        self._checkpoint = path / 'checkpoint.safetensors'
        self._settings = path / 'settings.json'

    def check(self, resume: bool) -> None:
        """Refuse a folder that holds another run."""
        if not (self.model.exists() or self._checkpoint.exists()):
            return
        if not resume:
            raise SurgtoolError(
                f'{self.path} holds an earlier run: give another --out, or --resume'
            )
        try:
            with safe_open(self._checkpoint, framework='pt') as file:
                earlier = json.loads(file.metadata()['settings'])
        except (OSError, SafetensorError, KeyError, TypeError, ValueError) as error:
            raise SurgtoolError(f'{self._checkpoint}: cannot resume from it: {error}') from error
        changed = [key for key, now in self._fingerprint.items() if earlier.get(key) != now]
        if changed:
            raise SurgtoolError(
                f'{self.path} was started with other {", ".join(changed)}: '
                f'resume with those in {self._settings.name}, or give another --out'
            )

    def fill_in(self, config: TrainConfig) -> TrainConfig:
        """Give the schedule's options that `config` leaves out the values that the run had."""
        if not (self._checkpoint.exists() and self._settings.exists()):
            return config
        earlier = read_json(self._settings)
        names = ('epochs', 'batch', 'learning_rates', 'generated', 'pasted')
        left_out = [n for n in names if n in earlier and getattr(config, n) in (None, ())]
        return replace(config, **{name: earlier[name] for name in left_out})

    def claim(self) -> int:
        """Lock the folder against a second run, until the returned descriptor is closed."""
        self.path.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(self.path, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            raise SurgtoolError(f'{self.path} is in use by a run that is still going') from None
        for scratch in self.path.glob('.*.part.*'):  # A killed run's.
            scratch.unlink()
        return descriptor

    def write_settings(self, settings: dict[str, Any]) -> None:
        """Record all the settings, for people to read."""
        with replacing(self._settings) as scratch:
            scratch.write_text(json.dumps(settings, indent=2, default=str) + '\n')

    def save(
        self, model: Cascade, ema: Cascade, optimiser: Optimizer, progress: TrainState
    ) -> None:
        """Write the checkpoint."""
        parts = {'model': model.own_state(), 'ema': ema.own_state()}
        parts |= {str(index): state for index, state in optimiser.state_dict()['state'].items()}
        tensors = {
            f'{part}/{name}': tensor.cpu().contiguous()
            for part, state in parts.items()
            for name, tensor in state.items()
        }
        metadata = {
            'progress': json.dumps(asdict(progress)),
            'settings': json.dumps(self._fingerprint),
        }
        with replacing(self._checkpoint) as scratch:
            scratch.write_bytes(save(tensors, metadata))

    def restore(self, model: Cascade, ema: Cascade, optimisers: list[Optimizer]) -> TrainState:
        """Load the checkpoint, if there is one, and return where it stood."""
        if not self._checkpoint.exists():
            return TrainState()
        with safe_open(self._checkpoint, framework='pt') as file:
            progress = TrainState(**json.loads(file.metadata()['progress']))
        parts: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for key, tensor in load_file(self._checkpoint).items():
            part, name = key.split('/')
            parts[part][name] = tensor
        model.load_own_state(parts.pop('model'))
        ema.load_own_state(parts.pop('ema'))
        optimiser = optimisers[progress.stage]
        state = {int(index): values for index, values in parts.items()}
        optimiser.load_state_dict({**optimiser.state_dict(), 'state': state})
        # Fused optimisers need their moments laid out in memory as the parameters are.
        for parameter, moments in optimiser.state.items():
            for name, moment in moments.items():
                if moment.shape == parameter.shape:
                    moments[name] = parameter.detach().clone().copy_(moment)
        return progress
