"""Train networks on a cohort that stays on the device, one at a time or in stacks."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import TypeAlias

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from boldfold.arrays import Array
from boldfold.cnn.layers import side_by_side
from boldfold.cnn.recipes import Recipe

Loss: TypeAlias = Callable[[Tensor, Tensor], Tensor]

# An upper estimate for the paper's two branches: activations of a batch, weights and momentum.
MEMBER_BYTES = 500_000_000


def logistic_loss(scores: Tensor, labels: Tensor) -> Tensor:
    """The cross-entropy of each label, 0 or 1, given its log odds."""
    return functional.binary_cross_entropy_with_logits(scores, labels, reduction="none")


def squared_loss(scores: Tensor, targets: Tensor) -> Tensor:
    """Near zero this is ``logistic_loss`` for targets of -2 and 2, so the same steps suit both."""
    return (scores - targets).square() / 8


@dataclass(frozen=True)
class Member:
    """One network to train: the rows that it learns from, those it is watched on, its seed."""

    train: Array
    held_out: Array
    seed: int


@dataclass(frozen=True)
class Fit:
    """A trained network and its mean losses by epoch, each ``(n_epochs,)``."""

    weights: dict[str, Array]
    training_loss: Array
    held_out_loss: Array


def has_fast_bfloat16(device: torch.device) -> bool:
    """Whether the device computes in bfloat16 natively. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def stack_size(device: torch.device) -> int:
    """How many networks to train at once. One keeps a CPU busy, but leaves a GPU mostly idle."""
    if device.type != "cuda":
        return 1
    return max(1, torch.cuda.get_device_properties(device).total_memory // 3 // MEMBER_BYTES)


class Trainer:
    """A cohort on a device, laid out for a recipe's network.

    Parameters
    ----------
    inputs
        For each branch, finite float32 maps ``(n, n_maps, x, y, z)``.
    """

    def __init__(self, recipe: Recipe, inputs: Sequence[Array], device: torch.device) -> None:
        self.recipe, self.device = recipe, device
        self.shapes = [maps.shape[1:] for maps in inputs]
        self.inputs = [recipe.network.arrange(torch.tensor(maps, device=device)) for maps in inputs]
        self.bfloat16 = recipe.allow_bfloat16 and has_fast_bfloat16(device)

    def train(self, members: Sequence[Member], targets: Array, loss: Loss) -> list[Fit]:
        """Train the members on ``targets`` ``(n,)``, in stacks that take equally many steps."""
        n_stacked = stack_size(self.device)
        on_device = torch.tensor(targets, dtype=torch.float32, device=self.device)
        n_steps = [math.ceil(len(member.train) / self.recipe.batch_size) for member in members]
        by_steps = sorted(range(len(members)), key=n_steps.__getitem__)
        fits: dict[int, Fit] = {}
        for _, group in groupby(by_steps, key=n_steps.__getitem__):
            alike = list(group)
            for start in range(0, len(alike), n_stacked):
                stack = alike[start : start + n_stacked]
                trained = self._train_stack([members[i] for i in stack], on_device, loss)
                fits.update(zip(stack, trained, strict=True))
        return [fits[index] for index in range(len(members))]

    def score(self, weights: dict[str, Array], rows: Array, *, singly: bool = False) -> Array:
        """The scores ``(len(rows),)`` of one trained network, computed in float32.

        ``singly`` is slower, but not even the rounding then depends on the other rows.
        """
        network = self._restored(weights)
        batch_size = 1 if singly else self.recipe.batch_size
        return self._scores(network, self._on_device([rows]), batch_size)[:, 0].cpu().numpy()

    def gradients(self, ensemble: Sequence[dict[str, Array]], rows: Array) -> list[Array]:
        """For each branch, the gradient of the networks' mean score, shaped as its maps."""
        inputs = [maps.requires_grad_() for maps in self._batch(self._on_device([rows]))]
        for weights in ensemble:
            self._restored(weights)(inputs).sum().backward()
        gradients = []
        for arranged, shape in zip(inputs, self.shapes, strict=True):
            # Arranging is linear, so its derivative anywhere puts the values back in their places.
            maps = torch.zeros(len(rows), *shape, device=self.device, requires_grad=True)
            again = self.recipe.network.arrange(maps).movedim(-1, 1)
            (gradient,) = torch.autograd.grad(again, maps, arranged.grad)
            gradients.append(gradient.cpu().numpy() / len(ensemble))
        return gradients

    def _restored(self, weights: dict[str, Array]) -> nn.Module:
        network = self.recipe.network([torch.Generator(self.device)], self.shapes)
        network.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})
        return network.eval().requires_grad_(False)

    def _train_stack(self, members: Sequence[Member], targets: Tensor, loss: Loss) -> list[Fit]:
        recipe = self.recipe
        generators = [torch.Generator(self.device).manual_seed(each.seed) for each in members]
        shufflers = [np.random.default_rng(each.seed) for each in members]
        network = recipe.network(generators, self.shapes)
        optimiser = recipe.optimiser(network.parameters())
        (settings,) = optimiser.param_groups
        first_rate = settings["lr"]
        history = torch.empty(2, recipe.n_epochs, len(members), device=self.device)
        for epoch in range(recipe.n_epochs):
            settings["lr"] = first_rate * recipe.schedule(epoch, recipe.n_epochs)
            orders = [rng.permutation(m.train) for rng, m in zip(shufflers, members, strict=True)]
            # The last batch is filled from the epoch's start, so batch norm never sees a lone row.
            batches = self._on_device(orders, recipe.batch_size).split(recipe.batch_size)
            network.train()
            losses = [self._step(network, optimiser, rows, targets, loss) for rows in batches]
            history[0, epoch] = torch.stack(losses).mean(dim=0)
            history[1, epoch] = self._held_out_loss(network, members, targets, loss)
        state = {name: value.chunk(len(members)) for name, value in network.state_dict().items()}
        return [
            Fit(
                {name: parts[index].cpu().numpy().copy() for name, parts in state.items()},
                *history[..., index].cpu().numpy().copy(),
            )
            for index in range(len(members))
        ]

    def _step(
        self,
        network: nn.Module,
        optimiser: torch.optim.Optimizer,
        rows: Tensor,
        targets: Tensor,
        loss: Loss,
    ) -> Tensor:
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16):
            scores = network(self._batch(rows))
        losses = loss(scores.float(), targets[rows]).mean(dim=0)
        optimiser.zero_grad()
        losses.sum().backward()
        optimiser.step()
        return losses.detach()

    def _held_out_loss(
        self, network: nn.Module, members: Sequence[Member], targets: Tensor, loss: Loss
    ) -> Tensor:
        rows = self._on_device([member.held_out for member in members])
        counts = torch.tensor([len(member.held_out) for member in members], device=self.device)
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16):
            scores = self._scores(network, rows, self.recipe.batch_size)
        is_first_pass = torch.arange(len(rows), device=self.device)[:, None] < counts
        losses = loss(scores.float(), targets[rows])
        return (losses * is_first_pass).sum(dim=0) / counts

    @torch.no_grad()
    def _scores(self, network: nn.Module, rows: Tensor, batch_size: int) -> Tensor:
        network.eval()
        return torch.cat([network(self._batch(part)) for part in rows.split(batch_size)])

    def _on_device(self, rows: Sequence[Array], multiple: int = 1) -> Tensor:
        """A column for each member, repeated from its start to a common length."""
        length = math.ceil(max(map(len, rows)) / multiple) * multiple
        columns = np.stack([np.resize(each, length) for each in rows], axis=1)
        return torch.tensor(columns, device=self.device)

    def _batch(self, rows: Tensor) -> list[Tensor]:
        """For ``rows`` ``(batch, n_members)``, each branch's channels-last input."""
        by_member = rows.T.flatten()
        return [
            side_by_side(maps.index_select(0, by_member).unflatten(0, rows.T.shape))
            for maps in self.inputs
        ]
