"""Time series of regions, from delimited text or ``.npy`` files."""

import csv
import re
import struct
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import orjson

from boldfold.arrays import Array
from boldfold.errors import InputError
from boldfold.formats.text import MISSING_WORDS, check_file, name_key, read_lines, split_rows

MAX_SERIES_BYTES = 1_000_000_000
MAX_FRAMES = 20_000
MAX_LOCATIONS = 400_000

_NUMBER = re.compile(r"[+\-−]?((\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|inf(inity)?)", re.IGNORECASE)
_COMMENT = re.compile(r"\s*#(?!N/A\b|[A-Z/0]+[!?])")  # but not a spreadsheet's #DIV/0!
_COUNTER_NAMES = frozenset(
    {"", "unnamed_0", "index", "frame", "volume", "time", "timepoint", "time_s", "seconds", "tr"}
)


@dataclass(frozen=True)
class Series:
    """One run.

    Attributes
    ----------
    values
        Shape (n_frames, n_locations). A location without data is a column of NaN.
    names
        Of the locations, where the file gives them.
    """

    values: Array
    names: tuple[str, ...] | None


def read_series(path: Path, *, frames: str = "rows") -> Series:
    """Read a TSV, CSV, ``.1D``, ``.txt`` or ``.npy`` file, with or without a header.

    Leading columns of text, a header's column of frame numbers and empty frames are dropped.
    A location that is constant, or lacks some of its values, becomes NaN throughout.

    Parameters
    ----------
    path
        The file.
    frames
        Whether frames are the file's ``"rows"`` or its ``"columns"``.
    """
    if path.suffix.lower() == ".npy":
        values, names = _read_array(path, frames), None
    else:
        values, names = _read_delimited(path, frames)
    values = np.ascontiguousarray(values if frames == "rows" else values.T)
    if len(values) == values.shape[1] > 4 and np.allclose(values, values.T, equal_nan=True):
        raise InputError(
            f"{path} is a symmetric matrix, such as one of correlations. Give the time series "
            "that it was computed from."
        )
    is_finite = np.isfinite(values)
    if not is_finite.all():
        values = np.where(is_finite, values, np.nan)[is_finite.any(axis=1)]
    if len(values) < 2:
        raise InputError(f"{path} holds fewer than two frames with values. Export it again.")
    varies = values.max(axis=0) > values.min(axis=0)
    if not varies.any():
        raise InputError(f"In {path} every region is constant or has gaps. Export it again.")
    values[:, ~varies] = np.nan
    return Series(values, names)


def _check_shape(path: Path, shape: tuple[int, ...], frames: str) -> None:
    n_frames, n_locations = shape if frames == "rows" else shape[::-1]
    if n_frames > MAX_FRAMES or n_locations > MAX_LOCATIONS:
        raise InputError(
            f"{path} has {n_frames:,} frames of {n_locations:,} locations; the limits are "
            f"{MAX_FRAMES:,} and {MAX_LOCATIONS:,}. If it is transposed, set `frames` under [data]."
        )


def _read_array(path: Path, frames: str) -> Array:
    check_file(path, max_bytes=MAX_SERIES_BYTES)
    try:
        mapped = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, OSError) as error:
        raise InputError(f"{path} is not a whole NumPy array of numbers: {error}") from error
    if mapped.ndim != 2 or mapped.dtype.kind not in "fiu":
        raise InputError(
            f"{path} holds {mapped.dtype} of shape {mapped.shape}; expected real numbers, frames "
            "by regions."
        )
    _check_shape(path, mapped.shape, frames)
    return np.array(mapped, dtype=np.result_type(mapped.dtype, np.float32))


