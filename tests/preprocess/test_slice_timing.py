import nibabel as nib
import numpy as np
import pytest

from boldfold.errors import InputError
from boldfold.preprocess import SliceTiming, correct_slice_timing

TIMES = [0.0, 1.0, 0.5, 1.5]
IMAGE = nib.Nifti1Image(np.zeros((6, 4, 4, 2), np.float32), np.eye(4))


def signal(times):
    seconds = 2 * np.arange(120) + np.array(times)[:, None]
    return 100 + 0.02 * seconds + np.sin(0.1 * seconds) + np.cos(0.55 * seconds)


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_planted_delays_are_undone_beside_a_drift(axis):
    late, truth = (np.moveaxis(signal(t)[:, None, None], 0, axis) for t in (TIMES, [0.75] * 4))
    errors = np.abs(correct_slice_timing(late, SliceTiming(TIMES, axis), tr_seconds=2) - truth)
    assert np.abs(late - truth).max() > 0.4
    assert errors[..., 5:-5].max() < 0.01
    assert errors.max() < 0.25


def test_a_negative_direction_lists_the_last_slice_first():
    sidecar = {"SliceTiming": TIMES, "SliceEncodingDirection": "j-"}
    found = SliceTiming.from_sidecar(sidecar, IMAGE, tr_seconds=2)
    assert found == SliceTiming((1.5, 0.5, 1.0, 0.0), axis=1)


def test_the_header_names_the_slice_axis_where_the_sidecar_does_not():
    image = nib.Nifti1Image(IMAGE.dataobj, IMAGE.affine)
    image.header.set_dim_info(slice=1)
    assert SliceTiming.from_sidecar({"SliceTiming": TIMES}, image, tr_seconds=2).axis == 1


def test_a_sidecar_and_a_header_that_name_different_slice_axes_are_not_believed():
    image = nib.Nifti1Image(IMAGE.dataobj, IMAGE.affine)
    image.header.set_dim_info(slice=1)
    sidecar = {"SliceTiming": TIMES, "SliceEncodingDirection": "k"}
    with pytest.raises(InputError, match="is k, but the image header has its slices along j"):
        SliceTiming.from_sidecar(sidecar, image, tr_seconds=2)


def test_times_in_milliseconds_are_not_applied():
    with pytest.raises(InputError, match="between 0 and the TR"):
        correct_slice_timing(IMAGE.dataobj, SliceTiming((0, 1000, 500, 1500)), tr_seconds=2)


def test_a_run_in_mgh_format_has_its_slices_on_the_third_axis():
    image = nib.MGHImage(IMAGE.dataobj, IMAGE.affine)
    assert SliceTiming.from_sidecar({"SliceTiming": TIMES}, image, tr_seconds=2).axis == 2


@pytest.mark.parametrize(
    ("sidecar", "cause"),
    [
        ({}, "gives no SliceTiming"),
        ({"SliceTiming": "interleaved"}, "not a list of numbers"),
        ({"SliceTiming": TIMES[:3]}, "3 values for 4 slices"),
        ({"SliceTiming": [0, 1000, 500, 1500]}, "between 0 and the TR"),
        ({"SliceTiming": [0, 1, 0.5, float("nan")]}, "between 0 and the TR"),
        ({"SliceTiming": TIMES, "SliceEncodingDirection": "z"}, "none of i, j, k"),
    ],
)
def test_unusable_timing_is_named(sidecar, cause):
    with pytest.raises(InputError, match=cause):
        SliceTiming.from_sidecar(sidecar, IMAGE, tr_seconds=2)
