"""A real ``dask scheduler`` and ``dask worker`` processes, on loopback only."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from functools import partial

import numpy as np
import psutil
import pytest

from boldfold.errors import InputError, ResourceError
from boldfold.runtime import Cache, Runner, Task, workers

pytest.importorskip("distributed")
pytestmark = pytest.mark.slow


def run(root, tasks, **options):
    with Runner(Cache(root), **options) as runner:
        return [entry.load() for entry in runner.run(tasks, label="fits")]


def test_losing_a_worker_changes_no_result(cluster, tmp_path):
    address, _, add_worker = cluster
    pool, fuse = [add_worker(), add_worker()], tmp_path / "fuse"

    def fit(seed):
        if seed == 20 and fuse.exists():
            fuse.unlink()
            signal.raise_signal(signal.SIGKILL)
        values = np.random.default_rng(seed).random((50, 50))
        return {"inverse": np.linalg.inv(values)}

    tasks = [Task("fit", str(seed), partial(fit, seed)) for seed in range(60)]
    expected = run(tmp_path / "local", tasks, jobs=1)
    fuse.touch()
    np.testing.assert_equal(run(tmp_path / "shared", tasks, scheduler=address), expected)
    assert [worker.poll() for worker in pool].count(-signal.SIGKILL) == 1


def test_a_worker_that_cannot_serve_the_study_says_why(cluster, tmp_path, monkeypatch):
    address, _, add_worker = cluster
    add_worker()
    with Runner(Cache(tmp_path / "cache"), scheduler=address) as runner:
        shutil.rmtree(tmp_path / "cache")
        with pytest.raises(InputError, match=r"cannot see the cache.*--cache"):
            runner.run([Task("s", "k", dict)], label="")
        monkeypatch.setattr(workers, "__version__", "0.0.0")
        with pytest.raises(InputError, match=r"not 0\.0\.0.*same Python environment"):
            runner.run([Task("s", "k", dict)], label="")


def test_a_worker_without_boldfold_is_reported(cluster, tmp_path, monkeypatch):
    _, _, add_worker = cluster
    (tmp_path / "boldfold.py").write_text("raise ModuleNotFoundError('No boldfold')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    add_worker()
    with pytest.raises(InputError, match=r"No boldfold.*same Python environment"):
        run(tmp_path / "cache", [Task("s", "k", dict)], scheduler=str(tmp_path / "scheduler.json"))


def test_a_malformed_address_is_refused_and_python_still_exits():
    script = "from boldfold.runtime.workers import DaskWorkers; DaskWorkers('127.0.0.1')"
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=50)
    assert b"missing port number" in ended.stderr.splitlines()[-1]


def test_the_study_itself_listens_nowhere(cluster, tmp_path):
    address, _, add_worker = cluster
    add_worker()

    def listening():
        return {each for each in psutil.Process().net_connections() if each.status == "LISTEN"}

    before = listening()
    with Runner(Cache(tmp_path / "cache"), scheduler=address) as runner:
        runner.run([Task("s", "k", dict)], label="")
        assert listening() <= before


def test_losing_the_scheduler_is_reported(cluster, tmp_path, monkeypatch):
    address, scheduler, add_worker = cluster
    add_worker()
    monkeypatch.setattr(workers, "_CONNECT_SECONDS", 10)
    task = Task("s", "k", lambda id_=scheduler.pid: os.kill(id_, signal.SIGKILL) or time.sleep(99))
    with pytest.raises(ResourceError, match=r"scheduler.*was lost"):
        run(tmp_path / "cache", [task], scheduler=address)


def test_an_address_with_no_scheduler_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(workers, "_CONNECT_SECONDS", 1)
    with socket.socket() as unused, pytest.raises(InputError, match="Cannot reach"):
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        run(tmp_path, [Task("s", "k", dict)], scheduler=address)
