"""Remove site and confound effects from features, as learned from training participants."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from boldfold.arrays import Array, Tree, row_blocks
from boldfold.models.people import People, site_numbers
from boldfold.models.table import TableFeatures

MIN_FAMILIES_PER_SITE = 3
"""A site with fewer unrelated training participants is treated as unseen."""


@dataclass(frozen=True)
class Harmoniser:
    """Centre each site, fill missing values with the site's mean and regress out confounds.

    The length of the scans always counts as a confound: connectivity estimated from fewer frames
    is weaker and more shrunken, so a model would tell short scans from long ones, not brains.

    An unseen site is centred on the training mean, never on the batch that it arrives in.
    ``means`` and ``confound_means`` have a row for each of ``sites`` and a last one for all others.
    ``length_limits`` bound a person's departure from their site's mean length by those seen in
    training, since a slope learned from small departures says nothing of large ones.
    """

    sites: list[str]
    means: Array
    confound_coding: Tree
    confound_means: Array
    confound_slopes: Array
    length_limits: list[float]
    scales: Array

    @classmethod
    def fit(cls, features: Array, people: People, *, standardise: bool) -> Self:
        """Learn from ``(n_people, n_features)``; ``standardise`` gives features unit variance."""
        sites = [
            str(site)
            for site in np.unique(people.sites)
            if len(set(people.families[people.sites == site])) >= MIN_FAMILIES_PER_SITE
        ]
        numbers = site_numbers(people.sites, sites)
        means = _site_means(features, numbers, len(sites))
        coding = TableFeatures().fit(people.confounds)
        confounds = _encode(coding, people)
        confound_means = _site_means(confounds, numbers, len(sites))
        confounds = _centre(confounds, confound_means, numbers)
        confounds[:, -1] *= people.differ_in_length
        limits = [float(confounds[:, -1].min()), float(confounds[:, -1].max())]
        units = _spread(confounds)
        slopes = np.zeros((0, features.shape[1]), features.dtype)
        scales = np.ones(1, features.dtype)
        if confounds.any() or standardise:
            centred = _centre(features, means, numbers)
            inverse = np.linalg.pinv(confounds / units, rcond=1e-8) / units[:, None]
            slopes = inverse.astype(features.dtype) @ centred
            scales = _spread(centred) if standardise else scales
        return cls(sites, means, coding, confound_means, slopes, limits, scales)

    def transform(self, features: Array, people: People) -> Array:
        """Return the harmonised ``(n_people, n_features)``, which hold no NaN."""
        numbers = site_numbers(people.sites, self.sites)
        centred = _centre(features, self.means, numbers)
        if self.confound_slopes.any():
            confounds = self._confounds(people, numbers).astype(centred.dtype)
            for rows in row_blocks(centred):
                centred[rows] -= confounds[rows] @ self.confound_slopes
        centred /= self.scales
        return centred

    def design(self, people: People) -> Array:
        """Return what is removed, ``(n_people, n_terms)``: site indicators, then confounds."""
        numbers = site_numbers(people.sites, self.sites)
        confounds = self._confounds(people, numbers)
        return np.hstack([np.eye(len(self.sites) + 1)[numbers], confounds / _spread(confounds)])

    def _confounds(self, people: People, numbers: Array) -> Array:
        confounds = _centre(_encode(self.confound_coding, people), self.confound_means, numbers)
        low, high = self.length_limits
        confounds[:, -1] = confounds[:, -1].clip(low, high)
        return confounds


def _encode(coding: Tree, people: People) -> Array:
    """The confounds as numbers, with the length last."""
    n_people = len(people.sites)
    lengths = np.full(n_people, np.nan) if people.lengths is None else people.lengths
    table = TableFeatures().transform(coding, people.confounds or [{}] * n_people)
    return np.column_stack([table, lengths])


def _site_means(values: Array, numbers: Array, n_sites: int) -> Array:
    """Each site's mean and then the overall one, which also stands in where a site has no value."""
    members = np.eye(n_sites + 1, dtype=values.dtype)[numbers].T
    members[-1] = 1
    sums, counts = np.zeros((2, n_sites + 1, values.shape[1]), values.dtype)
    for rows in row_blocks(values):
        present = ~np.isnan(values[rows])
        sums += members[:, rows] @ np.where(present, values[rows], 0)
        counts += members[:, rows] @ present.astype(values.dtype)
    means = sums / np.maximum(counts, 1)
    return np.where(counts > 0, means, means[-1])


def _centre(values: Array, means: Array, numbers: Array) -> Array:
    # A constant feature leaves rounding error, which scaling would turn into a site indicator.
    rounding = np.abs(means) * (64 * np.finfo(values.dtype).eps)
    centred = np.empty_like(values)
    for rows in row_blocks(values):
        block = values[rows] - means[numbers[rows]]
        centred[rows] = np.where(np.abs(block) > rounding[numbers[rows]], block, 0)
    return centred


def _spread(centred: Array) -> Array:
    spread = np.sqrt(np.einsum("ij,ij->j", centred, centred) / len(centred))
    return np.where(spread > 0, spread, 1)
