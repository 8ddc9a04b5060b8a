"""Series and tables as they really come, through a whole study."""

import shutil

import numpy as np
import pandas as pd
import pytest

ALL = {"models": None, "rank": 3, "folds": 2}


def series_files(manifest):
    return sorted(manifest.parent.glob("series/*"))


def test_row_order_and_repeated_rows_change_nothing(cohort, study, edit):
    manifest = cohort(n_runs=2)
    clean = study(manifest, "clean", **ALL).predictions
    edit(manifest, lambda t: pd.concat([t, t[:3]]).sample(frac=1, random_state=0))
    pd.testing.assert_frame_equal(study(manifest, **ALL).predictions, clean, check_exact=True)


def test_the_units_of_a_run_change_nothing(cohort, study, edit):
    manifest = cohort(n_runs=2)
    clean = study(manifest, "clean", **ALL).predictions
    for path in series_files(manifest)[::3]:
        edit(path, lambda series: series * 1000 + 50_000)
    scaled = study(manifest, **ALL).predictions
    np.testing.assert_allclose(scaled["probability"], clean["probability"], atol=2e-3)


def test_columns_are_matched_by_name_not_by_place(cohort, study, edit):
    manifest = cohort()
    clean = study(manifest, "clean", **ALL).predictions
    for path in series_files(manifest)[1::4]:
        edit(path, lambda series: series.iloc[:, ::-1])
    reordered = study(manifest, **ALL).predictions
    np.testing.assert_allclose(reordered["probability"], clean["probability"], atol=2e-3)


def test_a_few_missing_regions_cost_neither_the_person_nor_the_region(cohort, study, edit):
    manifest = cohort(n_regions=20)
    first, second, third, *_ = series_files(manifest)
    edit(first, lambda s: s.drop(columns=s.columns[:2]))
    edit(second, lambda s: s.assign(**{s.columns[5]: 0.0, s.columns[6]: np.nan}))
    edit(third, lambda s: s.assign(**dict.fromkeys(s.columns[:8], 0.0)))
    result = study(manifest, **ALL)
    assert result.participants["status"][:3].tolist() == ["included", "included", "excluded"]
    assert "12 of the 20 locations" in result.participants["reason"][2]
    assert result.predictions["probability"].between(0, 1).all()
    assert (result.table("saliency/connectivity_edges")["pattern"] != 0).sum() == 190


def test_each_bad_file_is_named_and_the_rest_go_on(cohort, study):
    manifest = cohort(suffix=".npy")
    transposed, empty, dangling, copy, original, *_ = series_files(manifest)
    np.save(transposed, np.load(transposed).T)
    empty.write_bytes(b"")
    dangling.unlink()
    dangling.symlink_to("nowhere")
    shutil.copy(copy, original)
    result = study(manifest)
    reasons = result.participants["reason"].fillna("")
    for path, reason in zip((transposed, empty, dangling), reasons, strict=False):
        assert path.name in reason
    assert "transposed" in reasons[0]
    assert "same as one of" in reasons[4]
    assert result.predictions["participant_id"].nunique() >= 35


def test_runs_of_any_length_are_pooled_and_a_bad_one_costs_only_itself(cohort, study, edit):
    manifest = cohort(n_runs=2)
    files = series_files(manifest)
    edit(files[0], lambda series: series[:35])
    files[2].write_text("")
    people = study(manifest, **ALL).participants
    assert people["n_frames"][:3].tolist() == [95, 60, 120]
    assert (people["status"] == "included").all()
    assert files[2].name in people["reason"][1]


def test_a_site_of_one_and_a_site_with_one_class_give_numbers(cohort, study, edit):
    def odd_sites(table):
        table.loc[0, "site"] = "lone"
        table.loc[table.index[table["group"] == "control"][-5:], "site"] = "controls only"
        return table

    result = study(edit(cohort(), odd_sites), **ALL)
    assert result.predictions["probability"].between(1e-6, 1 - 1e-6).all()
    assert result.metrics[["value", "ci_low", "ci_high"]].notna().all(axis=None)


@pytest.mark.slow
def test_hostile_text_stays_text(cohort, edit, tmp_path):
    from boldfold import run_study

    def hostile(table):
        table.loc[:2, "participant_id"] = ["<script>alert(1)</script>", "=SUM(A1)", "../../escape"]
        table.loc[2, "group"] = None
        table["site"] = np.where(table.index % 2, "<script>$x_$</script>", "=1+1")
        return table.rename(columns={"age": "<script>age"})

    manifest = edit(cohort(), hostile)
    settings = {"target": "group", "control": "control", "covariates": "<script>age", "jobs": 1}
    result = run_study(manifest, tmp_path / "deep/out", **settings, **ALL)
    assert "<script>" not in result.report.read_text()
    assert "=SUM(A1)" in set(result.predictions["participant_id"])
    for path in result.out.rglob("*.tsv"):
        assert not any(
            cell.startswith("=") for cell in path.read_text().replace("\n", "\t").split("\t")
        )
    assert sorted(path.name for path in tmp_path.glob("*")) == ["data", "deep"]
    assert [path.name for path in tmp_path.glob("deep/*")] == ["out"]


def test_one_run_under_two_ids_and_labels_excludes_both(cohort, study):
    manifest = cohort(n_runs=2)
    table = pd.read_csv(manifest, sep="\t")
    case, control = (table[table["group"] == group].iloc[0] for group in ("case", "control"))
    shutil.copy(manifest.parent / case["series"], manifest.parent / control["series"])
    excluded = study(manifest).participants.query("status == 'excluded'")
    assert set(excluded["participant_id"]) == {case["participant_id"], control["participant_id"]}


def test_a_tiny_cohort_runs_the_models_that_it_can(cohort, study):
    result = study(cohort(n_participants=6, n_sites=1), models=None, folds=2)
    assert "networks" not in set(result.predictions["model"])
    assert result.table("tables/notes")["note"].str.contains("networks needs 6").any()
