"""The processes of a run: one, or several under `torchrun`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
import torch.distributed as dist

from surgtool_detector.engines import choose_device


@dataclass(frozen=True)
class World:
    """This process's place among them. Only rank 0 validates and writes."""

    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def barrier(self) -> None:
        """Wait for all the others."""
        if self.size > 1:
            dist.barrier()


@contextmanager
def process_group(device: str) -> Iterator[World]:
    """Join the processes that `torchrun` started, each on its own GPU where there are GPUs."""
    chosen = torch.device(choose_device(device))
    if chosen.type == 'cuda':
        if dist.is_torchelastic_launched():
            chosen = torch.device(choose_device(f'cuda:{os.environ["LOCAL_RANK"]}'))
        torch.cuda.set_device(chosen)
    if not dist.is_torchelastic_launched():
        yield World(chosen)
        return
    dist.init_process_group('nccl' if chosen.type == 'cuda' else 'gloo')
    try:
        yield World(chosen, dist.get_rank(), dist.get_world_size())
    finally:
        dist.destroy_process_group()
