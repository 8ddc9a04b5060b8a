"""fMRIPrep derivatives, from version 1.2 on, and those that ``boldfold preprocess`` writes."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from itertools import islice
from pathlib import Path

from boldfold.cohort.layouts import bids
from boldfold.cohort.layouts.bids import NIFTI, File
from boldfold.cohort.layouts.walk import folders_in
from boldfold.cohort.participants import read_participants
from boldfold.cohort.records import Manifest, Scan, Table
from boldfold.cohort.variants import Variants
from boldfold.errors import InputError

_ENDINGS = (
    *(f"_{suffix}{extension}" for suffix in ("bold", "mask", "probseg") for extension in NIFTI),
    *("_bold.func.gii", "_bold.dtseries.nii"),
    *("_desc-confounds_timeseries.tsv", "_desc-confounds_regressors.tsv"),
)
# Among spaces that equally many people have; the first is the one that the atlases here are in.
_SPACES = ("MNI152NLin2009aSym", "MNI152NLin2009cAsym", "MNI152NLin6Asym", "fsaverage5", "fsLR")
_USABLE = "an MNI152, fsaverage or fsLR space"
_N_SAMPLED = 25


def read(folder: Path, own_names: Mapping[str, str], variants: Variants) -> Manifest | None:
    """Read a derivatives folder, or the folder that holds it as ``fmriprep``."""
    root = next(filter(_is_derivative, (folder, folder / "fmriprep")), None)
    if root is None:
        return None
    subjects = folders_in(root, "sub-")
    files = {each.name: list(bids.subject_files(each, _ENDINGS)) for each in subjects}
    held = {
        person: {file.entities["space"] for file in own if _is_usable_bold(file)}
        for person, own in files.items()
    }
    spaces = variants.choose("spaces", held, order=_space_order, family=lambda space: space[:3])
    left_out = []
    scans: list[Scan] = []
    sidecars = bids.Sidecars(root)
    for person, own in files.items():
        found, reasons = _scans(person, own, spaces[person], sidecars)
        scans += found
        left_out += [(person, reason) for reason in reasons]
    return Manifest("fmriprep", scans, _tables(root, files, own_names), left_out)


def _tables(root: Path, people: Collection[str], own_names: Mapping[str, str]) -> list[Table]:
    """fMRIPrep copies no tables: they stay with the raw data, above ``derivatives``."""
    nearby = [root.resolve(), *root.resolve().parents[:2]]
    datasets = [root, *(each.parent for each in nearby if each.name == "derivatives")]
    sessions = [
        table
        for dataset in datasets
        for table in bids.session_tables((dataset / person for person in people), own_names)
    ]
    paths = [path for each in datasets if (path := each / "participants.tsv").is_file()]
    return [*sessions, *(read_participants(path, own_names) for path in paths[:1])]


def _is_derivative(root: Path) -> bool:
    sample = islice(folders_in(root, "sub-"), _N_SAMPLED)
    files = (file for subject in sample for file in bids.subject_files(subject, _ENDINGS))
    return any(
        file.entities.get("desc") in {"preproc", "confounds"}
        or file.suffix == "probseg"
        or file.extension in {".func.gii", ".dtseries.nii"}
        for file in files
    )


def _is_mni(file: File) -> bool:
    return file.entities.get("space", "").startswith("MNI152") and file.extension in NIFTI


def _is_usable_bold(file: File) -> bool:
    if file.suffix != "bold":
        return False
    if file.extension in NIFTI:
        return _is_mni(file) and file.entities.get("desc") == "preproc"
    return file.entities.get("space", "").startswith(("fsaverage", "fsLR"))


def _space_order(space: str, share: float) -> tuple[bool, float, int]:
    """The MNI space that most people have, or a surface if nobody has one."""
    rank = _SPACES.index(space) if space in _SPACES else len(_SPACES)
    return not space.startswith("MNI"), -share, rank


def _resolution(file: File) -> str:
    """The label of ``res-02`` without its zero; none for the scan's own voxel size.

    It is an index into a template's grids: 1 and 2 are in mm, but 3 may be 0.5 mm.
    """
    return file.entities.get("res", "").lstrip("0").removesuffix("native")


def _scans(
    person: str, files: list[File], space: str, sidecars: bids.Sidecars
) -> tuple[list[Scan], list[str]]:
    """Return a participant's scans, and the reasons for the runs that cannot be used."""
    runs = defaultdict(list)
    for file in files:
        if file.folder.name == "func" and "task" in file.entities:
            runs[bids.run_label(file.run)].append(file)
    scans, reasons = [], []
    for label, own in runs.items():
        paths, entities = _run_files(own, space), own[0].run
        if not paths:
            reasons.append(f"{label}: no preprocessed BOLD in {space or _USABLE}")
            continue
        scan = Scan(person, label, paths | _tissues(files, space, entities), entities=entities)
        try:
            scans.append(bids.with_sidecar(scan, sidecars, paths.get("bold") or paths["series"]))
        except InputError as error:
            reasons.append(f"{label}: {error}")
    if not scans and (tissues := _tissues(files, space, {})):
        scans.append(Scan(person, "anat", tissues))
    return scans, reasons if scans or reasons else [f"no preprocessed scan in {_USABLE}"]


def _run_files(files: list[File], space: str) -> dict[str, Path]:
    usable = [f for f in files if _is_usable_bold(f) and f.entities["space"] == space]
    # Some versions name the combined echoes after the first, and --echo-idx keeps echoes apart.
    if len(echoes := sorted({file.entities.get("echo", "") for file in usable})) > 1:
        echo = echoes[0] and bids.middle(echoes)
        files = [file for file in files if file.entities.get("echo", echo) == echo]
        usable = [file for file in usable if file in files]
    usable.sort(key=_grid_preference)
    hemispheres = {file.entities.get("hemi"): file for file in reversed(usable)}
    if None in hemispheres:
        chosen = hemispheres[None]
        paths = {"bold" if _is_mni(chosen) else "series": chosen.path}
        masks = [
            file
            for file in files
            if (file.suffix, file.entities.get("desc")) == ("mask", "brain")
            and all(file.entities.get(key) == chosen.entities.get(key) for key in ("space", "res"))
        ]
        if masks:
            paths["mask"] = masks[0].path
    elif {"L", "R"} <= hemispheres.keys():
        paths = {"series": hemispheres["L"].path, "series_right": hemispheres["R"].path}
    else:
        return {}
    confounds = [file.path for file in files if file.extension == ".tsv"]
    return paths | {"confounds": confounds[-1]} if confounds else paths


def _grid_preference(file: File) -> tuple[bool, ...]:
    """Sort the smallest series first: the scan's own voxels, then 2 mm, and CIFTI's 91k."""
    return _resolution(file) != "", _resolution(file) != "2", file.entities.get("den") != "91k"


def _tissues(files: list[File], space: str, entities: dict[str, str]) -> dict[str, Path]:
    maps = [f for f in files if f.suffix == "probseg" and _is_mni(f) and "desc" not in f.entities]
    maps.sort(key=lambda file: (file.entities["space"] != space, _resolution(file)))
    by_tissue = defaultdict(list)
    for file in maps:
        by_tissue[file.entities.get("label", "").lower()].append(file)
    return {
        tissue: bids.nearest(by_tissue[tissue], entities).path
        for tissue in ("gm", "wm", "csf")
        if tissue in by_tissue
    }
