"""Fixtures for what lies outside the repository: real scans, reference outputs and Dask."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import time
from functools import partial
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


@pytest.fixture
def cluster(tmp_path):
    """Start a scheduler on loopback; yield its address, its process, and a maker of workers."""
    processes, contact = [], tmp_path / "scheduler.json"
    private = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]

    def dask(*arguments):
        command = [sys.executable, "-m", "dask", *arguments, *private]
        processes.append(subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL))
        return processes[-1]

    try:
        scheduler = dask("scheduler", "--port", "0", "--scheduler-file", contact)
        while not (contact.exists() and contact.read_text().endswith("}")):
            assert scheduler.poll() is None
            time.sleep(0.1)
        address = json.loads(contact.read_text())["address"]
        options = ["--nthreads", "1", "--no-nanny", "--local-directory", tmp_path]
        yield address, scheduler, partial(dask, "worker", address, *options)
    finally:
        for process in processes:
            process.kill()
            process.wait()
