"""Phenotypes as numeric features."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from boldfold.arrays import Array, Tree
from boldfold.models.people import Record

MAX_RANGES_OUTSIDE = 5
"""A number this many training ranges beyond the training values is taken for a missing code."""


@dataclass(frozen=True)
class TableFeatures:
    """Numbers as they are, and one indicator for each text value seen in training.

    Missing and unseen values become NaN, which the harmoniser fills. There is no indicator of
    being missing, because which tests a person took often follows from the diagnosis.
    """

    def fit(self, records: Sequence[Record]) -> Tree:
        """Learn the values of each text column, and the plausible range of each number."""
        state: Tree = {}
        for column in records[0] if records else ():
            values = [record[column] for record in records]
            numbers = _numbers(values)
            if levels := sorted({value for value in values if isinstance(value, str)}):
                state[column] = {"levels": levels}
            elif np.isfinite(numbers).any():
                low, high = float(np.nanmin(numbers)), float(np.nanmax(numbers))
                margin = MAX_RANGES_OUTSIDE * (high - low)
                # Ages and test scores are positive, and codes for missing ones often are not.
                floor = max(low - margin, 1e-12) if low > 0 else low - margin
                state[column] = {"range": [floor, high + margin]}
        return state

    def transform(self, state: Tree, records: Sequence[Record]) -> Array:
        """Return ``(n_people, n_features)``; with nothing known, one feature that is all NaN."""
        features: list[Any] = []
        for column, known in sorted(state.items()):
            values = [record.get(column) for record in records]
            if "range" in known:
                numbers, (low, high) = _numbers(values), known["range"]
                features.append(np.where((numbers >= low) & (numbers <= high), numbers, np.nan))
            for level in known.get("levels", ()):
                features.append([v == level if v in known["levels"] else np.nan for v in values])
        return np.array(features or [np.full(len(records), np.nan)], dtype=float).T


def _numbers(values: Sequence[float | str | None]) -> Array:
    return np.array([np.nan if isinstance(v, str | None) else v for v in values], dtype=float)
