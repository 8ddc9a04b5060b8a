"""The default network: two convolutions and a linear read-out, sized for a few hundred scans."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from boldfold.cnn.layers import Bias, Convolution, Dense, Dropout, Generators

N_CHANNELS = 8


class CompactBranch(nn.Module):
    """One modality's share of the score. The ``shape`` of its maps is ``(n_maps, x, y, z)``."""

    def __init__(self, generators: Generators, shape: Sequence[int]) -> None:
        super().__init__()
        n_maps, *grid = shape
        self.n_members = len(generators)
        self.features = nn.Sequential(
            Convolution(generators, 8 * n_maps, N_CHANNELS, 2),
            Bias(generators, N_CHANNELS),
            nn.SiLU(),
            Convolution(generators, N_CHANNELS, N_CHANNELS, 1),
        )
        n_features = N_CHANNELS * math.prod((side + 1) // 2 for side in grid)
        readout = Dense(generators, n_features, 1)
        nn.init.zeros_(readout.weight)
        self.readout = nn.Sequential(Dropout(generators, 0.2), readout)
        self.gain = n_features**-0.5

    def forward(self, maps: Tensor) -> Tensor:
        """``(batch, n_members * 8 * n_maps, ...)`` to ``(batch, n_members)``."""
        features = self.features(maps).unflatten(1, (self.n_members, -1))
        return self.gain * self.readout(features.movedim(2, -1).flatten(2))[..., 0]


class CompactNetwork(nn.Module):
    """A branch for each of ``shapes``; their scores add up."""

    def __init__(self, generators: Generators, shapes: Sequence[Sequence[int]]) -> None:
        super().__init__()
        self.branches = nn.ModuleList(CompactBranch(generators, shape) for shape in shapes)
        self.bias = Bias(generators, 1)

    @staticmethod
    def arrange(maps: Tensor) -> Tensor:
        """Pad ``(n, n_maps, x, y, z)`` and fold each block of 2x2x2 voxels into channels, last.

        On the result, a 2x2x2 convolution is a 4x4x4 convolution of stride 2 on the maps, and is
        several times faster because it has enough channels to fill the vector registers.
        """
        n, n_maps, x, y, z = maps.shape
        padded = functional.pad(maps, (1, 1 + z % 2, 1, 1 + y % 2, 1, 1 + x % 2))
        x, y, z = (side // 2 for side in padded.shape[2:])
        blocks = padded.view(n, n_maps, x, 2, y, 2, z, 2)
        return blocks.permute(0, 2, 4, 6, 1, 3, 5, 7).flatten(4).contiguous()

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        """The scores, ``(batch, n_members)``."""
        scores = [branch(maps) for branch, maps in zip(self.branches, inputs, strict=True)]
        return self.bias(torch.stack(scores).sum(dim=0))
