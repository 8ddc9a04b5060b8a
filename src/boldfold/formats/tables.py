"""Tables: those that people type, and the result tables that boldfold writes."""

import csv
import hashlib
import io
import re
import zipfile
from collections.abc import Collection
from itertools import chain, islice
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


def read_table(
    path: Path, *, expected: Collection[str] = (), encoding: str = "utf-8-sig"
) -> pd.DataFrame:
    """Read a TSV, CSV or XLSX table as text, however a spreadsheet saved it.

    The delimiter is found from the content. Titles above the header, empty rows and columns,
    repeats of the header and the space around cells are dropped.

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
    DataFrame
        Every cell a ``str``; an empty cell is ``""``.
    """
    keys = {name_key(name) for name in expected}
    if path.suffix.lower() in {".xls", ".ods", ".sav", ".numbers"}:
        raise InputError(f"{path} is in a format that is not read. Save it as .xlsx or CSV UTF-8.")
    if path.suffix.lower() in {".xlsx", ".xlsm"}:
        cells = _worksheet_cells(path, keys)
    else:
        cells = _text_cells(path, keys, encoding)
    rows = {number: row for number, row in enumerate(map(_clean_row, cells), start=1) if any(row)}
    if not rows:
        raise InputError(f"{path} holds no table, only empty cells. Export it again.")
    start = _header_position(list(islice(rows.values(), _N_LEADING_ROWS)), keys)
    (_, header), *body = islice(rows.items(), start, None)
    for number, row in body:
        if len(row) > len(header) and any(row[len(header) :]):
            raise InputError(
                f"{path}, row {number}, has {len(row)} cells under a header of {len(header)}. "
                "Put quotes around cells that hold the delimiter."
            )
    return _to_frame(path, header, [row for _, row in body if row != header])


def _clean_row(row: list[str]) -> list[str]:
    joined = "".join(row)
    is_plain = joined.isascii() and not (" " in joined or "'" in joined or "=" in joined)
    return row if is_plain and joined.isprintable() else [_clean(cell) for cell in row]


def _clean(cell: str) -> str:
    """Strip spaces, and the wrappers that keep text as text in MATLAB and Excel."""
    cell = cell.strip()
    if cell.startswith(("'", "=")) and (match := _WRAPPED.fullmatch(cell)):
        return match[match.lastindex or 0].strip()
    return cell if cell.isascii() else cell.strip("\ufeff\u200b")


def _text_cells(path: Path, keys: set[str], encoding: str) -> list[list[str]]:
    lines = io.StringIO(read_text(path, max_bytes=MAX_TABLE_BYTES, encoding=encoding)).readlines()
    leading = list(islice((line for line in lines if line.strip()), _N_LEADING_ROWS))

    def fit(delimiter: str) -> tuple[bool, int]:
        try:
            rows = list(split_rows(leading, delimiter))
        except csv.Error:
            return False, 0
        # Any prose splits at spaces, so they count only when they reveal an expected name.
        n_regular = n_regular_rows(rows) if delimiter != " " else 0
        return any(_names_any(row, keys) for row in rows), n_regular

    cells: list[list[str]] = []
    try:
        for row in split_rows(lines, max(DELIMITERS, key=fit), strict=True):
            cells.append(row)
    except csv.Error as error:
        raise InputError(
            f"{path}, row {len(cells) + 1}, cannot be split into cells ({error}). "
            "Look for a stray quotation mark."
        ) from error
    return cells


def _worksheet_cells(path: Path, keys: set[str]) -> list[list[str]]:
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


def _to_frame(path: Path, header: list[str], body: list[list[str]]) -> pd.DataFrame:
    for row in body:
        if len(row) != len(header):
            row[len(header) :] = [""] * (len(header) - len(row))
    flat = list(chain.from_iterable(body))
    named: dict[str, list[str]] = {}
    for number, name in enumerate(header, start=1):
        cells = flat[number - 1 :: len(header)]
        if name or any(cells):
            name = " ".join(name.split()) or f"column {number}"
            if named.setdefault(name, cells) != cells:
                raise InputError(f"{path} has two different columns named {name!r}. Rename one.")
    return pd.DataFrame(named, dtype=str)


def write_table(frame: pd.DataFrame, path: Path) -> None:
    """Write a TSV file atomically, without the index and with ``n/a`` for missing values.

    Text that a spreadsheet would run as a formula gets a leading apostrophe, in the header too.
    :func:`read_result` takes it off again.
    """
    safe = frame.rename(columns=escape_cell)
    for position, dtype in enumerate(frame.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            safe.isetitem(position, frame.iloc[:, position].map(escape_cell))
    # The csv module quotes only the line breaks of its own terminator.
    has_return = any("\r" in str(name) for name in frame.columns) or any(
        "\r" in str(cell) for cell in safe.select_dtypes(exclude="number").to_numpy().ravel()
    )
    with atomic_path(path) as temporary:
        safe.to_csv(
            temporary,
            sep="\t",
            na_rep="n/a",
            index=False,
            lineterminator="\r\n" if has_return else "\n",
        )


def read_result(path: Path) -> pd.DataFrame:
    """Read back a table of :func:`write_table`.

    IDs, sites, families, scopes and the names of models, regions and networks stay text even
    where they look like numbers.
    """
    options: dict[str, Any] = {"sep": "\t", "keep_default_na": False, "na_values": ["n/a"]}
    try:
        names = pd.read_csv(path, nrows=0, **options).columns
        frame = pd.read_csv(
            path,
            dtype={name: str for name in names if _TEXT_COLUMN.fullmatch(name)},
            skip_blank_lines=False,
            low_memory=False,
            **options,
        )
    except (OSError, ValueError) as error:
        raise InputError(f"{path} is not a readable result table: {error}") from error
    for name, dtype in frame.dtypes.items():
        if not pd.api.types.is_numeric_dtype(dtype):
            frame[name] = frame[name].map(_unescape).astype(dtype)
    return frame.rename(columns=_unescape)


def escape_cell(cell: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run, or a reader would misread."""
    return f"'{cell}" if isinstance(cell, str) and _NEEDS_ESCAPE.match(cell) else cell


def _unescape(cell: Any) -> Any:
    return cell.removeprefix("'") if isinstance(cell, str) else cell


def safe_name(text: str) -> str:
    """Return a file name that stands for ``text`` alone and cannot leave its folder.

    >>> safe_name("sub-01"), safe_name("../a b")
    ('sub-01', '%2E%2E%2Fa%20b')
    """
    name = re.sub(
        r"[^A-Za-z0-9_-]|^-",
        lambda match: "".join(f"%{byte:02X}" for byte in match[0].encode(errors="surrogatepass")),
        text,
    )
    if 0 < len(name) <= 150:
        return name
    return f"{name[:80]}~{hashlib.sha256(name.encode()).hexdigest()}"
