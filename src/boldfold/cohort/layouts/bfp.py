"""Outputs of the BrainSuite fMRI Pipeline: ``<ID>/func/<ID>_<scan>_bold.32k.GOrd[.filt].mat``."""

import re
from collections.abc import Mapping
from pathlib import Path

from boldfold.cohort.layouts import bids
from boldfold.cohort.layouts.walk import folders_in, names_in
from boldfold.cohort.records import Manifest, Scan

_NAME = re.compile(r"(?P<stem>.+_.+)_bold\.32k\.GOrd(?P<filtered>\.filt)?\.mat")


def read(folder: Path, own_names: Mapping[str, str]) -> Manifest | None:
    """Read BFP's study folder, or its outputs gathered in one folder."""
    by_filter: dict[bool, list[Scan]] = {True: [], False: []}
    for place in [folder, *(subject / "func" for subject in folders_in(folder))]:
        for match in filter(None, map(_NAME.fullmatch, names_in(place))):
            stem, owner = match["stem"], place.parent.name
            is_in_own_folder = place != folder and stem.startswith(f"{owner}_")
            person = owner if is_in_own_folder else stem.split("_")[0]
            label = stem.removeprefix(f"{person}_")
            # The scan is named freely, as "rest" or as "task-rest_run-1".
            entities = bids.run_entities(f"{label}_bold")
            scan = Scan(person, label, {"series": place / match[0]}, entities=entities)
            if "task" not in entities and (word := re.match(r"[A-Za-z]+(?![\w]*-)", label)):
                entities["task"] = word[0]
            by_filter[bool(match["filtered"])].append(scan)
    people = {key: {scan.participant_id for scan in scans} for key, scans in by_filter.items()}
    if not any(people.values()):
        return None
    # Filtered and unfiltered series differ far more than people do, so they are never mixed.
    is_filtered = 2 * len(people[True]) > len(people[True] | people[False])
    kind = "GPDF-filtered" if is_filtered else "unfiltered"
    lacking = sorted(people[not is_filtered] - people[is_filtered])
    return Manifest(
        "bfp",
        by_filter[is_filtered],
        left_out=[(person, f"no {kind} series, which the others have") for person in lacking],
        notes=[f"The study uses BFP's {kind} series."],
    )
