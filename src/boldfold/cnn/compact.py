"""The default network: two convolutions that are read out voxel by voxel.

A few hundred scans cannot teach a network its filters from nothing. This one starts as a linear
model on smoothed maps, and departs from that only as far as the data lead it.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from boldfold.cnn.layers import Bias, Convolution, Generators, Noise

NOISE_SD = 0.5
"""Of the noise that augments standardised maps. There are no flips, since sides matter."""


class Readout(nn.Module):
    """A weighted sum over places and channels, which favours the places that weigh most.

    The weights at each place are multiplied by their own length, relative to that of all places.
    Evidence thus counts about quadratically, and a focal effect is not drowned by the thousands
    of places that hold only noise.
    """

    def __init__(
        self, generators: Generators, grid: Sequence[int], n_channels: int, gain: float
    ) -> None:
        super().__init__()
        shape = (len(generators), math.prod(grid), n_channels)
        self.weight = nn.Parameter(torch.zeros(shape, device=generators[0].device))
        # With this factor, a step changes the score by as much on any grid.
        self.gain = gain / math.sqrt(shape[1] * n_channels)

    def forward(self, features: Tensor) -> Tensor:
        """``(batch, n_members * n_channels, *grid)`` to ``(batch, n_members)``."""
        energy = self.weight.detach().square().sum(dim=2, keepdim=True) + 1e-12
        weight = self.weight * (self.gain * (energy / energy.mean(dim=1, keepdim=True)).sqrt())
        by_member = features.flatten(2).unflatten(1, (len(weight), -1))
        return torch.einsum("bmpc,mpc->bm", by_member.transpose(2, 3), weight)


class CompactBranch(nn.Module):
    """One modality's share of the score. The ``shape`` of its maps is ``(n_maps, x, y, z)``."""

    def __init__(self, generators: Generators, shape: Sequence[int]) -> None:
        super().__init__()
        n_maps, *grid = shape
        n_channels = 8 * (n_maps // 8 + 1)
        first = Convolution(generators, 8 * n_maps, n_channels, 2)
        second = Convolution(generators, n_channels, n_channels, 2, stride=2, padding=1)
        _start_near(first, _smoothing_filters(n_maps, n_channels))
        _start_near(second, torch.eye(n_channels).view(n_channels, n_channels, 1, 1, 1) / 8**0.5)
        self.fine = nn.Sequential(
            Noise(generators, NOISE_SD), first, Bias(generators, n_channels), nn.SiLU()
        )
        self.coarse = nn.Sequential(second, nn.SiLU())
        grid = [(side + 1) // 2 for side in grid]
        self.fine_readout = Readout(generators, grid, n_channels, 10)
        self.coarse_readout = Readout(generators, [side // 2 + 1 for side in grid], n_channels, 5)

    def forward(self, maps: Tensor) -> Tensor:
        """Arranged maps ``(batch, n_members * 8 * n_maps, ...)`` to ``(batch, n_members)``."""
        fine = self.fine(maps)
        return self.fine_readout(fine) + self.coarse_readout(self.coarse(fine))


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


def _smoothing_filters(n_maps: int, n_channels: int) -> Tensor:
    """Binomial 4x4x4 kernels on orthogonal mixtures of the maps, folded as ``arrange`` folds."""
    taps = torch.tensor([[1.0, 3.0], [3.0, 1.0]]) / 20**0.5
    angles = torch.outer(torch.arange(n_channels) + 0.5, torch.arange(1.0, n_maps + 1))
    mixtures = torch.cos(angles * math.pi / n_channels) * (2 / n_maps) ** 0.5
    return 0.3 * torch.einsum("om,ad,be,cf->omabcdef", mixtures, taps, taps, taps).flatten(1, 4)


@torch.no_grad()
def _start_near(layer: Convolution, filters: Tensor) -> None:
    """Give each member ``filters``, plus a tenth of its own random weights."""
    by_member = layer.weight.unflatten(0, (layer.n_members, -1))
    by_member.mul_(0.1).add_(filters.to(by_member.device))
