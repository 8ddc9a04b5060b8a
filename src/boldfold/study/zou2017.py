"""The protocol of Zou et al. (2017): ten inputs, four folds each, scored on the hold-out.

A repeat's figure is the mean of its four networks' figures, not that of their ensemble: the
paper's best accuracy, 71.49%, is 489 / (4 x 171).
"""

import logging
import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from boldfold.arrays import Array, Tree
from boldfold.cnn.recipes import RECIPES
from boldfold.cnn.training import MEMBER_BYTES, Member, Trainer, logistic_loss, stack_size
from boldfold.devices import limit_threads, resolve_device
from boldfold.errors import InputError
from boldfold.evaluation import classification_metrics, inner_folds, site_scope
from boldfold.formats.tables import write_table
from boldfold.runtime import Task, fingerprint
from boldfold.study.inputs import Inputs
from boldfold.study.plan import Study
from boldfold.study.recipe import FUNCTIONAL_MAPS, STRUCTURAL_MAPS

VERSION = 1
Branches = Sequence[Sequence[str]]

INPUTS: dict[str, Branches] = {
    **{name: [[name]] for name in (*FUNCTIONAL_MAPS, *STRUCTURAL_MAPS)},
    "functional": [FUNCTIONAL_MAPS],
    "structural": [STRUCTURAL_MAPS],
    "all": [FUNCTIONAL_MAPS, STRUCTURAL_MAPS],
    "falff+gm": [["falff"], ["gm"]],
}
"""The maps of each branch, for each of the paper's inputs."""

_METRICS = ["accuracy", "balanced_accuracy", "auc"]
_PERSON_BYTES_PER_MAP = 3 * 4 * 16_000


@dataclass(frozen=True)
class _Stack:
    """Networks that one task trains. It gets the labels of the training participants only."""

    branches: Branches
    members: Sequence[Member]
    repeats: Sequence[int]
    task: Task


def announce(study: Study) -> None:
    """Log how long the networks that are not yet in the cache will take, from a timed step."""
    cache, recipe = study.runner.cache, RECIPES["zou2017"]
    seconds, n_networks, n_tasks = 0.0, 0, 0
    for stacks in _plan(study).values():
        missing = [stack for stack in stacks if not cache.holds(cache.locate(stack.task))]
        if missing:
            sizes = [len(member.train) for stack in missing for member in stack.members]
            n_steps = recipe.n_epochs * sum(math.ceil(size / recipe.batch_size) for size in sizes)
            seconds += n_steps * _step_seconds(study, missing[0])
            n_networks, n_tasks = n_networks + len(sizes), n_tasks + len(missing)
    if n_networks:
        device = resolve_device(study.settings.device).type
        n_jobs = min(study.runner.jobs, n_tasks) if device == "cpu" else 1
        logging.getLogger("boldfold").info(
            "zou2017 has %d networks to train, which will take about %s (%s, %d at a time). "
            "Fewer --repeats shorten it; a stopped run keeps the networks that it finished.",
            n_networks,
            _duration(seconds / n_jobs),
            device,
            n_jobs * stack_size(resolve_device(device)),
        )


def write_paper_results(study: Study, folder: Path) -> None:
    """Train every network, and write the tables ``paper/zou_*.tsv``."""
    plan = _plan(study)
    stacks = [(name, stack) for name, each in plan.items() for stack in each]
    entries = study.runner.run([stack.task for _, stack in stacks], label="Training Zou's networks")
    fits = pd.DataFrame(
        {"input": name, "repeat": repeat, **fit}
        for (name, stack), entry in zip(stacks, entries, strict=True)
        for repeat, fit in zip(stack.repeats, entry.load()["fits"], strict=True)
    )
    repeats = _repeats_table(study, fits)
    probabilities = [*zip(fits["input"], fits["probability"], strict=True), *_baselines(study)]
    metrics = _hold_out_metrics(study, probabilities, study.dataset.table)
    metrics = metrics.rename(columns={"model": "input"})
    metrics["kind"] = np.where(metrics["input"].isin(list(plan)), "cnn", "baseline")
    tables = {
        "repeats": repeats,
        "summary": _summary_table(metrics, repeats),
        "sites": _sites_table(metrics, study.dataset.people.sites),
        "learning_curves": _curves_table(fits),
    }
    for name, table in tables.items():
        write_table(table.round(6), folder / "paper" / f"zou_{name}.tsv")


