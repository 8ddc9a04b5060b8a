"""Fit a planned study and write all of its results."""

from importlib import import_module
from pathlib import Path
from typing import Any

from boldfold.formats.tables import write_table
from boldfold.report import write_report
from boldfold.study.folds import evaluate
from boldfold.study.plan import Study
from boldfold.study.results.features import write_features
from boldfold.study.results.networks import write_networks
from boldfold.study.results.participants import write_participants
from boldfold.study.results.performance import (
    PREDICTION_FILES,
    write_performance,
    write_permutation,
)
from boldfold.study.results.provenance import write_provenance
from boldfold.study.results.saliency import write_saliency
from boldfold.study.saved import save_model


def analyse(
    study: Study, folder: Path, digests: dict[str, list[str]], facts: dict[str, Any]
) -> None:
    """Write every result file, and then the report, into the empty ``folder``."""
    settings, dataset = study.settings, study.dataset
    # What can still be refused comes before the fits: here, an atlas that does not fit the series.
    write_participants(dataset, folder)
    write_features(dataset, folder / "features")
    preset = import_module(f"boldfold.study.{settings.preset}") if settings.preset else None
    if preset and hasattr(preset, "announce"):
        preset.announce(study)

    results = [evaluate(study, outcome) for outcome in study.outcomes]
    tables = {result.outcome.name: result.table for result in results}
    for outcome, table in tables.items():
        write_table(table, folder / PREDICTION_FILES[outcome])
    write_performance(tables, dataset, folder, holdout=settings.cv == "holdout")
    write_permutation(results[0], folder)
    write_saliency(study, results[0], folder)
    if "networks" in results[0].final:
        rank = write_networks(study, folder / "networks")
        settings = settings.model_copy(update={"described_rank": rank})
    if preset:
        preset.write_paper_results(study, folder)

    save_model(study, results, folder / "model", is_simulated=facts["simulated"])
    (folder / "study.toml").write_text(settings.as_toml(), encoding="utf-8")
    write_provenance(dataset, digests, folder, kind="study", seed=settings.seed, **facts)
    write_report(folder)
