"""The 3D CNN as a supervised step: harmonised voxels go back on their grid and into the network."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from boldfold.arrays import Array, Tree
from boldfold.evaluation.linear import residuals, span
from boldfold.models.harmonise import Harmoniser
from boldfold.models.linear import HeadFit
from boldfold.models.people import People


@dataclass(frozen=True)
class CnnHead:
    """``branch_sizes`` counts the maps of each branch; ``mask`` marks their voxels on the grid."""

    branch_sizes: tuple[int, ...]
    mask: Array
    is_binary: bool
    seed: int
    device: str

    def fit(self, features: Array, outcomes: Array, people: People) -> HeadFit:
        """Fit the single column of ``outcomes``. The details hold the learning curves."""
        harmoniser = Harmoniser.fit(features, people, standardise=False)
        network = self._estimator()(seed=self.seed, device=self.device)
        volumes = self._volumes(harmoniser.transform(features, people))
        network.fit(volumes, outcomes[:, 0], groups=people.families)
        state = {"harmoniser": vars(harmoniser), "network": network.export()}
        inner = _freed(network.inner_scores_, network.inner_folds_, harmoniser.design(people))
        return HeadFit(state, inner[:, None], dict(network.history_))

    def score(self, state: Tree, features: Array, people: People) -> Array:
        """Return ``(n_people, 1)`` raw scores."""
        network, volumes = self._restore(state, features, people)
        return network.raw_scores(volumes)[:, None]

    def attribution(self, state: Tree, features: Array, people: People) -> Array:
        """Return the mean attribution of these people, laid out like one row of features."""
        network, volumes = self._restore(state, features, people)
        branches = [branch.mean(axis=0) for branch in network.attribution(volumes)]
        return np.concatenate(branches)[:, self.mask].ravel()

    def _estimator(self) -> Any:
        from boldfold.cnn import CNNClassifier, CNNRegressor

        return CNNClassifier if self.is_binary else CNNRegressor

    def _restore(self, state: Tree, features: Array, people: People) -> tuple[Any, Any]:
        network = self._estimator().restore(state["network"]).set_params(device=self.device)
        features = Harmoniser(**state["harmoniser"]).transform(features, people)
        return network, self._volumes(features)

    def _volumes(self, features: Array) -> tuple[Array, ...]:
        shape = len(features), sum(self.branch_sizes)
        volumes = np.zeros((*shape, *self.mask.shape), dtype=np.float32)
        volumes[:, :, self.mask] = features.reshape(*shape, -1)
        return tuple(np.split(volumes, np.cumsum(self.branch_sizes)[:-1], axis=1))


def _freed(scores: Array, folds: Array, design: Array) -> Array:
    """Take the harmoniser's terms out of each inner fold's scores, and keep their mean.

    Harmonising all training participants at once makes a fold's site means the opposite of the
    other folds'. Its scores then follow the labels at each site, as new people's do not.
    """
    freed = np.full(len(scores), scores.mean())
    for fold in np.unique(folds):
        rows = folds == fold
        freed[rows] += residuals(scores[rows], span(np.zeros(rows.sum(), int), design[rows]))
    return freed
