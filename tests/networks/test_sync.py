import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.linalg import orthogonal_procrustes, polar

from boldfold.errors import InputError
from boldfold.networks import brainsync, group_brainsync, normalise, prepare
from boldfold.networks.sync import as_normalised, rotation


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


@pytest.fixture
def golden(reference):
    golden = reference("brainsync")
    return golden | {"runs": golden["x"].astype(float).transpose(2, 0, 1)}


def test_normalise_agrees_with_the_original(golden):
    assert_allclose(normalise(golden["runs"][1]), golden["ref_normalised_subject1"], atol=1e-12)


def test_brainsync_agrees_with_the_original(golden):
    synced = np.stack([brainsync(golden["runs"][0], run) for run in golden["runs"]], axis=2)
    assert_allclose(synced, golden["ref_synced"], atol=1e-6 * golden["ref_synced"].max())


def test_group_brainsync_agrees_with_the_original_from_its_start(golden):
    turns = golden["group_init"].transpose(2, 0, 1)
    start = (turns @ np.array([normalise(run) for run in golden["runs"]])).mean(axis=0)
    expected = golden["ref_group_atlas"]
    atlas = group_brainsync(golden["runs"], start=start)
    assert_allclose(atlas, expected, rtol=0, atol=1e-9 * np.abs(expected).max())


def test_group_brainsync_reaches_the_original_cost_from_its_own_start(golden):
    atlas = group_brainsync(golden["runs"])
    runs = [normalise(run).T for run in golden["runs"]]
    residuals = [run @ orthogonal_procrustes(run, atlas.T)[0] - atlas.T for run in runs]
    assert np.square(residuals).sum() == pytest.approx(golden["ref_group_cost"], rel=5e-3)


@pytest.mark.parametrize("shape", [(20, 90), (90, 20)])
def test_brainsync_agrees_with_scipy(shape):
    first, second = normalise(noise(*shape)), normalise(noise(*shape, seed=1))
    expected = (second.T @ orthogonal_procrustes(second.T, first.T)[0]).T
    assert_allclose(brainsync(first, 1000 * second + 5), expected, atol=1e-10)


def test_brainsync_undoes_a_shuffle_of_frames():
    run = noise(20, 90)
    assert_allclose(brainsync(run, run[::-1]), normalise(run), atol=1e-10)


def test_brainsync_keeps_the_correlations_of_a_shorter_run():
    run = noise(12, 90, seed=1)
    synced = brainsync(noise(20, 90), run)
    assert_allclose(synced.T @ synced, np.corrcoef(run.T), atol=1e-10)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("value", [np.nan, np.inf, 0.0, 1234.567])
def test_an_empty_or_constant_location_becomes_zero_and_harms_no_other(value, dtype):
    run = noise(37, 5).astype(dtype)
    spoilt = run.copy()
    spoilt[:, 2] = value
    assert_allclose(normalise(spoilt), normalise(run) * [1, 1, 0, 1, 1], atol=1e-6)


def test_normalise_leaves_its_input_unchanged():
    run = noise(10, 4)
    normalise(run)
    assert np.array_equal(run, noise(10, 4))


def test_prepared_series_are_not_copied_again():
    prepared = prepare([noise(50, 8)])
    assert as_normalised(prepared) is prepared


def test_series_of_unit_norm_are_still_centred():
    run = np.abs(noise(50, 8)).astype(np.float32)
    assert_allclose(as_normalised(run / np.linalg.norm(run, axis=0)), normalise(run), atol=1e-6)


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.lists(st.integers(3, 40), min_size=1, max_size=3), st.integers(2, 30))
def test_prepare_averages_the_correlations_of_runs_by_their_lengths(lengths, n_locations):
    runs = [1000**i * noise(n, n_locations, seed=i) + i for i, n in enumerate(lengths)]
    prepared = prepare(runs)
    expected = np.average([np.corrcoef(run.T) for run in runs], axis=0, weights=lengths)
    assert len(prepared) <= n_locations + 1
    assert_allclose(prepared.T @ prepared, expected, atol=1e-5)


def test_prepare_shortens_filtered_runs_and_keeps_their_correlations():
    lengths = [60, 100]
    runs = [noise(n, 20, seed=n) @ noise(20, 500, seed=n + 1) for n in lengths]
    prepared = prepare([run.astype(np.float32) for run in runs])
    expected = np.average([np.corrcoef(run.T) for run in runs], axis=0, weights=lengths)
    assert len(prepared) == 42
    assert_allclose(prepared.T @ prepared, expected, atol=1e-5)


@pytest.mark.parametrize("shape", [(8, 8), (8, 20), (20, 8)])
def test_the_rotation_is_the_polar_factor(shape):
    assert_allclose(rotation(noise(*shape)), polar(noise(*shape))[0], atol=1e-9)


def test_the_rotation_of_a_singular_product_is_stable():
    cross = noise(20, 5) @ noise(5, 20, seed=1)
    assert_allclose(rotation(cross + 1e-7 * noise(20, 20, seed=2)), rotation(cross), atol=1e-5)


@pytest.mark.parametrize("bad", [np.ones(5), np.ones((1, 5)), np.full((3, 5), "a"), noise(9, 4)])
def test_a_malformed_series_is_refused(bad):
    with pytest.raises(InputError, match="n_frames, n_locations"):
        brainsync(noise(9, 5), bad)