def _plan(study: Study) -> dict[str, list[_Stack]]:
    """The stacks of each input that the maps allow. All inputs share their folds and seeds."""
    if study.labels is None or study.settings.cv != "holdout":
        raise InputError(
            "--preset zou2017 tells cases from controls on a fixed hold-out. Give --target, and "
            "leave out --cv; or use --models cnn without the preset."
        )
    (fold,) = study.folds
    maps, labels = study.dataset.inputs["paper_maps"], study.labels[fold.train]
    train, test = maps.take(fold.train), maps.take(fold.test)
    device = resolve_device(study.settings.device)
    repeats, members = zip(*_members(study, labels), strict=True)
    size, plan = stack_size(device), {}
    for name, branches in INPUTS.items():
        needed = [each for branch in branches for each in branch]
        if set(needed) <= set(study.dataset.map_names):
            key = fingerprint(VERSION, branches, train.key, test.key, labels, device.type)
            compute = partial(_train, branches, train, test, labels, device.type)
            stacks = []
            for start in range(0, len(members), size):
                chosen = members[start : start + size]
                task = Task(
                    "zou2017",
                    fingerprint(key, chosen),
                    partial(compute, chosen),
                    memory_bytes=MEMBER_BYTES + _PERSON_BYTES_PER_MAP * len(needed) * len(maps),
                    threads=1 if device.type == "cpu" else 0,
                )
                stacks.append(_Stack(branches, chosen, repeats[start : start + size], task))
            plan[name] = stacks
    return plan


def _members(study: Study, labels: Array) -> list[tuple[int, Member]]:
    """Each network with its repeat. A repeat does not depend on how many there are."""
    people, members = study.dataset.people.take(study.folds[0].train), []
    n_folds = RECIPES["zou2017"].n_members
    for repeat in range(study.settings.repeats):
        sequence = np.random.SeedSequence([study.settings.seed, repeat])
        fold_seed, *seeds = sequence.generate_state(1 + n_folds).tolist()
        folds = inner_folds(
            sites=people.sites,
            families=people.families,
            labels=labels,
            n_folds=n_folds,
            seed=fold_seed,
        )
        members += [(repeat, Member(each.train, each.test, seeds[each.fold])) for each in folds]
    return members


def _volumes(branches: Branches, people: Sequence[Mapping[str, Array]]) -> list[Array]:
    return [np.array([[maps[name] for name in names] for maps in people]) for names in branches]


def _train(
    branches: Branches,
    train: Inputs,
    test: Inputs,
    labels: Array,
    device: str,
    members: Sequence[Member],
) -> Tree:
    volumes = _volumes(branches, [*train, *test])
    trainer = Trainer(RECIPES["zou2017"], volumes, resolve_device(device))
    results = []
    for member, fit in zip(members, trainer.train(members, labels, logistic_loss), strict=True):
        rows = np.concatenate([member.held_out, len(train) + np.arange(len(test))])
        validation, scores = np.split(trainer.score(fit.weights, rows), [len(member.held_out)])
        results.append(
            {
                "probability": expit(scores.astype(float)),
                "validation_accuracy": float(np.mean((validation > 0) == labels[member.held_out])),
                "training_loss": fit.training_loss,
                "held_out_loss": fit.held_out_loss,
            }
        )
    return {"fits": results}


def _step_seconds(study: Study, stack: _Stack) -> float:
    """The time of one network's step here, with its share of validation."""
    recipe = replace(RECIPES["zou2017"], n_epochs=1)
    volumes = _volumes(stack.branches, [study.dataset.inputs["paper_maps"][0]])
    trainer = Trainer(recipe, volumes, resolve_device(study.settings.device))

    def seconds_for(n_steps: int) -> float:
        rows = np.zeros(n_steps * recipe.batch_size, dtype=int)
        members = [Member(rows, rows[:: recipe.n_members - 1], 0)] * len(stack.members)
        start = time.perf_counter()
        trainer.train(members, np.zeros(1), logistic_loss)
        return (time.perf_counter() - start) / n_steps / len(members)

    with limit_threads(1):
        seconds_for(1)  # The first step also loads libraries and compiles kernels.
        return seconds_for(3 if trainer.device.type == "cpu" else 20)


