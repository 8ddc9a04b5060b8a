import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import butter, lfilter, sosfiltfilt
from threadpoolctl import threadpool_limits

from boldfold.errors import InputError
from boldfold.maps.amplitude import amplitude_spectrum, band_amplitudes
from boldfold.signal import band_pass, fd_jenkinson, fd_power, friston24, regress, smooth
from boldfold.signal.cleaning import plan_cleaning
from boldfold.signal.smoothing import smooth_within
from boldfold.signal.spectra import band_bins, is_band_passed

TIMING = {"tr_seconds": 2.0, "band_hz": (0.01, 0.1)}
N_FRAMES = 230
ALL = np.ones(N_FRAMES, dtype=bool)
NO_CONFOUNDS = np.empty((N_FRAMES, 0))
SINE = np.sin(2 * np.pi * 0.05 * 2.0 * np.arange(N_FRAMES))[:, None]


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def censor(n_censored, seed=0):
    return np.random.default_rng(seed).permutation(N_FRAMES) >= n_censored


def assert_matches(found, expected, tolerance=1e-9):
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * np.abs(expected).max())


@pytest.mark.parametrize("index", range(6))
def test_band_pass_matches_dparsf(reference, index):
    case = reference(f"series{index}")
    found = band_pass(case["x"].astype(float), tr_seconds=case["tr"], band_hz=case["band"])
    assert_matches(found, case["ref_filtered"])


def test_band_pass_keeps_a_tone_in_the_band_and_removes_one_above():
    slow, fast = (np.sin(2 * np.pi * cycles * np.arange(128) / 128) for cycles in (10, 40))
    assert_matches(band_pass((7 + slow + fast)[:, None], **TIMING), slow[:, None])


def test_band_pass_keeps_float32_and_leaves_its_input_alone():
    series = noise(50, 3).astype(np.float32)
    before = series.copy()
    assert band_pass(series, **TIMING).dtype == np.float32
    np.testing.assert_array_equal(series, before)


@pytest.mark.parametrize(("tr_seconds", "band_hz"), [(0, (0.01, 0.1)), (2, (0.1, 0.01))])
def test_an_impossible_band_is_refused(tr_seconds, band_hz):
    with pytest.raises(InputError, match="repetition time"):
        band_pass(noise(50, 3), tr_seconds=tr_seconds, band_hz=band_hz)


def test_motion_measures_match_dparsf(reference):
    case = reference("volume_synth")
    centre_mm = (case["affine"] @ [*(np.array(case["mask"].shape) / 2 - 1), 1])[:3]
    assert_matches(fd_power(case["motion"]), case["ref_fd_power"])
    assert_matches(fd_jenkinson(case["motion"], centre_mm=centre_mm), case["ref_fd_jenkinson"])
    assert_matches(friston24(case["motion"]), case["ref_friston24"])


def test_jenkinson_fd_of_a_shift_is_its_length():
    assert fd_jenkinson(np.array([[0.0] * 6, [3, 0, 4, 0, 0, 0]])) == pytest.approx([0, 5])


def test_regression_matches_dparsf(reference):
    case = reference("volume_synth")
    series = case["bold"].reshape(-1, 117).T.astype(float)
    found = regress(series, case["ref_design"][:, 2:])
    assert_matches(found, case["ref_regressed"].reshape(-1, 117).T, 1e-6)


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.lists(st.floats(-9, 4), min_size=3, max_size=3), st.integers(0, 3))
def test_regression_ignores_the_scale_and_repetition_of_confounds(exponents, order):
    series, confounds = noise(40, 4), noise(40, 3, seed=1)
    design = np.hstack([np.vander(np.arange(40) / 40, order + 1), confounds])
    expected = series - design @ np.linalg.lstsq(design, series)[0]
    messy = np.hstack([confounds * 10 ** np.array(exponents), confounds, np.ones((40, 1))])
    assert_matches(regress(series, messy, detrend_order=order), expected)


@pytest.mark.parametrize("name", ["volume_real", "volume_synth"])
def test_smoothing_matches_spm(reference, name):
    case = reference(name)
    voxel_mm = np.linalg.norm(case["affine"][:3, :3], axis=0)
    found = smooth(case["bold"][..., 0].astype(float), voxel_mm=voxel_mm, fwhm_mm=case["fwhm"])
    assert_matches(found, case["ref_smooth_vol0"], 1e-6)


