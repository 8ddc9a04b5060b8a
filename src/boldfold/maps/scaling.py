"""Scalings of one participant's map. NaN marks voxels outside the mask, and stays."""

import numpy as np

from boldfold.arrays import Array

_LARGEST_R = 1 - 1e-7


def m_scale(values: Array) -> Array:
    """Divide by the mean over the mask: DPARSF's m maps.

    >>> m_scale(np.array([1.0, 3.0, np.nan]))
    array([0.5, 1.5, nan])
    """
    return values / np.nanmean(values)


def z_scale(values: Array) -> Array:
    """Subtract the mean over the mask and divide by the standard deviation: DPARSF's z maps."""
    return (values - np.nanmean(values)) / np.nanstd(values, ddof=1)


def fisher_z(correlations: Array) -> Array:
    """Fisher's transform, finite even at r = ±1: DPARSF's zVMHC."""
    return np.arctanh(np.clip(correlations, -_LARGEST_R, _LARGEST_R))
