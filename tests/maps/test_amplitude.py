"""ALFF, fALFF and the filter against their definitions, with a plain Fourier transform."""

import nibabel
import numpy as np
from scipy.signal import detrend

from boldfold.maps import alff, falff
from boldfold.signal import band_pass

SERIES = np.random.default_rng(0).normal(size=(100, 8)).cumsum(axis=0)
FREQUENCIES = np.fft.rfftfreq(128, 2.0)
IN_BAND = (FREQUENCIES >= 0.01) & (FREQUENCIES <= 0.1)


def test_alff_and_falff_are_amplitudes_of_the_padded_spectrum():
    amplitudes = 2 * np.abs(np.fft.rfft(detrend(SERIES, axis=0), 128, axis=0)) / 100
    bold = nibabel.Nifti1Image(SERIES.T.reshape(2, 2, 2, 100), np.eye(4))
    mask = nibabel.Nifti1Image(np.ones((2, 2, 2), np.uint8), np.eye(4))
    found = [each(bold, mask, tr_seconds=2.0).get_fdata().ravel() for each in (alff, falff)]
    share = amplitudes[IN_BAND].sum(axis=0) / amplitudes[1:].sum(axis=0)
    np.testing.assert_allclose(found, [amplitudes[IN_BAND].mean(axis=0), share], rtol=1e-4)


def test_the_filter_keeps_exactly_the_bins_of_the_band():
    spectrum = np.fft.rfft(SERIES - SERIES.mean(axis=0), 128, axis=0)
    expected = np.fft.irfft(spectrum * IN_BAND[:, None], axis=0)[:100]
    filtered = band_pass(SERIES, tr_seconds=2.0, band_hz=(0.01, 0.1))
    np.testing.assert_allclose(filtered, expected, atol=1e-9)
