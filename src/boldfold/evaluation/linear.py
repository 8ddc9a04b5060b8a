"""Least squares with nuisance terms, and standard errors that allow for families."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtr, stdtrit

from boldfold.arrays import Array
from boldfold.evaluation.groups import families_by_size, group_codes, group_sums

_PEOPLE_PER_TERM = 5


def indicators(groups: Array) -> Array:
    """One column (n_people, n_groups) of zeros and ones for each of ``group_codes``."""
    return 1.0 * (groups[:, None] == np.arange(groups.max() + 1))


def orthonormal(design: Array) -> Array:
    """An orthonormal basis (n_people, rank) of the columns, whatever their units."""
    norms = np.linalg.norm(design, axis=0)
    basis, strengths, _ = np.linalg.svd(design[:, norms > 0] / norms[norms > 0], False)
    return basis[:, strengths > 1e-7]


def residuals(values: Array, basis: Array) -> Array:
    """What ``basis`` leaves of each column; exactly zero where it leaves only rounding error."""
    rest = values - basis @ (basis.T @ values)
    return rest * (np.linalg.norm(rest, axis=0) > 1e-9 * np.linalg.norm(values, axis=0))


def nuisance_terms(nuisance: pd.DataFrame) -> Array:
    """Code a table of confounds as (n_people, n_terms), keeping everyone.

    Text gives one indicator for each level, and a missing value is a level of its own. A number
    enters as itself and, as far as the sample can afford, as a curve in its ranks: motion is
    skewed and its effects are not straight, so a line would leave part of them behind.
    """
    n_people = len(nuisance)
    numeric = [name for name in nuisance if pd.api.types.is_numeric_dtype(nuisance[name])]
    affordable = n_people // (_PEOPLE_PER_TERM * max(len(numeric), 1))
    n_terms = max(1, min(affordable, 3 + round(n_people ** (1 / 3) / 2)))
    terms = [np.empty((n_people, 0))]
    for name, values in nuisance.items():
        if name not in numeric:
            terms.append(indicators(pd.factorize(values, use_na_sentinel=False)[0]))
            continue
        ranks = (values.rank().to_numpy(float) - 0.5) / max(values.count(), 1)
        knots = np.linspace(0, 1, max(n_terms - 1, 2))[1:-1]
        hinges = np.maximum(ranks[:, None] - knots, 0)
        curve = np.column_stack(
            [(values * 1.0 - values.mean()).to_numpy(float), ranks, ndtri(ranks), hinges]
        )
        terms += [np.nan_to_num(curve[:, :n_terms]), np.isnan(ranks)[:, None]]
    return np.hstack(terms)


@dataclass(frozen=True)
class Effect:
    """Slopes with their errors.

    ``slope`` is (n_outcomes,), ``influence`` (n_families, n_outcomes) is each family's share of
    its error, and ``n_free`` is the degrees of freedom of the t statistics.
    """

    slope: Array
    influence: Array
    n_free: float

    @property
    def limits(self) -> tuple[Array, Array]:
        """The 95% interval."""
        reach = stdtrit(self.n_free, 0.975) * np.linalg.norm(self.influence, axis=0)
        return self.slope - reach, self.slope + reach

    @property
    def p(self) -> Array:
        """The two-sided p-value."""
        error = np.maximum(np.linalg.norm(self.influence, axis=0), 1e-100)
        return 2 * stdtr(self.n_free, -np.abs(self.slope) / error)


def adjusted_effect(
    outcomes: Array, exposure: Array, design: Array, families: Array, *, standardise: bool
) -> Effect | None:
    """Regress ``outcomes`` (n_people, n_outcomes) on ``exposure`` and the nuisance ``design``.

    Slopes are in residual standard deviations of the outcome, for a step of 1 in the exposure
    or, with ``standardise``, of one of its own residual standard deviations. Errors and degrees
    of freedom are Bell and McCaffrey's (2002): they hold with relatives, unequal variances and a
    small group. The result is None where the design leaves nothing to compare.
    """
    basis = orthonormal(design)
    exposure = residuals(exposure, basis)
    length, n_free = np.linalg.norm(exposure), len(exposure) - basis.shape[1] - 1
    if length == 0 or n_free < 2:
        return None
    rest = residuals(outcomes, basis)
    basis = np.column_stack([basis, exposure / length])
    errors = residuals(outcomes, basis)
    spread = np.maximum(np.linalg.norm(errors, axis=0), 1e-9 * np.linalg.norm(rest, axis=0))
    spread = np.where(spread > 0, spread / np.sqrt(n_free), np.inf)
    weights = exposure / (length * np.sqrt(n_free) if standardise else length**2)
    return _with_errors(weights @ rest / spread, weights, errors / spread, basis, families)


def _with_errors(
    slope: Array, weights: Array, errors: Array, basis: Array, families: Array
) -> Effect | None:
    """Give errors to slopes that are ``weights @ outcomes``, correcting for family leverage."""
    codes = group_codes(families)
    scaled = np.empty(len(codes))
    for rows in families_by_size(codes):
        leverage, axes = np.linalg.eigh(basis[rows] @ basis[rows].transpose(0, 2, 1))
        gain = np.where(leverage < 1 - 1e-8, 1 - leverage, np.inf) ** -0.5
        along = np.einsum("fik,fi->fk", axes, weights[rows])
        scaled[rows] = np.einsum("fik,fk->fi", axes, gain * along)
    # Satterthwaite's formula takes the traces of diag(own) - shared @ shared.T and of its square.
    own, shared = group_sums(scaled**2, codes), group_sums(scaled[:, None] * basis, codes)
    overlap = (shared**2).sum(axis=1)
    trace = (own - overlap).sum()
    if trace <= 1e-8 * (weights @ weights):
        return None
    square = own @ own - 2 * own @ overlap + ((shared.T @ shared) ** 2).sum()
    return Effect(slope, group_sums(scaled[:, None] * errors, codes), float(trace**2 / square))
