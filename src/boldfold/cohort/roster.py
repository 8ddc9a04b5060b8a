"""The scans of a cohort joined to its tables, and the reasons for leaving any out."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any, TypeVar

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
_Key = TypeVar("_Key", bound=Hashable)


class Roster:
    """One row for each scan, then one for each person without a scan.

    A column is joined only when it is asked for, so that flaws in the columns which a study does
    not use never stop it.

    Attributes
    ----------
    ids, scans
        By row.
    people
        The distinct IDs, sorted.
    find_codes
        Whether numbers may be judged against everyone else's, to find undeclared missing codes.
    """

    def __init__(
        self,
        manifest: Manifest,
        tables: Sequence[Table],
        missing: Iterable[Any],
        *,
        find_codes: bool,
    ) -> None:
        self.notes = list(manifest.notes)
        self.scans: list[Scan] = list(manifest.scans)
        self.ids = [scan.participant_id for scan in self.scans]
        self.find_codes = find_codes
        self._left_out = defaultdict(list)
        for person, reason in manifest.left_out:
            self._left_out[person].append(reason)
        known = {*self.ids, *self._left_out}
        self.tables = []
        self.names: list[str] = []
        for table in tables:
            if not known.issuperset(table.ids):
                matches = match_ids(table.ids, known)
                ids = [matches.get(identifier, identifier) for identifier in table.ids]
                table = replace(table, columns=table.columns | {"participant_id": ids})
                known.update(ids)
            self.tables.append(table)
            keys = set(map(name_key, self.names))
            self.names += [name for name in table.columns if name_key(name) not in keys]
        self.ids += sorted(known.difference(self.ids))
        self.people = sorted(dict.fromkeys(self.ids))
        positions = {person: position for position, person in enumerate(self.people)}
        self._person = np.array([positions[person] for person in self.ids], dtype=int)
        self._reasons = self._reasons_for_no_scan()
        self._missing = MISSING | {value_key(str(code)) for code in missing}
        self._text: dict[str, list[str]] = {}
        self._numbers: dict[str, Array | None] = {}

    def _reasons_for_no_scan(self) -> dict[int, str]:
        rows = range(len(self.scans), len(self.ids))
        scanned = {loose_id(each): each for each in sorted(self.ids[: rows.start])} if rows else {}
        reasons = {}
        for row in rows:
            alike = scanned.get(loose_id(self.ids[row]))
            doubt = f" ({alike} has one, but the match is ambiguous)" if alike else ""
            stated = "; ".join(self._left_out.pop(self.ids[row], ()))
            reasons[row] = stated or f"no scan found{doubt}"
        return reasons

    def kept(self) -> list[int]:
        """Return the rows that have not been left out."""
        return np.flatnonzero(self._is_kept()).tolist()

    def _is_kept(self) -> Array:
        is_kept = np.ones(len(self.ids), dtype=bool)
        is_kept[list(self._reasons)] = False
        return is_kept

    def leave_out(self, row: int, reason: str) -> None:
        """Leave out a row, unless it is out already."""
        self._reasons.setdefault(row, reason)

    def exclude(self, reasons: Mapping[str, str]) -> None:
        """Leave out all the rows of some people, each for their reason."""
        for row, person in enumerate(self.ids if reasons else ()):
            if person in reasons:
                self.leave_out(row, reasons[person])

    def is_included(self) -> Array:
        """Return whether any scan of each person is kept, shape (n_people,)."""
        return np.bincount(self._person[self._is_kept()], minlength=len(self.people)) > 0

    def reasons(self) -> list[str]:
        """Say for each person why they, or some of their runs, are left out."""
        n_rows = Counter(self.ids)
        by_person: dict[str, dict[int, str]] = defaultdict(dict)
        for row, reason in self._reasons.items():
            by_person[self.ids[row]][row] = reason
        texts = dict.fromkeys(self.people, "")
        for person in {*by_person, *self._left_out}:
            own = by_person[person]
            reasons = set(own.values())
            if len(reasons) > 1 or len(own) < n_rows[person]:
                reasons = {f"{self.scans[row].label}: {reason}" for row, reason in own.items()}
            texts[person] = "; ".join(sorted({*reasons, *self._left_out.get(person, ())} - {""}))
        return list(texts.values())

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
            cells = [""] * len(self.ids)
            for table in reversed(self.tables):
                if table.ids and (column := find_name(name, table.columns)) is not None:
                    cells = [
                        new or (old if new is None or not table.is_chosen else "")
                        for old, new in zip(cells, self._join(table, column), strict=True)
                    ]
            self._text[name] = cells
        return self._text[name]

    def numbers(self, name: str) -> Array | None:
        """Return a column as floats of shape (n_rows,), or ``None`` if it holds text."""
        if name not in self._numbers:
            own = (table.columns for table in self.tables if find_name(name, table.columns))
            other_cells = (cell for columns in own for cells in columns.values() for cell in cells)
            values = parse_numbers(self.text(name), name, other_cells=other_cells)
            if values is not None and self.find_codes:
                values = self.without_codes(values, name)
            self._numbers[name] = values
        return self._numbers[name]

    def without_codes(self, values: Array, name: str, *, is_score: bool = False) -> Array:
        """Return a column's (n_rows,) numbers with undeclared missing codes as NaN, and a note."""
        codes = missing_codes(values, is_positive=role(name) in {"age", "iq"}, is_score=is_score)
        for code in codes:
            self.notes.append(
                f"In column {name!r}, {code:.10g} lies far outside the other values and was "
                f"treated as missing, for {len(set(self._person[values == code]))} of the "
                "participants."
            )
        return np.where(np.isin(values, codes), np.nan, values) if codes else values

    def required_numbers(self, name: str) -> Array:
        """Return :meth:`numbers` of a column that must not hold text."""
        if (values := self.numbers(name)) is None:
            example = max(self.text(name))
            raise InputError(f"Column {name!r} must hold numbers, but it holds {example!r}.")
        return values

    def person_text(self, name: str) -> list[str]:
        """Return each person's one value of a column; their kept scans must agree on it."""
        if not any(cells := self.text(name)):
            return [""] * len(self.people)
        counts = self._speaks_for_person()
        positions: list[int] = self._person[counts].tolist()
        values, disputes = _agree(positions, list(compress(cells, counts)), name)
        is_included = self.is_included()
        for position, (one, other, *_) in sorted(disputes.items()):
            if is_included[position]:
                raise InputError(
                    f"Participant {self.people[position]} has both {one!r} and {other!r} in column "
                    f"{name!r}. Correct the table, or keep one session with --where."
                )
        return list(map(values.__getitem__, range(len(self.people))))

    def person_mean(self, values: Array) -> Array:
        """Average values of shape (n_rows,) over each person's kept scans, to (n_people,)."""
        rows = np.flatnonzero(self._speaks_for_person() & ~np.isnan(values))
        # In sorted order and above the least, a mean is the same to the last bit for any order of
        # the scans, and that of equal values is that value.
        rows = rows[np.argsort(values[rows])]
        person, n_people = self._person[rows], len(self.people)
        least = np.full(n_people, np.nan)
        np.fmin.at(least, person, values[rows])
        excess = np.bincount(person, values[rows] - least[person], minlength=n_people)
        return least + excess / np.bincount(person, minlength=n_people).clip(min=1)

    def _speaks_for_person(self) -> Array:
        """Whether each row is kept, or else belongs to someone of whom none is."""
        return self._is_kept() | ~self.is_included()[self._person]

    def _join(self, table: Table, column: str) -> list[str | None]:
        """Return the table's cell for each row, or ``None`` for a person whom it does not list."""
        cells = table.columns[column]
        if blanks := {cell for cell in set(cells) if value_key(cell) in self._missing}:
            cells = ["" if cell in blanks else cell for cell in cells]
        if table.is_per_scan:
            return [*cells, *[None] * (len(self.ids) - len(cells))]
        values, disputes = _agree(table.ids, cells, column)
        result = list(map(values.get, self.ids))
        if not disputes:
            return result

        # Cells that differ within a person may yet agree within each of their sessions.
        sessions = map(_session_key, table.columns.get("session", [""] * len(cells)))
        visits = list(zip(table.ids, sessions, strict=True))
        by_visit, visit_disputes = _agree(visits, cells, column)
        n_visits = Counter(person for person, _ in by_visit)
        for row, (person, session) in enumerate(zip(self.ids, self.entity("session"), strict=True)):
            visit, dispute = (person, _session_key(session)), None
            if session and (by_visit.get(visit) or visit in visit_disputes):
                result[row], dispute = by_visit[visit], visit_disputes.get(visit)
            elif n_visits[person] == 1 or (not session and row < len(self.scans)):
                dispute = disputes.get(person)
            if dispute:
                raise InputError(
                    f"{table.source} gives participant {person} both {dispute[0]!r} and "
                    f"{dispute[1]!r} in column {column!r}. Keep one row for each participant, or "
                    "give both the table and the scans a session."
                )
        return result


def _session_key(session: str) -> str:
    return session and loose_id(session.casefold().removeprefix("ses-"))


def _agree(
    keys: Sequence[_Key], cells: Sequence[str], column: str
) -> tuple[dict[_Key, str], dict[_Key, list[str]]]:
    """Return the one value of each key, or ``""``, and the values of the keys that have several.

    Blanks do not count, and of several spellings of a value the same is chosen in any order.
    """
    values, disputes = dict(zip(keys, cells, strict=True)), {}
    if len(values) == len(keys):
        return values, {}
    others = defaultdict(set)
    for key, cell in zip(keys, cells, strict=True):
        if cell != values[key]:
            others[key].add(cell)
    for key, spellings in others.items():
        ordered = sorted({*spellings, values[key]} - {""})
        distinct = list({category(cell, column): cell for cell in ordered}.values())
        values[key] = distinct[0] if len(distinct) == 1 else ""
        if len(distinct) > 1:
            disputes[key] = distinct
    return values, disputes
