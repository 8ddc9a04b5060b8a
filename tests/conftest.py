"""Fixtures for the real scans and reference outputs, which are not part of the repository."""

import os
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock

SHARED = Path(os.environ.get("BOLDFOLD_SHARED", Path(__file__).parents[2] / "shared"))


@pytest.fixture(scope="session")
def shared():
    """The folder that holds ``data/`` and ``reference/``."""
    if not (SHARED / "data").is_dir():
        if "BOLDFOLD_SHARED" in os.environ:
            pytest.fail(f"BOLDFOLD_SHARED is {SHARED}, which holds no data/ folder")
        pytest.skip("real scans and reference outputs are absent; set BOLDFOLD_SHARED")
    return SHARED


@pytest.fixture(scope="session")
def reference(shared):
    """Load the inputs and outputs of an original tool by name, e.g. ``brainsync``."""
    return lambda name: dict(np.load(shared / "reference" / f"{name}.npz"))


@pytest.fixture(scope="session")
def unpack(shared, tmp_path_factory):
    """Unpack archives of ``data/`` into one folder, once for all workers. Do not write there."""
    root = tmp_path_factory.getbasetemp()
    root = root.parent if "PYTEST_XDIST_WORKER" in os.environ else root

    def unpacked(*names):
        folder = root / "+".join(names)
        with FileLock(f"{folder}.lock"):
            if not folder.exists():
                for name in names:
                    with tarfile.open(shared / "data" / f"{name}.tar.bz2") as archive:
                        archive.extractall(f"{folder}.part", filter="data")
                shutil.move(f"{folder}.part", folder)
        return folder

    return unpacked
