from itertools import product

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy.stats import rankdata
from threadpoolctl import threadpool_limits

from boldfold import maps
from boldfold.errors import InputError
from boldfold.maps.homogeneity import centred_ranks
from boldfold.maps.masks import head_mask
from boldfold.signal import band_pass, regress, smooth

ORIENTATIONS = {
    "stored": [[0, 1], [1, 1], [2, 1]],
    "flipped": [[0, -1], [1, 1], [2, 1]],
    "permuted": [[2, -1], [0, 1], [1, -1]],
}
INTERIOR = (slice(1, -1),) * 3


def centred_affine(shape, shift_mm=0.0):
    affine = np.diag([3.0, 3.0, 3.0, 1.0])
    affine[0, 3] = -1.5 * (shape[0] - 1) + shift_mm
    return affine


def compute(function, values, mask=None, *, orientation="stored", affine=None, **options):
    """The map of `values`, computed in another stored orientation and turned back."""
    affine = centred_affine(values.shape) if affine is None else affine
    mask = np.ones(values.shape[:3]) if mask is None else mask
    turn = np.array(ORIENTATIONS[orientation])
    bold, mask = (nib.Nifti1Image(v, affine).as_reoriented(turn) for v in (values, mask * 1.0))
    found = function(bold, mask, **options)
    np.testing.assert_allclose(found.affine, bold.affine)
    return nib.as_closest_canonical(found).get_fdata()


def assert_matches(found, expected):
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-5 * np.abs(expected).max())


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape)


def away_from_constant_voxels(case):
    """DPARSF counts a constant voxel as a neighbour and blanks the array's faces; we do not."""
    comparable = np.zeros(case["mask"].shape, dtype=bool)
    comparable[INTERIOR] = True
    for voxel in np.argwhere(np.ptp(case["bold"], axis=3) == 0):
        comparable[tuple(slice(max(index - 1, 0), index + 2) for index in voxel)] = False
    return comparable


@pytest.fixture(params=["volume_real", "volume_synth"])
def case(request, reference):
    return reference(request.param)


@pytest.mark.parametrize("orientation", ORIENTATIONS)
@pytest.mark.parametrize("function", [maps.alff, maps.falff])
def test_amplitudes_match_dparsf(case, function, orientation):
    options = {"orientation": orientation, "tr_seconds": case["tr"], "band_hz": case["band"]}
    found = compute(function, case["bold"], case["mask"], **options)
    assert_matches(found, case[f"ref_{function.__name__}"])


@pytest.mark.parametrize("index", range(6))
@pytest.mark.parametrize("function", [maps.alff, maps.falff])
def test_band_edges_match_dparsf(reference, function, index):
    case = reference(f"series{index}")
    values = case["x"].T[:, None, None].astype(float)
    found = compute(function, values, tr_seconds=case["tr"], band_hz=case["band"])
    assert_matches(found.ravel(), case[f"ref_{function.__name__}"].ravel())


@pytest.mark.parametrize("orientation", ORIENTATIONS)
@pytest.mark.parametrize("neighbours", [7, 19, 27])
def test_reho_matches_dparsf(case, neighbours, orientation):
    options = {"orientation": orientation, "neighbours": neighbours}
    found, where = (
        compute(maps.reho, case["bold"], case["mask"], **options),
        away_from_constant_voxels(case),
    )
    assert_matches(found[where], case[f"ref_reho{neighbours}"][where])


