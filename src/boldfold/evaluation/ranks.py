"""Compare every case with every control of the same block, by sorting."""

import numpy as np

from boldfold.arrays import Array


def count_wins(scores: Array, is_case: Array, blocks: Array) -> tuple[Array, Array]:
    """Count each row's case-control pairs, and those in which the case scores higher.

    Parameters
    ----------
    scores, is_case : (..., n_rows)
        Leading axes are separate problems, such as permutations.
    blocks : (n_rows,)
        Only rows with the same block number are paired.

    Returns
    -------
    wins, pairs : (..., n_rows)
        A tie is half a win. Each pair is counted for both of its members.
    """
    order = np.argsort(scores, axis=-1)
    small = blocks.astype(np.min_scalar_type(blocks.max()))  # NumPy radix-sorts narrow integers.
    order = np.take_along_axis(order, np.argsort(small[order], axis=-1, kind="stable"), axis=-1)
    order = (order + np.arange(0, order.size, len(blocks)).reshape(*order.shape[:-1], 1)).ravel()
    ordered, case = scores.ravel()[order], is_case.ravel()[order]
    new_block = np.resize(np.diff(np.sort(blocks), prepend=-1) != 0, order.size)
    block_start, block_end = _runs(new_block)
    tie_start, tie_end = _runs(new_block | (ordered != np.roll(ordered, 1)))

    cases = np.concatenate([[0], np.cumsum(case)])
    cases_below = (cases[tie_start] + cases[tie_end]) / 2 - cases[block_start]
    controls_below = (tie_start + tie_end) / 2 - block_start - cases_below
    n_cases = cases[block_end] - cases[block_start]
    wins, pairs = np.empty((2, order.size))
    wins[order] = np.where(case, controls_below, n_cases - cases_below)
    pairs[order] = np.where(case, block_end - block_start - n_cases, n_cases)
    return wins.reshape(scores.shape), pairs.reshape(scores.shape)


def _runs(is_first: Array) -> tuple[Array, Array]:
    """Where each position's run starts, and where the next one does."""
    edges = np.append(np.flatnonzero(is_first), len(is_first))
    run = np.cumsum(is_first)
    return edges[run - 1], edges[run]
