"""Number the groups (sites, families, folds) that rows belong to, and work within them."""

import numpy as np
from numpy.typing import ArrayLike

from boldfold.arrays import Array
from boldfold.errors import InputError


def group_codes(*keys: ArrayLike) -> Array:
    """Number each distinct combination of the keys from 0, in sorted order."""
    codes = np.unique(np.asarray(keys[0]), return_inverse=True)[1]
    for key in keys[1:]:
        codes = group_codes(codes * len(codes) + group_codes(key))
    return codes


def class_codes(labels: ArrayLike) -> Array:
    """Return labels as 1 for a case and 0 for a control; any other coding is refused."""
    values = np.asarray(labels)
    is_known = (values == 0) | (values == 1)
    if not is_known.all():
        raise InputError(
            f"A label is {values[~is_known].tolist()[0]!r}. Give 1 for a case and 0 for a control, "
            "and leave out those without a label."
        )
    return values.astype(int)


def group_sums(values: Array, groups: Array) -> Array:
    """Add up the rows of ``values`` (n_rows, ...) by ``group_codes``, giving (n_groups, ...)."""
    sizes = np.bincount(groups)
    return np.add.reduceat(values[np.argsort(groups, kind="stable")], np.cumsum(sizes) - sizes)


def centre(values: Array, groups: Array) -> Array:
    """Subtract its group's mean from each row; a constant group becomes exactly zero."""
    means = (group_sums(values, groups).T / np.bincount(groups)).T
    centred = values - means[groups]
    return np.where(np.abs(centred) > 1e-12 * np.abs(values), centred, 0.0)


def rank_shares(values: Array) -> Array:
    """The share of ``values`` below each one, with equal values counting half."""
    codes = group_codes(values)
    sizes = np.bincount(codes)
    return (np.cumsum(sizes) - sizes / 2)[codes] / len(codes)


def quantile_bins(values: Array, n_bins: int) -> Array:
    """Number bins of about equal size in ascending order; equal values share a bin."""
    return group_codes((rank_shares(values) * n_bins).astype(int))


def families_by_size(families: ArrayLike) -> list[Array]:
    """Row numbers as one (n_families, family_size) array for each size."""
    codes = group_codes(families)
    order = np.argsort(codes, kind="stable")
    sizes = np.bincount(codes)[codes[order]]
    return [order[sizes == size].reshape(-1, size) for size in np.unique(sizes)]


def families_by_kind(families: ArrayLike, strata: Array) -> dict[tuple[int, ...], Array]:
    """Collect the families whose members lie in the same strata.

    Returns
    -------
    dict
        For each sorted tuple of strata, the rows (n_families, family_size) of its families.
    """
    kinds = {}
    for rows in families_by_size(families):
        rows = np.take_along_axis(rows, strata[rows].argsort(axis=1, kind="stable"), axis=1)
        kind = group_codes(*strata[rows].T)
        for members in np.split(rows[kind.argsort(kind="stable")], np.bincount(kind).cumsum()[:-1]):
            kinds[tuple(strata[members[0]].tolist())] = members
    return dict(sorted(kinds.items()))
