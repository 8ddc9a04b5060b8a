"""95% intervals from each participant's influence on an estimate."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, stdtrit

from boldfold.arrays import Array

Z = float(ndtri(0.975))
_SMALL = 30
"""In a class of fewer people, the influences are too few to trust alone."""


@dataclass(frozen=True)
class Estimate:
    """A metric of ``n`` people with its interval.

    ``influence`` (n_families,) is each family's share of the error: the root of its sum of
    squares is the standard error.
    """

    value: float
    ci_low: float
    ci_high: float
    n: int
    influence: Array


@dataclass(frozen=True)
class Sample:
    """Whose prediction each row is, and how errors are to be widened.

    ``inflation`` is 1 for a fixed hold-out and the root of 2 under cross-validation, where
    everyone also trains the models that score the others.
    """

    person: Array
    family: Array
    n_families: int
    inflation: float

    def count(self, rows: Array | slice = slice(None)) -> int:
        """How many people the chosen rows belong to."""
        return int(np.count_nonzero(np.bincount(self.person[rows])))

    def _estimate(
        self, value: float, influence: Array, limits: Callable[[float], tuple[float, float]]
    ) -> Estimate:
        total = self.inflation * np.bincount(self.family, influence, self.n_families)
        low, high = limits(_half_width(total))
        return Estimate(value, min(low, value), max(high, value), self.count(), total)

    def proportion(self, values: Array, weights: Array) -> Estimate | None:
        """A weighted mean of values in [0, 1], with Wilson's interval at the effective size.

        Values that are means over several models vary less than single calls, which raises that
        size. A few people can be alike by chance, so among them it is at most their number.
        """
        if not weights.any():
            return None
        value = float(np.average(values, weights=weights))
        n_families = int(np.count_nonzero(np.bincount(self.family, weights)))

        def limits(half_width: float) -> tuple[float, float]:
            size = n_families / self.inflation**2
            if half_width > 1e-9:
                effective = value * (1 - value) * (Z / half_width) ** 2
                size = min(size, effective) if n_families < _SMALL else effective
            return wilson(value, size)

        return self._estimate(value, weights * (values - value) / weights.sum(), limits)

    def concordance(self, wins: Array, pairs: Array, is_case: Array) -> Estimate | None:
        """The share of pairs won; in a small class, at least Newcombe's (2006) score interval."""
        if not pairs.any():
            return None
        value = float(wins.sum() / pairs.sum())
        n_cases, n_controls = self.count(is_case & (pairs > 0)), self.count(~is_case & (pairs > 0))

        def limits(half_width: float) -> tuple[float, float]:
            low, high = max(value - half_width, 0), min(value + half_width, 1)
            if min(n_cases, n_controls) >= _SMALL and 0 < value < 1:
                return low, high
            auc = np.linspace(0, 1, 4001)
            shape = (1 - auc) / (2 - auc) + auc / (1 + auc)
            variance = auc * (1 - auc) * (1 + ((n_cases + n_controls) / 2 - 1) * shape)
            reach = Z * self.inflation * np.sqrt(variance / (n_cases * n_controls))
            inside = np.abs(auc - value) <= reach
            return auc[inside].min(initial=low), auc[inside].max(initial=high)

        return self._estimate(value, 2 * (wins - value * pairs) / pairs.sum(), limits)

    def correlation(self, value: float, influence: Array) -> Estimate:
        """Pearson's r, with an interval in Fisher's z that is at least as wide as Fisher's own.

        With few features the influences are smallest just when r is furthest too low.
        """
        inside = np.clip(value, -1 + 1e-12, 1 - 1e-12)
        least = Z * self.inflation / np.sqrt(max(self.count() - 3, 1e-6))

        def limits(half_width: float) -> tuple[float, float]:
            reach = max(half_width / (1 - inside**2), least)
            return np.tanh(np.arctanh(inside) - reach), np.tanh(np.arctanh(inside) + reach)

        return self._estimate(value, influence, limits)

    def ratio(self, above: Array, below: Array, widen: Array | float = 1.0) -> Estimate:
        """A ratio of sums of errors, with an interval that is symmetric in its logarithm."""
        value = float(above.sum() / below.sum())

        def limits(half_width: float) -> tuple[float, float]:
            factor = np.exp(min(half_width / value, 30)) if value else 1
            return value / factor, value * factor

        return self._estimate(value, widen * (above - value * below) / below.sum(), limits)

    def exact(self, value: float) -> Estimate:
        """A value that does not depend on who was sampled."""
        return Estimate(value, value, value, self.count(), np.zeros(self.n_families))


def difference(first: Estimate, second: Estimate) -> Estimate:
    """The paired difference ``first - second``.

    The two intervals are combined by their correlation (Zou and Donner 2008), which keeps their
    skew and their floors for small samples, and is the plain paired interval in large ones.
    """
    scale = np.linalg.norm(first.influence) * np.linalg.norm(second.influence)
    correlation = first.influence @ second.influence / scale if scale else 0.0

    def reach(one: float, other: float) -> float:
        return np.sqrt(max(one**2 + other**2 - 2 * correlation * one * other, 0))

    value = first.value - second.value
    low = value - reach(first.value - first.ci_low, second.ci_high - second.value)
    high = value + reach(first.ci_high - first.value, second.value - second.ci_low)
    return Estimate(value, low, high, min(first.n, second.n), first.influence - second.influence)


def wilson(share: float, size: float) -> tuple[float, float]:
    """Wilson's score interval for a share of ``size`` independent people."""
    middle, scale = share + Z**2 / (2 * size), 1 + Z**2 / size
    reach = Z * np.sqrt(share * (1 - share) / size + (Z / (2 * size)) ** 2)
    low, high = (middle - reach) / scale, (middle + reach) / scale
    return float(np.clip(low, 0, share)), float(np.clip(high, share, 1))


def _half_width(influence: Array) -> float:
    n_free = max(int(np.count_nonzero(influence)) - 1, 1)
    return float(stdtrit(n_free, 0.975) * np.linalg.norm(influence) * np.sqrt(1 + 1 / n_free))
