"""One model's predictions as arrays, and who is compared with whom in each scope."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from boldfold.arrays import Array
from boldfold.errors import InputError
from boldfold.evaluation.groups import centre, group_codes
from boldfold.evaluation.intervals import Sample

POOLED_SCOPES = ("overall", "within_site")


def site_scope(site: str) -> str:
    """A site's name in the ``scope`` column, prefixed only where it could be mistaken.

    >>> site_scope("KKI"), site_scope("overall")
    ('KKI', 'site:overall')
    """
    return f"site:{site}" if site in POOLED_SCOPES or site.startswith("site:") else site


@dataclass(frozen=True)
class Scored:
    """One model's rows of a predictions or scores table. ``fold`` is unique across repeats."""

    truth: Array
    predicted: Array
    repeat: Array
    fold: Array
    site: Array
    sample: Sample
    within_site: bool = False

    def take(self, rows: Array) -> "Scored":
        """The chosen rows."""
        sample = replace(
            self.sample, person=self.sample.person[rows], family=self.sample.family[rows]
        )
        columns = (self.truth, self.predicted, self.repeat, self.fold, self.site)
        truth, predicted, repeat, fold, site = (column[rows] for column in columns)
        return Scored(truth, predicted, repeat, fold, site, sample, self.within_site)

    @cached_property
    def fold_blocks(self) -> Array:
        """Rows scored by one fitted model and, within site, from one site."""
        return group_codes(self.fold, self.site) if self.within_site else group_codes(self.fold)

    @cached_property
    def repeat_blocks(self) -> Array:
        """The same, pooled over the folds of a repeat."""
        return group_codes(self.repeat, self.site) if self.within_site else group_codes(self.repeat)

    @cached_property
    def is_constant(self) -> bool:
        """Whether no fitted model tells apart any two people that this scope compares."""
        return not centre(self.predicted, self.fold_blocks).any()

    @property
    def auc_blocks(self) -> Array:
        """Rows that the AUC pairs.

        Within a site, pooling folds is biased low: a fold with more cases was trained on fewer.
        Across sites, pairs from one fold are biased high: stratifying gave every fold the
        training set's own differences between sites.
        """
        by_fold = self.within_site or self.is_constant or np.ptp(self.site) == 0
        return self.fold_blocks if by_fold else self.repeat_blocks


def is_classification(table: pd.DataFrame) -> bool:
    """Whether ``table`` holds probabilities rather than predicted scores."""
    return "probability" in table


def read_models(table: pd.DataFrame, people: pd.DataFrame, *, holdout: bool) -> dict[str, Scored]:
    """Split a predictions or scores table by model, leaving out rows without a truth.

    A table without ``repeat`` and ``fold`` is one fold.
    """
    table = table[table["truth"].notna()]
    if table.empty:
        return {}
    person = people.index.get_indexer(table["participant_id"])
    if (person < 0).any():
        stranger = table["participant_id"].to_numpy()[person < 0][0]
        raise InputError(f"Participant {stranger!r} has a prediction but no row among the people.")
    predicted = table["probability" if is_classification(table) else "predicted"].to_numpy(float)
    if not np.isfinite(predicted).all():
        model = table["model"].to_numpy()[~np.isfinite(predicted)][0]
        raise InputError(f"Model {model!r} gave a missing or infinite prediction; check its input.")
    repeat, fold = (np.asarray(table.get(name, 0 * person)) for name in ("repeat", "fold"))
    family = group_codes(people["family"])
    everything = Scored(
        table["truth"].to_numpy(float),
        predicted,
        repeat,
        group_codes(repeat, fold),
        group_codes(people["site"].astype(str))[person],
        Sample(person, family[person], int(family.max()) + 1, 1.0 if holdout else np.sqrt(2)),
    )
    codes, names = pd.factorize(table["model"])
    return {name: everything.take(np.flatnonzero(codes == k)) for k, name in enumerate(names)}


def pooled_scopes(models: dict[str, Scored]) -> Iterator[tuple[str, dict[str, Scored]]]:
    """Yield ``overall`` and ``within_site``, which are the same where there is one site."""
    yield "overall", models
    yield (
        "within_site",
        {name: replace(rows, within_site=np.ptp(rows.site) > 0) for name, rows in models.items()},
    )


def all_scopes(
    models: dict[str, Scored], people: pd.DataFrame
) -> Iterator[tuple[str, dict[str, Scored]]]:
    """Yield the pooled scopes, and then each site's rows."""
    pooled = dict(pooled_scopes(models))
    yield from pooled.items()
    for code, site in enumerate(np.unique(people["site"].astype(str))):
        here = {name: rows.take(rows.site == code) for name, rows in pooled["within_site"].items()}
        yield site_scope(site), {name: rows for name, rows in here.items() if len(rows.truth)}
