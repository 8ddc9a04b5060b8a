"""What a BIDS sidecar says about the timing of its run."""

from pathlib import Path
from typing import Any

import numpy as np

from boldfold.errors import InputError


def stated_tr_seconds(sidecar: dict[str, Any], path: Path) -> float | None:
    """BIDS gives either the time between frames or, for sparse sampling, the time of each."""
    key = "VolumeTiming" if sidecar.get("VolumeTiming") else "RepetitionTime"
    if (stated := sidecar.get(key)) is None:
        return None
    try:
        if key == "RepetitionTime":
            return float(stated)
        steps = np.diff(np.array(stated, dtype=float))
        is_even = np.ptp(steps) <= 0.01 * steps.max()
    except (TypeError, ValueError) as error:
        raise InputError(f"the {key} of {path} is {stated!r:.40}, not in seconds") from error
    if not is_even:
        raise InputError(f"by its {key}, the frames of {path} are not evenly spaced in time")
    return round(float(steps.mean()), 6)
