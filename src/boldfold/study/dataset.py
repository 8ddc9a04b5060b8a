"""Bring the participants' own results onto common ground, and decide who stays."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from boldfold.arrays import Array, Tree
from boldfold.cohort import Cohort
from boldfold.errors import InputError
from boldfold.models.people import People
from boldfold.runtime import Entry, fingerprint
from boldfold.spaces import MNI_6MM, brain_mask
from boldfold.spaces.locations import Locations, table_locations
from boldfold.study.atlas import read_atlas
from boldfold.study.columns import MIN_COLUMN_SHARE, MIN_COVERAGE, Columns, align
from boldfold.study.inputs import Inputs
from boldfold.study.recipe import MIN_INPUT_SHARE, Recipe
from boldfold.study.startup import no_one_left

_SHEET_OF = {
    "covariance": "regions",
    "correlation": "regions",
    "spectrum": "regions",
    "series": "series",
    "paper_series": "series",
}
_FACTS = ["n_runs", "n_frames", "tr_seconds", "mean_fd"]


@dataclass(frozen=True)
class Ground:
    """What everyone's inputs are lined up with; a saved model holds new participants to it.

    ``columns`` and ``counted`` (whether each column counts towards coverage) have an entry for
    each of ``regions`` and ``series`` that is in use.
    """

    columns: dict[str, Columns]
    counted: dict[str, Array]
    map_names: tuple[str, ...]

    def export(self) -> Tree:
        """Return what ``restore`` takes."""
        return {**vars(self), "columns": {name: vars(c) for name, c in self.columns.items()}}

    @classmethod
    def restore(cls, tree: Tree) -> "Ground":
        """Rebuild an exported ground."""
        columns = {name: Columns(**each) for name, each in tree["columns"].items()}
        return cls(columns, tree["counted"], tuple(tree["map_names"]))


@dataclass(frozen=True)
class Dataset:
    """The included participants, in the order of their IDs, and what the models read of them.

    ``found`` is the cohort's table of people, with what their scans showed and a short ``cause``
    for each exclusion.
    """

    cohort: Cohort
    recipe: Recipe
    ground: Ground
    found: pd.DataFrame
    inputs: Mapping[str, Inputs]
    notes: tuple[str, ...]

    @cached_property
    def table(self) -> pd.DataFrame:
        """The included rows of ``found``."""
        return self.found[self.found["status"] == "included"]

    @cached_property
    def ids(self) -> Array:
        """The included participants' IDs."""
        return self.table.index.to_numpy(dtype=object)

    @property
    def map_names(self) -> tuple[str, ...]:
        """The maps that every included participant has."""
        return self.ground.map_names

    @cached_property
    def people(self) -> People:
        """Sites, families and the confounds of ``--adjust``."""
        adjust = [name for name in self.cohort.selection.adjust if name != "site"]
        return People(
            self.table["site"].to_numpy(dtype=str),
            self.table["family"].to_numpy(dtype=str),
            self.phenotypes(adjust).to_dict("records") if adjust else (),
        )

    def phenotypes(self, names: Any) -> pd.DataFrame:
        """The named columns of the included; ``mean_fd`` is as the scans showed it."""
        known = self.cohort.phenotypes.assign(mean_fd=self.found["mean_fd"])
        return known.reindex(index=self.table.index, columns=list(dict.fromkeys(names)))

    def locations(self, sheet: str) -> Locations:
        """What the columns of ``regions`` or ``series`` are."""
        columns = self.ground.columns[sheet]
        if columns.locations:
            return Locations.restore(columns.locations)
        atlas = read_atlas(self.recipe.atlas) if self.recipe.atlas else None
        return table_locations(columns.count, columns.names, atlas)


def assemble(
    cohort: Cohort, recipe: Recipe, entries: Mapping[str, Entry], ground: Ground | None = None
) -> Dataset:
    """Exclude whoever lacks an input or covers too little, and give the rest's inputs."""
    summaries = {person: _summary(entry) for person, entry in entries.items()}
    is_training = ground is None
    ground = ground or _common_ground(list(summaries.values()), recipe)
    rows, positions = {}, {}
    originals: dict[str, str] = {}
    for person, summary in summaries.items():
        reasons = [cohort.people["reason"][person], *summary["problems"]]
        cause = ""
        try:
            positions[person] = _admit(summary, ground)
            original = originals.setdefault(fingerprint(summary["digests"]), person)
            if is_training and summary["digests"] and original != person:
                raise _Excluded("duplicate scans", f"the scans are the same as those of {original}")
        except _Excluded as exclusion:
            cause, reason = exclusion.args
            reasons.append(reason)
            positions.pop(person, None)
        rows[person] = {
            **{name: summary[name] for name in _FACTS},
            "status": "excluded" if cause else "included",
            "reason": "; ".join(dict.fromkeys(filter(None, reasons))),
            "cause": cause,
        }
    found = cohort.people.assign(cause="not selected", **dict.fromkeys(_FACTS[:-1], np.nan))
    found.update(pd.DataFrame.from_dict(rows, orient="index").astype(dict.fromkeys(_FACTS, float)))
    if not positions:
        raise InputError(no_one_left(found))
    sources = [(entries[person], where) for person, where in positions.items()]
    inputs = {
        name: Inputs(
            sources,
            [_digest(summaries[person], name, where) for person, where in positions.items()],
            partial(_read, name),
            n_features,
        )
        for name, n_features in _input_sizes(recipe, ground).items()
    }
    noted = Counter(note for person in positions for note in summaries[person]["notes"])
    notes = [f"{note} ({n} of {len(positions)} participants)" for note, n in noted.most_common(12)]
    return Dataset(cohort, recipe, ground, found, inputs, (*cohort.notes, *notes))


