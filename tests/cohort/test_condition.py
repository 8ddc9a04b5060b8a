import pytest

from boldfold.errors import InputError


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("age < 11", ["01", "02", "03"]),
        ("AGE < 11 AND sex = 'M'", ["01", "02"]),
        ('"Verbal IQ" < 90', ["01", "02"]),
        ('age < 11 AND sex = "male"', ["01", "02"]),
        ("participant_id IN ('01', 'sub-04', '3')", ["01", "04"]),
        ("dose < 2 -- a comment", ["01", "02"]),
        ("session = 1 AND session = '01' AND age < 10", ["01", "02"]),
    ],
)
def test_a_condition_keeps_those_who_meet_it(rows, load, where, expected):
    rows = rows.assign(session="ses-1", **{"Verbal IQ": rows["iq"]})
    assert list(load(rows, where=where).scans) == expected


def test_missing_values_meet_no_comparison(rows, load):
    rows.loc[[10, 11], "age"] = ["-999", "-99"]
    assert list(load(rows, where="age < 10").scans) == ["01", "02"]


def test_motion_comes_from_the_confounds_when_it_is_named(rows, load, put):
    for number, person in enumerate(rows["participant_id"]):
        put(f"{person}.tsv", f"csf\tframewise_displacement\n1\tn/a\n1\t{number / 10}\n")
    rows["confounds"] = rows["participant_id"] + ".tsv"
    assert list(load(rows, where="mean_fd < 0.15").scans) == ["01", "02"]


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("agee < 11", "Did you mean 'age'"),
        ('"agee" > 11', "Did you mean 'age'"),
        ("age <", "not an SQL condition"),
        ("age > 100", "No scan meets.*from 8.5 to 19.5"),
        ("1); DROP TABLE scans; SELECT (1", "not an SQL condition"),
        (
            "(WITH RECURSIVE c(x) AS (SELECT 1 UNION SELECT x + 1 FROM c) SELECT max(x) FROM c)",
            "not authorized",
        ),
    ],
)
def test_a_wrong_condition_is_refused(rows, load, where, message):
    with pytest.raises(InputError, match=message):
        load(rows, where=where)


def test_pasted_no_break_spaces_are_spaces(rows, load):
    assert list(load(rows, where="age\u00a0<\u202f10").scans) == ["01", "02"]


def test_a_newcomer_meets_a_condition_whoever_else_is_in_the_batch(rows, load):
    rows = rows.assign(mean_fd=[f"0.1{number:02}" for number in range(12)])
    rows.loc[0, ["iq", "mean_fd"]] = "999"
    options = {"where": "iq > 80", "require_outcome": False}
    together, alone = (load(batch, **options).people.loc["01"] for batch in (rows, rows[:1]))
    assert together.equals(alone)
