"""The scans of a cohort joined to its tables, and the reasons for leaving any out."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from boldfold.arrays import Array
from boldfold.cohort.participants import find_name, loose_id, match_ids, no_such_column
from boldfold.cohort.records import Manifest, Scan, Table
from boldfold.cohort.values import (
    MISSING,
    category,
    missing_codes,
    parse_numbers,
    role,
    value_key,
)
from boldfold.errors import InputError
from boldfold.formats.text import name_key

ENTITY_COLUMNS = {"session": "ses", "acquisition": "acq", "direction": "dir"}


class Roster:
    """One row for each scan, then one for each person without a scan.

    A column is joined only when it is asked for, so that flaws in the columns which a study does
    not use never stop it.

    Attributes
    ----------
    ids, scans, reasons
        By row. The reason is empty while the row is kept.
    rows_of
        The rows of each person, in the order of the sorted IDs.
    """

    def __init__(self, manifest: Manifest, tables: Sequence[Table], missing: Iterable[Any]) -> None:
        self.notes = list(manifest.notes)
        self.scans: list[Scan] = list(manifest.scans)
        self.ids = [scan.participant_id for scan in self.scans]
        self._left_out = defaultdict(list)
        for person, reason in manifest.left_out:
            self._left_out[person].append(reason)
        known = {*self.ids, *self._left_out}
        self.tables = []
        for table in tables:
            matches = match_ids(table.ids, known)
            ids = [matches.get(identifier, identifier) for identifier in table.ids]
            self.tables.append(replace(table, columns=table.columns | {"participant_id": ids}))
            known.update(ids)
        self.ids += sorted(known.difference(self.ids))
        self.reasons = [""] * len(self.scans) + self._reasons_for_no_scan()
        self.rows_of: dict[str, list[int]] = {person: [] for person in sorted(known)}
        for row, person in enumerate(self.ids):
            self.rows_of[person].append(row)
        self.names: list[str] = []
        for table in tables:
            keys = set(map(name_key, self.names))
            self.names += [name for name in table.columns if name_key(name) not in keys]
        self._missing = MISSING | {value_key(str(code)) for code in missing}
        self._text: dict[str, list[str]] = {}

    def _reasons_for_no_scan(self) -> list[str]:
        scanned = {loose_id(person): person for person in sorted(self.ids[: len(self.scans)])}
        return [
            "; ".join(self._left_out.pop(person, ()))
            or (
                f"no scan found ({scanned[loose_id(person)]} has one, but the match is ambiguous)"
                if loose_id(person) in scanned
                else "no scan found"
            )
            for person in self.ids[len(self.scans) :]
        ]

    def kept(self) -> list[int]:
        """Return the rows that have not been left out."""
        return [row for row, reason in enumerate(self.reasons) if not reason]

    def leave_out(self, row: int, reason: str) -> None:
        """Leave out a row, unless it is out already."""
        self.reasons[row] = self.reasons[row] or reason

    def exclude(self, person: str, reason: str) -> None:
        """Leave out all the rows of a person."""
        for row in self.rows_of[person]:
            self.leave_out(row, reason)

    def is_included(self, person: str) -> bool:
        """Whether any scan of a person is kept."""
        return not all(self.reasons[row] for row in self.rows_of[person])

    def reason(self, person: str) -> str:
        """Say why a person, or some of their runs, are left out."""
        rows = self.rows_of[person]
        reasons = {self.reasons[row] for row in rows}
        if len(reasons) > 1:
            reasons = {f"{self.scans[r].label}: {self.reasons[r]}" for r in rows if self.reasons[r]}
        return "; ".join(sorted({*reasons, *self._left_out.get(person, ())} - {""}))

    def find(self, name: str) -> str | None:
        """Return the tables' spelling of a column, or ``None`` if none has it."""
        return find_name(name, self.names)

    def require(self, name: str, purpose: str) -> str:
        """Return the tables' spelling of a column that must exist."""
        if not self.tables:
            raise InputError(f"No table was found that could hold {name!r}. Give --participants.")
        if (found := self.find(name)) is None:
            raise no_such_column(name, self.names, purpose)
        return found

    def entity(self, name: str) -> list[str]:
        """Return a BIDS entity of each row, or ``""``."""
        key = ENTITY_COLUMNS.get(name, name)
        found = [scan.entities.get(key, "") for scan in self.scans]
        return found + [""] * (len(self.ids) - len(found))

    def text(self, name: str) -> list[str]:
        """Return a column's cell for each row; ``""`` where it is missing or there is no column."""
        if name not in self._text:
            cells: list[str | None] = [None] * len(self.ids)
            for table in self.tables:
                if (column := find_name(name, table.columns)) is not None:
                    for row, cell in enumerate(self._join(table, column)):
                        if cells[row] is None and (cell or table.is_chosen):
                            cells[row] = cell
            self._text[name] = [cell or "" for cell in cells]
        return self._text[name]

    def numbers(self, name: str, *, find_codes: bool = True) -> Array | None:
        """Return a column as floats of shape (n_rows,), or ``None`` if it holds text.

        With ``find_codes``, undeclared missing codes become NaN, with a note.
        """
        own = (table for table in self.tables if find_name(name, table.columns))
        other_cells = (cell for table in own for cells in table.columns.values() for cell in cells)
        values = parse_numbers(self.text(name), name, other_cells=other_cells)
        if values is None or not find_codes:
            return values
        for code in missing_codes(values, is_positive=role(name) in {"age", "iq"}):
            n_people = len({self.ids[row] for row in np.flatnonzero(values == code)})
            self.notes.append(
                f"In column {name!r}, {code:.10g} lies far outside the other values and was "
                f"treated as missing, for {n_people} of the participants."
            )
            values[values == code] = np.nan
        return values

    def required_numbers(self, name: str) -> Array:
        """Return :meth:`numbers` of a column that must not hold text."""
        if (values := self.numbers(name)) is None:
            example = max(self.text(name))
            raise InputError(f"Column {name!r} must hold numbers, but it holds {example!r}.")
        return values

    def person_text(self, name: str) -> list[str]:
        """Return each person's one value of a column; their kept scans must agree on it."""
        cells, result = self.text(name), []
        for person, rows in self.rows_of.items():
            kept = [row for row in rows if not self.reasons[row]]
            values = _distinct((cells[row] for row in kept or rows), name)
            if len(values) > 1 and kept:
                raise InputError(
                    f"Participant {person} has both {values[0]!r} and {values[1]!r} in column "
                    f"{name!r}. Correct the table, or keep one session with --where."
                )
            result.append(values[0] if len(values) == 1 else "")
        return result

    def person_mean(self, values: Array) -> Array:
        """Average values of shape (n_rows,) over each person's kept scans, to (n_people,)."""
        numbers, result = values.tolist(), []
        for rows in self.rows_of.values():
            kept = [row for row in rows if not self.reasons[row]] or rows
            known = sorted(numbers[row] for row in kept if numbers[row] == numbers[row])
            is_constant = known and known[0] == known[-1]
            result.append(known[0] if is_constant else sum(known) / len(known) if known else np.nan)
        return np.array(result, dtype=float)

    def _join(self, table: Table, column: str) -> list[str | None]:
        """Return the table's cell for each row, or ``None`` for a person whom it does not list."""
        blanks = {cell for cell in set(table.columns[column]) if value_key(cell) in self._missing}
        cells = ["" if cell in blanks else cell for cell in table.columns[column]]
        if table.is_per_scan:
            return [*cells, *[None] * (len(self.ids) - len(cells))]
        by_person: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        sessions = table.columns.get("session", [""] * len(cells))
        for person, session, cell in zip(table.ids, sessions, cells, strict=True):
            by_person[person][_session_key(session)].append(cell)
        result: list[str | None] = []
        for row, (person, session) in enumerate(zip(self.ids, self.entity("session"), strict=True)):
            if person not in by_person:
                result.append(None)
                continue
            visits = by_person[person]
            own = visits.get(_session_key(session)) if session else None
            values = _distinct(own or (), column)
            is_own = bool(values) or (not session and row < len(self.scans))
            values = values or _distinct((c for visit in visits.values() for c in visit), column)
            if len(values) > 1 and (is_own or len(visits) == 1):
                raise InputError(
                    f"{table.source} gives participant {person} both {values[0]!r} and "
                    f"{values[1]!r} in column {column!r}. Keep one row for each participant, or "
                    "give both the table and the scans a session."
                )
            result.append(values[0] if len(values) == 1 else "")
        return result


def _session_key(session: str) -> str:
    return session and loose_id(session.casefold().removeprefix("ses-"))


def _distinct(cells: Iterable[str], column: str) -> list[str]:
    """Return the values among some cells, with one spelling of each, whatever their order."""
    spellings = sorted(set(cells) - {""})
    if len(spellings) < 2:
        return spellings
    return list({category(cell, column): cell for cell in spellings}.values())
