"""The fast CP solver: compress the tensor, solve on the core, polish on the whole."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from boldfold.networks.contractions import (
    LOADINGS,
    TEMPORAL,
    Solution,
    back_project,
    explained_squares,
    gram,
    products,
    project,
    squared_norm,
    unit_columns,
)

_PENALTY = 0.1
"""The penalty on the sum of weights, as a share of the weight that noise alone would earn."""

_CORE_TOLERANCE, _POLISH_TOLERANCE, _MAX_POLISH_SWEEPS = 1e-7, 1e-5, 50


@dataclass(frozen=True)
class Compression:
    """A Tucker model, with both bases ordered by the variance that they carry."""

    core: Tensor
    temporal: Tensor
    spatial: Tensor
    rank: int
    """The lesser numerical rank of the two modes, as far as the bases reach."""


def compress(tensor: Tensor, size: int, generator: torch.Generator) -> Compression:
    """Find ``size`` leading spatial and temporal directions, by randomised subspace iteration."""
    courses = torch.randn((size, *tensor.shape[:2]), generator=generator)
    for _ in range(2):
        spatial = torch.linalg.qr(back_project(tensor, courses)).Q
        courses = project(tensor, spatial)
        courses /= (scale := courses.abs().max())
    core = courses.permute(1, 2, 0).cpu().double() * float(scale)
    maps, n_maps = _principal_axes(core.flatten(0, 1))
    temporal, n_courses = _principal_axes(core.mT.flatten(0, 1))
    temporal = temporal[:, :size]
    return Compression(temporal.T @ core @ maps, temporal, spatial @ maps, min(n_maps, n_courses))


def solve(
    tensor: Tensor, total: float, compression: Compression, rank: int, max_iterations: int
) -> Solution:
    """Fit ``rank`` components to ``tensor``, whose sum of squares is ``total``.

    The core is first fitted without the constraint, which could empty a component before it
    has found its sign.
    """
    core = compression.core
    start = [
        unit_columns(core.diagonal(dim1=1, dim2=2)[:, :rank])[0],
        *(torch.eye(size, rank, dtype=torch.float64) for size in core.shape[1:]),
    ]
    core_total = squared_norm(core)
    weights = torch.full((rank,), (core_total / rank) ** 0.5, dtype=torch.float64)
    fit = Solution(start, weights, 0.0, converged=False)
    fit = _alternate(core, core_total, fit, _CORE_TOLERANCE, max_iterations, constrained=False)
    loadings, temporal, spatial = fit.factors
    signs = torch.where((loadings * loadings.abs()).sum(0) < 0, -1, 1)
    fit = replace(fit, factors=[loadings * signs, temporal * signs, spatial])
    fit = _alternate(core, core_total, fit, _CORE_TOLERANCE, max_iterations)
    loadings, temporal, spatial = fit.factors
    factors = [loadings, compression.temporal @ temporal, compression.spatial @ spatial]
    n_sweeps = min(max_iterations, _MAX_POLISH_SWEEPS)
    polished = _alternate(tensor, total, replace(fit, factors=factors), _POLISH_TOLERANCE, n_sweeps)
    return replace(polished, converged=fit.converged and polished.converged)


def _principal_axes(rows: Tensor) -> tuple[Tensor, int]:
    squares, axes = torch.linalg.eigh(rows.T @ rows)
    return axes.flip(1), int((squares > 1e-10 * squares[-1]).sum())


def _alternate(
    tensor: Tensor,
    total: float,
    fit: Solution,
    tolerance: float,
    max_sweeps: int,
    *,
    constrained: bool = True,
) -> Solution:
    """Minimise ``|X - model| + penalty * sum(weights)`` by alternating least squares.

    The penalty stops components from growing without bound while they cancel one another.
    In this form it scales with the residual, so it vanishes where the model is exact.
    Sweeps start from a point extrapolated by Nesterov's rule; one that fails is taken back.
    """
    penalty = _PENALTY * (sum(tensor.shape) / tensor.numel()) ** 0.5
    start, cost, n_gains = fit, torch.inf, 0
    for _ in range(max_sweeps):
        threshold = penalty * max(total - fit.explained, 1e-12 * total) ** 0.5
        trial = _sweep(tensor, start, threshold, constrained)
        residual = max(total - trial.explained, 0) ** 0.5
        trial_cost = (residual + penalty * float(trial.weights.sum())) ** 2
        if trial_cost > cost and start is not fit:
            start, n_gains = fit, 0
            continue
        if cost - trial_cost < tolerance * total:
            return replace(trial, converged=True)
        start = _extrapolate(fit, trial, n_gains / (n_gains + 2)) if n_gains else trial
        fit, cost, n_gains = trial, trial_cost, n_gains + 1
    return replace(fit, converged=False)


def _extrapolate(before: Solution, after: Solution, momentum: float) -> Solution:
    factors = list(after.factors)
    for mode in (LOADINGS, TEMPORAL):  # a sweep begins by replacing the spatial factor
        factors[mode] = unit_columns(before.factors[mode].lerp(factors[mode], 1 + momentum))[0]
    return replace(after, factors=factors)


def _sweep(tensor: Tensor, start: Solution, threshold: float, constrained: bool) -> Solution:
    factors, weights = list(start.factors), start.weights
    for mode, product in products(tensor, factors):
        others = gram(factors, factors, mode)
        # A ridge of threshold / weight majorises the penalty at the present weights.
        ridged = others + torch.diag(threshold / weights)
        factor = product @ torch.linalg.inv(ridged)
        if constrained and mode == LOADINGS:
            _constrain(factor, factors[mode] * weights, product, ridged)
        factors[mode], weights = unit_columns(factor)
    return Solution(factors, weights, explained_squares(factor, product, others), converged=False)


def _constrain(loadings: Tensor, previous: Tensor, product: Tensor, normal: Tensor) -> None:
    """Replace each row that has a negative by a step of coordinate descent from its last value."""
    rows = (loadings < 0).any(1)
    if rows.any():
        values = previous[rows].clamp_min(0).T.contiguous()
        steps = torch.eye(len(normal)) - normal / normal.diagonal()[:, None]
        targets = (product[rows] / normal.diagonal()).T
        for value, step, target in zip(values, steps, targets, strict=True):
            torch.clamp_min(torch.addmv(target, values.T, step), 0, out=value)
        loadings[rows] = values.T
