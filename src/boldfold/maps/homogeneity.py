"""ReHo (Zang et al. 2004): Kendall's W of each voxel and its neighbours."""

from itertools import product

import numpy as np

from boldfold.arrays import Array
from boldfold.errors import InputError
from boldfold.signal.blocks import BLOCK_FRAMES, for_blocks
from boldfold.signal.smoothing import bounding_box

_REACH = {7: 1, 19: 2, 27: 3}  # the largest |dx| + |dy| + |dz| of a neighbour


def rank_type(n_frames: int) -> np.dtype:
    """The least integer type that holds centred ranks."""
    return np.min_scalar_type(-max(n_frames, 2**8))


def centred_ranks(rows: Array) -> Array:
    """Rank each row of ``(n_voxels, n_frames)``, as ``2 * rank - (n_frames + 1)``.

    Tied values share their mean rank, which doubling keeps whole.

    >>> centred_ranks(np.array([[0.5, -1.0, 7.0, 0.5]]))
    array([[ 0, -3,  3,  0]], dtype=int16)
    """
    n_frames = rows.shape[1]
    # A plain sort is vectorised and an argsort hardly is, so each value carries its own frame
    # number in the last bits of its mantissa. Adding 0 turns -0.0 into 0.0.
    frame_bits = (1 << n_frames.bit_length()) - 1
    values = np.add(rows, 0.0, dtype=np.float64, order="C")
    keys = values.view(np.int64)
    keys &= ~frame_bits
    keys |= np.arange(n_frames)
    values.sort(axis=1)
    places = keys & frame_bits
    keys ^= places
    places += np.arange(0, rows.size, n_frames)[:, None]
    ranks = np.empty(rows.size, rank_type(n_frames))
    ranks[places] = np.arange(1 - n_frames, n_frames, 2, dtype=ranks.dtype)
    _share_ties(ranks, places.ravel(), keys)
    return ranks.reshape(rows.shape)


def _share_ties(ranks: Array, places: Array, sorted_rows: Array) -> None:
    n_frames, flat = sorted_rows.shape[1], sorted_rows.ravel()
    repeats = np.flatnonzero(flat[1:] == flat[:-1]) + 1
    repeats = repeats[repeats % n_frames > 0]
    starts = np.flatnonzero(np.diff(repeats, prepend=-1) > 1)
    lengths = np.diff(starts, append=len(repeats))
    firsts = repeats[starts] - 1
    shared = 2 * (firsts % n_frames) + lengths + 1 - n_frames
    ranks[places[firsts]] = shared
    ranks[places[repeats]] = np.repeat(shared, lengths)


def concordance(ranks: Array, mask: Array, *, neighbours: int) -> Array:
    """Kendall's W, ``(n_mask_voxels,)``, from ``(n_mask_voxels, n_frames)`` centred ranks.

    Only neighbours inside `mask` count. As in DPARSF there is no correction for ties; unlike
    there, voxels on the faces of the array get a value too.
    """
    if neighbours not in _REACH:
        raise InputError(f"A neighbourhood has 7, 19 or 27 voxels, not {neighbours}.")
    padded = np.pad(bounding_box(mask), 1)
    voxels, passes = np.flatnonzero(padded), _passes(padded.shape, neighbours)
    n_frames = ranks.shape[1]
    sum_type = rank_type(neighbours * n_frames)

    def neighbourhood_sums(rows: Array) -> Array:
        volume = np.zeros((padded.size, rows.shape[1]), sum_type)
        volume[voxels] = rows
        for offsets in passes:  # each pass drops a margin at both ends of the flat array
            margin, length = offsets[-1], len(volume) - 2 * offsets[-1]
            first, second, *others = (volume[margin + offset :][:length] for offset in offsets)
            volume = first + second
            for other in others:
                volume += other
        return volume.take(voxels - sum(offsets[-1] for offsets in passes), axis=0)

    def squares(frames: slice) -> Array:
        sums = neighbourhood_sums(ranks[:, frames]).astype(np.float32)
        return np.einsum("vt,vt->v", sums, sums)

    total = np.sum(for_blocks(squares, n_frames, BLOCK_FRAMES), axis=0, dtype=np.float64)
    counts = neighbourhood_sums(np.ones((len(voxels), 1), sum_type))[:, 0].astype(np.float64)
    return 3 * total / (counts**2 * (n_frames**3 - n_frames))


def _passes(shape: tuple[int, ...], neighbours: int) -> list[list[int]]:
    """Ascending flat offsets to add up. The cube is separable: three passes of three."""
    strides = [shape[1] * shape[2], shape[2], 1]
    if neighbours == 27:
        return [[-stride, 0, stride] for stride in strides]
    steps = np.array(list(product((-1, 0, 1), repeat=3)))
    return [(steps[np.abs(steps).sum(axis=1) <= _REACH[neighbours]] @ strides).tolist()]
