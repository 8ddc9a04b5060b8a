import numpy as np
import pytest

from boldfold.preprocess.confounds import confound_columns, count_unsteady_frames


def noise(*shape):
    return 500 + 5 * np.random.default_rng(0).standard_normal(shape, dtype=np.float32)


def columns(series, n_unsteady=0, **tissues):
    motion = np.zeros((len(series), 6))
    motion[10:, [0, 3]] = 0.2, 0.01
    return confound_columns(series, motion, tissues, n_unsteady=n_unsteady, tr_seconds=2)


@pytest.mark.parametrize(("gains", "count"), [([], 0), ([1.3, 1.1, 1.02], 3), ([1, 1, 1.3], 0)])
def test_only_bright_frames_at_the_very_start_are_unsteady(gains, count):
    frames = noise(8, 8, 8, 40)
    frames[..., : len(gains)] *= gains
    assert count_unsteady_frames(frames) == count


def test_dvars_of_white_noise_has_its_closed_form():
    table = columns(noise(200, 500))
    assert np.nanmean(table["dvars"]) == pytest.approx(10 * np.sqrt(2), rel=0.02)
    assert np.nanmean(table["std_dvars"]) == pytest.approx(1, abs=0.03)


def test_displacement_belongs_to_the_frame_after_the_move():
    fd = columns(noise(20, 5))["framewise_displacement"]
    np.testing.assert_allclose(fd, [np.nan] + [0] * 9 + [0.7] + [0] * 9)


def test_cosines_are_orthonormal_over_the_steady_frames():
    table = columns(noise(132, 5), n_unsteady=2)
    cosines = np.array([values for name, values in table.items() if name.startswith("cosine")])
    np.testing.assert_allclose(cosines @ cosines.T, np.eye(4), atol=1e-12)
    assert not cosines[:, :2].any()
    assert table["non_steady_state_outlier01"].argmax() == 1


def test_a_tissue_without_voxels_has_no_column():
    series = noise(20, 5)
    table = columns(series, csf=np.array([], int), white_matter=np.array([1, 3]))
    assert "csf" not in table
    np.testing.assert_allclose(table["white_matter"], (series[:, 1] + series[:, 3]) / 2)
