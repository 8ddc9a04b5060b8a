"""A 3D array together with its grid.

Every transform in this package acts on RAS+ millimetres and is named ``a_to_b`` for the *points*
that it moves. Pulling an image from ``b`` onto a grid in ``a`` needs ``a_to_b``.
"""

from dataclasses import dataclass

import nibabel as nib
import numpy as np
from nibabel.affines import from_matvec
from scipy import ndimage

from boldfold.arrays import Array
from boldfold.spaces.grids import Grid, pool

FWHM_PER_SIGMA = float(np.sqrt(8 * np.log(2)))


@dataclass(frozen=True)
class Volume:
    """Values of shape ``(x, y, z)`` on a grid."""

    values: Array
    grid: Grid

    @property
    def voxel_ml(self) -> float:
        """The volume of a voxel."""
        return abs(float(np.linalg.det(self.grid.affine))) / 1000

    def holding(self, values: Array) -> "Volume":
        """Other values on the same grid."""
        return Volume(values, self.grid)

    def image(self) -> nib.Nifti1Image:
        """The volume as a NIfTI image, uint8 for a mask and float32 otherwise."""
        dtype = np.uint8 if self.values.dtype == bool else np.float32
        image = nib.Nifti1Image(self.values.astype(dtype, copy=False), self.grid.affine)
        image.header.set_xyzt_units("mm")
        return image

    def points(self) -> Array:
        """World positions of the non-zero voxels in C order, ``(n_points, 3)``."""
        return self.grid.coordinates_mm(self.values)

    def at(self, points_mm: Array) -> Array:
        """Trilinear values at world positions ``(..., 3)``, fading to 0 beyond the grid."""
        indices = np.moveaxis(self.grid.indices(points_mm), -1, 0)
        values = self.values.astype(np.float32, copy=False)
        return ndimage.map_coordinates(values, indices, order=1, mode="grid-constant")

    def on(self, grid: Grid) -> "Volume":
        """The volume averaged or interpolated onto another grid, 0 where it does not reach."""
        return Volume(np.nan_to_num(pool(self.values, self.grid, grid), copy=False), grid)

    def smoothed(self, fwhm_mm: float) -> "Volume":
        """The volume under a Gaussian kernel."""
        sigma = fwhm_mm / FWHM_PER_SIGMA / self.grid.voxel_mm
        values = self.values.astype(np.float32, copy=False)
        return self.holding(ndimage.gaussian_filter(values, sigma, mode="nearest", truncate=3))

    def coarsened(self, voxel_mm: float) -> "Volume":
        """The same field of view, with voxel edges well below ``voxel_mm`` grown to it."""
        steps = voxel_mm / self.grid.voxel_mm
        steps = np.where(steps > 1.15, steps, 1)
        if (steps == 1).all():
            return self
        old = np.array(self.grid.shape)
        new = np.maximum(np.round(old / steps), 1)
        centred = from_matvec(np.diag(steps), (old - 1 - steps * (new - 1)) / 2)
        return self.on(Grid(tuple(new), self.grid.affine @ centred))

    def box(self, margin_mm: float) -> tuple[slice, ...]:
        """The index ranges that hold the non-zero voxels and a margin."""
        (tight,) = ndimage.find_objects((self.values != 0).view(np.uint8))
        margins = np.ceil(margin_mm / self.grid.voxel_mm).astype(int)
        return tuple(
            slice(max(axis.start - margin, 0), min(axis.stop + margin, size))
            for axis, margin, size in zip(tight, margins, self.grid.shape, strict=True)
        )

    def __getitem__(self, box: tuple[slice, ...]) -> "Volume":
        """The part of the volume inside index ranges, still in its place."""
        return Volume(self.values[box], self.grid.crop(box))


def about(linear: Array, source: Array, target: Array) -> Array:
    """The 4 x 4 matrix with a ``linear`` part that takes the point ``source`` to ``target``."""
    return np.asarray(from_matvec(linear, target - linear @ source))


def dice(first: Array, second: Array) -> float:
    """The overlap of two boolean arrays, from 0 to 1."""
    return float(2 * (first & second).sum() / max(first.sum() + second.sum(), 1))
