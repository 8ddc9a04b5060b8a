"""Participants tables: finding the ID column, stacking tables and matching IDs to scans."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from itertools import pairwise
from pathlib import Path

from boldfold.cohort.records import Table
from boldfold.errors import InputError
from boldfold.formats.tables import read_columns
from boldfold.formats.text import MISSING_WORDS, name_key

MAPS_PREFIX = "ADHD200_"
"""R-fMRI Maps puts this and the site before an ID, as in ``ADHD200_KKI_1019436``."""

_NO_ID = MISSING_WORDS | {"total", "sum", "mean", "average"}
_ALIASES = {
    "participant_id": (
        *("participant_id", "participantid", "participant", "subject_id", "subjectid", "subject"),
        *("sub_id", "subid", "scandir_id", "scandirid", "id"),
    ),
    "session": ("session", "session_id"),
    "site": ("site", "site_id", "site_name", "centre", "center", "scanner"),
    "mean_fd": ("mean_fd", "func_mean_fd", "meanfd", "fd_mean"),
    "family": ("family", "family_id"),
}


def find_name(name: str, names: Iterable[str]) -> str | None:
    """Return the column called ``name``: exactly so if there is one, else by ``name_key``."""
    names, key = list(names), name_key(name)
    return name if name in names else next((each for each in names if name_key(each) == key), None)


def no_such_column(name: str, names: Iterable[str], purpose: str) -> InputError:
    """Return the error for a column that no table has, with the nearest name."""
    by_key = {name_key(each): each for each in names}
    near = get_close_matches(name_key(name), by_key, n=1)
    listed = ", ".join(list(by_key.values())[:30]) + (", ..." if len(by_key) > 30 else "")
    hint = f"Did you mean {by_key[near[0]]!r}?" if near else f"The columns are: {listed}."
    return InputError(f"There is no column {name!r} for {purpose}. {hint}")


def read_participants(
    path: Path,
    own_names: Mapping[str, str],
    *,
    encoding: str = "utf-8-sig",
    participant_id: str | None = None,
) -> Table:
    """Read a table and give its ID, session, site, family and motion columns our names too.

    Parameters
    ----------
    own_names
        The table's own name for some of boldfold's columns.
    participant_id
        Whose table it is, if it has no column for that.
    """
    expected = [own_names.get("participant_id", "participant_id"), *_ALIASES["participant_id"]]
    columns = read_columns(path, expected=[*expected, "session_id"], encoding=encoding)
    if participant_id is not None:
        columns["participant_id"] = [participant_id] * max(map(len, columns.values()))
    for ours in dict.fromkeys([*_ALIASES, *own_names]):
        candidates = list(_ALIASES.get(ours, ()))
        if ours in own_names:  # a misspelt one must not be made up for by a guess
            candidates = [own_names[ours], *(candidates if ours == "participant_id" else [ours])]
        found = (find_name(name, columns) for name in candidates)
        if (theirs := next(filter(None, found), None)) is not None:
            is_same = name_key(theirs) == name_key(ours)
            columns[ours] = columns.pop(theirs) if is_same else columns[theirs]
    if "participant_id" not in columns:
        raise InputError(
            f"{path} has no column of participant IDs among {', '.join(list(columns)[:12])}. Name "
            'one participant_id, or set columns = {participant_id = "..."} under [data].'
        )
    table = Table(str(path), columns)
    has_id = [cell.casefold() not in _NO_ID for cell in table.ids]
    if not any(has_id) and participant_id is None:
        raise InputError(f"{path} has a header but no participants. Add a row for each.")
    return table if all(has_id) else take_rows(table, [i for i, has in enumerate(has_id) if has])


def take_rows(table: Table, rows: Sequence[int]) -> Table:
    """Return the given rows of a table, in that order."""
    columns = {name: [cells[row] for row in rows] for name, cells in table.columns.items()}
    return replace(table, columns=columns)


def stack(tables: Sequence[Table], source: str) -> list[Table]:
    """Join tables end to end into at most one, aligning columns by ``name_key``."""
    if len(tables) < 2:
        return list(tables)
    columns: dict[str, list[str]] = {}
    n_rows = 0
    for table in tables:
        earlier = list(columns)
        for name, cells in table.columns.items():
            joined = columns.setdefault(find_name(name, earlier) or name, [""] * n_rows)
            joined[n_rows:] = cells
        n_rows += len(table.ids)
        for joined in columns.values():
            joined += [""] * (n_rows - len(joined))
    return [Table(source, columns)]


def site_table(sites: Iterable[tuple[str, str]], folder: Path) -> list[Table]:
    """Return, as at most one table, the site folder that each participant was found in."""
    pairs = sorted(set(sites))
    for (person, site), (other, other_site) in pairwise(pairs):
        if person == other:
            raise InputError(
                f"{person} is in both {site} and {other_site} of {folder}. Give each person an ID "
                "of their own, or list the scans in a manifest."
            )
    columns = {"participant_id": [pair[0] for pair in pairs], "site": [pair[1] for pair in pairs]}
    return [Table(f"the folders of {folder}", columns)] if pairs else []


def without_prefix(identifier: str) -> str:
    """Return an ID without ``sub-``."""
    return identifier[4:] if identifier[:4].lower() in {"sub-", "sub_"} else identifier


def loose_id(identifier: str) -> str:
    """Return an ID without what spreadsheets and converters change: prefix, padding and case.

    >>> loose_id("sub-0010064"), loose_id("10064.0")
    ('10064', '10064')
    """
    if identifier.startswith(MAPS_PREFIX):
        identifier = identifier.rpartition("_")[2]
    text = unicodedata.normalize("NFC", without_prefix(identifier)).casefold()
    return re.sub(r"^0+(?=.)|(?<=\d)\.0$", "", text)


def match_ids(ids: Iterable[str], known: Iterable[str]) -> dict[str, str]:
    """Map IDs to the ``known`` IDs that they spell: exactly, or else unambiguously.

    >>> match_ids(["01", "1", "7"], ["sub-01", "sub-007"])
    {'01': 'sub-01', '7': 'sub-007'}
    """
    ids, known = sorted(set(ids)), set(known)
    matches = {identifier: identifier for identifier in ids if identifier in known}
    for key in (without_prefix, loose_id):
        if len(matches) == len(ids):
            break
        theirs = _grouped(known, key)
        for spelling, ours in _grouped(ids, key).items():
            if len(ours) == 1 and len(theirs.get(spelling, ())) == 1:
                matches.setdefault(ours[0], theirs[spelling][0])
    return matches


def _grouped(ids: Iterable[str], key: Callable[[str], str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for identifier in ids:
        groups[key(identifier)].append(identifier)
    return groups
