"""Groups that differ only in how they were scanned, or entered, must not be told apart."""

import numpy as np
import pandas as pd
import pytest

import boldfold
from boldfold import InputError

CHANGES = {
    "log_frames": lambda run: run[:30],
    "log_tr": lambda run: np.repeat(run[:50], 2, axis=0),
    "missing_share": lambda run: run * (np.arange(40) < 34),
    "is_z_scored": lambda run: run / run.std(axis=0),
}


def change_runs(manifest, rows, change):
    for name in pd.read_csv(manifest, sep="\t")["series"][rows]:
        np.save(manifest.parent / name, change(np.load(manifest.parent / name)))


@pytest.mark.parametrize("trait", CHANGES)
def test_groups_that_were_only_scanned_differently_give_chance(trait, cohort, study, edit, metric):
    manifest = cohort(n_participants=160, n_frames=100, n_regions=40, effect=0.0, suffix=".npy")
    is_case = pd.read_csv(manifest, sep="\t")["group"] != "control"
    is_changed = np.random.default_rng(0).random(160) < 0.1 + 0.8 * is_case
    change_runs(manifest, is_changed, CHANGES[trait])
    edit(manifest, lambda table: table.assign(tr=2 - (trait == "log_tr") * is_changed))
    result = study(manifest, models="connectivity,spectrum")
    assert metric(result, "imaging")["value"] < 0.62
    assert result.table("tables/acquisition")["trait"].tolist() == [trait]
    assert trait in result.table("tables/adjusted")["adjusted_for"].item()


def test_the_report_names_a_trait_that_separates_the_groups(cohort, tmp_path):
    manifest = cohort(suffix=".npy")
    is_case = pd.read_csv(manifest, sep="\t")["group"] != "control"
    change_runs(manifest, is_case, CHANGES["log_frames"])
    options = {"target": "group", "control": "control", "models": "spectrum", "repeats": 1}
    result = boldfold.run_study(manifest, tmp_path / "out", jobs=1, **options)
    assert "goes with the groups: scan length (r -1.00)" in result.summary


def test_z_scored_newcomers_are_refused_by_a_study_that_had_none(cohort, study, tmp_path):
    out, new = study(cohort()).out, cohort("new", seed=1, suffix=".npy")
    change_runs(new, slice(None), CHANGES["is_z_scored"])
    with pytest.raises(InputError, match="z-scored"):
        boldfold.predict(out, new, tmp_path / "predicted", jobs=1)


def test_a_rounded_and_rescaled_copy_is_a_duplicate(cohort, study):
    manifest = cohort(suffix=".npy")
    first = np.load(manifest.parent / pd.read_csv(manifest, sep="\t")["series"][0])
    change_runs(manifest, [7], lambda _: (10 * first + 500).round(1))
    reasons = study(manifest).participants["reason"].fillna("")
    assert "the same as" in reasons[7]
    assert set(np.flatnonzero(reasons != "")) <= {0, 7}


def test_the_correction_is_learned_without_the_held_out(cohort, study, edit):
    manifest = cohort(n_participants=60, n_frames=100, n_regions=40, suffix=".npy")
    rows = np.arange(60)
    edit(manifest, lambda table: table.assign(split=np.where(rows < 44, "train", "test")))
    change_runs(manifest, rows % 3 == 0, CHANGES["log_frames"])
    change_runs(manifest, rows % 5 == 0, CHANGES["missing_share"])
    before = study(manifest).predictions
    change_runs(manifest, rows >= 52, lambda run: run[:15] * (np.arange(40) > 1))
    after = study(manifest, out="again").predictions
    is_same = before["participant_id"].isin(pd.read_csv(manifest, sep="\t")["participant_id"][:52])
    pd.testing.assert_frame_equal(after[is_same], before[is_same], check_exact=True)
    assert not after[~is_same].equals(before[~is_same])
