"""Work on a run in blocks that stay in the processor's cache, on as many threads as BLAS has."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")

BLOCK_FRAMES = 16
_BLOCK_VALUES = 2**18


def voxels_per_block(n_frames: int) -> int:
    """How many series make a block."""
    return max(_BLOCK_VALUES // n_frames, 256)


def for_blocks(function: Callable[[slice], T], n_items: int, block_size: int) -> list[T]:
    """Call `function` on consecutive slices. They never depend on the threads, nor do results."""
    blocks = [slice(start, start + block_size) for start in range(0, n_items, block_size)]
    n_threads = max((library["num_threads"] for library in _blas().info()), default=1)
    if n_threads == 1 or len(blocks) == 1:
        return [function(block) for block in blocks]
    with _blas().limit(limits=1), ThreadPoolExecutor(n_threads) as pool:
        return list(pool.map(function, blocks))


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
