import numpy as np
import pytest
import torch
from scipy.stats import beta

from boldfold.errors import InputError
from boldfold.signal import gpdf, nonlocal_means
from boldfold.signal.nonlocal_means import fit_kernel, sample_densities

SAMPLE_R = np.linspace(-1, 1, 2001)


def planted(n_frames=80, n_locations=240):
    """Return a noisy run of four networks, and the run without its noise."""
    random = np.random.default_rng(0)
    clean = random.standard_normal((n_frames, 4))[:, np.arange(n_locations) % 4]
    return clean + random.standard_normal(clean.shape), clean - clean.mean(axis=0)


def with_the_whole_matrix(series):
    correlations = np.corrcoef(series.T)
    histogram, _ = np.histogram(correlations[correlations < 1 - 1e-6], 2001, (-1.0005, 1.0005))
    kernel = fit_kernel(histogram, n_frames=len(series), alpha=1e-3)
    weights = np.interp(correlations, SAMPLE_R, kernel)
    np.fill_diagonal(weights, 0)
    np.fill_diagonal(weights, weights.max(axis=1))
    filtered = series @ (weights / weights.sum(axis=1, keepdims=True)).T
    return filtered - filtered.mean(axis=0)


@pytest.mark.parametrize("name", ["gpdf0", "gpdf1"])
def test_the_filter_matches_the_original_tool(reference, name):
    data = reference(name)
    expected = data["ref_filtered"].T
    np.testing.assert_allclose(gpdf(data["x"].T), expected, atol=1e-3 * np.nanmax(abs(expected)))


def test_the_densities_match_the_original_tool(reference):
    data = reference("gpdf1")
    np.testing.assert_allclose(
        sample_densities(235)[:, 150], data["ref_density_rho05"].ravel(), atol=1e-12
    )


@pytest.mark.parametrize("n_frames", [10, 1200])
def test_unrelated_series_have_the_beta_distribution_of_the_textbooks(n_frames):
    expected = beta(n_frames / 2 - 1, n_frames / 2 - 1, loc=-1, scale=2).pdf(SAMPLE_R)
    np.testing.assert_allclose(sample_densities(n_frames)[:, 100], expected / 1000, atol=1e-9)


def test_uneven_tiles_give_what_the_whole_matrix_gives(monkeypatch):
    monkeypatch.setattr(nonlocal_means, "_CPU_TILE", 70)
    series = planted(n_locations=239)[0] * np.linspace(1, 5, 239) + 100
    series[:, 200] = series[:, 3]  # a duplicate stays out of the histogram
    np.testing.assert_allclose(gpdf(series, device="cpu"), with_the_whole_matrix(series), atol=1e-3)


def test_a_subset_of_a_large_run_gives_nearly_the_same_kernel(monkeypatch):
    series = planted()[0]
    whole = gpdf(series)
    monkeypatch.setattr(nonlocal_means, "_MAX_HISTOGRAM_LOCATIONS", 200)
    assert 0 < np.abs(gpdf(series) - whole).mean() < 0.02


def test_noise_falls_and_networks_stay_apart():
    series, clean = planted()
    assert np.std(gpdf(series) - clean) < 0.25 * np.std(series - clean)


def test_a_location_unlike_all_others_is_left_unfiltered():
    series = planted()[0][:, :-1]
    unlike = -np.linalg.pinv(planted()[1][:, :4]).sum(axis=0)  # against every network
    series = np.column_stack([planted()[1][:, :-1] + 0.2 * series, unlike])
    np.testing.assert_allclose(gpdf(series)[:, -1], unlike - unlike.mean(), atol=1e-6)


def test_locations_without_data_are_nan_and_harm_no_other():
    series = planted()[0]
    damaged = np.column_stack([series, np.full(80, 7.0), series[:, 0]])
    damaged[5, -1] = np.nan
    before = damaged.copy()
    filtered = gpdf(damaged)
    assert np.isnan(filtered[:, -2:]).all()
    np.testing.assert_allclose(filtered[:, :-2], gpdf(series), atol=1e-6)
    np.testing.assert_array_equal(damaged, before)


def test_pure_noise_gives_finite_values():
    assert np.isfinite(gpdf(np.random.default_rng(1).standard_normal((50, 200)))).all()


def test_a_run_that_is_one_global_signal_is_refused():
    series = planted()[0]
    with pytest.raises(InputError, match="global signal"):
        gpdf(series + 10 * np.random.default_rng(1).standard_normal((80, 1)))


@pytest.mark.parametrize(
    ("series", "alpha", "cause"),
    [(np.ones((5, 9)), 1e-3, "10 frames"), (np.ones((20, 9)), 1e-3, "vary"), ([[0]], 0, "alpha")],
)
def test_unusable_input_is_refused(series, alpha, cause):
    with pytest.raises(InputError, match=cause):
        gpdf(series, alpha=alpha)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
def test_cuda_matches_the_cpu():
    series = planted(n_locations=9000)[0]
    np.testing.assert_allclose(gpdf(series, device="cuda"), gpdf(series, device="cpu"), atol=1e-3)
