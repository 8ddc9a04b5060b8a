"""The check of a series where it enters a public function."""

import numpy as np
from numpy.typing import ArrayLike

from boldfold.arrays import Array
from boldfold.errors import InputError


def as_series(series: ArrayLike, *, allow_vector: bool = False) -> Array:
    """Return ``(n_frames, n_locations)`` real numbers as float32 if they are so, else as float64.

    With `allow_vector`, the ``(n_frames,)`` series of one location passes too.
    """
    values = np.asarray(series)
    is_shaped = values.ndim == 2 or (allow_vector and values.ndim == 1)
    if not is_shaped or len(values) < 2 or not values.size or values.dtype.kind not in "fiu":
        raise InputError(
            f"Found {values.dtype} values of shape {values.shape}. Give each series as real "
            "numbers of shape (n_frames, n_locations), with at least 2 frames."
        )
    return values if values.dtype == np.float32 else values.astype(np.float64, copy=False)
