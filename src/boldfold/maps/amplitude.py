"""ALFF and fALFF (Zang et al. 2007; Zou et al. 2008), as DPARSF defines them."""

import numpy as np

from boldfold.arrays import Array
from boldfold.errors import InputError
from boldfold.signal.cleaning import regress
from boldfold.signal.spectra import is_band_passed, spectrum


def amplitude_spectrum(series: Array) -> Array:
    """The complex ``(n_bins, n_locations)`` spectrum of detrended series; a unit sine gives 1."""
    return spectrum(regress(series)) * (2 / len(series))


def band_amplitudes(amplitudes: Array, bins: slice) -> Array:
    """ALFF and fALFF, ``(2, n_locations)``, from ``(n_bins, n_locations)`` amplitudes."""
    in_band, whole = amplitudes[bins].sum(axis=0), amplitudes[1:].sum(axis=0)
    return np.stack([in_band / (bins.stop - bins.start), in_band / np.where(whole > 0, whole, 1)])


def refuse_band_passed(series: Array, *, tr_seconds: float, band_hz: tuple[float, float]) -> None:
    """Raise if fALFF of ``(n_frames, n_locations)`` would compare the band with nothing."""
    if is_band_passed(series, tr_seconds=tr_seconds, band_hz=band_hz):
        raise InputError(
            f"The run has no power above {band_hz[1]:g} Hz: it is already band-passed, so its "
            "fALFF would mean nothing. Give the unfiltered run."
        )
