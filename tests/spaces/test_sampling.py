import nibabel as nib
import numpy as np
import pytest

from boldfold.errors import InputError
from boldfold.spaces import (
    MNI_3MM,
    MNI_6MM,
    Grid,
    brain_mask,
    cortex_sampler,
    load_atlas,
    region_sampler,
    template_on,
    vertex_locations,
)

GRID = Grid((6, 6, 6), nib.affines.from_matvec(2 * np.eye(3), [-5, -5, -5]))
EVERYWHERE = np.ones(GRID.shape, dtype=bool)


@pytest.fixture
def labels():
    volume = np.zeros(GRID.shape, dtype=np.int16)
    volume[:2, :4], volume[2:, 1:3], volume[5, 5, 5] = 30, 7, 2001
    return volume


@pytest.fixture
def series():
    return np.random.default_rng(0).standard_normal((70, EVERYWHERE.size))


@pytest.mark.parametrize("order", ["C", "F"])
def test_regions_are_plain_means_on_the_grid_of_the_atlas(labels, series, order):
    sampler = region_sampler(load_atlas(GRID.image(labels)), GRID, EVERYWHERE)
    expected = [series[:, labels.ravel() == label].mean(axis=1) for label in (7, 30, 2001)]
    np.testing.assert_allclose(sampler(np.asarray(series, order=order)), np.transpose(expected))


def test_the_orientation_of_the_atlas_does_not_matter(labels, series):
    moved = Grid(GRID.shape, GRID.affine + np.eye(4, k=3))
    image = moved.image(labels)
    one, other = (
        region_sampler(load_atlas(each), GRID, EVERYWHERE)(series)
        for each in (image, image.as_reoriented([[2, -1], [0, 1], [1, -1]]))
    )
    np.testing.assert_allclose(one, other)


def test_a_fine_grid_gives_the_mean_of_the_voxels_inside(labels):
    fine = Grid((12, 12, 12), nib.affines.from_matvec(np.eye(3), [-5.5] * 3))
    volume = np.random.default_rng(0).standard_normal(fine.shape)
    sampler = region_sampler(load_atlas(GRID.image(labels)), fine, np.ones(fine.shape, bool))
    assert sampler(volume.reshape(1, -1))[0, 1] == pytest.approx(volume[:4, :8].mean())


def test_a_region_smaller_than_a_voxel_survives(labels):
    coarse = Grid((2, 2, 2), nib.affines.from_matvec(6 * np.eye(3), [-3] * 3))
    sampler = region_sampler(load_atlas(GRID.image(labels)), coarse, np.ones(coarse.shape, bool))
    assert sampler(np.arange(8.0)[None])[0, 2] == 7


@pytest.mark.parametrize(("n_planes", "is_covered"), [(3, True), (2, False)])
def test_a_region_needs_half_of_its_volume_in_the_mask(labels, n_planes, is_covered):
    mask = EVERYWHERE.copy()
    mask[:, :, n_planes:] = False
    means = region_sampler(load_atlas(GRID.image(labels)), GRID, mask)(np.ones((2, mask.sum())))
    np.testing.assert_allclose(means[:, :2], 1 if is_covered else np.nan)


def test_an_atlas_beyond_the_field_of_view_is_all_nan(labels, series):
    far = Grid(GRID.shape, GRID.affine + 500 * np.eye(4, k=3))
    assert np.isnan(region_sampler(load_atlas(far.image(labels)), GRID, EVERYWHERE)(series)).all()


def test_the_default_spheres_lie_where_nilearn_puts_them():
    from nilearn.datasets import fetch_coords_seitzman_2018

    published = fetch_coords_seitzman_2018(ordered_regions=False)
    mask = np.ones(MNI_3MM.shape, dtype=bool)
    centres = region_sampler(load_atlas(), MNI_3MM, mask)(MNI_3MM.coordinates_mm().T).T
    np.testing.assert_allclose(centres, published.rois, atol=0.3)
    is_visual = np.array(load_atlas().networks) == "visual"
    np.testing.assert_array_equal(is_visual, published.networks == "Visual")


@pytest.mark.parametrize("grid", [MNI_3MM, MNI_6MM])
def test_the_cortex_is_sampled_at_mid_thickness(grid):
    mask = brain_mask(grid)
    sampled = cortex_sampler(grid, mask)(grid.coordinates_mm(mask).T).T
    distances_mm = np.linalg.norm(sampled - vertex_locations().coordinates_mm, axis=1)
    assert np.isnan(distances_mm).mean() < 0.005
    assert np.nanmedian(distances_mm) < 0.01


def test_the_cortex_sampler_matches_nilearn():
    from nilearn.surface import vol_to_surf

    from boldfold.spaces.templates import cortex_coordinates, read_fsaverage5

    volume, triangles = template_on(MNI_3MM, "gm"), read_fsaverage5("pial", "left")[1]
    pial, white = ((cortex_coordinates(name)[:10242], triangles) for name in ("pial", "white"))
    expected = vol_to_surf(
        MNI_3MM.image(volume), pial, inner_mesh=white, depth=[0.1, 0.3, 0.5, 0.7, 0.9]
    )
    ours = cortex_sampler(MNI_3MM, np.ones(MNI_3MM.shape, bool))(volume.reshape(1, -1))
    np.testing.assert_allclose(ours[0, :10242], expected.ravel(), atol=1e-4)


@pytest.mark.parametrize("volume", [np.zeros((3, 3, 3)), np.full((3, 3, 3), 0.4), np.ones([3] * 4)])
def test_an_image_without_labels_is_refused(volume):
    with pytest.raises(InputError, match="whole"):
        load_atlas(nib.Nifti1Image(volume, np.eye(4)))


def test_repeated_and_missing_region_names_become_distinct(labels):
    atlas = load_atlas(GRID.image(labels), names={7: "insula", 30: "insula"})
    assert atlas.names == ("insula_7", "insula_30", "2001")


def test_the_real_aal_atlas_gets_names_that_fit_its_anatomy(unpack):
    atlas = load_atlas(nib.load(unpack("adhd200-peking") / "adhd200/templates/aal_mask_pad.nii.gz"))
    places = dict(zip(atlas.names, atlas.coordinates_mm, strict=True))
    assert all(x < 0 for name, (x, _, _) in places.items() if name.endswith("_L"))
    assert all(x > 0 for name, (x, _, _) in places.items() if name.endswith("_R"))
    assert places["Frontal_Sup_L"][1] > places["Precentral_L"][1] > places["Calcarine_L"][1]
