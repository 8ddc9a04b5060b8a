"""Listing folders quickly, without following a link to see whether its file exists."""

import os
from collections.abc import Iterator
from pathlib import Path


def names_in(folder: Path) -> list[str]:
    """Return the sorted names in a folder, without hidden ones; none if it is no folder."""
    try:
        return sorted(name for name in os.listdir(folder) if not name.startswith("."))  # noqa: PTH208
    except OSError:
        return []


def folders_in(folder: Path, prefix: str = "") -> Iterator[Path]:
    """Yield the subfolders whose names begin with ``prefix``, sorted."""
    try:
        with os.scandir(folder) as entries:
            names = [
                each.name for each in entries if each.name.startswith(prefix) and each.is_dir()
            ]
    except OSError:
        return
    yield from (folder / name for name in sorted(names) if not name.startswith("."))
