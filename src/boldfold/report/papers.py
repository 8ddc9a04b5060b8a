"""The sections of the presets: a paper's own protocol, with the sound figure beside it."""

from collections.abc import Iterator
from operator import attrgetter

import pandas as pd

from boldfold.report import charts
from boldfold.report.canvas import Gallery
from boldfold.report.networks import networks
from boldfold.report.page import Block, Section, Table, Text
from boldfold.report.patterns import learning_curves
from boldfold.report.results import Results
from boldfold.report.wording import UNDEFINED, count, estimate_of, interval, number

_PERCENT = ".1%"
_accuracy = attrgetter("accuracy")
_COUNTS = ("true_positive", "false_negative", "false_positive", "true_negative")


def verdicts(results: Results) -> Iterator[str]:
    """Sum up a paper's protocol for the report's opening."""
    for row in results.table("paper/li_table1", protocol="paper").itertuples():
        sound = results.row("paper/li_table1", protocol="leak-free", features=row.features)
        if row.features == "imaging" and sound:
            yield (
                "By the protocol of Li et al. (2020), whose networks saw the test participants, "
                f"the accuracy of the scans is {number(row.accuracy, _PERCENT)}; with networks "
                f"learned inside each fold it is {number(sound.accuracy, _PERCENT)}."
            )
    if chosen := results.row("paper/zou_summary", chosen_by_validation=True):
        rival = max(results.table("paper/zou_summary", kind="baseline").itertuples(), key=_accuracy)
        yield (
            f"By the protocol of Zou et al. (2017), validation chooses the input {chosen.input}, "
            f"with a hold-out accuracy of {interval(estimate_of(chosen, 'accuracy'), _PERCENT)}. "
            f"The best baseline without images, {rival.input}, reaches "
            f"{number(rival.accuracy, _PERCENT)}."
        )


def li2020(results: Results, gallery: Gallery) -> Iterator[Block]:
    """Show the paper's Table 1 under both protocols, its settings and its networks."""
    settings = results.table("paper/li_settings")
    if settings.empty:
        return
    if len(table := results.table("paper/li_table1")):
        yield from _li_table(table)
    rows = settings.fillna(UNDEFINED).to_numpy().tolist()
    yield Section("Its settings", [Table("Settings", "", ["Setting", "Value"], rows, 2)])
    yield from networks(results, gallery, "paper/networks")


def _li_table(table: pd.DataFrame) -> Iterator[Block]:
    yield Text(
        "The rows marked paper are leaky: the networks and the scaling were learned from everyone, "
        "test participants included, though without labels. The leak-free rows use the same "
        "classifier on boldfold's own networks and on scaling learned inside each fold; quote "
        "those. The attributes are the covariates, so what the scans add is the step from "
        "attributes to imaging+attributes."
    )
    yield Table(
        "Table 1 of the paper, on these data",
        "TP and FN are cases called case and control; FP and TN are controls called case and "
        "control. All sites are pooled.",
        [
            "Features",
            "Protocol",
            "Accuracy",
            "Recall",
            "Precision",
            "AUC",
            "TP / FN / FP / TN",
            "n",
        ],
        [
            [
                row.features,
                row.protocol,
                *(number(each, _PERCENT) for each in (row.accuracy, row.recall, row.precision)),
                number(row.auc),
                " / ".join(f"{round(getattr(row, name), 1):g}" for name in _COUNTS),
                row.n,
            ]
            for _, rows in table.groupby("features", sort=False)
            for row in rows.itertuples()
        ],
        n_text_columns=2,
    )


def zou2017(results: Results, gallery: Gallery) -> Iterator[Block]:
    """Show the paper's box plot and its table of sites, beside the baselines."""
    if results.table("paper/zou_summary").empty:
        return
    baselines = results.table("paper/zou_summary", kind="baseline")
    chosen = results.row("paper/zou_summary", chosen_by_validation=True)
    best = max(results.table("paper/zou_summary", kind="cnn").itertuples(), key=_accuracy)
    if best.accuracy > chosen.accuracy:
        yield Text(
            f"The best input on the hold-out is {best.input}, at "
            f"{number(best.accuracy, _PERCENT)}. Picking it there, as the paper did, is "
            f"optimistic; validation folds would have chosen {chosen.input}."
        )
    repeats = results.table("paper/zou_repeats").groupby("input", sort=False)["accuracy"]
    yield gallery.add(
        "zou_accuracy",
        charts.boxes(
            {name: 100 * values for name, values in repeats},
            dict(zip(baselines["input"], 100 * baselines["accuracy"], strict=True)),
            "Hold-out accuracy (%)",
        ),
        f"Accuracy over {count(repeats.size().max(), 'repeat')}",
        "Quartiles, range and mean (diamond), above the baselines. Repeats differ only in their "
        "seeds and folds; the intervals of the table are the uncertainty about new people.",
    )
    losses = results.table("paper/zou_learning_curves", input=chosen.input)
    yield learning_curves(gallery, "zou_learning_curves", f"Learning of {chosen.input}", losses)
    yield from _zou_tables(results)


def _zou_tables(results: Results) -> Iterator[Block]:
    summary = results.table("paper/zou_summary")
    yield Table(
        "Every input and baseline",
        f"On the {summary['n'].max():,} hold-out participants, with all sites together. The best "
        "repeat is picked on the hold-out, and so is no estimate of accuracy.",
        ["Input", "Accuracy", "Balanced", "AUC", "Validation", "Best repeat"],
        [
            [
                row.input + " (baseline)" * (row.kind == "baseline"),
                interval(estimate_of(row, "accuracy"), _PERCENT),
                number(row.balanced_accuracy, _PERCENT),
                number(row.auc),
                number(row.validation_accuracy, _PERCENT) + " (chosen)" * row.chosen_by_validation,
                number(row.best_accuracy, _PERCENT),
            ]
            for row in summary.itertuples()
        ],
    )
    sites = results.table("paper/zou_sites")
    sizes = sites.groupby("site", sort=False)["n"].max()
    accuracies = sites.pivot(index="input", columns="site", values="accuracy")
    accuracies = accuracies.reindex(index=summary["input"], columns=sizes.index)
    yield Table(
        "Accuracy by site",
        "Compare each with the baselines: guessing a site's larger group can already score high.",
        ["Input", *(f"{site} ({n})" for site, n in sizes.items())],
        [[name, *(number(each, _PERCENT) for each in row)] for name, row in accuracies.iterrows()],
    )
