"""From a run's confounds table and the settings to its regressors and the frames that count."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from boldfold.arrays import Array, Tree
from boldfold.errors import InputError
from boldfold.formats.confounds import Confounds, read_confounds
from boldfold.signal.cleaning import MIN_FREEDOM, Cleaner, plan_cleaning
from boldfold.signal.motion import fd_jenkinson, fd_power, friston24
from boldfold.study.denoise import Denoise, MotionError

_FD_COLUMNS = {"power": "framewise_displacement", "jenkinson": "rmsd"}
_MEAN_SIGNALS = ("white_matter", "csf", "global_signal")


@dataclass(frozen=True)
class Nuisance:
    """What is to be removed from one run. Arrays begin after the dropped frames.

    Attributes
    ----------
    regressors
        ``(n_frames, n_regressors)``.
    kept
        ``(n_frames,)``, False where censored.
    mean_fd
        In mm; None where nothing tells of motion.
    """

    n_dropped: int
    regressors: Array
    kept: Array
    mean_fd: float | None
    notes: tuple[str, ...]

    def cleaner(self, series: Array, *, tr_seconds: float, denoise: Denoise) -> Cleaner:
        """Plan the cleaning of the run's ``(n_frames, n_locations)`` series."""
        return plan_cleaning(
            series,
            self.regressors,
            self.kept,
            tr_seconds=tr_seconds,
            band_hz=denoise.band_hz,
            detrend_order=denoise.detrend_order,
            filter_confounds=denoise.filter_confounds,
        )

    def summary(self, cleaner: Cleaner, tr_seconds: float) -> Tree:
        """The facts of the cleaning that the study records. ``n_frames`` counts censored ones."""
        notes = list(self.notes)
        if cleaner.n_unprojected:
            notes.append(
                "The run is too short to hold its band-passed series orthogonal to every "
                "confound, so the weakest were regressed out before filtering only."
            )
        return {
            "tr_seconds": tr_seconds,
            "mean_fd": self.mean_fd,
            "n_frames": len(self.kept),
            "n_censored": int((~self.kept).sum()),
            "notes": notes,
        }


def find_nuisance(
    confounds: Path | None, *, n_frames: int, tr_seconds: float, denoise: Denoise
) -> Nuisance:
    """Read a run's confounds, if it has any, and raise `MotionError` if it moved too much."""
    if confounds is None:
        n_left = _frames_left(n_frames, denoise.drop_frames)
        note = "There is no confounds table, so the run was detrended only and not censored."
        kept = np.ones(n_left, dtype=bool)
        return Nuisance(denoise.drop_frames, np.empty((n_left, 0)), kept, None, (note,))
    table = read_confounds(confounds)
    if table.n_frames != n_frames:
        raise InputError(
            f"{confounds} has {table.n_frames} rows, but the run has {n_frames} frames. "
            "Give the table of this run, with one row for each frame."
        )
    n_dropped = max(denoise.drop_frames, table.n_unsteady_frames())
    kept = np.ones(_frames_left(n_frames, n_dropped), dtype=bool)
    regressors, notes = _regressors(table, n_dropped, denoise)
    fd = _displacement(table, denoise.fd_kind)
    if fd is None:
        notes.append("The confounds table says nothing of motion, so no frame was censored.")
        return Nuisance(n_dropped, regressors, kept, None, tuple(notes))
    kept &= fd[n_dropped:] <= denoise.fd_limit_mm
    if n_dropped == 0:  # the first frame has no FD of its own: a jump to the second may be its
        kept[0] &= kept[1]
    mean_fd = float(fd[n_dropped:].mean())
    _check_motion(confounds, mean_fd, kept, tr_seconds, denoise)
    return Nuisance(n_dropped, regressors, kept, mean_fd, tuple(notes))


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Put the file's name before the refusals of numerical code, which knows no files."""
    try:
        yield
    except InputError as error:
        if isinstance(error, MotionError) or str(path) in str(error):
            raise
        raise InputError(f"{path}: {error}") from error


def _frames_left(n_frames: int, n_dropped: int) -> int:
    if n_frames - n_dropped <= MIN_FREEDOM:
        raise InputError(
            f"The run has {n_frames} frames, of which {n_dropped} are dropped. That leaves too few "
            f"degrees of freedom: more than {MIN_FREEDOM} frames are needed."
        )
    return n_frames - n_dropped


def _regressors(table: Confounds, n_dropped: int, denoise: Denoise) -> tuple[Array, list[str]]:
    """The standard confounds may be absent, as tissue means are from SPM's files; no others."""
    names = [*denoise.confounds, *["global_signal"] * denoise.global_signal]
    motion = table.motion()
    columns, absent = [], []
    for name in names:
        is_motion = name in {"friston24", "motion6"}
        if is_motion and motion is not None:
            columns.append(
                friston24(motion[n_dropped:]) if name == "friston24" else motion[n_dropped:]
            )
        elif is_motion or (name in _MEAN_SIGNALS and name not in table):
            absent.append(name)
        else:
            columns.append(table.column(name)[n_dropped:, None])
    if names and not columns:
        raise InputError(
            f"{table.path} holds none of the confounds {', '.join(names)}. Give fMRIPrep's "
            "table or SPM's rp_*.txt, or name its columns under [denoise]."
        )
    notes = [f"The confounds table lacks {name}, which was not regressed out." for name in absent]
    return np.hstack([np.empty((table.n_frames - n_dropped, 0)), *columns]), notes


def _displacement(table: Confounds, kind: str) -> Array | None:
    """The table's own FD, whose author knew the centre of rotation; else FD from the motion."""
    if _FD_COLUMNS[kind] in table:
        return table.column(_FD_COLUMNS[kind])
    motion = table.motion()
    if motion is None:
        return None
    return fd_power(motion) if kind == "power" else fd_jenkinson(motion)


def _check_motion(
    path: Path, mean_fd: float, kept: Array, tr_seconds: float, denoise: Denoise
) -> None:
    left = f"{kept.sum()} of {len(kept)} frames have an FD within {denoise.fd_limit_mm:g} mm"
    if mean_fd > denoise.max_mean_fd_mm:
        cause, key = f"the mean FD is {mean_fd:.2f} mm", "max_mean_fd_mm"
    elif kept.mean() < denoise.min_kept_fraction or not kept.any():
        cause, key = left, "min_kept_fraction"
    elif kept.sum() * tr_seconds < denoise.min_kept_seconds:
        cause, key = f"{left}, which is {kept.sum() * tr_seconds:.0f} s", "min_kept_seconds"
    else:
        return
    raise MotionError(
        f"Too much head motion in {path}: {cause}. The limit is {key} = "
        f"{getattr(denoise, key):g}, under [denoise].",
        mean_fd,
    )
