"""DPARSF's ROI signals, which by default hold several atlases side by side.

The columns are those published at http://rfmri.org/RfMRIMapsDataSharingStructure.
"""

from pathlib import Path

_WIDTHS = (1568, 1569, 1833, 2233, 2287)  # each release appended to the one before
_ATLASES = {
    "AAL": range(116),
    "Craddock": range(228, 428),
    "Zalesky": range(428, 1408),
    "Dosenbach": range(1408, 1568),
    "Power": range(1569, 1833),
    "Schaefer": range(1833, 2233),
}


def one_atlas(path: Path, n_columns: int, n_regions: int | None) -> tuple[str, range] | None:
    """Name the atlas of ``n_regions`` in such a file, or else AAL, and give its columns.

    Returns None for any other file.

    >>> one_atlas(Path("ROISignals_S1.mat"), 1833, 160)
    ('Dosenbach', range(1408, 1568))
    """
    if not path.name.startswith("ROISignals_") or n_columns not in _WIDTHS:
        return None
    for name, columns in _ATLASES.items():
        if len(columns) == n_regions and columns.stop <= n_columns:
            return name, columns
    return "AAL", _ATLASES["AAL"]
