"""The named models. Each is an input, label-free features, and a supervised head."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from boldfold.arrays import Array, Tree
from boldfold.devices import resolve_device
from boldfold.models.connectivity import TangentFeatures
from boldfold.models.convolution import CnnHead
from boldfold.models.linear import HeadFit, KernelHead, LinearHead
from boldfold.models.loadings import LoadingFeatures
from boldfold.models.people import People
from boldfold.models.spectrum import SpectrumFeatures
from boldfold.models.table import TableFeatures
from boldfold.models.voxels import MapFeatures


class Features(Protocol):
    """Turns each participant's input into a row of numbers, without seeing any outcome."""

    def fit(self, inputs: Sequence[Any], /) -> Tree:
        """Return what is learned from the training participants."""

    def transform(self, state: Tree, inputs: Sequence[Any], /) -> Array:
        """Return ``(n_people, n_features)``, each row from that participant alone."""


class Head(Protocol):
    """Learns ``(n_people, n_columns)`` outcomes from features."""

    def fit(self, features: Array, outcomes: Array, people: People) -> HeadFit:
        """Return what is learned, with out-of-fold scores of the training participants."""

    def score(self, state: Tree, features: Array, people: People) -> Array:
        """Return raw scores, higher for cases."""


@dataclass(frozen=True)
class Model:
    """A model before it is fitted.

    Attributes
    ----------
    input
        Which of a participant's inputs it reads.
    is_imaging
        Whether it reads the scans, so that the confounds of ``--adjust`` are removed from it.
    has_unstable_features
        Whether its features fit their own training participants much better than others. They are
        then learned afresh in each inner fold, and all those fits are averaged.
    """

    input: str
    features: Features
    head: Head
    is_imaging: bool = True
    has_unstable_features: bool = False

    @property
    def is_closed_form(self) -> bool:
        """Whether hundreds of outcome columns cost about as much as one."""
        return isinstance(self.head, LinearHead | KernelHead)


@dataclass(frozen=True)
class ModelOptions:
    """What the models need to know about a study.

    ``branches`` lists the functional and the structural maps, leaving out an empty list, and
    ``mask`` marks the voxels of a map's vector on their grid.
    """

    rank: int
    seed: int
    branches: Sequence[Sequence[str]]
    mask: Array
    device: str

    def map_features(self) -> MapFeatures:
        """Return the features of all maps, in the order of the branches."""
        return MapFeatures(tuple(name for branch in self.branches for name in branch))


def _cnn(options: ModelOptions, is_binary: bool) -> Model:
    sizes = tuple(len(branch) for branch in options.branches)
    device = resolve_device(options.device).type
    head = CnnHead(sizes, options.mask, is_binary, options.seed, device)
    return Model("maps", options.map_features(), head)


def _networks(options: ModelOptions, is_binary: bool) -> Model:
    # The decomposed tensor is small, so one fit on each core beats a queue for one GPU.
    device = "cpu" if options.device == "auto" else resolve_device(options.device).type
    features = LoadingFeatures(options.rank, options.seed, device)
    return Model("series", features, KernelHead(), has_unstable_features=True)


def _phenotypes(name: str) -> Model:
    return Model(name, TableFeatures(), LinearHead(standardise=True), is_imaging=False)


MODELS: dict[str, Callable[[ModelOptions, bool], Model]] = {
    "covariates": lambda _, is_binary: _phenotypes(
        "covariates" if is_binary else "score_covariates"
    ),
    "motion": lambda *_: _phenotypes("motion"),
    "connectivity": lambda *_: Model("covariance", TangentFeatures(), LinearHead()),
    "spectrum": lambda *_: Model("spectrum", SpectrumFeatures(), LinearHead(standardise=True)),
    "networks": _networks,
    "voxels": lambda options, _: Model("maps", options.map_features(), LinearHead()),
    "cnn": _cnn,
}
"""Builders by name, from the options and whether the outcome is binary."""
