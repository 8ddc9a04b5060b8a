"""The products of a tensor with its CP factors, which all solvers share.

A tensor is ``(n_participants, n_frames, n_locations)``, in any precision and on any device.
The factors are small, so they stay on the CPU in float64, one matrix for each mode.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

LOADINGS, TEMPORAL, SPATIAL = range(3)


@dataclass(frozen=True)
class Solution:
    """Factors with unit columns, their weights, and the sum of squares that they explain."""

    factors: list[Tensor]
    weights: Tensor
    explained: float
    converged: bool


def project(tensor: Tensor, maps: Tensor) -> Tensor:
    """Sum over locations: ``(n_locations, n)`` maps give ``(n, n_participants, n_frames)``."""
    return (maps.T.to(tensor) @ tensor.flatten(0, 1).T).unflatten(1, tensor.shape[:2])


def back_project(tensor: Tensor, courses: Tensor) -> Tensor:
    """Sum over all frames: ``(n, n_participants, n_frames)`` courses give ``(n_locations, n)``."""
    return (courses.flatten(1).to(tensor) @ tensor.flatten(0, 1)).T.cpu().double()


def products(tensor: Tensor, factors: list[Tensor]) -> Iterator[tuple[int, Tensor]]:
    """Yield each mode with the tensor contracted by the other two factors, spatial mode first.

    The caller may replace a mode's factor in ``factors`` before taking the next product.
    The last two modes share one contraction, so all three read the tensor only twice.
    """
    loadings, temporal = (factor.T.contiguous().to(tensor) for factor in factors[:SPATIAL])
    yield SPATIAL, back_project(tensor, loadings[:, :, None] * temporal[:, None, :])
    courses = project(tensor, factors[SPATIAL])
    yield TEMPORAL, (loadings[:, None, :] @ courses)[:, 0].T.cpu().double()
    temporal = factors[TEMPORAL].T.contiguous().to(tensor)
    yield LOADINGS, (temporal[:, None, :] @ courses.mT)[:, 0].T.cpu().double()


def gram(first: list[Tensor], second: list[Tensor], mode: int) -> Tensor:
    """The inner products between the components of two models, leaving ``mode`` out."""
    one, other = (mode + 1) % 3, (mode + 2) % 3
    return (first[one].T @ second[one]) * (first[other].T @ second[other])


def squared_norm(tensor: Tensor) -> float:
    """The sum of squares, accumulated in float64 without a copy of the tensor."""
    return float(torch.linalg.vector_norm(tensor, dim=-1).cpu().double().square().sum())


def explained_squares(loadings: Tensor, product: Tensor, others: Tensor) -> float:
    """``|X|² - |X - model|²``, from the weighted loadings and their product and Gram matrix."""
    return float((loadings * (2 * product - loadings @ others)).sum())


def unit_columns(factor: Tensor) -> tuple[Tensor, Tensor]:
    """Split a factor into columns of unit norm and their norms; an empty column stays 0."""
    norms = factor.square().sum(0).sqrt().clamp_min(1e-100)
    return factor / norms, norms
