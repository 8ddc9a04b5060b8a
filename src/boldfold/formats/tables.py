"""Tables: those that people type, and the result tables that boldfold writes."""

import csv
import io
import re
import zipfile
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, compress, islice
from pathlib import Path
from typing import Any

import pandas as pd

from boldfold.errors import InputError
from boldfold.formats.atomic import atomic_path
from boldfold.formats.text import (
    DELIMITERS,
    check_file,
    n_regular_rows,
    name_key,
    read_text,
    split_rows,
)

MAX_TABLE_BYTES = 200_000_000
_N_LEADING_ROWS = 40
_TEXT_COLUMN = re.compile(
    r"(participant_id|site|family|scope|model|metric|status|reason|split|name|region|network"
    r"|session|scan|level|group)(_(a|b|1|2|name))?"
)
# Besides formulas, what the reader would take for an escape or for a missing cell.
_NEEDS_ESCAPE = re.compile(r"(?![+-]?\d+(\.\d*)?\Z)(\s*[=+\-@]|['\t\r]|n/a\Z)")
_WRAPPED = re.compile(r"""'([^']*)'|="(.*)"|'([=+\-@'\d].*)""")
_MARKDOWN_LINE = re.compile(r"^( *```\w*[ \t,;]*|(?=.*---)[-|:+ ]+)$", re.MULTILINE)


def read_columns(
    path: Path, *, expected: Collection[str] = (), encoding: str = "utf-8-sig"
) -> dict[str, list[str]]:
    """Read a TSV, CSV or XLSX table as text, however a spreadsheet saved it.

    The delimiter is found from the content. Titles above the header, empty rows and columns,
    repeats of the header, Markdown's fences and rules, and the space around cells are dropped.

    Parameters
    ----------
    path
        The table.
    expected
        Names of which the header should hold at least one. They help to find the header and
        the worksheet; their absence is no error.
    encoding
        Of a text file.

    Returns
    -------
    dict
        The cells under each name; an empty cell is ``""``.
    """
    keys = {name_key(name) for name in expected}
    if path.suffix.lower() in {".xls", ".ods", ".sav", ".numbers"}:
        raise InputError(f"{path} is in a format that is not read. Save it as .xlsx or CSV UTF-8.")
    is_workbook = path.suffix.lower() in {".xlsx", ".xlsm"}
    rows = _worksheet_rows(path, keys) if is_workbook else _text_rows(path, keys, encoding)
    numbered = enumerate(rows, start=1)
    filled = ((number, row) for number, row in numbered if any(map(_clean, row)))
    leading = list(islice(filled, _N_LEADING_ROWS))
    if not leading:
        raise InputError(f"{path} holds no table, only empty cells. Export it again.")
    start = _header_position([_clean_all(row) for _, row in leading], keys)
    header = _clean_all(leading[start][1])
    named: dict[str, list[str]] = {}
    columns = _body_columns(path, header, chain(leading[start + 1 :], numbered))
    for number, (name, cells) in enumerate(zip(header, columns, strict=True), start=1):
        if name or any(cells):
            name = " ".join(name.split()) or f"column {number}"
            if named.setdefault(name, cells) is not cells and named[name] != cells:
                raise InputError(f"{path} has two different columns named {name!r}. Rename one.")
    return named


def _body_columns(
    path: Path, header: list[str], numbered_rows: Iterable[tuple[int, list[str]]]
) -> list[list[str]]:
    """Return the cells under each of the header's, without empty rows and repeats of it."""
    width = len(header)
    cells: list[str] = []
    for number, row in numbered_rows:
        if len(row) == width:
            cells += row
        elif any(map(_clean, row[width:])):
            raise InputError(
                f"{path}, row {number}, has {len(row)} cells under a header of {width}. "
                "Put quotes around cells that hold the delimiter."
            )
        elif any(row):
            cells += row[:width] + [""] * (width - len(row))
    columns = [_clean_all(cells[position::width]) for position in range(width)]
    if all(columns[0]) and header[0] not in columns[0]:
        return columns
    is_data = [any(row) and list(row) != header for row in zip(*columns, strict=True)]
    return [list(compress(column, is_data)) for column in columns]


def _clean_all(cells: list[str]) -> list[str]:
    joined = "".join(cells)
    # The marks that matter to `_clean`, among them all that ASCII has for space.
    is_plain = joined.isascii() and not any(mark in joined for mark in "'= \t\n\r\v\f")
    return cells if is_plain else [_clean(cell) for cell in cells]


def _clean(cell: str) -> str:
    """Strip spaces, and the wrappers that keep text as text in MATLAB and Excel."""
    cell = cell.strip()
    if cell.startswith(("'", "=")) and (match := _WRAPPED.fullmatch(cell)):
        return match[match.lastindex or 0].strip()
    return cell if cell.isascii() else cell.strip("\ufeff\u200b")


def _text_rows(path: Path, keys: set[str], encoding: str) -> Iterator[list[str]]:
    text = read_text(path, max_bytes=MAX_TABLE_BYTES, encoding=encoding)
    if "`" in text or "|" in text:
        text = _MARKDOWN_LINE.sub("", text)
    lines = text.split("\n")
    delimiter = _delimiter(lines, keys)
    if '"' not in text and delimiter != " ":  # twice as fast as the csv module
        return (line.split(delimiter) for line in lines)
    return _quoted_rows(path, text, delimiter)


