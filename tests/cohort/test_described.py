import pytest
from pydantic import ValidationError

from boldfold.cohort import DataDescription, Selection, load_cohort
from boldfold.errors import InputError


@pytest.fixture
def describe(put, tmp_path):
    put("pheno/a.csv", "Subject,Centre,dx,FD,AGE\n1,A,0,0.1,-1\n12,A,1,0.2,11\n")
    put("pheno/b.csv", "subject;centre;dx;age\n7;B[1];1;12\n")

    def loaded(**settings):
        columns = {"participant_id": "Subject", "site": "Centre", "mean_fd": "FD"}
        description = DataDescription(**{"tables": "pheno/*.csv", "columns": columns, **settings})
        return load_cohort(tmp_path, Selection(target="dx", control="0", description=description))

    return loaded


def names(cohort, column="series"):
    return {p: [scan.files[column].name for scan in scans] for p, scans in cohort.scans.items()}


def test_patterns_find_each_persons_runs_and_no_one_elses(put, describe):
    for name in ["A_1_run1", "A_1_run2", "A_12", "B[1]_0007_x"]:
        put(f"rois/{name}.txt")
    cohort = describe(series="rois/{Centre}_{Subject}*.txt")
    assert names(cohort) == {
        "1": ["A_1_run1.txt", "A_1_run2.txt"],
        "12": ["A_12.txt"],
        "7": ["B[1]_0007_x.txt"],
    }


def test_a_wildcard_before_an_id_does_not_lengthen_it(put, describe):
    for name in ["a/b/s1", "s21", "c/s012"]:
        put(f"{name}.txt")
    assert names(describe(series="**/*{Subject}.txt")) == {"1": ["s1.txt"], "12": ["s012.txt"]}


def test_columns_missing_codes_and_frames_follow_the_description(put, describe):
    put("1.txt"), put("12.txt")
    cohort = describe(series="{Subject}.txt", missing=[-1], frames="columns")
    assert cohort.people["site"].tolist() == ["A", "A", "B[1]"]
    assert cohort.people["mean_fd"].iloc[:2].tolist() == [0.1, 0.2]
    assert cohort.phenotypes["AGE"].isna().tolist() == [True, False, False]
    assert cohort.scans["1"][0].frames == "columns"
    assert cohort.people.loc["7", "reason"] == "no scan found"


def test_runs_are_paired_with_their_own_confounds_or_left_out(put, describe):
    for name in [
        "1_a.nii",
        "1_b.nii",
        "1_a.tsv",
        "1_b.tsv",
        "12_a.nii",
        "7_a.nii",
        "7_b.nii",
        "7_a.tsv",
    ]:
        put(name)
    put("mask.nii")
    cohort = describe(bold="{Subject}_*.nii", confounds="{Subject}_*.tsv", mask="mask.nii")
    assert [scan.files["confounds"].name for scan in cohort.scans["1"]] == ["1_a.tsv", "1_b.tsv"]
    assert "cannot be paired" in cohort.people.loc["7", "reason"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"series": "{Subjet}.txt"}, "Did you mean 'Subject'"),
        ({"series": "rois/{Subject}.txt"}, "it reads 'rois/7.txt'"),
        ({"series": "{Subject}.txt", "tables": "none/*.csv"}, "matches `tables"),
        ({"series": "{Subject}.txt", "columns": {"site": "Center"}}, "Did you mean 'Centre'"),
    ],
)
def test_a_wrong_description_is_refused(put, describe, settings, message):
    put("1.txt")
    with pytest.raises(InputError, match=message):
        describe(**settings)


def test_an_unknown_key_is_refused():
    with pytest.raises(ValidationError):
        DataDescription(serie="x")
