"""``boldfold preprocess``."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from boldfold.cohort import load_cohort, phenotype_table
from boldfold.errors import InputError
from boldfold.formats.tables import write_table
from boldfold.runtime.runner import Progress
from boldfold.study.raw import derived_cohort, preprocess_cohort
from boldfold.study.settings import Settings
from boldfold.study.startup import no_one_left, open_runner, require_anyone, selection_of


def run_preprocessing(
    bids: Path, out: Path, settings: Settings, labels: Sequence[str], progress: Progress | None
) -> str:
    """Write the derivatives of a raw cohort, and return who succeeded and who did not."""
    selection = replace(selection_of(settings, labels), require_outcome=False)
    cohort = load_cohort(bids, selection)
    if not cohort.is_raw:
        raise InputError(
            f"{bids} is in the {cohort.layout} layout, which is preprocessed already. "
            "Give it to `boldfold run`."
        )
    require_anyone(cohort)
    with open_runner(settings, out.absolute(), progress) as runner:
        preprocess_cohort(cohort, out.absolute(), runner)
    write_table(phenotype_table(bids, selection), out / "participants.tsv")
    people = derived_cohort(cohort, out.absolute()).people.loc[list(cohort.scans)]
    failed = people[people["status"] == "excluded"]
    if len(failed) == len(people):
        raise InputError(no_one_left(failed))
    lines = [f"Excluded {person}: {reason}" for person, reason in failed["reason"].items()]
    done = f"Preprocessed {len(people) - len(failed)} of {len(people)} participants, into {out}"
    return "\n".join([*lines, done])