@pytest.mark.parametrize("orientation", ORIENTATIONS)
def test_vmhc_matches_dparsf(case, orientation):
    found = compute(maps.vmhc, case["bold"], case["mask"], orientation=orientation)
    if len(found) % 2 == 0:
        found[len(found) // 2] = 0  # DPARSF blanks this plane although it is off the midline
    assert_matches(found, case["ref_vmhc"])
    assert_matches(maps.fisher_z(found), case["ref_z_vmhc"])


@pytest.mark.parametrize("name", ["falff", "reho27"])
def test_scalings_match_dparsf(case, name):
    values = np.where(case["mask"], case[f"ref_{name}"], np.nan)
    assert_matches(np.nan_to_num(maps.m_scale(values)), case[f"ref_m_{name}"])
    assert_matches(np.nan_to_num(maps.z_scale(values)), case[f"ref_z_{name}"])


def test_the_functions_compose_to_dparsfs_smoothed_vmhc(reference):
    case = reference("volume_synth")
    residuals = regress(case["bold"].reshape(-1, 117).T.astype(float), case["ref_design"][:, 2:])
    filtered = band_pass(residuals, tr_seconds=2, band_hz=case["band"]).T.reshape(9, 10, 8, 117)
    smoothed = smooth(filtered, voxel_mm=(3, 3, 3), fwhm_mm=4)
    found = maps.fisher_z(compute(maps.vmhc, smoothed, case["mask"]))
    assert_matches(found, case["ref_chain_z_vmhc"])


def test_a_tone_puts_its_amplitude_in_one_of_the_bins():
    tone = 3 * np.cos(2 * np.pi * 10 * (np.arange(128) + 0.5) / 128).reshape(1, 1, 1, -1)
    assert compute(maps.alff, 100 + tone, tr_seconds=2).item() == pytest.approx(3 / 23)
    assert compute(maps.falff, 100 + tone, tr_seconds=2).item() == pytest.approx(1)


def test_falff_refuses_a_band_passed_run():
    filtered = band_pass(noise(150, 27), tr_seconds=2, band_hz=(0.01, 0.08))
    with pytest.raises(InputError, match="already band-passed"):
        compute(maps.falff, 500 + filtered.T.reshape(3, 3, 3, -1), tr_seconds=2)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    arrays(
        np.float32,
        array_shapes(min_dims=2, max_dims=2, max_side=20),
        elements=st.floats(width=32, allow_nan=False, allow_infinity=False),
    )
)
def test_ranks_match_scipy(rows):
    np.testing.assert_array_equal(
        centred_ranks(rows), 2 * rankdata(rows, axis=1) - rows.shape[1] - 1
    )


def test_reho_is_kendalls_w_on_the_faces_of_the_array_too():
    values = noise(4, 3, 5, 20).round(1)
    mask, ranks = values[..., 0] > -0.7, rankdata(values, axis=3)
    expected = np.zeros(mask.shape)
    for voxel in np.argwhere(mask):
        around = tuple(slice(max(index - 1, 0), index + 2) for index in voxel)
        members = ranks[around][mask[around]]
        spread = ((members.sum(axis=0) - len(members) * 10.5) ** 2).sum()
        expected[tuple(voxel)] = 12 * spread / len(members) ** 2 / (20**3 - 20)
    assert_matches(compute(maps.reho, values, mask), expected)


def test_reho_of_a_long_run_in_full_agreement_is_one():
    assert_matches(compute(maps.reho, np.ones((3, 3, 3, 1)) * noise(2000)), np.ones((3, 3, 3)))


def test_an_unknown_neighbourhood_is_refused():
    with pytest.raises(InputError, match="7, 19 or 27"):
        compute(maps.reho, noise(3, 3, 3, 20), neighbours=26)


@pytest.mark.parametrize("orientation", ORIENTATIONS)
def test_vmhc_mirrors_about_the_world_midline(orientation):
    values = noise(9, 2, 3, 40)
    values[:3] = values[6:3:-1]
    affine = centred_affine(values.shape, shift_mm=3)  # x = 0 is plane 3
    found = compute(maps.vmhc, values, affine=affine, orientation=orientation)
    assert found[:, 0, 0] == pytest.approx([1, 1, 1, 0, 1, 1, 1, 0, 0], abs=1e-6)


