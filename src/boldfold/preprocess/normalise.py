"""Registration of a stripped T1 to the symmetric MNI template."""

import itertools
from dataclasses import dataclass

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage
from scipy.spatial.transform import Rotation

from boldfold.arrays import Array
from boldfold.preprocess import toolkits
from boldfold.preprocess.volumes import Volume, about
from boldfold.spaces.grids import Grid, template_on
from boldfold.spaces.templates import TemplateName

# The template's brain and a margin of 8 mm, symmetric about x = 0.
WARP_GRID = Grid((65, 80, 68), from_matvec(2.5 * np.eye(3), [-80, -116, -78]))
PITCHES_DEGREES = range(-60, 61, 15)
ROLLS_AND_YAWS_DEGREES = range(-45, 46, 15)


def template(name: TemplateName) -> Volume:
    """A template volume on the grid where warps are estimated."""
    return Volume(template_on(WARP_GRID, name), WARP_GRID)


@dataclass(frozen=True)
class Warp:
    """An invertible map between the template and a participant's T1.

    Attributes
    ----------
    matrix : (4, 4) array
        The affine part, from the template to the T1.
    forward, inverse : (x, y, z, 3) arrays
        On ``WARP_GRID``, in mm: the displacement that precedes the matrix, and its inverse.
    """

    matrix: Array
    forward: Array
    inverse: Array

    def template_to_t1w(self, points_mm: Array) -> Array:
        """Where ``(..., 3)`` template positions lie in the T1."""
        return apply_affine(self.matrix, _displace(points_mm, self.forward))

    def t1w_to_template(self, points_mm: Array) -> Array:
        """Where ``(..., 3)`` T1 positions lie in the template."""
        return _displace(apply_affine(np.linalg.inv(self.matrix), points_mm), self.inverse)

    def sources(self, grid: Grid) -> Array:
        """Where the voxels of a template grid lie in the T1, ``(x, y, z, 3)``."""
        return self.template_to_t1w(grid.coordinates_mm()).reshape(*grid.shape, 3)


def _displace(points_mm: Array, field: Array) -> Array:
    shifts = [Volume(field[..., axis], WARP_GRID).at(points_mm) for axis in range(3)]
    return points_mm + np.stack(shifts, axis=-1)


def volume_ratio(sources: Array, grid: Grid) -> Array:
    """The Jacobian determinant: the T1's volume per template volume at each voxel of ``grid``."""
    first, second, third = np.gradient(sources.astype(np.float32), axis=(0, 1, 2))
    return np.sum(np.cross(first, second) * third, axis=-1) / np.float32(np.linalg.det(grid.affine))


def find_affine(brain: Volume, mask: Volume) -> Array:
    """The matrix from the template to a stripped T1, wherever the head lies and however tilted."""
    start = _sweep_rotations(brain, mask)
    return toolkits.register_linear(
        template("t1").coarsened(5), brain.coarsened(5), start, kind="Affine"
    )


def find_warp(brain: Volume, matrix: Array) -> Warp:
    """The deformable registration that continues from the affine ``matrix``."""
    return Warp(matrix, *toolkits.register_syn(template("t1"), brain.coarsened(2), matrix))


def _sweep_rotations(brain: Volume, mask: Volume) -> Array:
    """Match centres and volumes, then keep the rotation that correlates best at 8 mm."""
    inside = template("brain")
    scale = np.cbrt(mask.values.sum() * mask.voxel_ml / (inside.values.sum() * inside.voxel_ml))
    centres = [
        apply_affine(each.grid.affine, ndimage.center_of_mass(each.values))
        for each in (inside, mask)
    ]
    fixed, moving = template("t1").coarsened(8), brain.coarsened(4).smoothed(6)
    points = fixed.grid.coordinates_mm()
    angles = itertools.product(PITCHES_DEGREES, ROLLS_AND_YAWS_DEGREES, ROLLS_AND_YAWS_DEGREES)
    turns = Rotation.from_euler("xyz", list(angles), degrees=True).as_matrix()

    def correlation(matrix: Array) -> float:
        return np.corrcoef(fixed.values.ravel(), moving.at(apply_affine(matrix, points)))[0, 1]

    return max((about(scale * turn, *centres) for turn in turns), key=correlation)
