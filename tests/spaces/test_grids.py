import nibabel as nib
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import map_coordinates
from scipy.spatial.transform import Rotation

from boldfold.spaces import (
    FUNCTIONAL_CROP,
    MNI_1P5MM,
    MNI_3MM,
    MNI_6MM,
    STRUCTURAL_CROP,
    Grid,
    brain_mask,
    load_template,
    pool,
    to_grid,
)

GRID = Grid((7, 8, 9), nib.affines.from_matvec(np.diag([-2.0, 2, 3]), [6, -7, -12]))
VOLUME = np.random.default_rng(0).standard_normal(GRID.shape)
orientations = st.tuples(st.permutations(range(3)), st.tuples(*[st.sampled_from([1, -1])] * 3))


def reoriented(image, orientation):
    return image.as_reoriented(np.column_stack(orientation))


def upright(voxel_mm, shift_mm):
    return Grid((5, 6, 5), nib.affines.from_matvec(np.diag(voxel_mm), shift_mm))


@pytest.mark.parametrize("grid", [MNI_3MM, MNI_1P5MM, MNI_6MM])
def test_standard_grids_are_symmetric_about_the_midline(grid):
    assert grid.indices(np.zeros(3))[0] == (grid.shape[0] - 1) / 2


def test_the_crops_have_the_sizes_of_the_paper():
    assert MNI_3MM.crop(FUNCTIONAL_CROP).shape == (47, 60, 46)
    assert MNI_1P5MM.crop(STRUCTURAL_CROP).shape == (90, 117, 100)


def test_a_cropped_grid_keeps_its_voxels_in_place():
    slices = (slice(1, 6, 2), slice(2, None), slice(None, None, -1))
    np.testing.assert_array_equal(to_grid(GRID.image(VOLUME), GRID.crop(slices)), VOLUME[slices])


def test_grids_that_differ_by_rounding_are_the_same_key():
    assert Grid(GRID.shape, GRID.affine + 1e-6) in {GRID}
    assert Grid(GRID.shape, GRID.affine + 0.1) not in {GRID}


def test_the_coarse_grid_holds_the_whole_brain():
    assert 8 * brain_mask(MNI_6MM).sum() == pytest.approx(brain_mask(MNI_3MM).sum(), rel=0.01)


def test_the_brain_mask_is_that_of_nilearn():
    from nilearn.datasets import load_mni152_brain_mask

    ours, theirs = load_template("brain"), load_mni152_brain_mask()
    np.testing.assert_array_equal(ours.affine, theirs.affine)
    assert (np.asarray(ours.dataobj) == np.asarray(theirs.dataobj)).all()


@settings(derandomize=True, deadline=None, max_examples=25)
@given(orientations)
def test_any_stored_orientation_comes_back_exactly(orientation):
    image = reoriented(GRID.image(VOLUME), orientation)
    np.testing.assert_array_equal(to_grid(image, GRID), VOLUME)


@settings(derandomize=True, deadline=None, max_examples=25)
@given(orientations, st.booleans())
def test_resampling_does_not_depend_on_the_stored_orientation(orientation, nearest):
    target = upright([3.0, 3, 4.5], [-7, -8, -10.5])  # some centres fall on voxel faces
    image = reoriented(GRID.image(VOLUME), orientation)
    np.testing.assert_allclose(
        to_grid(image, target, nearest=nearest),
        to_grid(GRID.image(VOLUME), target, nearest=nearest),
    )
    np.testing.assert_allclose(
        pool(np.asarray(image.dataobj), Grid.of(image), target), pool(VOLUME, GRID, target)
    )


@pytest.mark.parametrize("degrees", [0, 20])
def test_interpolation_matches_scipy(degrees):
    turn = Rotation.from_euler("z", degrees, degrees=True).as_matrix()
    target = Grid((4, 4, 5), nib.affines.from_matvec(1.3 * turn, [-1.2, -2.1, -3.3]))
    expected = map_coordinates(VOLUME, GRID.indices(target.coordinates_mm()).T, order=1)
    np.testing.assert_allclose(to_grid(GRID.image(VOLUME), target).ravel(), expected)


@pytest.mark.parametrize("nearest", [False, True])
def test_each_frame_of_a_run_is_moved_alike(nearest):
    target = upright([2.5, 2.5, 2.5], [-5, -5, -5])
    run = GRID.image(np.stack([VOLUME, 2 * VOLUME], axis=-1))
    single = to_grid(GRID.image(VOLUME), target, nearest=nearest)
    np.testing.assert_allclose(to_grid(run, target, nearest=nearest)[..., 1], 2 * single)


def test_a_hole_neither_spreads_nor_darkens_its_rim():
    volume = np.ones(GRID.shape)
    volume[3, 3, 3] = np.nan
    moved = to_grid(GRID.image(volume), Grid(GRID.shape, GRID.affine + 0.2 * np.eye(4, k=3)))
    assert np.isnan(moved).sum() == 1
    np.testing.assert_allclose(moved[np.isfinite(moved)], 1)


def test_labels_stay_whole_and_the_outside_is_filled():
    labels = np.arange(1, VOLUME.size + 1, dtype=np.int16).reshape(GRID.shape)
    moved = to_grid(GRID.image(labels), MNI_6MM, nearest=True, fill=0)
    assert moved.dtype == np.int16
    assert moved[0, 0, 0] == 0
    assert moved[12, 18, 11] in labels[3, 3:5, 4]  # the origin


def test_pooling_is_the_mean_of_the_finite_voxels_in_each_block():
    stack = np.random.default_rng(1).standard_normal((2, 4, 6, 8))
    stack[0, 0, 0, 0] = np.nan
    coarse = Grid((2, 3, 4), nib.affines.from_matvec(2 * np.eye(3), [0.5] * 3))
    expected = np.nanmean(stack.reshape(2, 2, 2, 3, 2, 4, 2), axis=(2, 4, 6))
    np.testing.assert_allclose(pool(stack, Grid((4, 6, 8), np.eye(4)), coarse), expected)


def test_pooling_gives_nan_where_there_is_no_data():
    assert np.isnan(pool(VOLUME, GRID, MNI_6MM)[0, 0, 0])
