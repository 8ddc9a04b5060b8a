"""Phenotypes as numeric features."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from boldfold.arrays import Array, Tree
from boldfold.models.people import Record


@dataclass(frozen=True)
class TableFeatures:
    """Numbers as they are, and one indicator for each text value seen in training.

    Missing and unseen values become NaN, which the harmoniser fills. There is no indicator of
    being missing, because which tests a person took often follows from the diagnosis.
    """

    def fit(self, records: Sequence[Record]) -> Tree:
        """Learn the values of each text column."""
        columns = records[0] if records else ()
        return {
            column: sorted({v for record in records if isinstance(v := record[column], str)})
            for column in columns
        }

    def transform(self, state: Tree, records: Sequence[Record]) -> Array:
        """Return ``(n_people, n_features)``."""
        features = []
        for column, levels in sorted(state.items()):
            values = [record.get(column) for record in records]
            for level in levels:
                features.append([v == level if v in levels else np.nan for v in values])
            if not levels:
                features.append([np.nan if isinstance(v, str | None) else v for v in values])
        return np.array(features, dtype=float).reshape(len(features), len(records)).T
