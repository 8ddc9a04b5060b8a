"""The files of a user's atlas: a label image, and perhaps a table of names beside it."""

import re
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from boldfold.errors import InputError

if TYPE_CHECKING:
    from boldfold.spaces import Atlas

_WHOLE = re.compile(r"-?\d+")


def atlas_files(image: Path | None) -> list[Path]:
    """Return the label image, then the table of its names if there is one; none for None."""
    if image is None:
        return []
    stem = Path(image.name.removesuffix(".gz")).stem
    # One table may serve an atlas at every resolution.
    tables = [image.with_name(f"{name}.tsv") for name in (stem, re.sub(r"_res-[^_]+", "", stem))]
    return [image, *[table for table in tables if table.is_file()][:1]]


def read_atlas(path: Path | None) -> "Atlas":
    """Read a label image, or return the default atlas for None.

    Regions are named by the ``index`` and ``name`` columns of a TSV file of the same name beside
    the image, as in BIDS, and otherwise by their label values. Files are read again only if they
    have changed.
    """
    files = tuple(atlas_files(path))
    return _read(files, tuple(file.stat().st_ctime_ns for file in files if file.is_file()))


@lru_cache(maxsize=2)
def _read(files: tuple[Path, ...], change_times: tuple[int, ...]) -> "Atlas":
    from boldfold.formats.images import read_image
    from boldfold.spaces import load_atlas

    if not files:
        return load_atlas()
    image, names = read_image(files[0], ndim=3), _region_names(files[1]) if files[1:] else {}
    try:
        return load_atlas(image, names=names)
    except InputError as error:
        raise InputError(f"{files[0]}: {error}") from error


def _region_names(path: Path) -> dict[int, str]:
    from boldfold.formats.tables import read_columns  # pandas is slow to import

    table = read_columns(path, expected=("index", "name"))
    if not {"index", "name"} <= set(table) or not all(map(_WHOLE.fullmatch, table["index"])):
        raise InputError(
            f"{path} should name the regions of the atlas beside it. Give it the columns `index`, "
            "a whole number, and `name`, or move it away."
        )
    return {int(label): name for label, name in zip(table["index"], table["name"], strict=True)}
