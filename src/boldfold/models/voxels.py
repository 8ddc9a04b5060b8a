"""Maps as features: every voxel of every map, with each map given the same total variance."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from boldfold.arrays import Array, Tree


@dataclass(frozen=True)
class MapFeatures:
    """Join the maps called ``names``. Each input holds one vector of brain voxels for each map."""

    names: tuple[str, ...]

    def fit(self, inputs: Sequence[Mapping[str, Array]]) -> Tree:
        """Learn each map's spread between participants."""
        count, total, squares = np.zeros((3, *self._stack(inputs[0]).shape))
        for each in inputs:
            values = self._stack(each).astype(float)
            missing = np.isnan(values)
            values[missing] = 0
            count += ~missing
            total += values
            squares += values**2
        deviations = (squares - total**2 / np.maximum(count, 1)).sum(axis=1)
        spread = np.sqrt(np.maximum(deviations, 0) / np.maximum(count.sum(axis=1), 1))
        return {"spread": np.where(spread > 1e-6, spread, 1).astype(np.float32)}

    def transform(self, state: Tree, inputs: Sequence[Mapping[str, Array]]) -> Array:
        """Return ``(n_people, n_maps * n_voxels)``, NaN where a scan does not cover a voxel."""
        return np.array([(self._stack(e) / state["spread"][:, None]).ravel() for e in inputs])

    def _stack(self, maps: Mapping[str, Array]) -> Array:
        return np.array([maps[name] for name in self.names], dtype=np.float32)
