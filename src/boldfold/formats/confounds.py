"""Confounds tables: fMRIPrep's, under old and new names, and SPM's ``rp_*.txt``.

Programs write these files, so they are read strictly and without pandas, whose import takes
as long as a whole run's maps.
"""

import csv
import math
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from boldfold.arrays import Array
from boldfold.errors import InputError
from boldfold.formats.text import DELIMITERS, MISSING_WORDS, name_key, read_lines, split_rows

MOTION_COLUMNS = ("trans_x", "trans_y", "trans_z", "rot_x", "rot_y", "rot_z")
MAX_BYTES = 250_000_000
_MAX_ROTATION_RADIANS = 1.0
_OLD_NAMES = {"x": "trans_x", "y": "trans_y", "z": "trans_z"}
_DIFFERENCES = re.compile(r".*derivative1.*|framewise_displacement|rmsd|.*dvars")


@dataclass(frozen=True)
class Confounds:
    """One run's table. Cells become numbers on use, so a hole in an unused column is harmless."""

    path: Path
    n_frames: int
    cells: dict[str, tuple[str, ...]]

    def __contains__(self, name: str) -> bool:
        return _current_name(name) in self.cells

    def column(self, name: str) -> Array:
        """The ``(n_frames,)`` values; a difference that is ``n/a`` in the first row becomes 0."""
        name = _current_name(name)
        if name not in self.cells:
            raise InputError(
                f"{self.path} has no column {name!r}. Use the run's whole confounds table, or "
                "change `confounds` under [denoise]."
            )
        if f"{name}_derivative1" in self.cells:  # a hole there casts doubt on the column itself
            self.column(f"{name}_derivative1")
        values = np.array([_number(cell) for cell in self.cells[name]])
        if _DIFFERENCES.fullmatch(name) and self.cells[name][0].lower() in MISSING_WORDS:
            values[0] = 0
        if (holes := np.flatnonzero(~np.isfinite(values))).size:
            raise InputError(
                f"{self.path}: column {name!r} holds {self.cells[name][holes[0]]!r} in row "
                f"{holes[0] + 1}, where a number such as 0.25 is needed. Compute the table again."
            )
        return values

    def motion(self) -> Array | None:
        """``(n_frames, 6)`` translations in mm and rotations in radians, if the table has any."""
        if not any(name in self.cells for name in MOTION_COLUMNS):
            return None
        motion = np.column_stack([self.column(name) for name in MOTION_COLUMNS])
        if (largest := np.ptp(motion[:, 3:], axis=0).max()) > _MAX_ROTATION_RADIANS:
            raise InputError(
                f"{self.path}: the head turns by {largest:.3g}, which cannot be radians. Give "
                "three translations in mm, then three rotations in radians."
            )
        return motion

    def n_unsteady_frames(self) -> int:
        """How many frames at the start precede the scanner's steady state, as fMRIPrep marks."""
        marked = np.zeros(self.n_frames, dtype=bool)
        for name in self.cells:
            if name.startswith("non_steady_state"):
                marked |= self.column(name) != 0
        return int(np.flatnonzero(marked).max(initial=-1)) + 1


def read_confounds(path: Path) -> Confounds:
    """Read a table with a header, or six motion columns in a ``.txt``."""
    rows = _read_rows(path)
    if not math.isnan(_number(rows[0][0])):
        if path.suffix != ".txt" or len(rows[0]) != len(MOTION_COLUMNS):
            raise InputError(
                f"{path} has no header. Give fMRIPrep's confounds table, or SPM's rp_*.txt with "
                "its six columns."
            )
        rows.insert(0, list(MOTION_COLUMNS))
    names = [_current_name(name) for name in rows[0]]
    if len(rows) == 1:
        raise InputError(f"{path} has a header but no rows. Give one row for each frame.")
    for number, row in enumerate(rows[1:], start=1):
        if len(row) != len(names):
            raise InputError(
                f"{path}: row {number} has {len(row)} cells, but the first line has {len(names)}. "
                "Give the table as it was written: one line of names, then numbers only."
            )
    cells: dict[str, tuple[str, ...]] = {}
    for name, column in zip(names, zip(*rows[1:], strict=True), strict=True):
        if cells.setdefault(name, column) != column:
            raise InputError(f"{path} has two different columns named {name!r}. Remove one.")
    return Confounds(path, len(rows) - 1, cells)


def _read_rows(path: Path) -> list[list[str]]:
    lines = read_lines(path, max_bytes=MAX_BYTES)
    if path.suffix == ".txt":  # MATLAB pads numbers with spaces, tabs or both
        lines = [line.expandtabs(1) for line in lines]
    first = next((line for line in lines if line.strip()), "")
    delimiter = next((mark for mark in DELIMITERS if mark in first), "\t")
    try:
        rows = [[cell.strip() for cell in row] for row in split_rows(lines, delimiter)]
    except csv.Error as error:
        raise InputError(f"{path} is not a table ({error}). Give the run's confounds.") from error
    rows = [row for row in rows if any(row)]
    if not rows:
        raise InputError(f"{path} is empty. Copy or download it again.")
    if rows[0].count("") > 1:
        raise InputError(f"{path}: the first line must name every column. Remove any title.")
    return rows


def _current_name(name: str) -> str:
    """fMRIPrep wrote ``WhiteMatter``, ``X`` and ``aCompCor00`` before it took up snake case."""
    key = name_key(re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=Cor)(?=\d)", "_", name))
    return _OLD_NAMES.get(key, key)


def _number(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        return math.nan
