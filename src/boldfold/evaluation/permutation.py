"""Permutation tests that respect sites and families."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from boldfold.arrays import Array
from boldfold.evaluation.groups import centre, families_by_kind, group_codes
from boldfold.evaluation.ranks import count_wins
from boldfold.evaluation.splits import Fold


def permutations(
    sites: ArrayLike, families: ArrayLike, *, n_permutations: int, seed: int = 0
) -> Array:
    """Draw shuffles that keep everyone at their site and every family together.

    Families of the same size and sites change places whole, and relatives at one site change
    places with one another.

    Returns
    -------
    (n_people, n_permutations)
        Row numbers: ``labels[result]`` has one shuffled copy of the labels in each column.
    """
    codes = group_codes(sites)
    generator = np.random.default_rng(seed)
    result = np.empty((n_permutations, len(codes)), np.intp)
    for kind, members in families_by_kind(families, codes).items():
        donors = members[generator.random((n_permutations, len(members))).argsort(axis=1)]
        if len(kind) > 1:
            within = (np.array(kind) + generator.random(donors.shape)).argsort(axis=2)
            donors = np.take_along_axis(donors, within, axis=2)
        result[:, members] = donors
    return result.T


def permutation_p(statistics: Array) -> float:
    """The share of ``statistics`` that reach the first, which is that of the real data."""
    # The tolerance keeps rounding from breaking a tie in favour of the real data.
    return float(np.mean(statistics >= statistics[0] - 1e-9 * abs(statistics[0])))


def headline_statistic(
    folds: Sequence[Fold],
    truth: Array,
    predicted: Sequence[Array],
    sites: ArrayLike,
    *,
    binary: bool,
) -> Array:
    """The within-site AUC or r of the metrics table, for many columns of labels at once.

    Parameters
    ----------
    truth : (n_people, n_columns)
        Cases are 1 and controls 0 if ``binary``.
    predicted : sequence of (n_test, n_columns)
        One array for each fold.

    Returns
    -------
    (n_columns,)
        Chance (0.5 or 0) where nothing can be compared.
    """
    codes = group_codes(sites)
    totals = np.zeros((3, truth.shape[1]))
    for fold, scores in zip(folds, predicted, strict=True):
        blocks, measured = group_codes(codes[fold.test]), truth[fold.test]
        if binary:
            wins, pairs = count_wins(scores.T, measured.T == 1, blocks)
            totals[:2] += wins.sum(axis=1), pairs.sum(axis=1)
        else:
            x, y = centre(scores, blocks), centre(measured, blocks)
            totals += (x * y).sum(axis=0), (x * x).sum(axis=0), (y * y).sum(axis=0)
    scale = totals[1] if binary else np.sqrt(totals[1] * totals[2])
    chance = np.full(len(scale), 0.5 if binary else 0.0)
    return np.divide(totals[0], scale, out=chance, where=scale > 0)