def _quoted_rows(path: Path, text: str, delimiter: str) -> Iterator[list[str]]:
    n_read = 0
    try:
        for row in split_rows(io.StringIO(text), delimiter, strict=True):
            n_read += 1
            yield row
    except csv.Error as error:
        raise InputError(
            f"{path}, row {n_read + 1}, cannot be split into cells ({error}). "
            "Look for a stray quotation mark."
        ) from error


def _delimiter(lines: list[str], keys: set[str]) -> str:
    leading = list(islice((line for line in lines if line.strip()), _N_LEADING_ROWS))

    def fit(delimiter: str) -> tuple[bool, int]:
        try:
            rows = list(split_rows(leading, delimiter))
        except csv.Error:
            return False, 0
        # Any prose splits at spaces, so they count only when they reveal an expected name.
        n_regular = n_regular_rows(rows) if delimiter != " " else 0
        return any(_names_any(row, keys) for row in rows), n_regular

    sample = "".join(leading)
    return max((mark for mark in DELIMITERS if mark == "\t" or mark in sample), key=fit)


def _worksheet_rows(path: Path, keys: set[str]) -> list[list[str]]:
    """Return the first worksheet that names an expected column, or else the first of all."""
    import openpyxl

    check_file(path, max_bytes=MAX_TABLE_BYTES)
    try:
        with zipfile.ZipFile(path) as archive:
            is_too_large = sum(item.file_size for item in archive.infolist()) > 5 * MAX_TABLE_BYTES
        if not is_too_large:
            with path.open("rb") as file:
                book = openpyxl.load_workbook(file, read_only=True, data_only=True)
                sheets = []
                for sheet in book.worksheets:
                    sheet.reset_dimensions()  # Other programs often record them wrongly.
                    sheets.append([[_cell_text(cell) for cell in row] for row in sheet.values])
                    if any(_names_any(row, keys) for row in sheets[-1][:_N_LEADING_ROWS]):
                        return sheets[-1]
                return sheets[0]
    except (zipfile.BadZipFile, KeyError, IndexError, ValueError, SyntaxError, OSError) as error:
        raise InputError(f"{path} is not a readable workbook ({error}). Save it again.") from error
    raise InputError(
        f"{path} unpacks to over {5 * MAX_TABLE_BYTES / 1e6:,.0f} MB, the limit for a workbook. "
        "Keep only the sheets and columns that the study needs."
    )


def _cell_text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value)


def _names_any(row: list[str], keys: set[str]) -> bool:
    return bool(keys) and any(name_key(cell) in keys for cell in row)


def _header_position(rows: list[list[str]], keys: set[str]) -> int:
    """Find the first row that is about as full as the fullest, at best with an expected name."""
    n_filled = [sum(map(bool, row)) for row in rows]
    full = [position for position, count in enumerate(n_filled) if 2 * count > max(n_filled)]
    return next((position for position in full if _names_any(rows[position], keys)), full[0])


def write_table(frame: pd.DataFrame, path: Path) -> None:
    """Write a TSV file atomically, without the index and with ``n/a`` for missing values.

    Text that a spreadsheet would run as a formula gets a leading apostrophe, in the header too.
    :func:`read_result` takes it off again.
    """
    texts = set(map(str, frame.columns))
    worded = [i for i, dtype in enumerate(frame.dtypes) if not pd.api.types.is_numeric_dtype(dtype)]
    for position in worded:
        texts.update(map(str, frame.iloc[:, position].tolist()))
    if any(map(_NEEDS_ESCAPE.match, texts)):
        frame = frame.rename(columns=escape_cell)
        for position in worded:
            frame.isetitem(position, frame.iloc[:, position].map(escape_cell))
    # The csv module quotes only the line breaks of its own terminator.
    ending = "\r\n" if "\r" in "".join(texts) else "\n"
    with atomic_path(path) as temporary:
        frame.to_csv(temporary, sep="\t", na_rep="n/a", index=False, lineterminator=ending)


def read_result(path: Path) -> pd.DataFrame:
    """Read back a table of :func:`write_table`.

    IDs, sites, families, scopes and the names of models, regions and networks stay text even
    where they look like numbers.
    """
    try:
        content = path.read_bytes()
        names = io.BytesIO(content).readline().decode().rstrip("\r\n").split("\t")
        frame = pd.read_csv(
            io.BytesIO(content),
            sep="\t",
            dtype={name: str for name in names if _TEXT_COLUMN.fullmatch(name)},
            keep_default_na=False,
            na_values=["n/a"],
            skip_blank_lines=False,
            low_memory=False,
        )
    except (OSError, ValueError) as error:
        raise InputError(f"{path} is not a readable result table: {error}") from error
    if b"'" not in content:
        return frame
    for name, dtype in frame.dtypes.items():
        if not pd.api.types.is_numeric_dtype(dtype):
            frame[name] = frame[name].map(_unescape).astype(dtype)
    return frame.rename(columns=_unescape)


def escape_cell(cell: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run, or a reader would misread."""
    return f"'{cell}" if isinstance(cell, str) and _NEEDS_ESCAPE.match(cell) else cell


def _unescape(cell: Any) -> Any:
    return cell.removeprefix("'") if isinstance(cell, str) else cell
