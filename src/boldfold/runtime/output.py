"""Output folders: ours alone, used by one run at a time, and replaced all or nothing.

A marker file lists the results that we wrote. New ones are made in a staging folder, and the
marker is rewritten to name them before any is moved. That one atomic write is the point of no
return: a run killed before it leaves the old results, and after it the next run finishes the move.
"""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from boldfold.errors import InputError
from boldfold.formats.atomic import TEMPORARY_PREFIX, atomic_path
from boldfold.runtime.cache import CACHE_MARKER
from boldfold.runtime.failures import resource_errors
from boldfold.runtime.journal import content_digest

_MARKER, _LOCK, _STAGING = ".boldfold.json", ".boldfold.lock", ".boldfold-staging"
_NOBODYS = {_MARKER, _LOCK, ".DS_Store", "lost+found"}


@dataclass(frozen=True)
class _Marker:
    kind: str
    key: str | None = None
    files: dict[str, str] = field(default_factory=dict)  # digests by relative path
    stale: list[str] | None = None  # while a move is under way, the files that it must delete


class OutputFolder:
    """A folder that `output_folder` has locked for this run."""

    def __init__(self, path: Path, marker: _Marker) -> None:
        self.path = path
        self._marker = marker

    def is_current(self, key: str) -> bool:
        """Tell whether the results were published with `key` and are all still unchanged."""
        try:
            return self._marker.key == key and all(
                content_digest(self.path / name) == digest
                for name, digest in self._marker.files.items()
            )
        except OSError:
            return False

    @contextmanager
    def publish(self, key: str | None = None) -> Iterator[Path]:
        """Yield an empty folder whose files replace the earlier results if the block succeeds.

        Files that were never published, such as the cache and the user's own, are left alone.
        `key` names what the results were made from, for `is_current`.
        """
        staging = self.path / _STAGING
        staging.mkdir()
        try:
            yield staging
            files = {name: content_digest(staging / name) for name in _files(staging, staging)}
            self._refuse_collisions(files)
            stale = sorted(self._marker.files.keys() - files)
            self._write(_Marker(self._marker.kind, key, files, stale))
            self._settle()
        except BaseException:
            self._settle()
            raise

    def _refuse_collisions(self, files: dict[str, str]) -> None:
        folders = {folder.as_posix() for name in files for folder in Path(name).parents[:-1]}
        blocking = [name for name in folders if not _is_folder(self.path / name)]
        blocking += [found for name in files for found in _files(self.path / name, self.path)]
        for name in blocking:
            if name not in self._marker.files and os.path.lexists(self.path / name):
                raise InputError(
                    f"{self.path / name} is in the way of a result, and boldfold did not write it. "
                    "Move it and run again; finished work is kept."
                )

    def _settle(self) -> None:
        """Finish the move that the marker announces, if any, and drop the staging folder."""
        marker, staging = _read_marker(self.path) or self._marker, self.path / _STAGING
        if marker.stale is not None:
            for name in marker.stale:
                self._delete(name)
            for name in _files(staging, staging):
                if _is_folder(self.path / name):  # holds no files, or it would have been refused
                    shutil.rmtree(self.path / name)
                (self.path / name).parent.mkdir(parents=True, exist_ok=True)
                (staging / name).replace(self.path / name)
            self._write(replace(marker, stale=None))
        shutil.rmtree(staging, ignore_errors=True)

    def _delete(self, name: str) -> None:
        """Delete a result and the folders that this empties, but nothing behind a link."""
        folders = [self.path / folder for folder in Path(name).parents[:-1]]
        if all(map(_is_folder, folders)) and not _is_folder(self.path / name):
            (self.path / name).unlink(missing_ok=True)
            with suppress(OSError):
                for folder in folders:
                    folder.rmdir()

    def _write(self, marker: _Marker) -> None:
        _write_marker(self.path, marker)
        self._marker = marker


@contextmanager
def output_folder(path: Path, *, kind: str = "study") -> Iterator[OutputFolder]:
    """Make or reopen an output folder, and lock it until the block ends or the process dies.

    A folder with anything in it but a cache is refused unless it holds boldfold's own output of
    the same `kind`, such as ``study``, ``prediction`` or ``derivatives``.
    """
    from filelock import FileLock, Timeout

    path = Path(path).absolute()
    claim_folder(path, kind=kind)  # before the lock, whose file must not land in a foreign folder
    lock = FileLock(path / _LOCK, timeout=0)
    with resource_errors(path):
        try:
            lock.acquire()
        except Timeout:
            raise InputError(
                f"Another boldfold run is writing to {path}. Wait for it, or choose another folder."
            ) from None
        except PermissionError as error:
            raise _unwritable(path, error) from None
        try:
            folder = OutputFolder(path, _claim(path, kind))
            folder._write(folder._marker)
            folder._settle()
            for leftover in path.glob(f"{TEMPORARY_PREFIX}*.json"):
                leftover.unlink()
            yield folder
        finally:
            lock.release()


def claim_folder(path: Path, *, kind: str = "study") -> None:
    """Mark a folder as ours without locking it, refusing those that `output_folder` refuses.

    This is for the jobs of an array, which fill a study's cache and derivatives side by side.
    """
    try:
        with resource_errors(path):
            marker = _claim(path, kind)
            if not (path / _MARKER).exists():
                _write_marker(path, marker)
    except OSError as error:
        raise _unwritable(path, error) from None


def _unwritable(path: Path, error: OSError) -> InputError:
    return InputError(f"Cannot write results to {path}: {error.strerror}. Choose another folder.")


def _claim(path: Path, kind: str) -> _Marker:
    """Return the marker under which `path` may be used for `kind`, or refuse the folder."""
    content = sorted(
        each.name
        for each in (path.iterdir() if path.exists() else ())
        if each.name not in _NOBODYS
        and not each.name.startswith(TEMPORARY_PREFIX)
        and not (each / CACHE_MARKER).exists()
    )
    marker = _read_marker(path)
    if marker and marker.kind == kind:
        return marker
    if not content:
        return _Marker(kind)
    if marker:
        raise InputError(
            f"{path} holds boldfold's {marker.kind} output, which {kind} output must not replace. "
            "Choose another folder."
        )
    raise InputError(
        f"{path} is not a boldfold output folder, and is not empty: it holds {content[0]!r}. "
        "Choose a new or empty folder."
    )


def _write_marker(folder: Path, marker: _Marker) -> None:
    with atomic_path(folder / _MARKER) as path:
        path.write_bytes(json.dumps(asdict(marker), indent=1).encode())


def _read_marker(folder: Path) -> _Marker | None:
    try:
        marker = _Marker(**json.loads((folder / _MARKER).read_bytes()))
        for name in map(Path, [*marker.files.keys(), *(marker.stale or ())]):
            if name.anchor or ".." in name.parts:
                raise ValueError(f"{name} is outside the folder")
    except FileNotFoundError:
        return None
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(
            f"{folder / _MARKER} is damaged ({error}), so boldfold cannot tell which files are its "
            f"own. Choose another folder; --cache {folder / 'cache'} reuses the finished work."
        ) from None
    return marker


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _files(path: Path, base: Path) -> list[str]:
    """Return what is at or under `path` and is no folder, relative to `base`."""
    if _is_folder(path):
        return [name for each in sorted(path.iterdir()) for name in _files(each, base)]
    return [path.relative_to(base).as_posix()] if os.path.lexists(path) else []