def test_vmhc_interpolates_a_mirror_image_between_voxels():
    values = noise(9, 1, 1, 40)
    found = compute(maps.vmhc, values, affine=centred_affine(values.shape, shift_mm=0.375))
    mirrored = 0.75 * values[6, 0, 0] + 0.25 * values[5, 0, 0]
    assert found[2, 0, 0] == pytest.approx(np.corrcoef(values[2, 0, 0], mirrored)[0, 1])


@pytest.mark.parametrize(
    ("function", "bad"), list(product([maps.alff, maps.falff, maps.reho], [5.0, np.nan, np.inf]))
)
def test_a_constant_or_non_finite_voxel_is_as_if_outside_the_mask(function, bad):
    values, mask = noise(4, 4, 4, 40), np.ones((4, 4, 4))
    mask[1, 2, 1] = 0
    options = {} if function is maps.reho else {"tr_seconds": 2}
    expected = compute(function, values, mask, **options)
    values[1, 2, 1] = 5.0
    values[1, 2, 1, 7] = bad
    np.testing.assert_allclose(compute(function, values, **options), expected, atol=1e-6)


def test_threads_do_not_change_a_map():
    values = noise(14, 14, 14, 100)
    found = []
    for n_threads in 1, 2:
        with threadpool_limits(n_threads):
            found.append(compute(maps.reho, values))
    np.testing.assert_array_equal(*found)


@pytest.mark.parametrize("nudge_mm", [0, 1e-6])
def test_a_mask_on_another_grid_is_resampled(nudge_mm):
    affine = np.diag([3.0, 3, 3, 1])
    bold, mask = nib.Nifti1Image(noise(4, 4, 4, 30), affine), noise(4, 4, 4) > 0
    fine = np.eye(4)
    fine[:3, 3] = -1 + nudge_mm
    found = maps.reho(bold, nib.Nifti1Image(np.kron(mask, np.ones((3, 3, 3))), fine))
    np.testing.assert_array_equal(found.get_fdata() > 0, mask)


def test_the_computed_mask_leaves_out_a_noisy_background():
    brain = np.zeros((20, 20, 20), dtype=bool)
    brain[5:15, 4:16, 5:15] = True
    volume = np.where(brain, 1000 + 100 * noise(20, 20, 20), 30 + 20 * noise(20, 20, 20))
    np.testing.assert_array_equal(head_mask(volume), brain)
    np.testing.assert_array_equal(head_mask(brain * noise(20, 20, 20)), brain)


def test_scalings_leave_out_the_zeros_around_a_map():
    values = np.array([0.0, 1.0, 2.0, 3.0, 0.0])
    assert_matches(maps.m_scale(values), np.array([0, 0.5, 1, 1.5, 0]))
    assert_matches(maps.z_scale(values), np.array([0, -1, 0, 1, 0]))


def test_vmhc_refuses_a_run_that_lies_on_one_side_of_the_midline():
    with pytest.raises(InputError, match="mirror image"):
        compute(maps.vmhc, np.random.default_rng(0).normal(size=(4, 4, 4, 20)), affine=np.eye(4))


RUN = nib.Nifti1Image(np.random.default_rng(0).normal(size=(4, 4, 4, 20)), np.eye(4))


@pytest.mark.parametrize(
    ("bold", "mask", "cause"),
    [
        ("bold.nii", RUN.slicer[..., 0], "The run, of type str"),
        (RUN, np.ones((4, 4, 4)), "The mask, of type ndarray"),
        (nib.Nifti1Image(RUN.dataobj, None), RUN.slicer[..., 0], "with an affine"),
        (nib.Nifti1Image(RUN.dataobj * 1j, np.eye(4)), RUN.slicer[..., 0], "real numbers"),
        (RUN, RUN, "a 3D mask"),
    ],
)
def test_arguments_that_are_no_run_and_mask_are_refused(bold, mask, cause):
    with pytest.raises(InputError, match=cause):
        maps.reho(bold, mask)
