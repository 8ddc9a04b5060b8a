import nibabel as nib
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.transform import Rotation

from benchmarks.preprocess import RAW_BOLD, planted_motion_errors
from boldfold.errors import InputError
from boldfold.preprocess import Motion, realign
from boldfold.preprocess.normalise import template
from boldfold.preprocess.splines import sample_spline, spline_coefficients
from boldfold.preprocess.volumes import Volume, about
from boldfold.spaces import Grid


@pytest.fixture(scope="module")
def frame():
    return template("t1").coarsened(4)


@pytest.mark.usefixtures("shared")
def test_motion_planted_in_a_real_volume_is_recovered():
    run = nib.load(RAW_BOLD)
    real = Volume(np.asarray(run.dataobj[..., 0], np.float32), Grid.of(run))
    mm, degrees = planted_motion_errors(real, [0.1, 1, 3, 8], noise=0.02)
    assert mm < 0.05
    assert degrees < 0.05


def test_shifts_are_in_world_millimetres_however_the_frames_are_stored(frame):
    frames = np.stack([frame.values, frame.values, np.roll(frame.values, 1, axis=0)], axis=-1)
    image = nib.Nifti1Image(frames, frame.grid.affine).as_reoriented([[2, -1], [0, 1], [1, -1]])
    found = realign(np.asarray(image.dataobj), image.affine).parameters
    np.testing.assert_allclose(found[2], [4, 0, 0, 0, 0, 0], atol=0.02)


def test_a_change_of_brightness_is_not_motion(frame):
    frames = frame.values[..., None] * np.float32([1.5, 1, 1, 0.9])
    assert np.abs(realign(frames, frame.grid.affine).parameters).max() < 1e-3


def test_a_blank_frame_is_named(frame):
    frames = frame.values[..., None] * np.float32([1, 1, 0, 1, 1])
    with pytest.raises(InputError, match="frame 3 of 5 is blank"):
        realign(frames, frame.grid.affine)


def test_a_torn_frame_shows_as_motion_and_does_not_derail_the_next(frame):
    frames = np.repeat(frame.values[..., None], 5, axis=-1)
    frames[:, :, ::2, 2] = np.roll(frame.values, 5, axis=1)[:, :, ::2]
    sizes = np.abs(realign(frames, frame.grid.affine).parameters).max(axis=1)
    assert sizes[2] > 2
    assert np.delete(sizes, 2).max() < 0.01


@pytest.mark.parametrize(("shape", "cause"), [((20, 20, 3, 5), "thin"), ((9, 9, 9, 5), "blank")])
def test_frames_that_show_no_position_are_refused(shape, cause):
    with pytest.raises(InputError, match=cause):
        realign(np.zeros(shape, np.float32), np.eye(4))


def test_a_turn_about_the_head_is_no_shift_wherever_the_origin_lies():
    centre = np.array([100.0, -200, 300])
    turn = about(Rotation.from_euler("y", 0.1).as_matrix(), centre, centre)
    parameters = Motion(turn[None], centre).parameters
    np.testing.assert_allclose(parameters, [[0, 0, 0, 0, 0.1, 0]], atol=1e-12)


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.tuples(*[st.integers(3, 9)] * 3), st.integers(0, 1000))
def test_spline_samples_are_those_of_scipy(shape, seed):
    random = np.random.default_rng(seed)
    values, last = random.random(shape, dtype=np.float32), np.array(shape) - 1
    points = np.vstack([random.uniform(-1, last + 1, (50, 3)), [0, 0, 0], last])
    found, depths = sample_spline(spline_coefficients(values), np.eye(4), points)
    expected = ndimage.map_coordinates(values, points.clip(0, last).T, order=3, mode="mirror")
    np.testing.assert_allclose(found, expected, atol=1e-5)
    np.testing.assert_allclose(depths, np.minimum(points, last - points).min(axis=1), atol=1e-6)
