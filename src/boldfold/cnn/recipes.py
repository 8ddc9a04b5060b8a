"""What is trained, and how."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

import torch

from boldfold.arrays import Array
from boldfold.cnn.compact import CompactNetwork
from boldfold.cnn.paper import PaperNetwork
from boldfold.cnn.scaling import Scaler


@dataclass(frozen=True)
class Recipe:
    """An architecture and its training.

    Attributes
    ----------
    optimiser
        Must update each weight from its own gradient alone, or the members of a stack would mix.
    schedule
        The factor on the learning rate, given the epoch (from 0) and the number of epochs.
    n_members
        Networks in one fit. Each leaves out one of as many inner folds.
    scaler
        Learns how to scale one branch's maps from those of the training participants.
    allow_bfloat16
        Whether the network is large enough to gain from it, on a processor that has it.
    """

    network: type[PaperNetwork] | type[CompactNetwork]
    optimiser: Callable[[Iterable[torch.Tensor]], torch.optim.Optimizer]
    schedule: Callable[[int, int], float]
    n_epochs: int
    batch_size: int
    n_members: int
    scaler: Callable[[Array], Scaler]
    allow_bfloat16: bool


RECIPES = {
    "default": Recipe(
        network=CompactNetwork,
        # An epsilon above the read-out's gradients keeps their sizes. With the usual one, every
        # voxel would take steps of the same size, whether it holds an effect or only noise.
        optimiser=partial(torch.optim.AdamW, lr=3e-3, eps=3e-2, weight_decay=0.05, fused=True),
        schedule=lambda epoch, n_epochs: (1 + math.cos(math.pi * epoch / n_epochs)) / 2,
        n_epochs=8,
        batch_size=16,
        n_members=3,
        scaler=Scaler.fit,
        allow_bfloat16=False,
    ),
    # The paper gives no momentum and mentions no weight decay.
    "zou2017": Recipe(
        network=PaperNetwork,
        optimiser=partial(torch.optim.SGD, lr=1e-4, momentum=0.9, fused=True),
        schedule=lambda epoch, n_epochs: 0.5 ** (epoch // 20),
        n_epochs=100,
        batch_size=20,
        n_members=4,
        scaler=Scaler.identity,
        allow_bfloat16=True,
    ),
}
