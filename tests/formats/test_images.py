import gzip
import json

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from boldfold.errors import InputError
from boldfold.formats.images import open_image, read_image, repetition_time, write_image

AFFINE = np.diag([-3.0, 3.0, 3.0, 1.0])
VALUES = np.random.default_rng(0).integers(0, 120, (5, 6, 7, 8)).astype(np.int16)


def save(path, values=VALUES, *, step=2.0, unit="sec"):
    image = nib.Nifti1Image(values, AFFINE)
    image.header["pixdim"][4] = step
    image.header.set_xyzt_units("mm", unit)
    nib.save(image, path)
    return path


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        (nib.Nifti1Image, "a.nii"),
        (nib.Nifti1Image, "a.nii.gz"),
        (nib.Nifti2Image, "a.nii.gz"),
        (nib.Nifti1Pair, "a.img"),
        (nib.MGHImage, "a.mgz"),
    ],
)
def test_every_container_gives_its_values_and_affine(tmp_path, kind, name):
    nib.save(kind(VALUES, AFFINE), tmp_path / name)
    image = read_image(tmp_path / name, ndim=4)
    np.testing.assert_array_equal(image.dataobj, VALUES)
    np.testing.assert_allclose(image.affine, AFFINE)


@settings(derandomize=True, max_examples=20, deadline=None)
@given(st.sampled_from(["u1", "i2", "i4", "f4", "f8"]), st.sampled_from("<>"), st.floats(0.1, 50))
def test_types_byte_orders_and_scaling_agree_with_nibabel(tmp_path_factory, dtype, order, scale):
    path = tmp_path_factory.mktemp("types") / "a.nii.gz"
    image = nib.Nifti1Image(VALUES * scale + 3, AFFINE, nib.Nifti1Header(endianness=order))
    image.set_data_dtype(dtype)
    nib.save(image, path)
    found = read_image(path, ndim=4).get_fdata()
    np.testing.assert_allclose(found, nib.load(path).get_fdata(), atol=1e-4 * scale)


def test_a_volume_with_one_frame_counts_as_3d(tmp_path):
    assert read_image(save(tmp_path / "a.nii", VALUES[..., :1]), ndim=3).shape == (5, 6, 7)


def test_writing_is_repeatable_and_nibabel_reads_it(tmp_path):
    for name in "a.nii.gz", "b.nii.gz":
        write_image(nib.Nifti1Image(VALUES, AFFINE), tmp_path / name)
    assert (tmp_path / "a.nii.gz").read_bytes() == (tmp_path / "b.nii.gz").read_bytes()
    np.testing.assert_array_equal(nib.load(tmp_path / "a.nii.gz").dataobj, VALUES)


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
@pytest.mark.parametrize("share", [0, 0.02, 0.5, 0.999])
def test_a_truncated_file_is_named(tmp_path, name, share):
    content = save(tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(content[: int(share * len(content))])
    with pytest.raises(InputError, match=f"{name} is (empty|truncated)"):
        read_image(tmp_path / name, ndim=4)


def test_a_wrong_checksum_is_noticed(tmp_path):
    content = bytearray(save(tmp_path / "a.nii.gz", np.tile(VALUES, 40)).read_bytes())
    content[-6] ^= 1
    (tmp_path / "a.nii.gz").write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        read_image(tmp_path / "a.nii.gz", ndim=4)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.integers(0, 351), st.sampled_from([0, 1, 127, 128, 255]))
def test_a_damaged_header_is_read_or_refused_but_never_crashes(tmp_path_factory, place, byte):
    content = bytearray(nib.Nifti1Image(VALUES, AFFINE).to_bytes())
    content[place] = byte
    path = tmp_path_factory.getbasetemp() / "damaged.nii.gz"
    path.write_bytes(gzip.compress(content))
    try:
        assert read_image(path, ndim=4).ndim == 4
        assert repetition_time(open_image(path, ndim=4), 2.0).seconds == 2
    except InputError as error:
        assert "damaged.nii.gz" in str(error)


def patched(path, image, place, patch):
    content = bytearray(image.to_bytes())
    content[place : place + len(patch)] = patch
    path.write_bytes(content)
    return path


def test_data_begin_after_the_header_where_the_offset_is_zero(tmp_path):
    path = patched(tmp_path / "a.nii", nib.Nifti1Image(VALUES, AFFINE), 108, bytes(4))
    np.testing.assert_array_equal(read_image(path, ndim=4).dataobj, VALUES)


