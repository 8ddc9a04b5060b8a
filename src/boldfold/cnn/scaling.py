"""Bring maps to a scale on which a few epochs of gradient descent can learn from them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg

from boldfold.arrays import Array

_CAP = 8.0
"""The most variance that a pattern may keep, as a multiple of the median pattern's."""
_MAX_PATTERNS = 10


@dataclass(frozen=True)
class Scaler:
    """Standardises each voxel, damps the dominant patterns, and standardises again.

    A pattern that varies far more than the rest, such as global atrophy, would otherwise take up
    every step of training. A linear model is spared this because it solves its equations exactly.

    Attributes
    ----------
    centre, spread : (n_maps, x, y, z) arrays
        Each voxel's mean and standard deviation in training.
    before, after : (n_maps, x, y, z) arrays
        The factors on each voxel, on either side of the damping.
    patterns : (n_patterns, n_voxels) array
        Orthogonal rows. The squared length of each is the share of it that is taken away.
    """

    centre: Array
    spread: Array
    before: Array
    patterns: Array
    after: Array

    @classmethod
    def fit(cls, maps: Array) -> Self:
        """Learn from training ``maps``, ``(n, n_maps, x, y, z)``."""
        # In float32 a constant's mean is inexact, and the error would be scaled up.
        centre = maps.mean(axis=0, dtype=np.float64).astype(np.float32)
        standardised = maps - centre
        spread = standardised.std(axis=0)
        before = _standardiser(spread)
        standardised *= before
        patterns = _dominant_patterns(standardised.reshape(len(maps), -1))
        after = _standardiser(_damp(standardised, patterns).std(axis=0))
        return cls(centre, spread, before, patterns, after)

    @classmethod
    def identity(cls, maps: Array) -> Self:
        """A scaler that leaves maps as they are."""
        spread = maps.std(axis=0)
        ones, no_patterns = np.ones_like(spread), np.empty((0, spread.size), spread.dtype)
        return cls(np.zeros_like(spread), spread, ones, no_patterns, ones)

    def transform(self, maps: Array) -> Array:
        """``(n, n_maps, x, y, z)`` to the same, scaled."""
        return _damp((maps - self.centre) * self.before, self.patterns) * self.after

    def per_deviation(self, gradients: Array) -> Array:
        """From gradients for scaled maps to those for the maps, in units of ``spread``."""
        return _damp(gradients * self.after, self.patterns) * (self.before * self.spread)


def _standardiser(spread: Array) -> Array:
    """About 1 / spread, but bounded, so that nearly constant voxels are not blown up."""
    variance = np.square(spread)
    n_varying = np.count_nonzero(variance, axis=(1, 2, 3), keepdims=True)
    typical = variance.sum(axis=(1, 2, 3), keepdims=True) / np.maximum(n_varying, 1)
    return (np.where(n_varying, 0.75 * variance + 0.25 * typical, 1) ** -0.5).astype(np.float32)


def _dominant_patterns(rows: Array) -> Array:
    energies, vectors = linalg.eigh((rows @ rows.T).astype(float))
    # With few voxels most energies are zero, and say nothing of the typical pattern.
    real = energies[energies > 1e-5 * energies[-1]]
    cap = _CAP * np.median(real) if real.size else np.inf
    chosen = np.flatnonzero(energies > cap)[-_MAX_PATTERNS:]
    removed = 1 - np.sqrt(cap / energies[chosen])
    return (vectors[:, chosen] * np.sqrt(removed / energies[chosen])).T.astype(np.float32) @ rows


def _damp(maps: Array, patterns: Array) -> Array:
    """Row by row, so that not even the rounding depends on who else is there."""
    damped = maps.reshape(len(maps), -1).copy()
    for row in damped:
        row -= patterns @ row @ patterns
    return damped.reshape(maps.shape)
