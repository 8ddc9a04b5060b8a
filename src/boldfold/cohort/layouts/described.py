"""Any folder, from the tables and file patterns given under ``[data]``."""

import glob
import os
import re
from collections import defaultdict
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from boldfold.cohort.description import DataDescription
from boldfold.cohort.layouts.manifest import file_columns, from_table
from boldfold.cohort.participants import (
    find_name,
    no_such_column,
    read_participants,
    stack,
    take_rows,
)
from boldfold.cohort.records import Manifest, Table
from boldfold.errors import InputError

_PIECES = re.compile(r"(\{[^{}]+\}|\*\*/|\*+|\?)")
_DIGITS = re.compile(r"0*(\d+)")
# Where a wildcard meets a cell, it must not lengthen the cell's number or word: 1 is not 12.
_BOUNDARY = r"(?!(?<=\d)\d|(?<=[^\W\d_])[^\W\d_])"


def read(data: Path, description: DataDescription, participants: Path | None) -> Manifest:
    """Read a manifest file, or a folder by its description."""
    folder = data.parent if data.is_file() else data
    paths = [data] if data.is_file() else _table_paths(folder, description, participants)
    tables = [read_participants(path, description.columns) for path in paths]
    (table,) = stack(tables, f"the tables {description.tables}")
    if not description.patterns or (data.is_file() and file_columns(table)):
        return from_table(table, folder, layout="manifest")

    found = {
        column: _Pattern(folder, column, pattern, table).files_by_row()
        for column, pattern in description.patterns.items()
    }
    rows, left_out = [], []
    cells: dict[str, list[str]] = {column: [] for column in found}
    for row, person in enumerate(table.ids):
        counts = {column: len(files[row]) for column, files in found.items()}
        n_runs = max(1, *counts.values())
        # One mask or T1 may serve every run, but a run's series and confounds are its own.
        shared = {"mask", "t1w", "gm", "wm", "csf"}
        is_paired = all(n in {0, n_runs} or (n == 1 and c in shared) for c, n in counts.items())
        if not is_paired:
            listed = ", ".join(f"{n} {column}" for column, n in counts.items())
            left_out.append((person, f"the files cannot be paired into runs: {listed}"))
        for run in range(n_runs if is_paired else 1):
            rows.append(row)
            for column, files in found.items():
                is_there = is_paired and files[row]
                cells[column].append(files[row][run % len(files[row])] if is_there else "")
    table = take_rows(table, rows)
    manifest = from_table(replace(table, columns=table.columns | cells), folder, layout="described")
    return replace(manifest, left_out=[*manifest.left_out, *left_out])


def _table_paths(
    folder: Path, description: DataDescription, participants: Path | None
) -> list[Path]:
    if not description.tables:
        if participants is None:
            raise InputError("File patterns need a table: set `tables` under [data].")
        return [Path(participants)]
    patterns = [description.tables] if isinstance(description.tables, str) else description.tables
    paths = []
    for pattern in patterns:
        # Excel keeps a lock file, ~$name.xlsx, beside an open workbook.
        names = [name for name in _glob(folder, pattern) if not Path(name).name.startswith("~$")]
        if not names:
            raise InputError(f"No file in {folder} matches `tables = {pattern!r}` under [data].")
        paths += [folder / name for name in names]
    return paths


def _glob(folder: Path, pattern: str) -> list[str]:
    names = glob.glob(pattern.replace("[", "[[]"), root_dir=folder, recursive=True)  # noqa: PTH207
    return sorted(name.replace(os.sep, "/") for name in names)


class _Pattern:
    """A file pattern over a table's columns, matched against a single listing of the folder."""

    def __init__(self, folder: Path, column: str, pattern: str, table: Table) -> None:
        self.folder, self.setting = folder, f"`{column} = {pattern!r}` under [data]"
        self.pieces = [piece for piece in _PIECES.split(pattern.replace("\\", "/")) if piece]
        self.n_rows = len(table.ids)
        self.cells = {}
        for piece in self.pieces:
            if piece.startswith("{") and piece.endswith("}"):
                if (name := find_name(piece[1:-1], table.columns)) is None:
                    raise no_such_column(piece[1:-1], table.columns, self.setting)
                self.cells[piece] = table.columns[name]

    def files_by_row(self) -> list[list[str]]:
        """Return the files of each row. Leading zeros are allowed if nothing matches without."""
        regexes = [self._regex(padding) for padding in ("", "0*")]
        own_numbers = set(_DIGITS.findall(" ".join(p for p in self.pieces if p not in self.cells)))
        result: list[list[str]] = []
        for row in range(self.n_rows):
            values = {piece: cells[row] for piece, cells in self.cells.items()}
            filled = "".join(values.get(piece, piece) for piece in self.pieces)
            if not all(values.values()):
                result.append([])
            elif os.path.lexists(self.folder / filled):
                result.append([filled])
            else:
                names, by_number = self._listing
                numbers = set(_DIGITS.findall(filled)) - own_numbers
                candidates = min((by_number[n] for n in numbers), key=len, default=names)
                head = "".join(f"{value}\0" for value in values.values())
                matches = ([n for n in candidates if r.fullmatch(head + n)] for r in regexes)
                result.append(next(filter(None, matches), []))
        if self.n_rows and not any(result):
            raise InputError(
                f"No file in {self.folder} matches {self.setting}. For the last row it reads "
                f"{filled!r}."
            )
        return result

    @cached_property
    def _listing(self) -> tuple[list[str], dict[str, list[str]]]:
        """All the files that may match, and those that hold each number."""
        wild = "".join(
            "\0" if piece in self.cells or set(piece) == {"*"} else piece for piece in self.pieces
        )
        names = _glob(self.folder, re.sub("\0+", "*", wild))
        by_number = defaultdict(list)
        for name in names:
            for number in set(_DIGITS.findall(name)):
                by_number[number].append(name)
        return names, by_number

    def _regex(self, padding: str) -> re.Pattern[str]:
        """Match a row's cells followed by a path, so that one expression serves every row."""
        groups = {piece: f"cell{number}" for number, piece in enumerate(self.cells)}
        parts = [f"(?P<{group}>[^\0]*)\0" for group in groups.values()]
        wildcards = {"**/": "(?:.*/)?", "?": "[^/]"}
        for before, piece in zip(["", *self.pieces], self.pieces, strict=False):
            if piece in groups:
                parts += [_BOUNDARY * before.endswith("*"), f"{padding}(?P={groups[piece]})"]
            elif set(piece) == {"*"}:
                parts += [_BOUNDARY * (before in groups), "[^/]*"]
            else:
                parts.append(wildcards.get(piece, re.escape(piece)))
        return re.compile("".join(parts))
