import numpy as np
import pytest
from nilearn.connectome import sym_matrix_to_vec
from scipy import linalg
from sklearn.covariance import LedoitWolf

from boldfold.models.connectivity import TangentFeatures, covariance
from boldfold.models.spectrum import log_power
from boldfold.models.voxels import MapFeatures


@pytest.fixture
def runs():
    rng = np.random.default_rng(0)
    mixing = rng.normal(size=(6, 6)) + 3 * np.eye(6)
    return [rng.normal(size=(80, 6)) @ mixing for _ in range(12)]


def test_tangent_vectors_follow_their_definition(runs):
    matrices = [LedoitWolf().fit(run / np.sqrt(run.var(0).mean())).covariance_ for run in runs]
    whitening = linalg.expm(-np.mean([linalg.logm(each) for each in matrices[:8]], axis=0) / 2)
    tangents = np.array([linalg.logm(whitening @ each @ whitening) for each in matrices])
    inputs = [covariance([run]) for run in runs]
    features = TangentFeatures().transform(TangentFeatures().fit(inputs[:8]), inputs)
    np.testing.assert_allclose(features, np.sqrt(2) * sym_matrix_to_vec(tangents), atol=1e-4)


def test_a_missing_region_of_an_average_person_is_filled_in_as_average(runs):
    average = covariance(runs)
    lacking = average["covariance"].copy()
    lacking[2], lacking[:, 2] = np.nan, np.nan
    features = TangentFeatures().transform(
        TangentFeatures().fit([average]), [{"covariance": lacking}]
    )
    np.testing.assert_allclose(features, 0, atol=1e-4)


@pytest.mark.parametrize("tr_seconds", [2.0, None])
def test_log_power_follows_relative_amplitude_and_skips_missing_regions(tr_seconds):
    run = np.random.default_rng(1).normal(size=(100, 1)) * [1, np.e, np.nan]
    np.testing.assert_allclose(log_power(1000 * run, tr_seconds), [-1, 1, np.nan], atol=1e-6)


def test_each_map_gets_the_same_variance_whatever_its_units():
    rng = np.random.default_rng(2)
    inputs = [{"reho": rng.normal(size=50), "gm": 7 + rng.normal(size=50) / 100} for _ in range(30)]
    maps = MapFeatures(("reho", "gm"))
    variances = maps.transform(maps.fit(inputs), inputs).var(axis=0).reshape(2, 50)
    np.testing.assert_allclose(variances.mean(axis=1), 1, atol=1e-3)