def test_a_file_of_several_gzip_members_is_read_whole(tmp_path):
    content, path = nib.Nifti1Image(VALUES, AFFINE).to_bytes(), tmp_path / "a.nii.gz"
    path.write_bytes(gzip.compress(content[:1000]) + gzip.compress(content[1000:]))
    np.testing.assert_array_equal(read_image(path, ndim=4).dataobj, VALUES)


def test_the_time_unit_is_read_whatever_the_other_bits_hold(tmp_path):
    image = nib.load(save(tmp_path / "a.nii", step=2000))
    path = patched(tmp_path / "b.nii", image, 123, bytes([0b11_010_111]))
    assert repetition_time(open_image(path, ndim=4)).seconds == 2


def test_a_qform_that_is_no_rotation_is_named(tmp_path):
    image = nib.Nifti1Image(VALUES, None)
    image.set_qform(AFFINE, code="scanner")
    with pytest.raises(InputError, match=r"a\.nii is truncated, damaged"):
        open_image(patched(tmp_path / "a.nii", image, 256, np.float32(2).tobytes()), ndim=4)


def test_a_dangling_link_points_to_datalad(tmp_path):
    (tmp_path / "a.nii.gz").symlink_to(tmp_path / "annex")
    with pytest.raises(InputError, match="datalad get"):
        open_image(tmp_path / "a.nii.gz", ndim=4)


@pytest.mark.parametrize(
    ("values", "ndim", "cause"),
    [(VALUES[..., 0], 4, "3D image"), (VALUES[..., :1], 4, "single 3D"), (VALUES, 3, "4D image")],
)
def test_the_wrong_number_of_axes_is_refused(tmp_path, values, ndim, cause):
    with pytest.raises(InputError, match=cause):
        open_image(save(tmp_path / "a.nii", values), ndim=ndim)


@pytest.mark.parametrize("shape", [(900, 900, 900, 2), (9, 9, 9, 20_000), (400, 400, 400, 900)])
def test_limits_are_checked_from_the_header_alone(tmp_path, shape):
    header = nib.Nifti1Image(VALUES, AFFINE).header
    header.set_data_shape(shape)
    with (tmp_path / "a.nii").open("wb") as file:
        header.write_to(file)
    with pytest.raises(InputError, match="above the limits"):
        open_image(tmp_path / "a.nii", ndim=4)


@pytest.mark.parametrize(
    ("qform", "sform", "cause"),
    [(np.abs(AFFINE), AFFINE, "opposite handedness"), (None, None, "neither a qform")],
)
def test_an_unknown_left_side_is_refused(tmp_path, qform, sform, cause):
    image = nib.Nifti1Image(VALUES, None)
    image.set_qform(qform)
    image.set_sform(sform)
    nib.save(image, tmp_path / "a.nii")
    with pytest.raises(InputError, match=cause):
        open_image(tmp_path / "a.nii", ndim=4)


@pytest.mark.parametrize(
    ("step", "unit", "seconds"), [(2000, "msec", 2), (0.8, "sec", 0.8), (2.5, "unknown", 2.5)]
)
def test_the_headers_tr_is_converted_to_seconds(tmp_path, step, unit, seconds):
    image = open_image(save(tmp_path / "a.nii", step=step, unit=unit), ndim=4)
    assert repetition_time(image).seconds == seconds


@pytest.mark.parametrize(("step", "unit"), [(2000, "sec"), (2, "msec"), (0, "sec"), (1, "unknown")])
def test_an_absurd_or_absent_tr_is_refused_until_it_is_given(tmp_path, step, unit):
    image = open_image(save(tmp_path / "a.nii", step=step, unit=unit), ndim=4)
    with pytest.raises(InputError, match="--tr"):
        repetition_time(image)
    assert repetition_time(image, 1.5).seconds == 1.5


def test_the_sidecar_overrules_the_header_and_the_conflict_is_recorded(tmp_path):
    (tmp_path / "a_bold.json").write_text(json.dumps({"RepetitionTime": 2.0}))
    tr = repetition_time(open_image(save(tmp_path / "a_bold.nii.gz", step=1), ndim=4))
    assert tr.seconds == 2
    assert tr.notes == ("A repetition time of 2 s was used, although the image header says 1 s.",)


def test_a_broken_sidecar_is_named(tmp_path):
    (tmp_path / "a.json").write_text("{")
    with pytest.raises(InputError, match=r"a\.json"):
        repetition_time(open_image(save(tmp_path / "a.nii"), ndim=4))