def test_smoothing_adds_the_variance_of_the_gaussian_and_the_triangle():
    point = np.zeros((31, 31, 31))
    point[15, 15, 15] = 1
    profile = smooth(point, voxel_mm=(2, 3, 4), fwhm_mm=9).sum(axis=(0, 2))
    assert profile @ (np.arange(31) - 15) ** 2 == pytest.approx(9 / (8 * np.log(2)) + 1 / 6)


@pytest.mark.parametrize("order", "CF")
def test_a_run_is_smoothed_as_each_of_its_frames_is(order):
    run, options = noise(5, 6, 7, 40).copy(order), {"voxel_mm": (2, 3, 4), "fwhm_mm": 6}
    run[2, 2, 2, 20] = np.nan
    expected = [smooth(np.nan_to_num(frame), **options) for frame in np.moveaxis(run, 3, 0)]
    with threadpool_limits(2):
        assert_matches(smooth(run, **options), np.stack(expected, axis=3))
    assert np.isnan(run[2, 2, 2, 20])


def test_smoothing_within_a_mask_does_not_darken_its_rim():
    mask = noise(6, 7, 8) > 0
    flat = np.full((mask.sum(), 2), 5.0)
    assert_matches(smooth_within(flat, mask, voxel_mm=(3, 3, 3), fwhm_mm=6), flat)


@pytest.mark.parametrize("kept", [ALL, censor(35)])
def test_filtering_does_not_bring_the_confounds_back(kept):
    series, confounds = noise(N_FRAMES, 50), noise(N_FRAMES, 26, seed=1)
    trend = np.vander(np.flatnonzero(kept), 2)
    detrended = confounds[kept] - trend @ np.linalg.lstsq(trend, confounds[kept])[0]

    def largest_correlation(**options):
        filtered = plan_cleaning(series, confounds, kept, **TIMING, **options).filtered(series)
        return np.abs(np.corrcoef(filtered.T, detrended.T)[:50, 50:]).max()

    assert largest_correlation() < 1e-9
    assert largest_correlation(filter_confounds=False) > 0.1


@pytest.mark.parametrize("band_hz", [(0.01, 0.1), (0, 0.1), (0.02, 0)])
def test_without_confounds_cleaning_is_detrending_and_the_band_pass(band_hz):
    series, timing = noise(N_FRAMES, 5), {"tr_seconds": 2, "band_hz": band_hz}
    expected = band_pass(regress(series), **timing)
    found = plan_cleaning(series, NO_CONFOUNDS, ALL, **timing).filtered(series)
    assert_matches(found, expected - expected.mean(axis=0))


def test_the_cleaned_series_has_no_power_outside_the_band():
    series, confounds = noise(256, 5), noise(256, 26, seed=1)
    filtered = plan_cleaning(series, confounds, np.ones(256, bool), **TIMING).filtered(series)
    assert_matches(band_pass(filtered, **TIMING), filtered)


def test_a_series_made_of_confounds_and_trend_vanishes():
    confounds = noise(N_FRAMES, 26)
    series = confounds @ noise(26, 4, seed=1) + np.arange(N_FRAMES)[:, None]
    cleaner = plan_cleaning(noise(N_FRAMES, 9, seed=2), confounds, censor(35), **TIMING)
    assert np.abs(cleaner.filtered(series)).max() < 1e-9
    assert np.abs(cleaner.unfiltered(series)).max() < 1e-9


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("series", "tolerance"),
    [
        (noise(N_FRAMES, 300), 0.02),
        (lfilter([1], [1, -0.9], noise(N_FRAMES, 300), axis=0), 0.02),
        (SINE, 0.03),
    ],
    ids=["white", "slow", "sine"],
)
def test_censoring_keeps_the_scale_of_alff(series, tolerance, seed):
    def mean_alff(kept):
        cleaned = plan_cleaning(series, NO_CONFOUNDS, kept, **TIMING).unfiltered(series)
        bins = band_bins(N_FRAMES, **TIMING)
        return band_amplitudes(np.abs(amplitude_spectrum(cleaned)), bins)[0].mean()

    assert mean_alff(censor(35, seed)) == pytest.approx(mean_alff(ALL), rel=tolerance)


