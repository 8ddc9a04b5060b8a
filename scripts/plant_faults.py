"""Plant faults in a copy of the source, one at a time, and check that the tests catch each.

The tests that need the real data are switched off, so that the others must stand alone.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]

# What goes wrong: (module, right text, wrong text, tests).
FAULTS = {
    "fALFF's denominator skips the lowest frequency": (
        "maps/amplitude.py",
        "amplitudes[1:].sum",
        "amplitudes[2:].sum",
        "maps",
    ),
    "Kendall's W is misnormalised": (
        "maps/homogeneity.py",
        "(n_frames**3 - n_frames)",
        "(n_frames**3 + n_frames)",
        "maps",
    ),
    "VMHC mirrors front to back": (
        "maps/homotopy.py",
        "[-1.0, 1.0, 1.0, 1.0]",
        "[1.0, -1.0, 1.0, 1.0]",
        "maps",
    ),
    "the pass band starts one bin early": (
        "signal/spectra.py",
        "first = math.ceil(",
        "first = math.floor(",
        "maps",
    ),
    "NASCAR lets loadings go negative": (
        "networks/recursive.py",
        "values[: len(tensor)].clamp_min_(0)",
        "pass",
        "networks",
    ),
    "ridge's inner scores are in-sample": (
        "models/ridge.py",
        "np.linalg.inv(matrix) @ residuals[block]",
        "residuals[block]",
        "models",
    ),
    "cross-validated intervals lose their widening": (
        "evaluation/scopes.py",
        "1.0 if holdout else np.sqrt(2)",
        "1.0",
        "evaluation",
    ),
    "folds part families": (
        "evaluation/splits.py",
        "families_by_kind(families, strata)",
        "families_by_kind(np.arange(len(families)), strata)",
        "evaluation",
    ),
    "a test fold is also trained on": (
        "evaluation/splits.py",
        "np.flatnonzero(places != fold)",
        "np.flatnonzero(places >= 0)",
        "evaluation",
    ),
    "features are learned from held-out people too": (
        "models/fitting.py",
        "features.fit(train)",
        "features.fit([*train, *others[-1]])",
        "study/test_leakage.py",
    ),
}


def is_caught(module: str, right: str, wrong: str, tests: str) -> bool:
    """Whether a test fails with ``wrong`` in place of ``right``."""
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "copy")
        for name in ("src", "tests", "benchmarks", "scripts"):
            shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copy(ROOT / "pyproject.toml", copy)
        path = copy / "src/boldfold" / module
        source = path.read_text(encoding="utf-8")
        if source.count(right) != 1:
            sys.exit(f"{module} no longer holds {right!r} exactly once. Update this script.")
        path.write_text(source.replace(right, wrong), encoding="utf-8")
        environment = os.environ | {"PYTHONPATH": str(copy / "src")}
        environment.pop("BOLDFOLD_SHARED", None)
        command = [sys.executable, "-m", "pytest", "-xq", "-m", "not slow", f"tests/{tests}"]
        done = subprocess.run(command, cwd=copy, env=environment, capture_output=True)
    return done.returncode == 1  # the other codes mean that the tests could not run


def main() -> None:
    """Try every fault; exit with 1 if any goes unnoticed."""
    results = []
    for name, fault in FAULTS.items():
        results.append(is_caught(*fault))
        print("caught:" if results[-1] else "MISSED:", name, flush=True)
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
