"""Each participant's loadings on the CP networks of the training participants."""

from collections.abc import Sequence
from dataclasses import dataclass

from boldfold.arrays import Array, Tree


@dataclass(frozen=True)
class LoadingFeatures:
    """``TensorNetworks`` behind the interface that all features share."""

    rank: int
    seed: int
    device: str

    def fit(self, inputs: Sequence[Array]) -> Tree:
        """Synchronise and decompose the training participants' series."""
        return self.fit_transform(inputs)[0]

    def fit_transform(self, inputs: Sequence[Array]) -> tuple[Tree, Array]:
        """Return the state and the same participants' loadings, reading their series once less."""
        from boldfold.networks import TensorNetworks

        networks = TensorNetworks(self.rank, seed=self.seed, device=self.device)
        loadings = networks.fit_transform(inputs)
        return networks.export(), loadings

    def transform(self, state: Tree, inputs: Sequence[Array]) -> Array:
        """Return ``(n_people, rank)``."""
        from boldfold.networks import TensorNetworks

        return TensorNetworks.restore(state).set_params(device=self.device).transform(inputs)
