"""From the raw scores of the single models to every model's calibrated prediction.

Scores and outcomes are ``(n_people, n_columns)``: column 0 belongs to the real outcome, and any
others to its permutations.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from boldfold.arrays import Array, Tree
from boldfold.models.calibrate import Calibration


@dataclass(frozen=True)
class Fusion:
    """The calibration of each model, with the baselines and fusions that need nothing else.

    ``imaging`` sums the evidence of the ``imaging_models`` and is calibrated once more, so the
    site counts once. ``combined`` does the same with ``imaging`` and ``covariates``.
    """

    imaging_models: list[str]
    calibrations: dict[str, Calibration]

    @classmethod
    def fit(
        cls,
        inner: Mapping[str, Array],
        outcomes: Array,
        sites: Array,
        *,
        imaging_models: Sequence[str],
        is_binary: bool,
    ) -> Self:
        """Learn from each model's out-of-fold scores of the training participants."""
        fusion = cls(list(imaging_models), {})

        def calibration(name: str, scores: Array) -> Calibration:
            groups = _sites_for(name, sites)
            fusion.calibrations[name] = Calibration.fit(
                scores, outcomes, groups, is_binary=is_binary
            )
            return fusion.calibrations[name]

        fusion._walk(inner, outcomes.shape, calibration)
        return fusion

    def predict(self, scores: Mapping[str, Array], sites: Array) -> dict[str, Array]:
        """Return every model's prediction from the single models' scores of other people."""
        shape = (len(sites), self.calibrations["majority"].slope.size)
        scores = self._walk(scores, shape, lambda name, _: self.calibrations[name])
        return {
            name: self.calibrations[name].predict(values, _sites_for(name, sites))
            for name, values in scores.items()
        }

    def export(self) -> Tree:
        """Return the arrays and JSON values that ``restore`` takes."""
        calibrations = {name: vars(each) for name, each in self.calibrations.items()}
        return {"imaging_models": self.imaging_models, "calibrations": calibrations}

    @classmethod
    def restore(cls, tree: Tree) -> Self:
        """Rebuild an exported fusion."""
        calibrations = {name: Calibration(**each) for name, each in tree["calibrations"].items()}
        return cls(tree["imaging_models"], calibrations)

    def _walk(
        self,
        single: Mapping[str, Array],
        shape: tuple[int, ...],
        calibration: Callable[[str, Array], Calibration],
    ) -> dict[str, Array]:
        """Add the derived models' scores to the single ones, in the order that they depend."""
        scores = {"majority": np.zeros(shape), "site": np.zeros(shape), **single}
        evidence = {name: calibration(name, s).evidence(s) for name, s in scores.items()}
        for name, parts in [("imaging", self.imaging_models), ("combined", _COMBINED)]:
            if parts and all(part in evidence for part in parts):
                scores[name] = np.sum([evidence[part] for part in parts], axis=0)
                evidence[name] = calibration(name, scores[name]).evidence(scores[name])
        return scores


_COMBINED = ["imaging", "covariates"]


def _sites_for(model: str, sites: Array) -> Array:
    return np.full(len(sites), "") if model == "majority" else sites
