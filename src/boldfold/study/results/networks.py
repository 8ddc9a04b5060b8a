"""``networks/``: the networks of the whole cohort, their stability, and what they go with."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pandas as pd

from boldfold import evaluation, networks
from boldfold.arrays import Array, Tree
from boldfold.errors import InputError
from boldfold.formats.images import write_image
from boldfold.formats.surfaces import write_gifti
from boldfold.formats.tables import write_table
from boldfold.models.catalogue import MODELS
from boldfold.networks.naming import name_networks
from boldfold.spaces.locations import Locations
from boldfold.study.dataset import assemble
from boldfold.study.folds import NOBODY, everyone, features_task
from boldfold.study.plan import Study
from boldfold.study.recipe import participant_tasks
from boldfold.study.results.features import describe
from boldfold.study.results.performance import nuisance_table

README = """\
UNSAFE TO CROSS-VALIDATE. These networks, and so every participant's loadings, were fitted on the
whole cohort. They are for description. The predictions of the study do not use them: each fold
learns networks of its own.
"""
_RANK_SHARES, _N_SPLITS = (0.25, 0.5, 0.75, 1), 3
_SIDE_ENTITIES = {"left": "_hemi-L", "right": "_hemi-R"}


def write_networks(study: Study, folder: Path) -> int:
    """Describe a decomposition of everyone, and return its rank.

    Unless it is set, that is the rank at which most networks repeat in one split of the cohort.
    Their stability is then measured in other splits.
    """
    settings, people, most = study.settings, study.dataset.people, study.options.rank
    trial, *splits = networks.split_halves(
        people.families, sites=people.sites, n_splits=1 + _N_SPLITS, seed=settings.seed
    )
    ranks = sorted({round(most * share) for share in _RANK_SHARES} - {0})
    fits = _decompose(study, [(rank, half) for rank in ranks for half in trial], "Trying ranks")
    points = [
        networks.rank_point(_map_pairs(pair), [_fit(half)["explained_variance"] for half in pair])
        for pair in zip(fits[::2], fits[1::2], strict=True)
    ]
    write_table(pd.DataFrame(map(asdict, points)), folder / "rank_curve.tsv")
    rank = settings.described_rank or max(points, key=lambda p: (p.n_stable, p.rank)).rank

    samples = [everyone(study).train, *(half for split in splits for half in split)]
    whole, *halves = _decompose(study, [(rank, rows) for rows in samples], "Testing stability")
    stability = networks.network_stability(_fit(whole)["spatial"], _map_pairs(halves))
    courses = networks.TensorNetworks.restore(whole["state"]).time_courses(_first_run(study))
    fit = _fit(whole) | {"temporal": courses}
    describe_networks(study, fit, whole["rows"][0], folder, stability=stability)
    return rank


def _decompose(study: Study, jobs: Sequence[tuple[int, Array]], label: str) -> list[Tree]:
    """Fit each rank to its rows."""
    tasks = [
        features_task(
            study, MODELS["networks"](replace(study.options, rank=rank), True), rows, NOBODY, NOBODY
        )
        for rank, rows in jobs
    ]
    return [entry.load() for entry in study.runner.run(tasks, label=label)]


def _fit(features: Tree) -> Tree:
    return features["state"]["decomposition"]


def _map_pairs(halves: Sequence[Tree]) -> list[tuple[Array, Array]]:
    maps = [_fit(half)["spatial"] for half in halves]
    return list(zip(maps[::2], maps[1::2], strict=True))


def _first_run(study: Study) -> Array:
    """The first participant's first run, frame by frame, as the stored series no longer have it."""
    dataset, cache, person = study.dataset, study.runner.cache, study.dataset.ids[0]
    cohort = replace(dataset.cohort, scans={person: dataset.cohort.scans[person]})
    recipe = replace(dataset.recipe, inputs=dataset.recipe.inputs | {"paper_series"})
    tasks = participant_tasks(cohort, recipe, cache).values()
    (entry,) = study.runner.run(tasks, label="Reading a run for the time courses")
    return assemble(cohort, recipe, {person: entry}, dataset.ground).inputs["paper_series"][0]


