"""What a model may know about participants besides their scans and outcome."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from boldfold.arrays import Array

Record = Mapping[str, float | str | None]
"""One participant's phenotypes by column: a number (NaN if missing) or text (None if missing)."""


@dataclass(frozen=True)
class People:
    """Sites and families, ``(n_people,)`` each, and the confounds to remove, if any."""

    sites: Array
    families: Array
    confounds: Sequence[Record] = ()

    def take(self, rows: Array) -> "People":
        """Return the people at the given row numbers."""
        confounds = [self.confounds[row] for row in rows] if self.confounds else ()
        return People(self.sites[rows], self.families[rows], confounds)


def site_numbers(sites: Array, known: Sequence[str]) -> Array:
    """Number each site by its place in ``known``; every other site gets ``len(known)``.

    >>> site_numbers(np.array(["b", "new", "a"]), ["a", "b"]).tolist()
    [1, 2, 0]
    """
    numbers = {site: number for number, site in enumerate(known)}
    return np.array([numbers.get(site, len(known)) for site in sites], dtype=int)
