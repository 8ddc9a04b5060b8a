"""The meaning of a table's cells: missing values, categories and numbers."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from math import isfinite

import numpy as np

from boldfold.arrays import Array
from boldfold.errors import InputError
from boldfold.formats.text import MISSING_WORDS, name_key

MISSING = MISSING_WORDS.union(
    ["pending", "withheld", "unknown", "missing", "tbd", "not available", "-999", "-9999"]
)
"""The keys of cells without a value. "None" is no such cell: it is a diagnosis and a dose."""

_SEXES = {
    **dict.fromkeys(("m", "male", "man", "boy"), "male"),
    **dict.fromkeys(("f", "female", "woman", "girl"), "female"),
    "o": "other",
}
_ROLES = {
    "sex": re.compile(r"sex|gender"),
    "age": re.compile(r"age(_at_scan|_(in_)?(years|months))?"),
    "iq": re.compile(r"(full\d?_?|full_?scale_|verbal_|performance_|fs|[fvp])?iq"),
}
_WHOLE = re.compile(r"(-?\d+)[.,]0{1,2}")
_PLAIN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)
_DECIMAL_COMMA = re.compile(r"[+-]?(\d*|[1-9]\d{0,2}(\.\d{3})+),\d+(e[+-]?\d+)?", re.IGNORECASE)
_SHORT_DECIMAL_COMMA = re.compile(r"-?\d+,\d\d?")
_GROUPING_COMMA = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_GROUPING_POINT = re.compile(r"[+-]?[1-9]\d{0,2}(\.\d{3})+")
_GROUPING_SPACE = re.compile(r"(?<=\d)[\s'’](?=\d{3}(?!\d))")
_UNIT = re.compile(r"(?<=\d)\s*(%|[^\W\d]+\.?)$")
_CODE = re.compile(r"-[1-9]|-?(9+|([5-9])\2\2+|77|88|9+[5-8](?<=\d{3})|99+\.9+)")


def role(name: str) -> str | None:
    """Return ``"sex"``, ``"age"`` or ``"iq"`` for a column that is plainly named so."""
    key = name_key(name)
    return next((kind for kind, pattern in _ROLES.items() if pattern.fullmatch(key)), None)


def value_key(cell: str) -> str:
    """Return what equal cells share, whatever their case, spacing and trailing zeros.

    >>> value_key("Control "), value_key("1.0")
    ('control', '1')
    """
    key = " ".join(unicodedata.normalize("NFKC", cell).casefold().replace("−", "-").split())
    return whole[1] if (whole := _WHOLE.fullmatch(key)) else key


def category(cell: str, column: str) -> str:
    """Return :func:`value_key`, with the words for a sex spelt out, as in BIDS."""
    key = value_key(cell)
    return _SEXES[key] if key in _SEXES and role(column) == "sex" else key


def parse_numbers(
    cells: Sequence[str], column: str, *, other_cells: Iterable[str] = ()
) -> Array | None:
    """Return a column as floats, NaN for empty cells, or ``None`` if it is a column of text.

    Decimal commas, grouped thousands and a unit that every cell shares are understood. A column
    of numbers with stray text, or one that can be read in two ways, is refused: ``1.234`` can,
    if ``other_cells`` of its table have decimal commas.
    """
    distinct = sorted(set(cells) - {""})
    is_plain = all(map(_PLAIN.fullmatch, distinct))
    bare = distinct if is_plain else _without_units(distinct)
    pointed = [cell for cell in bare if "." in cell]
    may_be_grouped = pointed and all(map(_GROUPING_POINT.fullmatch, pointed))
    if may_be_grouped and any(map(_SHORT_DECIMAL_COMMA.fullmatch, other_cells)):
        raise _ambiguous(column, pointed[0])
    plain = bare if is_plain else _without_commas(bare, column)
    numbers = {
        cell: number
        for cell, text in zip(distinct, plain, strict=True)
        if (is_plain or _PLAIN.fullmatch(text)) and isfinite(number := float(text))
    }
    stray = [cell for cell in distinct if cell not in numbers]
    if stray and len(numbers) <= max(len(stray), 2):
        return None
    if stray:
        raise InputError(
            f"Column {column!r} holds numbers, but also {stray[0]!r}. Correct that cell, or list "
            "it in `missing` under [data]."
        )
    return np.array([numbers.get(cell, np.nan) for cell in cells], dtype=float)


def _without_units(cells: list[str]) -> list[str]:
    """Take off spaces between thousands, the sign of a capped age (89+) and a shared unit."""
    bare = [_GROUPING_SPACE.sub("", cell).replace("−", "-").removesuffix("+") for cell in cells]
    units = {match[1].casefold() if (match := _UNIT.search(cell)) else None for cell in bare}
    return [_UNIT.sub("", cell) for cell in bare] if len(units) == 1 and None not in units else bare


def _without_commas(cells: list[str], column: str) -> list[str]:
    decimal = {cell for cell in cells if _DECIMAL_COMMA.fullmatch(cell)}
    grouped = {cell for cell in cells if _GROUPING_COMMA.fullmatch(cell)}
    if not decimal and not grouped:
        return cells
    pointed = [cell for cell in cells if "." in cell and _PLAIN.fullmatch(cell)]
    if grouped <= decimal and decimal - grouped:
        if not any(map(_GROUPING_POINT.fullmatch, pointed)):
            return [c.replace(".", "").replace(",", ".") if c in decimal else c for c in cells]
    elif decimal <= grouped and (grouped - decimal or pointed):
        return [cell.replace(",", "") if cell in grouped else cell for cell in cells]
    raise _ambiguous(column, min(decimal | grouped))


def _ambiguous(column: str, cell: str) -> InputError:
    return InputError(
        f"In column {column!r}, the mark in {cell!r} may stand for decimals or thousands. Write "
        "the table with decimal points and no thousands separators."
    )


def missing_codes(
    values: Array, *, is_positive: bool = False, is_score: bool = False
) -> list[float]:
    """Return the values that stand for "missing" although nobody declared them.

    A value that looks like a code (99, 888, -9, ...) is one if a wide gap parts it from the
    others, or if it alone is negative. Any other whole number is one if it lies ten ranges away
    with nothing in between, which the tail of a skewed variable does not.

    Parameters
    ----------
    values
        Shape (n_rows,), NaN where missing.
    is_positive
        The quantity cannot be zero, so 0 looks like a code too.
    is_score
        It is to be predicted, which one mistyped value would ruin. Here, and in a positive
        quantity, five ranges are enough and the value need not be whole.
    """
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    is_suspect = (distinct % 1 == 0) | (np.abs(distinct) > 99)
    candidates = distinct[is_suspect].tolist()
    is_suspect[is_suspect.copy()] = [bool(_CODE.fullmatch(f"{value:.10g}")) for value in candidates]
    is_suspect |= is_positive & (distinct == 0)
    others = distinct[~is_suspect]
    if len(others) < 2 or counts[~is_suspect].sum() < 8:
        return []
    codes = _isolated(others, is_strict=is_positive or is_score)
    others = others[~np.isin(others, codes)]
    low, high = others[0], others[-1]
    # A scale may run on through values that look like codes, as 2, 1, 0, -1, -2 does.
    reach = 3 * np.median(np.diff(others))
    for value in distinct[distinct < low][::-1]:
        low = value if low - value <= reach else low
    for value, count in zip(distinct[is_suspect], counts[is_suspect], strict=True):
        gap = max(low - value, value - high) / (high - low)
        # A single digit may well end a short scale, and a value that repeats is more suspect.
        needed = 2.0 if 0 < abs(value) < 10 else 0.25 if value == 0 else 0.5 if count > 1 else 1.0
        if gap > needed or (value < 0 <= low and len(others) > 2):
            codes.append(float(value))
    return sorted(codes)


def _isolated(distinct: Array, *, is_strict: bool) -> list[float]:
    if len(distinct) < 10:
        return []
    lower, upper = np.quantile(distinct, [0.25, 0.75])
    is_core = np.abs(distinct - (lower + upper) / 2) <= 3 * (upper - lower)
    low, high = distinct[is_core][[0, -1]]
    codes: list[float] = []
    for gaps in (low - distinct, distinct - high):
        beyond = distinct[gaps > 0]
        is_far = (gaps[gaps > 0] > (5 if is_strict else 10) * (high - low)).all()
        if is_far and (is_strict or (beyond % 1 == 0).all()):
            codes += beyond.tolist()
    return codes