def describe_networks(
    study: Study, fit: Tree, loadings: Array, folder: Path, *, stability: Array | None = None
) -> None:
    """Write the maps, names and time courses of a decomposition, and the tests of its loadings."""
    locations = study.dataset.locations("series")
    named = name_networks(fit["spatial"], locations)
    ids = [f"N{number + 1:02d}" for number in range(len(named))]
    summary = pd.DataFrame(
        {
            "network": ids,
            "name": [each.name for each in named],
            "match": [each.match for each in named],
            "weight": fit["weights"],
        }
    )
    table = pd.DataFrame(loadings, index=study.dataset.table.index, columns=ids)
    if len(set(sites := study.dataset.people.sites)) > 1:
        within = table - table.groupby(sites).transform("mean")
        summary["site_r2"] = (1 - within.var() / table.var()).to_numpy()
    if stability is not None:
        summary = summary.assign(stability=stability, is_stable=stability >= networks.STABLE)
    write_table(summary, folder / "summary.tsv")
    whole = {name: fit[name] for name in ("explained_variance", "converged")}
    write_table(pd.DataFrame([{"rank": len(ids), **whole}]), folder / "fit.tsv")
    (folder / "README.txt").write_text(README)

    signs = np.array([each.sign for each in named])
    write_table(pd.DataFrame(fit["temporal"] * signs, columns=ids), folder / "time_courses.tsv")
    _write_maps(fit["spatial"] * signs, ids, locations, folder)
    write_table(table.reset_index(), folder / "loadings.tsv")
    _write_tests(study, table, folder)


def _write_maps(spatial: Array, ids: list[str], locations: Locations, folder: Path) -> None:
    """As in the paper, each map has zero mean and unit norm where there are data."""
    spatial = np.where(spatial.any(axis=1, keepdims=True), spatial, np.nan)
    spatial = spatial - np.nanmean(spatial, axis=0)
    spatial /= np.maximum(np.sqrt(np.nansum(spatial**2, axis=0)), 1e-12)
    table = describe(locations, "region")
    table[ids] = spatial.round(6)
    write_table(table, folder / "maps.tsv")
    if (image := locations.volume(np.nan_to_num(spatial))) is not None:
        write_image(image, folder / "maps.nii.gz")
    for side, values in locations.hemispheres(spatial).items():
        write_gifti(values, side, folder / f"maps{_SIDE_ENTITIES.get(side, '')}.func.gii")


def _write_tests(study: Study, loadings: pd.DataFrame, folder: Path) -> None:
    dataset, settings = study.dataset, study.settings
    groups = {"sites": dataset.people.sites, "families": dataset.people.families}
    if study.labels is not None:
        basics = [name for name in (dataset.cohort.age_column, dataset.cohort.sex_column) if name]
        nuisance = nuisance_table(dataset, [*basics, *settings.adjust], is_binary=True)
        comparison = evaluation.group_comparison(loadings, study.labels, nuisance, **groups)
        if len(comparison):
            terms = ", ".join(["site", *nuisance.columns])
            write_table(comparison.assign(adjusted_for=terms), folder / "group_comparison.tsv")
            write_table(evaluation.radar_values(comparison), folder / "radar.tsv")
    if settings.score and settings.permutations:
        try:
            regression = evaluation.score_regression(
                loadings,
                dataset.table["score"].to_numpy(),
                n_permutations=settings.permutations,
                seed=settings.seed,
                **groups,
            )
        except InputError as error:  # too few have the score; that must not cost the whole study
            (folder / "score_regression.txt").write_text(f"{error}\n", encoding="utf-8")
            return
        write_table(regression.summary, folder / "score_regression.tsv")
        write_table(regression.participants, folder / "score_participants.tsv")
