"""A whole study, killed from outside, still ends in the same bytes."""

import subprocess
import sys
import time

import numpy as np
import pytest

pytestmark = pytest.mark.slow
OPTIONS = "--target group --control control --score symptoms --rank 4 --repeats 2 --jobs 2"


def command(manifest, out):
    return [sys.executable, "-m", "boldfold", "run", manifest, out, *OPTIONS.split()]


def results(out):
    names = ["predictions.tsv", "scores.tsv", "metrics.tsv", "model/weights.safetensors"]
    return {name: (out / name).read_bytes() for name in names}


def test_twenty_kills_at_random_moments_change_no_byte(cohort, tmp_path):
    manifest, start = cohort(n_participants=60), time.perf_counter()
    subprocess.run(command(manifest, tmp_path / "calm"), check=True, capture_output=True)
    seconds, expected = time.perf_counter() - start, results(tmp_path / "calm")
    rng, n_kills, n_studies = np.random.default_rng(0), 0, 0
    while n_kills < 20:
        out, n_studies = tmp_path / f"killed-{n_studies}", n_studies + 1
        # Each rerun is killed in its turn, until one is left to finish.
        for patience in [*rng.uniform(0.05, 0.75, size=5) * seconds, None]:
            try:
                subprocess.run(
                    command(manifest, out),
                    check=True,
                    timeout=patience,  # on which the process gets SIGKILL
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                )
                break
            except subprocess.TimeoutExpired:
                n_kills += 1
        assert results(out) == expected


def test_losing_a_dask_worker_changes_no_byte(cluster, cohort, study):
    address, _, add_worker = cluster
    victim, _ = add_worker(), add_worker()
    manifest, settings = cohort(), {"models": None, "rank": 4, "score": "symptoms"}

    def kill_midway(label, done, total):
        if label == "Learning networks" and 0 < done < total:
            victim.kill()

    scattered = study(manifest, "dask", scheduler=address, progress=kill_midway, **settings)
    assert victim.wait(timeout=10) < 0
    assert results(scattered.out) == results(study(manifest, **settings).out)
