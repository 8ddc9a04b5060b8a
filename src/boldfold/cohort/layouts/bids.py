"""What raw BIDS and its derivatives share: file names, inherited sidecars and tables."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from boldfold.cohort.layouts.walk import folders_in, names_in
from boldfold.cohort.participants import read_participants, stack
from boldfold.cohort.records import Scan, Table
from boldfold.errors import InputError
from boldfold.formats.sidecars import stated_tr_seconds
from boldfold.formats.text import read_text

RUN_ENTITIES = ("ses", "task", "acq", "ce", "rec", "dir", "run", "chunk")
"""The entities that tell one run of a participant from another, in BIDS order."""

NIFTI = (".nii", ".nii.gz")
_RUN_ENTITY = re.compile(rf"(?:^|_)({'|'.join(RUN_ENTITIES)})-([^_]*)(?=_)")
_MAX_SIDECAR_BYTES = 50_000_000
_Echo = TypeVar("_Echo")


@dataclass(frozen=True)
class File:
    """A file with its name parsed."""

    folder: Path
    name: str
    entities: dict[str, str]
    suffix: str
    extension: str

    @property
    def path(self) -> Path:
        """Where the file is."""
        return self.folder / self.name

    @property
    def run(self) -> dict[str, str]:
        """The entities that identify its run."""
        return {key: self.entities[key] for key in RUN_ENTITIES if key in self.entities}


def parse(folder: Path, name: str) -> File:
    """Split a name into entities, suffix and extension."""
    *pairs, last = name.split("_")
    suffix, dot, extension = last.partition(".")
    entities = dict(pair.split("-", 1) for pair in pairs if "-" in pair)
    return File(folder, name, entities, suffix, dot + extension)


def run_entities(name: str) -> dict[str, str]:
    """Return the entities of a file's name that identify its run.

    >>> run_entities("sub-1_task-rest_run-2_echo-1_bold.nii")
    {'task': 'rest', 'run': '2'}
    """
    return dict(_RUN_ENTITY.findall(name))


def run_label(entities: Mapping[str, str]) -> str:
    """Return a label such as ``ses-1_task-rest_run-2``."""
    return "_".join(f"{key}-{entities[key]}" for key in RUN_ENTITIES if key in entities)


def subject_files(subject: Path, endings: tuple[str, ...]) -> Iterator[File]:
    """Yield a participant's anatomical and functional files with one of the given endings.

    Of complex-valued images only the magnitude counts.
    """
    for parent in [subject, *folders_in(subject, "ses-")]:
        for folder in (parent / "anat", parent / "func"):
            for name in names_in(folder):
                if name.endswith(endings) and name.startswith("sub-"):
                    file = parse(folder, name)
                    if parent is not subject:
                        file.entities.setdefault("ses", parent.name.removeprefix("ses-"))
                    if file.entities.get("part", "mag") == "mag":
                        yield file


def middle(echoes: Sequence[_Echo]) -> _Echo:
    """Return the one of a run's sorted echoes that stands for them all."""
    return echoes[(len(echoes) - 1) // 2]


def nearest(files: list[File], entities: Mapping[str, str]) -> File:
    """Return the first anatomical file of a run's session, or else the first of all."""
    return min(files, key=lambda file: file.entities.get("ses") != entities.get("ses"))


class Sidecars:
    """The JSON metadata of a dataset, merged by the inheritance principle."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._listings: dict[Path, dict[str | None, list[File]]] = {}

    def of(self, path: Path) -> dict[str, Any]:
        """Return a file's metadata: the nearer and the more specific sidecar wins."""
        file = parse(path.parent, path.name)
        merged: dict[str, Any] = {}
        folders = [path.parent]
        while folders[-1] != self._root and self._is_inside(folders[-1]):
            folders.append(folders[-1].parent)
        for folder in reversed(folders):
            listing = self._listing(folder)
            for owner in dict.fromkeys([None, file.entities.get("sub")]):
                for sidecar in listing.get(owner, ()):
                    is_applicable = sidecar.entities.items() <= file.entities.items()
                    if is_applicable and sidecar.suffix == file.suffix:
                        merged |= _read_json(sidecar.path)
        own = path.with_name(path.name.removesuffix(".gz")).with_suffix(".json")
        if own.is_file():
            merged |= _read_json(own)
        return merged

    @staticmethod
    def _is_inside(folder: Path) -> bool:
        return folder.name == "func" or folder.name.startswith(("sub-", "ses-"))

    def _listing(self, folder: Path) -> dict[str | None, list[File]]:
        if folder not in self._listings:
            names = [name for name in names_in(folder) if name.endswith("bold.json")]
            files = [parse(folder, name) for name in names]
            self._listings[folder] = {}
            for file in sorted(files, key=lambda file: len(file.entities)):
                # "ann_bold.json" has no entities, yet it does not describe "bob_bold.nii".
                if len(file.entities) == file.name.count("_"):
                    self._listings[folder].setdefault(file.entities.get("sub"), []).append(file)
        return self._listings[folder]


def _read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(read_text(path, max_bytes=_MAX_SIDECAR_BYTES))
    except json.JSONDecodeError as error:
        raise InputError(f"{path} is not valid JSON: {error}") from error
    if not isinstance(content, dict):
        raise InputError(f"{path} holds no JSON object")
    return content


def with_sidecar(scan: Scan, sidecars: Sidecars, path: Path) -> Scan:
    """Give a scan the metadata of its functional file, and the TR in it."""
    sidecar = sidecars.of(path)
    return replace(scan, sidecar=sidecar, tr_seconds=stated_tr_seconds(sidecar, path))


def session_tables(subjects: Iterable[Path], own_names: Mapping[str, str]) -> list[Table]:
    """Return the participants' ``sessions.tsv`` files as at most one table."""
    paths = {each.name: each / f"{each.name}_sessions.tsv" for each in subjects}
    tables = [
        read_participants(path, own_names, participant_id=person)
        for person, path in paths.items()
        if os.path.isfile(path)  # noqa: PTH113 - Path.is_file raises in a folder closed to us
    ]
    return stack(tables, "the sessions.tsv files")
