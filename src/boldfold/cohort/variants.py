"""Which version of a file to use, where a pipeline wrote several spaces, atlases or smoothings."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Variants:
    """Versions differ more than people do, so a study takes one for everyone.

    Attributes
    ----------
    settled
        For new participants, what their study chose. Each is then held to it alone, whoever else
        is in the batch.
    chosen
        What this study chose, by kind.
    """

    settled: Mapping[str, str] | None = None
    chosen: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def choose(
        self,
        kind: str,
        held: Mapping[str, Collection[str]],
        *,
        order: Callable[[str, float], Any] = lambda version, share: -share,
        is_strict: bool = True,
    ) -> dict[str, str]:
        """Return the version to use for each person, or ``""``. They may not have it.

        Parameters
        ----------
        kind
            What differs, in the plural.
        held
            The versions that each person has.
        order
            Sorts the best first, given the share of people who have it. By default, the commonest.
        is_strict
            If false, a new participant without the study's version takes their own best.
        """

        def best(people: Collection[Collection[str]]) -> str:
            counts = Counter(version for own in people for version in set(own))
            shares = {version: counts[version] / len(people) for version in sorted(counts)}
            return min(shares, key=lambda version: order(version, shares[version]), default="")

        if self.settled is not None:
            wanted = self.settled.get(kind)
            return {
                person: wanted if wanted and (is_strict or wanted in own) else best([own])
                for person, own in held.items()
            }
        chosen = self.chosen[kind] = best(held.values())
        if len(versions := sorted({version for own in held.values() for version in own})) > 1:
            self.notes.append(f"Of the {kind} {', '.join(versions)}, the study uses {chosen}.")
        return dict.fromkeys(held, chosen)
