"""VMHC (Zuo et al. 2010): the correlation of each voxel with its mirror image about x = 0."""

from itertools import product

import numpy as np

from boldfold.arrays import Array
from boldfold.signal.blocks import for_blocks, voxels_per_block
from boldfold.spaces.grids import Grid, overlap

MIRROR = np.diag([-1.0, 1.0, 1.0, 1.0])


def mirror_correlation(rows: Array, mask: Array, grid: Grid) -> Array:
    """Pearson r, ``(n_mask_voxels,)``, from ``(n_mask_voxels, n_frames)`` rows of zero mean.

    The mirror image is found in world space, and interpolated where it falls between voxels.
    r is NaN where it falls outside `mask`, or on the midline, where it is the voxel itself.
    """
    partners, weights = _partners(mask, grid)
    weights = weights.astype(rows.dtype)

    def correlate(block: slice) -> Array:
        own = rows[block]
        mirrored = np.einsum("vk,vkt->vt", weights[block], rows[partners[block]])
        scale = np.sqrt(np.vecdot(own, own)) * np.sqrt(np.vecdot(mirrored, mirrored))
        return np.vecdot(own, mirrored) / np.where(scale > 0, scale, np.nan)

    blocks = for_blocks(correlate, len(rows), voxels_per_block(rows.shape[1]))
    return np.concatenate(blocks).clip(-1, 1)


def _partners(mask: Array, grid: Grid) -> tuple[Array, Array]:
    """The rows around each voxel's mirror image, and their weights: ``(n_mask_voxels, 1 to 8)``."""
    voxels = np.argwhere(mask)
    mapping = np.linalg.inv(grid.affine) @ MIRROR @ grid.affine
    positions = (voxels @ mapping[:3, :3].T + mapping[:3, 3]).round(3)
    row_of = np.full(mask.shape, -1)
    row_of[mask] = np.arange(len(voxels))
    row_of = np.pad(row_of, 1, constant_values=-1)
    below = np.floor(positions)
    partners, weights = [], []
    for step in product(*([0, 1] if is_off else [0] for is_off in (positions > below).any(axis=0))):
        corner = below + step
        rows = row_of.flat[np.ravel_multi_index(corner.T.astype(int) + 1, row_of.shape, "clip")]
        partners.append(rows)
        weights.append(overlap(corner - positions, 1).prod(axis=1) * (rows >= 0))
    is_paired = (sum(weights) >= 0.499) & (np.abs(positions - voxels).max(axis=1) > 0.5)
    return np.column_stack(partners), np.column_stack(weights) * is_paired[:, None]
