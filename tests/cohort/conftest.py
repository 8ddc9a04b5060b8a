import pandas as pd
import pytest

from boldfold.cohort import Selection, load_cohort


@pytest.fixture
def put(tmp_path):
    """Write a file below the test's folder; cohorts are found without opening any scan."""

    def write(name, content=""):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def rows(put):
    """A clean manifest of twelve people, whose files exist."""
    ids = [f"{number:02}" for number in range(1, 13)]
    for person in ids:
        put(f"series/{person}.tsv")
    return pd.DataFrame(
        {
            "participant_id": ids,
            "series": [f"series/{person}.tsv" for person in ids],
            "group": ["control", "patient"] * 6,
            "age": [str(8.5 + number) for number in range(12)],
            "sex": ["male", "male", "female"] * 4,
            "iq": [str(85 + 4 * number) for number in range(12)],
            "dose": [str(number) for number in range(12)],
        },
        dtype=object,
    )


@pytest.fixture
def load(tmp_path):
    """Load rows as a manifest, by default as a study of patients against controls."""

    def loaded(rows, **options):
        rows.to_csv(tmp_path / "manifest.tsv", sep="\t", index=False)
        selection = Selection(**{"target": "group", "control": "control", **options})
        return load_cohort(tmp_path, selection)

    return loaded
