"""``--where``: an SQL condition on each scan, which SQLite evaluates without write access."""

import re
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from math import isnan
from pathlib import Path
from typing import Any

import numpy as np

from boldfold.arrays import Array
from boldfold.cohort.participants import no_such_column, without_prefix
from boldfold.cohort.roster import ENTITY_COLUMNS, Roster
from boldfold.cohort.values import category
from boldfold.errors import InputError
from boldfold.formats.confounds import read_confounds
from boldfold.formats.text import name_key

_TOKEN = re.compile(r"""'(?:[^']|'')*'|"((?:[^"]|"")*)"|\[([^]]*)]|`([^`]*)`|\b([^\W\d]\w*)""")
_PURPOSE = "--where (text goes in single quotes)"
_READING = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION}


def mentions(condition: str | None, name: str) -> bool:
    """Whether a condition uses the column ``name``."""
    return any(name_key(each) == name for each in _identifiers(condition or ""))


def apply_condition(roster: Roster, condition: str, mean_fd: Array) -> None:
    """Leave out the scans for which ``condition`` is false or unknown.

    Parameters
    ----------
    mean_fd
        Shape (n_rows,), NaN where the confounds table has to be asked.
    """
    condition = re.sub(r"[^\S\n]", " ", condition)  # pasted text has spaces that SQL does not know
    columns = {}
    for name in _identifiers(condition):
        if (cells := _column(roster, name, mean_fd)) is not None:
            columns[name] = cells
    # SQLite would take a misspelt name in double quotes for text, and compare with that.
    values = (str(cell).casefold() for cells in columns.values() for cell in cells)
    quoted = [match[1] for match in _TOKEN.finditer(condition) if match[1]]
    known = {*map(str.lower, columns), *(values if quoted else ())}
    for name in quoted:
        if name.lower() not in known:
            raise no_such_column(name, roster.names, _PURPOSE)
    try:
        selected = _select(condition, columns, len(roster.ids))
    except (sqlite3.Error, ValueError) as error:
        if unknown := re.match(r"no such column: (.*)", str(error)):
            raise no_such_column(unknown[1], roster.names, _PURPOSE) from error
        raise InputError(
            f"--where {condition!r} is not an SQL condition: {error}. An example: "
            "\"age < 14 AND site = 'KKI'\"."
        ) from error
    kept = roster.kept()
    if kept and selected.isdisjoint(kept):
        found = "".join(f" {name} has {_examples(cells)}." for name, cells in columns.items())
        raise InputError(f"No scan meets --where {condition!r}.{found}")
    for row in kept:
        if row not in selected:
            roster.leave_out(row, f"does not meet --where {condition}")


def _identifiers(condition: str) -> list[str]:
    names = (match[match.lastindex] for match in _TOKEN.finditer(condition) if match.lastindex)
    return list({name.lower(): name.replace('""', '"') for name in names}.values())


def _column(roster: Roster, name: str, mean_fd: Array) -> Sequence[Any] | None:
    key = name_key(name)
    if key == "participant_id":
        return roster.ids
    if key == "mean_fd":
        known = mean_fd.tolist()
        for row in roster.kept():
            if isnan(known[row]) and "confounds" in roster.scans[row].files:
                known[row] = _mean_displacement(roster.scans[row].files["confounds"])
        return known
    entity, column = roster.entity(key), roster.find(name)
    # A column named SES holds socioeconomic status more often than a session.
    if (any(entity) and not (column and key == "ses")) or (
        column is None and key in {*ENTITY_COLUMNS, "task", "run"}
    ):
        return [cell or None for cell in entity]
    if column is None:
        return None
    numbers = None if column in {"site", "family"} else roster.numbers(column)
    return [cell or None for cell in roster.text(column)] if numbers is None else numbers.tolist()


def _mean_displacement(confounds: Path) -> float:
    """Average the displacements after the first frame, which has none."""
    try:
        displacements = read_confounds(confounds).column("framewise_displacement")[1:]
    except InputError:
        return np.nan
    return float(displacements.mean()) if len(displacements) else np.nan


def _select(condition: str, columns: dict[str, Sequence[Any]], n_rows: int) -> set[int]:
    with closing(sqlite3.connect(":memory:")) as database:
        declarations = ['"#" INTEGER']
        for number, name in enumerate(columns):
            database.create_collation(f"as_{number}", partial(_compare, _comparable(name)))
            # NUMERIC lets session = '1', = 1 and = '01' agree; IDs are text and nothing else.
            affinity = "TEXT" if name_key(name) == "participant_id" else "NUMERIC"
            quoted = name.replace('"', '""')
            declarations.append(f'"{quoted}" {affinity} COLLATE as_{number}')
        database.execute(f"CREATE TABLE scans ({', '.join(declarations)})")
        database.executemany(
            f"INSERT INTO scans VALUES ({', '.join('?' * len(declarations))})",
            zip(range(n_rows), *columns.values(), strict=True),
        )
        database.set_authorizer(
            lambda action, *_: sqlite3.SQLITE_OK if action in _READING else sqlite3.SQLITE_DENY
        )
        return {row for (row,) in database.execute(f'SELECT "#" FROM scans WHERE ({condition}\n)')}


def _comparable(name: str) -> Callable[[str], str]:
    return without_prefix if name_key(name) == "participant_id" else partial(category, column=name)


def _compare(key: Callable[[str], str], left: str, right: str) -> int:
    left, right = key(left), key(right)
    return (left > right) - (left < right)


def _examples(cells: Sequence[Any]) -> str:
    values = sorted({cell for cell in cells if cell is not None and cell == cell})
    if len(values) > 8:
        return f"values from {values[0]!r} to {values[-1]!r}"
    return f"the values {', '.join(map(repr, values))}" if values else "no values"
