"""Find one scan under two IDs, which would be in the training and the test set at once."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from boldfold.arrays import Array, Tree
from boldfold.study.ground import Exclusion

_N_FRAMES, _N_COLUMNS = 16, 8
_COPY_COSINE = 0.999


def sketch(values: Array) -> Array:
    """A few values of a run that survive rounding and rescaling, and differ in any other run.

    They are second differences in time, away from the ends, so that a drift or a first frame that
    is alike in everyone does not count.
    """
    present = np.flatnonzero(np.isfinite(values[0]))
    chosen = values[:, present[np.linspace(0, len(present) - 1, _N_COLUMNS).astype(int)]]
    bends = np.diff(chosen / chosen.std(axis=0), n=2, axis=0)[2:-1]
    sample = bends[np.linspace(0, len(bends) - 1, _N_FRAMES).astype(int)].ravel()
    return (sample / (np.linalg.norm(sample) or 1)).astype(np.float32)


def find_duplicates(summaries: Mapping[str, Tree], labels: pd.Series) -> dict[str, Exclusion]:
    """Whoever has a run of someone before them; and that someone too, if their groups differ."""
    exclusions = {}
    for first, person in sorted({*_same(summaries), *_alike(summaries)}):
        if first == person:
            continue
        exclusions[person] = Exclusion("duplicate scans", f"a scan is the same as one of {first}")
        if abs(labels[person] - labels[first]) == 1:
            reason = f"a scan is the same as one of {person}, who is in the other group"
            exclusions[first] = Exclusion("duplicate scans", reason)
    return exclusions


def _same(summaries: Mapping[str, Tree]) -> Iterator[tuple[str, str]]:
    owners: dict[str, str] = {}
    for person, summary in summaries.items():
        for digest in summary["measurements"]:
            yield owners.setdefault(digest, person), person


def _alike(summaries: Mapping[str, Tree]) -> Iterator[tuple[str, str]]:
    owners = [person for person, summary in summaries.items() for _ in summary["sketches"]]
    if not owners:
        return
    sketches = np.vstack([each["sketches"] for each in summaries.values() if len(each["sketches"])])
    for start in range(0, len(owners), 1000):
        firsts = (sketches[start : start + 1000] @ sketches.T > _COPY_COSINE).argmax(axis=1)
        for run, first in enumerate(firsts, start):
            if sketches[run].any():
                yield owners[first], owners[run]
