"""How strongly, and at which frequencies, each region fluctuates."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from boldfold.arrays import Array, Tree

BAND_EDGES_HZ = (0.01, 0.027, 0.073, 0.198)
"""The bands slow-5, slow-4 and slow-3 (Zuo et al. 2010)."""

ROW_NAMES = ("level", "slow5", "slow4", "slow3")


def regional_spectrum(run: Array, tr_seconds: float | None) -> Array:
    """Return ``(4, n_regions)`` from an ``(n_frames, n_regions)`` run, best left unfiltered.

    Row 0 is each region's log power, averaged over the bands, and the others are each band's
    departure from it. Every row is centred over the regions, which removes the run's units and
    the scanner's own spectrum. Without a TR there are no bands: row 0 is the log variance, and
    the others are NaN.
    """
    present = ~np.isnan(run[0])
    centred = run[:, present] - run[:, present].mean(axis=0, dtype=float)
    spectrum = np.full((len(ROW_NAMES), run.shape[1]), np.nan, dtype=np.float32)
    bands = [] if tr_seconds is None else _band_powers(centred, tr_seconds)
    if bands:
        level = np.log(bands).mean(axis=0)
        rows = np.vstack([level, np.log(bands) - level])
    else:
        rows = np.log(centred.var(axis=0))[None]
    spectrum[: len(rows), present] = rows - rows.mean(axis=1, keepdims=True)
    return spectrum


def _band_powers(centred: Array, tr_seconds: float) -> list[Array]:
    """Mean power in each band, or none if the run is too slowly sampled to have them all."""
    n_points = max(512, 2 * len(centred))
    power = np.abs(np.fft.rfft(centred, n=n_points, axis=0)) ** 2
    frequencies = np.fft.rfftfreq(n_points, tr_seconds)
    bands = [(frequencies >= low) & (frequencies < high) for low, high in pairwise(BAND_EDGES_HZ)]
    return [power[band].mean(axis=0) for band in bands] if all(map(np.any, bands)) else []


@dataclass(frozen=True)
class SpectrumFeatures:
    """The outputs of ``regional_spectrum``, flattened; there is nothing to learn."""

    def fit(self, inputs: Sequence[Array]) -> Tree:
        """Return an empty state."""
        return {}

    def transform(self, state: Tree, inputs: Sequence[Array]) -> Array:
        """Return ``(n_people, 4 * n_regions)``."""
        return np.array([each.ravel() for each in inputs])
