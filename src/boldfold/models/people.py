"""What a model may know about participants besides their scans and outcome."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from boldfold.arrays import Array
from boldfold.evaluation.groups import centre, group_codes

Record = Mapping[str, float | str | None]
"""One participant's phenotypes by column: a number (NaN if missing) or text (None if missing)."""

_LEAST_LENGTH_SPREAD = 0.01  # of the logarithm; a frame or two more or less is no confound


@dataclass(frozen=True)
class People:
    """Sites and families, ``(n_people,)`` each, and what to remove from the features, if anything.

    ``lengths`` is the logarithm of the number of frames that each person's features rest on.
    """

    sites: Array
    families: Array
    confounds: Sequence[Record] = ()
    lengths: Array | None = None

    def take(self, rows: Array) -> "People":
        """Return the people at the given row numbers."""
        confounds = [self.confounds[row] for row in rows] if self.confounds else ()
        lengths = None if self.lengths is None else self.lengths[rows]
        return People(self.sites[rows], self.families[rows], confounds, lengths)

    @property
    def differ_in_length(self) -> bool:
        """Whether some people have longer scans than others of their site."""
        if self.lengths is None or not (is_known := ~np.isnan(self.lengths)).any():
            return False
        centred = centre(self.lengths[is_known, None], group_codes(self.sites[is_known]))
        return bool(centred.std() > _LEAST_LENGTH_SPREAD)


def site_numbers(sites: Array, known: Sequence[str]) -> Array:
    """Number each site by its place in ``known``; every other site gets ``len(known)``.

    >>> site_numbers(np.array(["b", "new", "a"]), ["a", "b"]).tolist()
    [1, 2, 0]
    """
    numbers = {site: number for number, site in enumerate(known)}
    return np.array([numbers.get(site, len(known)) for site in sites], dtype=int)
