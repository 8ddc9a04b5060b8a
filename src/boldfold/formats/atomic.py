"""Files that appear whole or not at all."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

TEMPORARY_PREFIX = ".partial-"


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a temporary sibling of `path` that replaces it when the block succeeds.

    The sibling keeps the suffixes of `path`, so writers that pick a format by name work.
    Missing parent folders are made. If the block fails, `path` is left as it was.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    suffixes = "".join(path.suffixes)[-50:]  # a name has 255 bytes, a character up to 4
    temporary = path.with_name(f"{TEMPORARY_PREFIX}{secrets.token_hex(8)}{suffixes}")
    try:
        yield temporary
        temporary.replace(path)
    except BaseException:
        temporary.unlink(missing_ok=True)
        raise