def _read_delimited(path: Path, frames: str) -> tuple[Array, tuple[str, ...] | None]:
    lines = [line for line in read_lines(path, max_bytes=MAX_SERIES_BYTES) if line.strip(' \t,;"')]
    body = [line for line in lines if not _COMMENT.match(line)]
    if len(body) < 2:
        raise InputError(f"{path} holds no frames, at most a header. Export it again.")
    delimiter = _delimiter(body[len(body) // 2])
    header, n_labels, n_columns, body = _layout(path, lines[0], body, delimiter)
    _check_shape(path, (len(body), n_columns - n_labels), frames)
    if len(body) * (n_columns - n_labels - 1) > sum(map(len, lines)):
        raise InputError(f"{path} has rows of very different lengths. Export it again.")
    values = _parse(path, body, delimiter, n_labels, n_columns)
    corner, names = header[:n_labels], header[n_labels:]
    if not header and _is_numbering(values[0]) and (values[1:] > np.floor(values[1:])).any():
        names = ["" if np.isnan(number) else f"{number:.0f}" for number in values[0]]
        values, body = values[1:], body[1:]
    if names and name_key(names[0]) in _COUNTER_NAMES and (values[1:, 0] > values[:-1, 0]).all():
        names, values = names[1:], values[:, 1:]

    has_named_columns = bool(corner) and not all(map(_NUMBER.fullmatch, names))
    if n_labels and (frames == "columns" or not has_named_columns):
        row_names = tuple(_split(path, line, delimiter)[0] for line in body)
        if frames == "columns":
            return values, row_names
        if len(set(row_names)) == len(row_names) and not row_names[0][:1].isdigit():
            raise InputError(
                f"{path} looks transposed: its rows are named ({row_names[0]!r}, ...) and its "
                'columns are not. Give one row per frame, or set frames = "columns" under [data].'
            )
    return values, tuple(names) if names and frames == "rows" else None


def _delimiter(line: str) -> str:
    for delimiter in "\t;|":
        if delimiter in line.strip():
            return delimiter
    # "1,5 2,5" has decimal commas, whereas "1.5, 2.5" has a comma and a space between cells.
    return "," if "," in line and not re.match(r"\s*\S+,\d+\s+\S*\d,\d", line) else " "


def _split(path: Path, line: str, delimiter: str) -> list[str]:
    try:
        return list(map(str.strip, next(split_rows([line], delimiter))))
    except csv.Error as error:
        raise InputError(f"{path} is not a table of numbers: {error}") from error


def _is_text(cell: str) -> bool:
    return not _NUMBER.fullmatch(cell) and cell.lower() not in MISSING_WORDS


def _layout(
    path: Path, first_line: str, body: list[str], delimiter: str
) -> tuple[list[str], int, int, list[str]]:
    """Return the header (or none), the counts of label columns and of all, and the data lines."""
    typical = _split(path, body[len(body) // 2], delimiter)
    n_labels = next((i for i, cell in enumerate(typical) if not _is_text(cell)), len(typical))
    if n_labels == len(typical):
        raise InputError(f"{path} holds text such as {typical[-1]!r} where numbers are expected.")
    header: list[str] = []
    start = 0
    while start < len(body) // 2:
        cells = _split(path, body[start], delimiter)
        is_title = len(typical) > 2 and not any(cells[1:]) and _is_text(cells[0])
        filled = [cell for cell in cells[n_labels:] if cell]
        n_text = sum(map(_is_text, filled[:8]))
        if not is_title and 2 * n_text < min(len(filled), 8) and not _has_corner(cells, n_labels):
            break
        header = header if is_title else cells
        start += 1
    if not header and _COMMENT.match(first_line):  # As AFNI and C-PAC name columns.
        cells = _split(path, first_line.replace("#", ""), delimiter)
        header = cells if len(cells) == len(typical) else []
    n_columns = len(typical)
    if len(header) == n_columns - 1 and typical[-1]:  # R leaves out the corner above row names.
        header = ["", *header]
    # Delimiters that end every line, under no name, are padding.
    if not typical[-1]:
        n_padding = min(len(line) - len(line.rstrip(f"{delimiter} ")) for line in body[start:])
        n_columns = max(n_columns - n_padding, _n_used(header), _n_used(typical), n_labels + 1)
    if header and (len(header) < n_columns or any(header[n_columns:])):
        raise InputError(
            f"{path} has {len(header)} names above {n_columns} columns. Give one name a column."
        )
    return header[:n_columns], n_labels, n_columns, body[start:]


def _n_used(cells: list[str]) -> int:
    return max((number for number, cell in enumerate(cells, start=1) if cell), default=0)


def _has_corner(cells: list[str], n_labels: int) -> bool:
    """Whether a row of numbered columns begins with a name for the column of frame numbers."""
    return not n_labels and _is_text(cells[0]) and name_key(cells[0]) in _COUNTER_NAMES


def _is_numbering(row: Array) -> bool:
    """Whether a row holds rising whole numbers, as pandas and atlases name columns."""
    numbers = row[1:] if np.isnan(row[0]) else row
    is_whole = np.isfinite(numbers) & (numbers == np.floor(numbers))
    return len(numbers) > 1 and bool(is_whole.all() and (numbers[1:] > numbers[:-1]).all())


def _parse(path: Path, lines: list[str], delimiter: str, n_labels: int, n_columns: int) -> Array:
    """Return the numbers, of shape (n_lines, n_columns - n_labels).

    A line of plain numbers is all but a JSON array, and orjson reads those several times as
    fast as ``numpy.loadtxt``. Any other line is read cell by cell.
    """
    pack, packed = struct.Struct(f"{n_columns - n_labels}d").pack, bytearray()
    separator = delimiter.strip(" ") or None
    for number, line in enumerate(lines, start=1):
        numbers = line.split(separator, n_labels)[-1]
        if delimiter == " ":
            numbers = " ".join(numbers.split())
        if delimiter != ",":
            numbers = numbers.replace(",", ".").replace(delimiter, ",")
        try:
            if "u" in numbers or "l" in numbers:
                raise ValueError("JSON's true and false are no numbers")
            packed += pack(*orjson.loads(f"[{numbers}]"))
        except (ValueError, struct.error):
            cells = _split(path, line, delimiter)
            packed += pack(*_parse_cells(path, number, cells, n_labels, n_columns))
    return np.frombuffer(packed).reshape(len(lines), n_columns - n_labels)


def _parse_cells(
    path: Path, number: int, cells: list[str], n_labels: int, n_columns: int
) -> list[float]:
    if len(cells) < n_columns or any(cells[n_columns:]):
        raise InputError(
            f"{path}, data row {number}, has {len(cells)} cells where others have {n_columns}. "
            "The file may be cut short: copy or export it again."
        )
    row = []
    for column, cell in enumerate(cells[n_labels:n_columns], start=n_labels + 1):
        try:
            row.append(float(cell.replace(",", ".").replace("−", "-")))
        except ValueError:
            if cell.lower() not in MISSING_WORDS:
                raise InputError(
                    f"{path}, data row {number}, column {column}, holds {cell!r}; expected a plain "
                    "number or n/a."
                ) from None
            row.append(np.nan)
    return row
