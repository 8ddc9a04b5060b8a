"""Cubic B-spline interpolation: the inner loop of realignment and of resampling a run."""

import numpy as np
from scipy import ndimage

from boldfold.arrays import Array
from boldfold.errors import require_extra

require_extra("raw", "Resampling a run", "numba")
import numba  # noqa: E402


def spline_coefficients(values: Array) -> Array:
    """Prepare a volume for `sample_spline`; the result has a mirrored border of two voxels."""
    filtered = ndimage.spline_filter(values, order=3, output=np.float32, mode="mirror")
    return np.ascontiguousarray(np.pad(filtered, 2, mode="reflect"))


@numba.njit(inline="always", fastmath=True)
def _taps(position: float, size: int) -> tuple[int, tuple[float, float, float, float]]:
    """The first padded index of the four that surround ``position``, and their weights."""
    position = min(max(position, 0.0), size - 5.0)
    cell = int(position)
    after = position - cell
    before = 1.0 - after
    return cell + 1, (
        before**3 / 6,
        2 / 3 - after**2 * (1 - after / 2),
        2 / 3 - before**2 * (1 - before / 2),
        after**3 / 6,
    )


@numba.njit(cache=True, fastmath=True)
def sample_spline(coefficients: Array, matrix: Array, points: Array) -> tuple[Array, Array]:
    """Interpolate a volume where the 4 x 4 ``matrix`` sends ``points`` (n_points, 3).

    Returns the values, and each position's depth in voxels from the outermost voxel centres.
    At a negative depth, outside the volume, the value is that of the nearest face.
    """
    values = np.empty(len(points), np.float32)
    depths = np.empty(len(points), np.float32)
    n_x, n_y, n_z = coefficients.shape
    for n in range(len(points)):
        a, b, c = points[n, 0], points[n, 1], points[n, 2]
        x = matrix[0, 0] * a + matrix[0, 1] * b + matrix[0, 2] * c + matrix[0, 3]
        y = matrix[1, 0] * a + matrix[1, 1] * b + matrix[1, 2] * c + matrix[1, 3]
        z = matrix[2, 0] * a + matrix[2, 1] * b + matrix[2, 2] * c + matrix[2, 3]
        depths[n] = min(x, y, z, n_x - 5 - x, n_y - 5 - y, n_z - 5 - z)
        i, along_x = _taps(x, n_x)
        j, along_y = _taps(y, n_y)
        k, along_z = _taps(z, n_z)
        total = 0.0
        for di in range(4):
            for dj in range(4):
                row = 0.0
                for dk in range(4):  # unsigned indices spare numba's test for negative ones
                    at = np.uint64(i + di), np.uint64(j + dj), np.uint64(k + dk)
                    row += along_z[dk] * coefficients[at]
                total += along_x[di] * along_y[dj] * row
        values[n] = total
    return values, depths
