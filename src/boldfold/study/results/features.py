"""``features/``: what was measured of each participant alone, for other software to use."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from boldfold.arrays import Array
from boldfold.formats.matrix import write_matrix
from boldfold.formats.tables import write_table
from boldfold.spaces.locations import Locations
from boldfold.study.atlas import read_atlas
from boldfold.study.dataset import Dataset

README = """\
Every value here comes from one participant's own scans, so it is safe to cross-validate.
Nothing is harmonised between sites. The network loadings are fitted on the whole cohort, and are
therefore kept apart, in ../networks/.
"""


def write_features(dataset: Dataset, folder: Path) -> None:
    """Write one table for each kind of feature, with one row for each participant."""
    folder.mkdir()
    (folder / "README.txt").write_text(README)

    def write(name: str, columns: list[str], rows: Iterable[Array]) -> None:
        write_matrix(folder / f"{name}.tsv", ["participant_id", *columns], dataset.ids, rows)

    if dataset.table["mean_fd"].notna().any():
        write("motion", ["mean_fd"], dataset.table[["mean_fd"]].to_numpy())
    if "correlation" in dataset.inputs:
        regions = dataset.locations("regions")
        write_table(describe(regions, "region"), folder / "regions.tsv")
        names, upper = list(regions.names), np.triu_indices(len(regions.names), 1)
        limit = 1 - 1e-7
        write(
            "connectivity",
            [f"{names[a]}__{names[b]}" for a, b in zip(*upper, strict=True)],
            (np.arctanh(r[upper].clip(-limit, limit)) for r in dataset.inputs["correlation"]),
        )
        write("log_power", names, dataset.inputs["spectrum"])
    for name in dataset.map_names:
        means = (each[name] for each in dataset.inputs["regional_means"])
        write(name, list(read_atlas(dataset.recipe.atlas).names), means)


def describe(locations: Locations, heading: str) -> pd.DataFrame:
    """Each location's name, published network and, if known, MNI coordinates."""
    table = pd.DataFrame({heading: locations.names, "network": locations.networks})
    if locations.coordinates_mm is not None:
        table[["x", "y", "z"]] = locations.coordinates_mm.round(1)
    return table
