"""Whole studies of simulated people, in each layout and under its real file names."""

import json

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from boldfold.formats.images import write_image
from boldfold.simulate import simulate_people, write_bold_cohort
from boldfold.simulate.volumes import each_map
from boldfold.spaces import MNI_3MM, MNI_6MM, Grid

pytestmark = pytest.mark.slow

N_PEOPLE = 12
IS_CASE = np.arange(N_PEOPLE) % 2
ADHD200_IDS = [f"{10001 + row:07}" for row in range(N_PEOPLE)]
ATHENA_GRID = Grid(
    (49, 58, 47), np.array([[-4.0, 0, 0, 96], [0, 4, 0, -132], [0, 0, 4, -70], [0, 0, 0, 1]])
)
BY_CONVENTION = {"target": None, "control": None}


def place(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def write_groups(folder, ids):
    table = pd.DataFrame({"participant_id": ids, "group": np.where(IS_CASE, "case", "control")})
    table.to_csv(place(folder / "participants.tsv"), sep="\t", index=False)


def adhd200_table(spell):
    """NYU's rows, with IDs and diagnoses written by `spell`."""
    rows = [
        f"{spell(person)},5,{row // 2 % 2},{8 + row // 2},{spell(str(3 * case))},1"
        for row, (person, case) in enumerate(zip(ADHD200_IDS, IS_CASE, strict=True))
    ]
    return "\n".join(["ScanDir ID,Site,Gender,Age,DX,QC_Rest_1", *rows])


def planted_series(row, n_frames, n_locations):
    """Noise, to which cases add one course throughout the first half of the locations."""
    random = np.random.default_rng(row)
    series = random.standard_normal((n_frames, n_locations), dtype=np.float32)
    series[:, : n_locations // 2] += 2 * IS_CASE[row] * random.standard_normal((n_frames, 1))
    return 1000 + series


def write_planted_maps(name, grid, paths, *, space_code):
    """Maps that are higher in the left hemisphere of cases."""
    is_left = grid.coordinates_mm()[:, 0].reshape(grid.shape) < 0
    volumes = each_map(simulate_people(N_PEOPLE, n_sites=1, effect=0), name, grid)
    for path, case, volume in zip(paths, IS_CASE, volumes, strict=True):
        image = nib.Nifti1Image(np.float32(volume * (0.6 + 0.3 * case * is_left)), grid.affine)
        image.set_qform(grid.affine, space_code), image.set_sform(grid.affine, space_code)
        write_image(image, path)


@pytest.fixture
def check(study, metric):
    """Run a study, in which everyone must take part and each model must find the planted groups."""

    def run(folder, models, **settings):
        result = study(folder, models=models, folds=2, **settings)
        people = result.participants
        assert people["status"].tolist() == ["included"] * N_PEOPLE, people["reason"].tolist()
        assert people["reason"].fillna("").eq("").all()
        for model in models:
            assert metric(result, model)["value"] > 0.9, model
        return people

    return run


def test_fmriprep_volumes(study, tmp_path):
    folder = write_bold_cohort(tmp_path / "data", n_participants=N_PEOPLE, n_sites=1, n_frames=100)
    # The same run in the participant's own space must be passed over.
    (folder / "sub-001/func/sub-001_task-rest_space-T1w_desc-preproc_bold.nii.gz").touch()
    result = study(folder, models=["connectivity", "voxels"], folds=2)
    people = result.participants
    assert people["status"].tolist() == ["included"] * (N_PEOPLE - 1) + ["excluded"]
    assert "head motion" in people["reason"].iloc[-1]
    assert people["tr_seconds"].iloc[:-1].eq(2).all()
    assert {"connectivity", "voxels", "motion"} <= set(result.metrics["model"])


def write_gifti_run(stem, row):
    halves = np.split(planted_series(row, 100, 2 * 10_242), 2, axis=1)
    for side, frames in zip("LR", halves, strict=True):
        arrays = [nib.gifti.GiftiDataArray(f, "time series", encoding="B64BIN") for f in frames]
        name = f"{stem.name}_hemi-{side}_space-fsaverage5_bold"
        nib.GiftiImage(darrays=arrays).to_filename(stem.with_name(f"{name}.func.gii"))
        stem.with_name(f"{name}.json").write_text(json.dumps({"RepetitionTime": 2.5}))


def write_cifti_run(stem, row):
    left, right = (
        nib.cifti2.BrainModelAxis.from_surface(np.arange(29_696), 32_492, name)
        for name in ("CortexLeft", "CortexRight")
    )
    axes = nib.cifti2.SeriesAxis(0, 2.5, 100), left + right
    image = nib.Cifti2Image(planted_series(row, 100, len(axes[1])), axes)
    image.to_filename(f"{stem}_space-fsLR_den-91k_bold.dtseries.nii")


@pytest.mark.parametrize("write_run", [write_gifti_run, write_cifti_run])
def test_fmriprep_surfaces(check, tmp_path, write_run):
    ids = [f"sub-{row:02}" for row in range(N_PEOPLE)]
    write_groups(tmp_path / "bids", ids)
    folder = tmp_path / "bids/derivatives/fmriprep"
    columns = [f"{kind}_{axis}" for kind in ("trans", "rot") for axis in "xyz"]
    for row, person in enumerate(ids):
        stem = place(folder / person / "ses-1/func" / f"{person}_ses-1_task-rest_run-1")
        write_run(stem, row)
        noise = np.random.default_rng(100 + row).normal(0, 1e-4, (100, 8))
        confounds = pd.DataFrame(noise, columns=[*columns, "white_matter", "csf"])
        confounds.to_csv(f"{stem}_desc-confounds_timeseries.tsv", sep="\t", index=False)
    assert check(folder, ["connectivity"])["tr_seconds"].eq(2.5).all()


def test_dparsf(check, tmp_path):
    folder, ids = tmp_path / "data", [f"Sub_{row:03}" for row in range(N_PEOPLE)]
    write_groups(folder, ids)
    for name, pattern, grid in [
        ("reho", "Results/ReHo_FunImgARCWF/ReHoMap_{}.nii", MNI_3MM),
        ("gm", "T1ImgNewSegment/{}/wc1co_t1.nii", MNI_6MM),
    ]:
        write_planted_maps(name, grid, [folder / pattern.format(i) for i in ids], space_code=2)
    as_matlab = {"fmt": "%24.16e\t", "delimiter": ""}  # save -ASCII -DOUBLE -TABS
    for row, person in enumerate(ids):
        signals = folder / f"Results/ROISignals_FunImgARCWF/ROISignals_{person}.txt"
        np.savetxt(place(signals), planted_series(row, 60, 20), **as_matlab)
        motion = folder / f"RealignParameter/{person}/FD_Power_{person}.txt"
        np.savetxt(place(motion), [0, *[0.1 + row / 100] * 59], **as_matlab)
    people = check(folder, ["connectivity", "voxels"])
    assert people["mean_fd"].tolist() == pytest.approx(0.1 + np.arange(N_PEOPLE) / 100)


def test_dparsfs_atlases_side_by_side_give_the_regions_of_one(check, tmp_path):
    folder, ids = tmp_path / "data", [f"Sub_{row:03}" for row in range(N_PEOPLE)]
    write_groups(folder, ids)
    for row, person in enumerate(ids):
        others = np.random.default_rng(row).standard_normal((60, [1568, 1833][row % 3 % 2] - 116))
        signals = np.hstack([planted_series(row, 60, 116), others])
        path = folder / f"Results/ROISignals_FunImgARCWF/ROISignals_{person}.mat"
        savemat(place(path), {"ROISignals": signals})
    check(folder, ["connectivity"])
    assert len(pd.read_csv(tmp_path / "out/features/regions.tsv", sep="\t")) == 116


def test_r_fmri_maps(check, tmp_path):
    folder = tmp_path / "data"
    place(folder / "PhenotypicData.csv").write_text(adhd200_table(lambda cell: f"'{cell}'"))
    for name, pattern, grid in [
        ("falff", "NYU/Results/fALFF_FunImgARCW/fALFFMap_{}.nii.gz", MNI_3MM),
        ("vmhc", "NYU/Results/VMHC_FunImgARCWFsymS/zVMHCMap_{}.nii.gz", MNI_3MM),
        ("gm", "NYU/VBM/wc1/{}_wc1mprage.nii.gz", MNI_6MM),
    ]:
        paths = [folder / pattern.format(person) for person in ADHD200_IDS]
        write_planted_maps(name, grid, paths, space_code=2)
    for row, person in enumerate(ADHD200_IDS):
        signals = folder / f"NYU/Results/ROISignals_FunImgARCWF/ROISignals_{person}.mat"
        savemat(place(signals), {"ROISignals": planted_series(row, 60, 20).astype(float)})
    people = check(folder, ["connectivity", "voxels"], **BY_CONVENTION)
    assert people[["site", "tr_seconds"]].drop_duplicates().to_numpy().tolist() == [["NYU", 2]]


def test_athena_maps(check, tmp_path):
    site = tmp_path / "data/NYU"
    place(site / "NYU_phenotypic.csv").write_text(adhd200_table(int))
    for name, pattern in [
        ("falff", "{0}/falff_{0}_session_1_rest_1.nii.gz"),
        ("reho", "{0}/reho_{0}_session_1_rest_1.nii.gz"),
        ("gm", "{0}/wssd{0}_session_1_anat_gm.nii.gz"),
    ]:
        paths = [site / pattern.format(person) for person in ADHD200_IDS]
        write_planted_maps(name, ATHENA_GRID, paths, space_code=1)  # as in the release's atlas
    check(site.parent, ["voxels"], **BY_CONVENTION)


def test_bfp(check, tmp_path):
    folder, ids = tmp_path / "data", [f"sub{row:05}" for row in range(N_PEOPLE)]
    write_groups(folder, ids)
    for row, person in enumerate(ids):
        path = folder / f"{person}/func/{person}_rest_bold.32k.GOrd.filt.mat"
        series = planted_series(row, 30, 96_854)
        series[:, :50] = np.nan
        savemat(place(path), {"dtseries": series.T})
    assert check(folder, ["connectivity"])["n_frames"].eq(30).all()
