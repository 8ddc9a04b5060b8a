"""The common ground of a cohort's inputs, and whether a participant can stand on it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from boldfold.arrays import Array, Tree
from boldfold.errors import InputError
from boldfold.study.columns import MIN_COLUMN_SHARE, MIN_COVERAGE, Columns, align
from boldfold.study.recipe import MIN_INPUT_SHARE, Recipe

Positions = dict[str, Array | None]
"""For each sheet, where the common columns are among a participant's own; see ``align``."""


class Exclusion(Exception):
    """Why someone cannot take part: a short ``cause`` to count by, and the full ``reason``."""

    def __init__(self, cause: str, reason: str) -> None:
        super().__init__(reason)
        self.cause, self.reason = cause, reason


@dataclass(frozen=True)
class Ground:
    """What everyone's inputs are lined up with; a saved model holds new participants to it.

    Attributes
    ----------
    columns, counted
        For each of the sheets ``regions`` and ``series`` that is in use: its columns, and whether
        each counts towards coverage.
    is_denoised
        Whether runs are cleaned of their confounds.
    spectrum_source
        What regional power is measured on. Power from other kinds of series is another quantity.
    z_scorings
        Whether the study's regions have been z-scored: yes, no, or both.
    """

    columns: dict[str, Columns]
    counted: dict[str, Array]
    map_names: Sequence[str]
    is_denoised: bool
    spectrum_source: str | None
    z_scorings: Sequence[bool]

    @classmethod
    def of(cls, summaries: Sequence[Tree], recipe: Recipe) -> "Ground":
        """Return what most participants have, from the summaries of their own stages."""
        with_series = [each["sheets"] for each in summaries if each["sheets"]]
        columns, counted = {}, {}
        for name in ["series", "regions"] if recipe.reads_series else []:
            sheets = [each[name] for each in with_series if name in each]
            if sheets and len(sheets) >= MIN_INPUT_SHARE * len(with_series):
                columns[name] = Columns.common([sheet["columns"] for sheet in sheets])
                counted[name] = _shares(columns[name], sheets) >= MIN_COLUMN_SHARE
        if recipe.reads_series and not columns:  # no one has a series, and each will be told why
            columns["series"], counted["series"] = Columns(0), np.array([])
        is_denoised = bool(_commonest(summaries, "is_denoised"))
        source = _commonest(summaries, "spectrum_source")
        z_scorings = sorted({each["is_z_scored"] for each in summaries} - {None})
        return cls(columns, counted, recipe.maps, is_denoised, source, z_scorings)

    def admit(self, summary: Tree) -> Positions:
        """Return where a participant's columns are, or raise ``Exclusion``."""
        lacking = [name for name in self.columns if name not in summary["sheets"]][:1]
        lacking += [f"{name} map" for name in self.map_names if name not in summary["maps"]]
        if lacking and summary["problems"]:
            cause = "too much head motion" if summary["moved_too_much"] else "unusable files"
            raise Exclusion(cause, "")
        if lacking:
            raise Exclusion("missing scans", f"no {', no '.join(lacking)}, which the models need")
        if self.is_denoised and summary["is_denoised"] is False:
            reason = "a run has no confounds table, so it cannot be cleaned as the study's are"
            raise Exclusion("missing scans", reason)
        if "regions" in self.columns and summary["is_z_scored"] not in self.z_scorings:
            own, study = ("", "not ") if summary["is_z_scored"] else ("not ", "")
            reason = f"the regions are {own}z-scored, but the study's are {study}z-scored"
            raise Exclusion("unusable files", f"{reason}; export them as the study's were")
        positions = {}
        for name, columns in self.columns.items():
            sheet, counted = summary["sheets"][name], self.counted[name]
            try:
                positions[name] = columns.positions(sheet["columns"], sheet["source"])
            except InputError as error:
                raise Exclusion("unusable files", str(error)) from None
            n_present = present_in(sheet, positions[name])[counted].sum()
            if n_present < MIN_COVERAGE * counted.sum():
                raise Exclusion(
                    "too little coverage",
                    f"{sheet['source']} has data in {n_present} of the {counted.sum()} locations "
                    f"that most participants have; {MIN_COVERAGE:.0%} are needed",
                )
        return positions

    def export(self) -> Tree:
        """Return what ``restore`` takes."""
        return {**vars(self), "columns": {name: vars(c) for name, c in self.columns.items()}}

    @classmethod
    def restore(cls, tree: Tree) -> "Ground":
        """Rebuild an exported ground."""
        columns = {name: Columns(**each) for name, each in tree["columns"].items()}
        return replace(cls(**tree), columns=columns)


def _commonest(summaries: Sequence[Tree], name: str) -> Any:
    tally = Counter(each[name] for each in summaries if each[name] is not None)
    return max(sorted(tally), key=tally.__getitem__, default=None)


def present_in(sheet: Tree, positions: Array | None) -> Array:
    """Whether a participant's sheet has data in each of the common columns."""
    return align(sheet["present"].astype(float), positions) == 1


def _shares(columns: Columns, sheets: Sequence[Tree]) -> Array:
    """The share of the matching sheets that have data in each column."""
    total, n_matching = np.zeros(columns.count), 0
    for sheet in sheets:
        try:
            total += present_in(sheet, columns.positions(sheet["columns"], sheet["source"]))
        except InputError:
            continue
        n_matching += 1
    return total / n_matching
