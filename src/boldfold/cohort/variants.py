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
        family: Callable[[str], Any] = str,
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
        family
            Versions for which this is equal may stand in for one another in a new participant.
        """

        def best(people: Collection[Collection[str]]) -> str:
            counts = Counter(version for own in people for version in set(own))
            shares = {version: counts[version] / len(people) for version in sorted(counts)}
            return min(shares, key=lambda version: order(version, shares[version]), default="")

        if self.settled is not None:
            wanted, chosen_for = self.settled.get(kind, ""), {}
            for person, own in held.items():
                alike = [each for each in own if not wanted or family(each) == family(wanted)]
                chosen_for[person] = wanted if wanted in own else best([alike]) or wanted
            if wanted and (others := sorted(set(chosen_for.values()) - {wanted})):
                self.notes.append(f"Some have {', '.join(others)} where the study has {wanted}.")
            return chosen_for
        chosen = self.chosen[kind] = best(held.values())
        if len(versions := sorted({version for own in held.values() for version in own})) > 1:
            self.notes.append(f"Of the {kind} {', '.join(versions)}, the study uses {chosen}.")
        return dict.fromkeys(held, chosen)
