"""Rigid registration of a mean BOLD image to the same head's T1."""

import itertools
from dataclasses import dataclass

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage
from scipy.spatial.transform import Rotation

from boldfold.arrays import Array
from boldfold.errors import InputError
from boldfold.preprocess import toolkits
from boldfold.preprocess.anatomy import Brain
from boldfold.preprocess.volumes import Volume, about

PITCHES_DEGREES = range(-45, 46, 15)
ROLLS_AND_YAWS_DEGREES = (-20, 0, 20)
LIFTS_MM = range(-30, 31, 10)  # a slab that misses the cerebellum has its centre too high
DETAIL_FWHM_MM = 15.0
MIN_TISSUE_CORRELATION = 0.15
MIN_VOXELS = 1000


@dataclass(frozen=True)
class Coregistration:
    """The matrix from the BOLD reference to the T1, and how well it fits (0 to 1)."""

    bold_to_t1w: Array
    tissue_correlation: float


def coregister(mean: Volume, brain: Brain) -> Coregistration:
    """Register by mutual information, from the headers' alignment and from a search of its own.

    Headers may not share an origin, and a search may be misled by a partial slab, so both starts
    are refined. They are judged by a measure that was not optimised: how well the T1's
    tissues explain the detail of the BOLD image.
    """
    box = Volume(brain.mask, brain.grid).box(margin_mm=12)
    stripped, mask, *tissues = (
        Volume(values, brain.grid)[box].coarsened(2)
        for values in (brain.t1w * brain.mask, brain.mask, *brain.tissues[1:])
    )
    mean = mean.coarsened(3)
    found = []
    for start in _starts(mean, mask.smoothed(8)):
        matrix = toolkits.register_linear(mean, stripped.coarsened(3), start, kind="Rigid")
        found.append(Coregistration(matrix, _tissue_correlation(mean, matrix, mask, tissues)))
    best = max(found, key=lambda each: each.tissue_correlation)
    if best.tissue_correlation < MIN_TISSUE_CORRELATION:
        raise InputError(
            "its registration to the T1 failed: the mean image correlates with the T1's tissues "
            f"at {best.tissue_correlation:.2f}, where {MIN_TISSUE_CORRELATION} is needed. Check "
            "that both show the same head, and the orientation and voxel size in its header."
        )
    return best


def _starts(mean: Volume, inside: Volume) -> list[Array]:
    """The pose that best lays the bright voxels on the brain, and the headers' if as good."""
    coarse = mean.coarsened(9)
    bright = np.minimum(coarse.values, np.median(mean.values[mean.values > mean.values.mean()]))
    points = coarse.grid.coordinates_mm()

    def likeness(matrix: Array) -> float:
        brain = inside.at(apply_affine(matrix, points))
        return np.corrcoef(bright.ravel(), brain)[0, 1] if np.ptp(brain) else -1.0

    source = apply_affine(coarse.grid.affine, ndimage.center_of_mass(bright**2))
    target = apply_affine(inside.grid.affine, ndimage.center_of_mass(inside.values))
    angles = itertools.product(PITCHES_DEGREES, ROLLS_AND_YAWS_DEGREES, ROLLS_AND_YAWS_DEGREES)
    turns = Rotation.from_euler("xyz", list(angles), degrees=True).as_matrix()
    poses = (about(turn, source, target + np.array([0, 0, z])) for turn in turns for z in LIFTS_MM)
    best = max(poses, key=likeness)
    return [best, np.eye(4)] if likeness(np.eye(4)) > 0.8 * likeness(best) else [best]


def _tissue_correlation(
    mean: Volume, bold_to_t1w: Array, mask: Volume, tissues: list[Volume]
) -> float:
    """The multiple correlation of the BOLD image's fine detail with that of the T1's tissues.

    It is taken well inside the brain, since outlines match in many wrong poses, and holds for any
    contrast between the tissues.
    """
    points = apply_affine(bold_to_t1w, mean.grid.coordinates_mm()).reshape(*mean.grid.shape, 3)
    inside = ndimage.binary_erosion(mask.at(points) > 0.5, iterations=2)
    if inside.sum() < MIN_VOXELS:
        return 0.0
    weight = mean.holding(inside).smoothed(DETAIL_FWHM_MM).values[inside]

    def detail(values: Array) -> Array:
        local = mean.holding(values * inside).smoothed(DETAIL_FWHM_MM).values[inside] / weight
        return values[inside] - local

    target = detail(np.log(np.maximum(mean.values, 0) + 0.1 * mean.values.mean()))
    design = np.column_stack([detail(each.at(points)) for each in tissues])
    fitted = design @ np.linalg.lstsq(design, target, rcond=None)[0]
    return float(np.linalg.norm(fitted) / (np.linalg.norm(target) + 1e-9))
