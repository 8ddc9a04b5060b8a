"""Delimited text as people and spreadsheets save it: size, encoding, delimiter, missing cells."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from boldfold.errors import InputError

MISSING_WORDS = frozenset(
    {"", "n/a", "na", "n.a.", "nan", "<na>", "null", "-", "--", "–", "—", ".", "?"}
    | {"#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#null!", "#name?"}
)
"""Cells that hold no value, in lower case."""

DELIMITERS = "\t;,| "
"""In order of preference: a comma may be a decimal mark, and a space part of a name."""

_PUNCTUATION = re.compile(r"[\W_]+")


def check_file(path: Path, *, max_bytes: int) -> None:
    """Refuse a file that is absent, empty or larger than ``max_bytes``, without opening it."""
    if path.is_symlink() and not path.exists():
        raise InputError(f"{path} is a link to an absent file. In DataLad, run `datalad get`.")
    if not path.is_file():
        raise InputError(f"{path} does not exist or is not a file. Check the path.")
    n_bytes = path.stat().st_size
    if n_bytes == 0:
        raise InputError(f"{path} is empty. Copy or export it again.")
    if n_bytes > max_bytes:
        raise InputError(
            f"{path} holds {n_bytes / 1e6:,.0f} MB, above the limit of {max_bytes / 1e6:,.0f} MB "
            "for this kind of file. Keep only the rows and columns that the study needs."
        )


def read_text(path: Path, *, max_bytes: int, encoding: str = "utf-8-sig") -> str:
    """Return the text of a file, with every kind of line ending as ``\\n``."""
    with _open_text(path, max_bytes, encoding) as file:
        return file.read()


def read_lines(path: Path, *, max_bytes: int) -> list[str]:
    """Return the lines of a file without their endings, never holding its text twice."""
    with _open_text(path, max_bytes, "utf-8-sig") as file:
        return [line.removesuffix("\n") for line in file]


@contextmanager
def _open_text(path: Path, max_bytes: int, encoding: str) -> Iterator[TextIO]:
    check_file(path, max_bytes=max_bytes)
    try:
        with path.open(encoding=encoding) as file:
            yield file
    except UnicodeDecodeError as error:
        raise InputError(
            f'{path} is not UTF-8 text. Save it as UTF-8; in Excel, choose "CSV UTF-8".'
        ) from error
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error


def split_rows(
    lines: Iterable[str], delimiter: str, *, strict: bool = False
) -> Iterator[list[str]]:
    """Split lines into cells, honouring quotes. A space stands for any run of spaces."""
    if delimiter == " ":
        lines = (line.strip() for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def n_regular_rows(rows: Iterable[list[str]]) -> int:
    """Count the rows of the commonest width above one: most of them under the right delimiter."""
    return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)


def name_key(name: str) -> str:
    """Return a column's name without regard to case, spacing and punctuation.

    >>> name_key(" Hyper/Impulsive ")
    'hyper_impulsive'
    """
    return _PUNCTUATION.sub("_", name.casefold()).strip("_") or name
