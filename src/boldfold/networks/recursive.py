"""The rank-recursive CP solvers: SRSCPD (Li et al. 2019) and NASCAR (Li et al. 2021).

Each adds one component fitted to the residual, then refines all components together:
SRSCPD by alternating least squares, NASCAR by Nadam. The constants are the authors'.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from boldfold.networks.contractions import (
    LOADINGS,
    Solution,
    explained_squares,
    gram,
    products,
    unit_columns,
)

_MU, _STEP, _BETA_1, _BETA_2, _EPSILON = 1e-3, 1e-3, 0.9, 0.999, 2.0**-26
_MAX_SWEEPS = 100


def srscpd(tensor: Tensor, starts: list[Tensor], max_iterations: int) -> Solution:
    """Fit as many components as ``starts`` has columns, which start the one-component fits."""
    return _grow(tensor, starts, lambda factors: _alternate(tensor, factors, max_iterations))


def nascar(tensor: Tensor, total: float, starts: list[Tensor], max_iterations: int) -> Solution:
    """Like `srscpd`, with a ridge on the factors; ``total`` is the tensor's sum of squares."""
    return _grow(tensor, starts, lambda factors: _nadam(tensor, total, factors, max_iterations))


def _grow(
    tensor: Tensor, starts: list[Tensor], refine: Callable[[list[Tensor]], Solution]
) -> Solution:
    fit = _alternate(tensor, [start[:, :1] for start in starts], _MAX_SWEEPS)
    for column in range(1, starts[LOADINGS].shape[1]):
        known = _balanced(fit)
        new = _alternate(tensor, [start[:, [column]] for start in starts], _MAX_SWEEPS, known)
        fit = refine([torch.hstack(pair) for pair in zip(known, _balanced(new), strict=True)])
    return fit


def _balanced(fit: Solution) -> list[Tensor]:
    return [factor * fit.weights ** (1 / 3) for factor in fit.factors]


def _alternate(
    tensor: Tensor, start: list[Tensor], max_sweeps: int, known: list[Tensor] | None = None
) -> Solution:
    """Clipped alternating least squares on the tensor less the ``known`` model."""
    factors, converged = list(start), False
    for sweep in range(max_sweeps):
        before = torch.vstack(factors)
        for mode, product in products(tensor, factors):
            if known is not None:
                product = product - known[mode] @ gram(known, factors, mode)
            others = gram(factors, factors, mode)
            factor = product @ torch.linalg.pinv(others, hermitian=True)
            if mode == LOADINGS:
                factor = factor.clamp_min(0)
            factors[mode], weights = unit_columns(factor)
        if sweep >= 2 and (torch.vstack(factors) - before).norm() < 1e-5 * before.norm():
            converged = True
            break
    return Solution(factors, weights, explained_squares(factor, product, others), converged)


@dataclass(frozen=True)
class _Point:
    """The stacked factors with the objective there, and the optimiser's state on reaching them."""

    values: Tensor
    gradient: Tensor
    explained: float
    cost: float
    mean: Tensor
    variance: Tensor
    step: int


def _nadam(tensor: Tensor, total: float, start: list[Tensor], max_steps: int) -> Solution:
    """Descend, with a step that grows while checkpoints improve and shrinks when one does not."""
    values = torch.vstack(start)
    zeros = torch.zeros_like(values)
    point = checkpoint = _Point(values, *_objective(tensor, total, values), zeros, zeros, 1)
    n_failures, period, converged = 0, 10, False
    while point.step < max_steps and not converged:
        rate = _STEP * (1 - n_failures) ** 0.5 if n_failures <= 0 else _STEP / n_failures**2
        trial = _advance(tensor, total, point, rate)
        converged = bool((trial.values - point.values).norm() < 1e-4 * point.values.norm())
        if point.step == 1 or point.step % period == 0:
            converged |= abs(trial.cost - checkpoint.cost) < 1e-6 * checkpoint.cost
            if trial.cost < checkpoint.cost:
                checkpoint, n_failures = trial, n_failures - 1
            elif period > 1:
                trial, n_failures, period = checkpoint, n_failures + 1, max(1, period * 4 // 5)
            else:
                trial = replace(point, mean=trial.mean, variance=trial.variance)
                n_failures += 1
        point = replace(trial, step=trial.step + 1)
    factors, norms = zip(*map(unit_columns, point.values.split(tensor.shape)), strict=True)
    return Solution(list(factors), torch.stack(norms).prod(0), point.explained, converged)


def _advance(tensor: Tensor, total: float, point: _Point, rate: float) -> _Point:
    mean = point.gradient.lerp(point.mean, _BETA_1)
    variance = point.gradient.square().lerp(point.variance, _BETA_2)
    spread = (variance / (1 - _BETA_2**point.step)).sqrt() + _EPSILON
    direction = point.gradient.lerp(mean, _BETA_1) / spread
    values = point.values - rate / (1 - _BETA_1**point.step) * direction
    values[: len(tensor)].clamp_min_(0)
    return _Point(values, *_objective(tensor, total, values), mean, variance, point.step)


def _objective(tensor: Tensor, total: float, values: Tensor) -> tuple[Tensor, float, float]:
    """The gradient, the explained sum of squares, and ``(|X - model|² + mu |factors|²) / 2``."""
    factors = list(values.split(tensor.shape))
    gradient = _MU * values
    parts = gradient.split(tensor.shape)
    for mode, product in products(tensor, factors):
        others = gram(factors, factors, mode)
        parts[mode].add_(factors[mode] @ others - product)
    explained = explained_squares(factors[LOADINGS], product, others)
    return gradient, explained, (total - explained + _MU * float(values.square().sum())) / 2