def test_a_short_run_keeps_half_of_its_band():
    series, kept = noise(60, 100), np.ones(60, dtype=bool)
    cleaner = plan_cleaning(series, noise(60, 26, seed=1), kept, **TIMING)
    assert cleaner.n_unprojected > 0
    assert np.linalg.matrix_rank(cleaner.filtered(series), tol=0.5) >= 10


def test_too_few_degrees_of_freedom_are_refused():
    with pytest.raises(InputError, match=r"30 usable frames and 28 regressors .* degrees of"):
        plan_cleaning(noise(N_FRAMES, 3), noise(N_FRAMES, 26), censor(200), **TIMING)


def test_filtered_series_are_told_from_slow_or_narrow_ones():
    white = noise(N_FRAMES, 40)
    butterworth = butter(2, (0.01, 0.1), "bandpass", fs=0.5, output="sos")
    assert is_band_passed(band_pass(white, **TIMING), **TIMING)
    assert is_band_passed(sosfiltfilt(butterworth, white, axis=0), **TIMING)
    assert not is_band_passed(lfilter([1], [1, -0.95], white, axis=0), **TIMING)
    assert not is_band_passed(SINE, **TIMING)


@pytest.mark.parametrize(("prefix", "expected"), [("sfnwmrda", True), ("snwmrda", False)])
def test_athenas_filtered_series_are_told_from_its_unfiltered(unpack, prefix, expected):
    paths = sorted(unpack("adhd200-peking").glob(f"adhd200/Peking_1/*/{prefix}*.1D"))[:10]
    runs = [np.loadtxt(path, skiprows=1, usecols=range(2, 118)) for path in paths]
    assert [is_band_passed(run, **TIMING) for run in runs] == [expected] * 10


@pytest.mark.parametrize("dtype", ["u1", ">i2", "f2"])
def test_narrow_types_are_cleaned_at_full_precision(dtype):
    series = np.random.default_rng(0).integers(0, 200, (60, 5))
    assert_matches(regress(series.astype(dtype)), regress(1.0 * series))
    assert_matches(band_pass(series.astype(dtype), **TIMING), band_pass(1.0 * series, **TIMING))


def test_a_confound_with_a_gap_is_refused_rather_than_skipped():
    confounds = noise(60, 3)
    confounds[0, 2] = np.nan
    with pytest.raises(InputError, match="Confound 2 has no finite value at frame 0"):
        regress(noise(60, 4), confounds)


def test_transposed_confounds_are_refused():
    with pytest.raises(InputError, match="each of the 60 frames"):
        regress(noise(60, 4), noise(3, 60))


def test_a_4d_array_is_not_filtered_along_its_first_axis():
    with pytest.raises(InputError, match="n_frames, n_locations"):
        band_pass(noise(40, 4, 4, 60), **TIMING)


@pytest.mark.parametrize("band_hz", [0.1, (None, 0.1), (0.01, np.nan), (-0.001, 0.1)])
def test_a_malformed_band_is_refused(band_hz):
    with pytest.raises(InputError, match="The band is"):
        band_pass(SINE, tr_seconds=2, band_hz=band_hz)


def test_a_missing_repetition_time_is_refused():
    with pytest.raises(InputError, match="The repetition time is None"):
        band_pass(SINE, tr_seconds=None, band_hz=(0.01, 0.1))


@pytest.mark.parametrize("function", [fd_power, fd_jenkinson, friston24])
def test_transposed_motion_is_refused(function):
    with pytest.raises(InputError, match="n_frames, 6"):
        function(noise(6, 50))


@pytest.mark.parametrize(("voxel_mm", "fwhm_mm"), [((-3, 3, 3), 4), (3, 4), ((3, 3, 3), -1)])
def test_smoothing_refuses_impossible_sizes(voxel_mm, fwhm_mm):
    with pytest.raises(InputError, match="Cannot smooth"):
        smooth(noise(4, 4, 4), voxel_mm=voxel_mm, fwhm_mm=fwhm_mm)
