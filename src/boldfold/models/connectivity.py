"""Functional connectivity in the tangent space of covariance matrices (Varoquaux et al. 2010)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from boldfold.arrays import Array, Tree

MIN_REGION_SHARE = 0.5
"""A region takes part where at least this share of the training participants have it."""


def covariance(runs: Sequence[Array]) -> Tree:
    """One person's Ledoit-Wolf covariance and its logarithm, from all of their runs.

    Each ``(n_frames, n_regions)`` run is centred and divided by one number, so its units do not
    matter but the regions keep their relative amplitudes. A NaN region has a NaN row and column.
    """
    from sklearn.covariance import ledoit_wolf

    present = ~np.any([np.isnan(run[0]) for run in runs], axis=0)
    centred = [run[:, present] - run[:, present].mean(axis=0, dtype=float) for run in runs]
    joined = np.vstack([run / run.std() for run in centred])
    shrunk = ledoit_wolf(joined, assume_centered=True)[0]
    full = np.full((2, len(present), len(present)), np.nan, dtype=np.float32)
    full[0][np.ix_(present, present)] = shrunk
    full[1][np.ix_(present, present)] = _apply(_log, shrunk)
    return {"covariance": full[0], "log": full[1]}


@dataclass(frozen=True)
class TangentFeatures:
    """Each covariance as a vector in the tangent space at the training participants' mean.

    The mean is log-Euclidean. It predicts as well as the geometric mean, and needs only each
    person's logarithm, computed once, instead of an eigendecomposition a person and iteration.
    """

    def fit(self, inputs: Sequence[Tree]) -> Tree:
        """Learn the reference from the outputs of ``covariance``."""
        total, count = np.zeros((2, *inputs[0]["log"].shape))
        for each in inputs:
            missing = np.isnan(each["log"])
            total += np.where(missing, 0, each["log"])
            count += ~missing
        kept = np.diag(count) >= MIN_REGION_SHARE * len(inputs)
        return {"kept": kept, "mean_log": (total / np.maximum(count, 1))[np.ix_(kept, kept)]}

    def transform(self, state: Tree, inputs: Sequence[Tree]) -> Array:
        """Return ``(n_people, n_edges)``: lower triangles of all regions, diagonals included."""
        kept = state["kept"]
        reference = _apply(np.exp, state["mean_log"])
        whitening = _apply(lambda w: np.exp(-w / 2), state["mean_log"]).astype(np.float32)
        rows, columns = np.tril_indices(len(kept))
        edges = np.flatnonzero(kept[rows] & kept[columns])
        lower = np.flatnonzero(np.tri(len(reference)))
        # Each off-diagonal entry stands for two, so that vector and matrix have the same norm.
        weights = np.where(rows == columns, 1, np.sqrt(2))[edges].astype(np.float32)
        features = np.zeros((len(inputs), len(rows)), dtype=np.float32)
        for row, each in zip(features, inputs, strict=True):
            matrix = each["covariance"] if kept.all() else each["covariance"][np.ix_(kept, kept)]
            tangent = _apply(_log, whitening @ _complete(matrix, reference) @ whitening)
            row[edges] = tangent.ravel()[lower] * weights
        return features


def _complete(matrix: Array, reference: Array) -> Array:
    """Fill in missing regions as the reference predicts them from the regions that are there."""
    missing = np.isnan(np.diag(matrix))
    if not missing.any():
        return matrix
    seen = np.ix_(~missing, ~missing)
    prediction = np.linalg.solve(reference[seen], reference[~missing]).T
    deviation = prediction @ (matrix[seen] - reference[seen]) @ prediction.T
    return (reference + deviation).astype(np.float32)


def _apply(function: Callable[[Array], Array], matrix: Array) -> Array:
    """Apply a function to the eigenvalues of a symmetric matrix, in the matrix's own precision."""
    values, vectors = linalg.eigh(matrix, driver="evd", check_finite=False)
    return (vectors * function(values)) @ vectors.T


def _log(values: Array) -> Array:
    return np.log(np.maximum(values, values[-1] * 1e-7))
