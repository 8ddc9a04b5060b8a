"""A run's confounds, under the column names of fMRIPrep."""

import numpy as np

from boldfold.arrays import Array
from boldfold.signal.motion import fd_power

HIGH_PASS_SECONDS = 128.0
MAX_UNSTEADY_FRAMES = 10
UNSTEADY_DEVIATIONS = 3.5
_SD_PER_IQR, _SD_PER_MAD = 1 / 1.349, 1.4826
_MOTION = ("trans_x", "trans_y", "trans_z", "rot_x", "rot_y", "rot_z")


def count_unsteady_frames(frames: Array) -> int:
    """How many leading frames of ``(x, y, z, n_frames)`` are brighter than the steady state."""
    means = frames[..., :50].mean(axis=(0, 1, 2), dtype=np.float64)
    level = np.median(means)
    spread = max(_SD_PER_MAD * np.median(np.abs(means - level)), 1e-3 * abs(level))
    is_bright = means[:MAX_UNSTEADY_FRAMES] > level + UNSTEADY_DEVIATIONS * spread
    return int(np.cumprod(is_bright).sum())


def confound_columns(
    series: Array, motion: Array, tissues: dict[str, Array], *, n_unsteady: int, tr_seconds: float
) -> dict[str, Array]:
    """The confounds table, as ``(n_frames,)`` columns. A difference is NaN in the first row.

    Parameters
    ----------
    series : (n_frames, n_voxels) array
        The brain's voxels.
    motion : (n_frames, 6) array
    tissues
        For each mean signal beside the global one, its name and its columns of ``series``.
    """
    signals = {"global_signal": series.mean(axis=1, dtype=np.float64)}
    signals |= {
        name: series[:, voxels].mean(axis=1, dtype=np.float64)
        for name, voxels in tissues.items()
        if len(voxels)
    }
    columns = {}
    for name, values in (signals | dict(zip(_MOTION, motion.T, strict=True))).items():
        change = np.diff(values, prepend=np.nan)
        columns[name], columns[f"{name}_derivative1"] = values, change
        columns[f"{name}_power2"], columns[f"{name}_derivative1_power2"] = values**2, change**2
    columns["framewise_displacement"] = np.append(np.nan, fd_power(motion)[1:])
    columns |= _dvars(series, n_unsteady)
    n_steady = len(series) - n_unsteady
    for index in range(int(2 * n_steady * tr_seconds / HIGH_PASS_SECONDS)):
        wave = np.cos(np.pi * (index + 1) * (np.arange(n_steady) + 0.5) / n_steady)
        columns[f"cosine{index:02}"] = np.pad(wave * np.sqrt(2 / n_steady), (n_unsteady, 0))
    for index in range(n_unsteady):
        columns[f"non_steady_state_outlier{index:02}"] = (np.arange(len(series)) == index) * 1.0
    return columns


def _dvars(series: Array, n_unsteady: int) -> dict[str, Array]:
    """DVARS at a median of 1,000, and over what stationary noise would give (Nichols 2017)."""
    change = np.append([np.nan], np.sqrt(np.mean(np.diff(series, axis=0) ** 2, axis=1)))
    centred = series[n_unsteady:] - series[n_unsteady:].mean(axis=0)
    power = np.maximum(np.einsum("tv,tv->v", centred, centred), 1e-12)
    lag_one = np.einsum("tv,tv->v", centred[1:], centred[:-1]) / power
    low, high = np.percentile(centred, [25, 75], axis=0)
    expected = np.mean(_SD_PER_IQR * (high - low) * np.sqrt(2 * (1 - lag_one)))
    return {
        "dvars": change * 1000 / np.median(series[n_unsteady:].mean(axis=0)),
        "std_dvars": change / max(expected, 1e-12),
    }
