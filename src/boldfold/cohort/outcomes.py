"""Labels, scores and covariates: from the options and the tables to one value a person."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from boldfold.arrays import Array
from boldfold.cohort.records import Selection
from boldfold.cohort.roster import Roster
from boldfold.cohort.values import category, role
from boldfold.errors import InputError
from boldfold.formats.text import name_key

DERIVED_COLUMNS = ("site", "mean_fd")
"""Columns that every cohort has, whether or not a table holds them."""

_MAX_LEVELS = 50


def resolve_columns(roster: Roster, selection: Selection, defaults: Sequence[str]) -> Selection:
    """Spell the chosen columns as the tables do, and fill in the default covariates."""

    def resolve(name: str, option: str) -> str:
        if name_key(name) in DERIVED_COLUMNS:
            return name_key(name)
        # A saved model knows its columns by the names of the study, whatever new tables say.
        return roster.require(name, option) if selection.require_outcome else name

    if selection.require_outcome and not (selection.target or selection.score):
        columns = f"The columns are: {', '.join(roster.names[:30])}." if roster.tables else ""
        raise InputError(
            "Nothing to predict: give --target COLUMN with --control VALUE, or --score COLUMN. "
            + (columns or "No participants table was found either: give --participants TABLE.")
        )
    if not selection.target and (selection.control or selection.case):
        raise InputError("--control and --case are values of a column: name it with --target.")
    target = selection.target and resolve(selection.target, "--target")
    score = selection.score and resolve(selection.score, "--score")
    outcomes = [name for name in (target, score) if name]
    primary = outcomes[:1]  # a score beside the groups may still be one of the groups' covariates
    covariates = selection.covariates
    if covariates is None:
        kept, taken = roster.kept(), {role(name) for name in primary}
        covariates = tuple(
            name
            for name in defaults
            if role(name) not in taken
            and not _is_outcome(name, primary, selection)
            and any(roster.text(name)[row] for row in kept)
        )
    covariates = tuple(dict.fromkeys(resolve(name, "--covariates") for name in covariates))
    adjust = tuple(dict.fromkeys(resolve(name, "--adjust") for name in selection.adjust))
    for name in (*covariates, *adjust):
        if _is_outcome(name, outcomes if name in adjust else primary, selection):
            raise InputError(
                f"{name!r} is what the study predicts, so it cannot be a covariate or be "
                "adjusted for. Take it out of --covariates and --adjust."
            )
    return replace(selection, target=target, score=score, covariates=covariates, adjust=adjust)


def score_covariates(selection: Selection) -> tuple[str, ...]:
    """The covariates of the score: beside a target, all but the score and others of its kind."""
    covariates, score = selection.covariates or (), selection.score
    if not (score and selection.target):
        return covariates
    return tuple(
        name
        for name in covariates
        if not _is_outcome(name, [score], selection)
        and (not role(name) or role(name) != role(score))
    )


def _is_outcome(name: str, outcomes: list[str], selection: Selection) -> bool:
    """Whether a column is an outcome, under its own name or under a second one."""
    own_names = selection.description.columns if selection.description else {}
    ours = {name_key(theirs): name_key(our) for our, theirs in own_names.items()}

    def meaning(column: str) -> str:
        key = ours.get(name_key(column), name_key(column))
        return "sex" if role(key) == "sex" else key

    return meaning(name) in map(meaning, outcomes)


def read_labels(roster: Roster, selection: Selection) -> tuple[Array, tuple[str, ...]]:
    """Return each person's label (1, 0 or NaN) and the values that count as cases.

    Where an outcome is required, the unlabelled are excluded.
    """
    target = selection.target
    if target is None:
        return np.full(len(roster.people), np.nan), ()
    cells = roster.person_text(target)
    keys = {cell: category(cell, target) for cell in set(cells)}
    case = selection.case
    others = set(keys.values()) - {"", category(selection.control or "", target)}
    if selection.require_outcome or (selection.control and others and not case):
        present = Counter(keys[cell] for cell in compress(cells, roster.is_included()) if cell)
        case = _case_values(selection, present or Counter(keys[cell] for cell in cells if cell))
    meaning = {category(value, target): 1.0 for value in case}
    if selection.control is not None:
        meaning[category(selection.control, target)] = 0.0
    labels = np.array([meaning.get(keys[cell], np.nan) for cell in cells], dtype=float)
    if selection.require_outcome:
        reasons = {
            cell: f"{target} is {cell}, which is neither the control nor a case" for cell in keys
        } | {"": f"no label in column {target}"}
        unlabelled = np.flatnonzero(np.isnan(labels))
        roster.exclude({roster.people[each]: reasons[cells[each]] for each in unlabelled})
    return labels, case


def _case_values(selection: Selection, present: Counter[str]) -> tuple[str, ...]:
    target = selection.target or ""
    found = ", ".join(f"{value!r} ({n})" for value, n in sorted(present.items())[:12]) or "nothing"
    found = f"Column {target!r} holds {found}{', ...' if len(present) > 12 else ''}"
    if selection.control is None:
        raise InputError(f"{found}. Say which value marks the controls with --control.")
    control = category(selection.control, target)
    if control not in present:
        raise InputError(f"{found}, but not the --control value {selection.control!r}.")
    others = sorted(set(present) - {control})
    if not selection.case:
        if len(others) > 1:
            raise InputError(f"{found}. Say which values count as cases with --case A,B.")
        if not others:
            raise InputError(f"{found}: there are no cases. A study needs both groups.")
        return (others[0],)
    case = {category(value, target): value for value in selection.case}
    if control in case:
        raise InputError(f"{selection.control!r} is given to both --control and --case.")
    absent = [value for key, value in case.items() if key not in present]
    # A value that nobody has is harmless, unless it may be a misspelling of one that is left out.
    may_be_misspelt = not all(map(str.isdigit, absent)) and not set(others) <= set(case)
    if len(absent) == len(case) or may_be_misspelt:
        raise InputError(f"{found}, but not the --case value {', '.join(map(repr, absent))}.")
    return selection.case


def read_scores(roster: Roster, name: str) -> Array:
    """Return each person's score. No prediction rests on it, so newcomers' codes are found too."""
    scores = roster.required_numbers(name)
    return roster.person_mean(roster.without_codes(scores, name, is_score=True))


def read_phenotype(roster: Roster, name: str) -> Array:
    """Return each person's value of a column: floats, or normalised text with ``None``."""
    numbers = roster.numbers(name)
    if numbers is not None:
        return roster.person_mean(numbers)
    cells = roster.person_text(name)
    levels = {cell: category(cell, name) or None for cell in set(cells)}
    n_levels = len(set(levels.values()))
    if n_levels > max(_MAX_LEVELS, len(cells) // 2) or (
        role(name) in {"age", "iq"} and n_levels > 12
    ):
        raise InputError(
            f"Column {name!r} holds {n_levels} different texts, such as {max(cells)!r}, so it is "
            "neither a number nor a category. Write plain numbers, or choose other --covariates."
        )
    return np.array([levels[cell] for cell in cells], dtype=object)
