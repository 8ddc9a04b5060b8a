from dataclasses import replace

import numpy as np
import pytest

from boldfold.simulate.tensors import plant_networks


def test_maps_and_time_courses_are_as_correlated_as_asked():
    truth = plant_networks(1, 3000, 2, correlation=0.4, noise=0)
    courses = truth.series(0, 1500) @ np.linalg.pinv(truth.spatial).T
    assert np.corrcoef(truth.spatial.T)[0, 1] == pytest.approx(0.4, abs=0.05)
    assert np.corrcoef(courses.T)[0, 1] == pytest.approx(0.4, abs=0.05)


def test_the_noise_is_as_strong_as_asked():
    truth = plant_networks(20, 100, 5, noise=2)
    clean = replace(truth, noise=0).tensor(500)
    ratio = np.linalg.norm(truth.tensor(500) - clean) / np.linalg.norm(clean)
    assert ratio == pytest.approx(2, rel=0.05)


def test_participants_share_time_courses_in_the_tensor_alone():
    truth = plant_networks(4, 50, 3, noise=0)
    assert np.linalg.matrix_rank(np.hstack(truth.tensor(30))) == 3
    assert np.linalg.matrix_rank(np.hstack(truth.cohort(30))) == 12