class _Excluded(Exception):
    """Holds the short cause and the full reason."""


def _summary(entry: Entry) -> Tree:
    """An entry without its large arrays, so that ten thousand of them fit in memory."""
    tree = entry.load()
    summary = {name: tree[name] for name in [*_FACTS, "digests", "problems", "notes"]}
    sheets = {
        name: (Columns(**sheet["columns"]), sheet["source"], np.array(sheet["present"]))
        for name, sheet in tree["sheets"].items()
    }
    cause = "too much head motion" if tree["moved_too_much"] else "unusable files"
    return summary | {"sheets": sheets, "maps": set(tree.get("maps", ())), "cause": cause}


def _common_ground(summaries: list[Tree], recipe: Recipe) -> Ground:
    """Use each sheet and map that at least half of those with any usable input have."""
    usable = [each for each in summaries if each["digests"]]
    with_series = [each for each in usable if each["sheets"]]
    columns, counted = {}, {}
    for name in ["series", "regions"] if recipe.reads_series else []:
        sheets = [each["sheets"][name] for each in with_series if name in each["sheets"]]
        if not sheets or len(sheets) < MIN_INPUT_SHARE * len(with_series):
            continue
        columns[name] = Columns.common([sheet[0] for sheet in sheets])
        present = []
        for sheet in sheets:
            try:
                present.append(_present(columns[name], sheet)[1])
            except _Excluded:
                continue
        counted[name] = np.mean(present, axis=0) >= MIN_COLUMN_SHARE
    if recipe.reads_series and not columns:  # no one has a series, and all are told why
        columns["series"], counted["series"] = Columns(0), np.array([])
    # If the images give nothing, each exclusion must say why, not fall back on the anatomy.
    return Ground(columns, counted, recipe.maps)


def _present(columns: Columns, sheet: tuple[Columns, str, Array]) -> tuple[Array | None, Array]:
    own, source, present = sheet
    try:
        positions = columns.positions(own, source)
    except InputError as error:
        raise _Excluded("unusable files", str(error)) from None
    return positions, align(present.astype(float), positions) == 1


def _admit(summary: Tree, ground: Ground) -> dict[str, Array | None]:
    """Return where the person's columns are, for each sheet, or raise ``_Excluded``."""
    lacking = [name for name in ground.columns if name not in summary["sheets"]][:1]
    lacking += [f"{name} map" for name in ground.map_names if name not in summary["maps"]]
    if lacking and summary["problems"]:
        raise _Excluded(summary["cause"], "")
    if lacking:
        raise _Excluded("missing scans", f"no {', no '.join(lacking)}, which the models need")
    positions = {}
    for name, columns in ground.columns.items():
        positions[name], present = _present(columns, summary["sheets"][name])
        counted = ground.counted[name]
        if present[counted].sum() < MIN_COVERAGE * counted.sum():
            raise _Excluded(
                "too little coverage",
                f"{summary['sheets'][name][1]} has data in {present[counted].sum()} of the "
                f"{counted.sum()} locations that most participants have; "
                f"{MIN_COVERAGE:.0%} are needed",
            )
    return positions


def _input_sizes(recipe: Recipe, ground: Ground) -> dict[str, int]:
    sizes = {}
    if "regions" in ground.columns:
        n_regions = ground.columns["regions"].count
        sizes = dict.fromkeys(["covariance", "correlation"], n_regions * (n_regions + 1) // 2)
        sizes["spectrum"] = n_regions
    for name in recipe.inputs & {"series", "paper_series"}:
        sizes[name] = ground.columns["series"].count
    if ground.map_names:
        n_voxels = len(ground.map_names) * int(brain_mask(MNI_6MM).sum())
        sizes |= dict.fromkeys(
            ["maps", "regional_means", *recipe.inputs & {"paper_maps"}], n_voxels
        )
    return sizes


def _digest(summary: Tree, name: str, positions: Mapping[str, Any]) -> str:
    where = positions.get(_SHEET_OF.get(name, ""))
    return summary["digests"].get(name, "") + ("" if where is None else fingerprint(where))


def _read(name: str, source: tuple[Entry, Mapping[str, Any]]) -> Any:
    entry, positions = source
    value, where = entry.load()[name], positions.get(_SHEET_OF.get(name, ""))
    if name == "covariance":
        return {key: align(matrix, where, n_axes=2) for key, matrix in value.items()}
    return align(value, where, n_axes=2 if name == "correlation" else 1)