def _duration(seconds: float) -> str:
    """
    >>> _duration(20), _duration(5000), _duration(40_000), _duration(700_000)
    ('1 min', '84 min', '11 h', '8 days')
    """
    if seconds < 2 * 3600:
        return f"{math.ceil(seconds / 60)} min"
    return f"{seconds / 3600:.0f} h" if seconds < 72 * 3600 else f"{seconds / 86400:.0f} days"


def _baselines(study: Study) -> list[tuple[str, Array]]:
    """The share of cases among all training participants, those of one's site, of one's sex."""
    dataset, (fold,) = study.dataset, study.folds
    groups = {"majority": pd.Series(0, dataset.table.index)}
    if dataset.table["site"].nunique() > 1:
        groups["site"] = dataset.table["site"]
    if sex := dataset.cohort.sex_column:
        groups["sex"] = dataset.phenotypes([sex])[sex]
    labels, baselines = dataset.table["label"].iloc[fold.train], []
    for name, group in groups.items():
        shares = group.iloc[fold.test].map(labels.groupby(group.iloc[fold.train]).mean())
        baselines.append((name, shares.astype(float).fillna(labels.mean()).to_numpy()))
    return baselines


def _hold_out_metrics(
    study: Study, probabilities: Sequence[tuple[object, Array]], people: pd.DataFrame
) -> pd.DataFrame:
    """Each model's metrics as the mean over its networks, which count as its repeats."""
    tested = study.dataset.table.iloc[study.folds[0].test]
    models, values = zip(*probabilities, strict=True)
    predictions = pd.DataFrame(
        {
            "participant_id": np.tile(tested.index, len(models)),
            "model": np.repeat(models, len(tested)),
            "repeat": np.repeat(np.arange(len(models)), len(tested)),
            "truth": np.tile(tested["label"], len(models)),
            "probability": np.concatenate(values),
        }
    )
    return classification_metrics(predictions, people, holdout=True)


def _overall(metrics: pd.DataFrame, by: str) -> pd.DataFrame:
    overall = metrics[metrics["scope"] == "overall"]
    return overall.pivot(index=by, columns="metric", values="value").reindex(columns=_METRICS)


def _repeats_table(study: Study, fits: pd.DataFrame) -> pd.DataFrame:
    runs = fits.groupby(["input", "repeat"], sort=False)
    probabilities = list(zip(runs.ngroup(), fits["probability"], strict=True))
    metrics = _hold_out_metrics(study, probabilities, study.dataset.table.assign(site=""))
    table = runs["validation_accuracy"].mean().reset_index().join(_overall(metrics, "model"))
    return table[["input", "repeat", *_METRICS, "validation_accuracy"]]


def _summary_table(metrics: pd.DataFrame, repeats: pd.DataFrame) -> pd.DataFrame:
    accuracy = metrics[(metrics["scope"] == "overall") & (metrics["metric"] == "accuracy")]
    over_repeats = repeats.groupby("input", sort=False).agg(
        accuracy_sd=("accuracy", "std"),
        best_accuracy=("accuracy", "max"),
        validation_accuracy=("validation_accuracy", "mean"),
    )
    table = accuracy.join(_overall(metrics, "input").join(over_repeats), on="input")
    table["chosen_by_validation"] = table["input"] == over_repeats["validation_accuracy"].idxmax()
    first = ["input", "kind", "accuracy", "accuracy_sd", "best_accuracy", "ci_low", "ci_high"]
    return table[[*first, *_METRICS[1:], "validation_accuracy", "chosen_by_validation", "n"]]


def _sites_table(metrics: pd.DataFrame, sites: Array) -> pd.DataFrame:
    names = {site_scope(site): site for site in np.unique(sites).tolist()}
    table = metrics[metrics["scope"].isin(list(names)) & (metrics["metric"] == "accuracy")]
    table = table.assign(site=table["scope"].map(names), accuracy=table["value"])
    return table[["input", "kind", "site", "n", "accuracy"]]


def _curves_table(fits: pd.DataFrame) -> pd.DataFrame:
    curves = []
    for name, group in fits.groupby("input", sort=False):
        losses = {
            kind: np.mean(list(group[kind]), axis=0) for kind in ("training_loss", "held_out_loss")
        }
        epochs = np.arange(len(losses["training_loss"])) + 1
        curves.append(pd.DataFrame({"input": name, "epoch": epochs, **losses}))
    return pd.concat(curves)
