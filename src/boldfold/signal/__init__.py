"""Cleaning of series: confounds, motion, regression, band-pass, smoothing and GPDF."""

from typing import TYPE_CHECKING

from boldfold.lazy import exports
from boldfold.signal.cleaning import regress
from boldfold.signal.motion import fd_jenkinson, fd_power, friston24
from boldfold.signal.smoothing import smooth
from boldfold.signal.spectra import band_pass

if TYPE_CHECKING:
    from boldfold.signal.nonlocal_means import gpdf

__all__ = ["band_pass", "fd_jenkinson", "fd_power", "friston24", "gpdf", "regress", "smooth"]
__getattr__ = exports(__name__, {"gpdf": "nonlocal_means"})
