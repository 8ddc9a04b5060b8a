import os

import pytest

from boldfold.errors import InputError
from boldfold.runtime import available_cores, available_memory_bytes, limits, parse_memory


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Describe a machine of 64 processors by its cgroup files and its SLURM variables."""
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(limits, "n_cpus", lambda: 64)
    monkeypatch.setattr(limits, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(limits, "_CGROUP_MEMBERSHIP", tmp_path / "self")

    def describe(facts):
        for name, text in facts.items():
            if name.startswith("SLURM_"):
                monkeypatch.setenv(name, text)
            else:
                (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
                (tmp_path / name).write_text(text)

    return describe


@pytest.mark.parametrize("text", ["8", "", "GB", "-1GB", "0GB", "8 gigs", "1,5GB", "infGB"])
def test_a_size_without_a_clear_meaning_is_refused(text):
    with pytest.raises(InputError, match="--memory"):
        parse_memory(text)


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        ({}, 64),
        ({"self": "0::/\n", "cpu.max": "max 100000\n"}, 64),
        ({"self": "0::/a/b\n", "a/b/cpu.max": "max 100000", "a/cpu.max": "250000 100000"}, 3),
        ({"self": "1:cpu:/", "cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "10"}, 64),
        (
            {
                "self": "2:cpu,cpuacct:/docker/1",
                "cpu/cpu.cfs_quota_us": "40",
                "cpu/cpu.cfs_period_us": "10",
            },
            4,
        ),
        ({"SLURM_CPUS_PER_TASK": "6", "SLURM_CPUS_ON_NODE": "12"}, 6),
        ({"SLURM_CPUS_ON_NODE": "12"}, 12),
    ],
)
def test_the_tightest_limit_on_cores_binds(machine, facts, expected):
    machine(facts)
    assert available_cores() == expected


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        ({"self": "0::/job/step", "job/step/memory.max": "max", "job/memory.max": "7000"}, 7000),
        ({"self": "4:memory:/job\n0::/", "memory/job/memory.limit_in_bytes": "9000"}, 9000),
        ({"SLURM_MEM_PER_NODE": "3"}, 3 * 2**20),
        ({"SLURM_MEM_PER_NODE": "0", "SLURM_MEM_PER_CPU": "2", "SLURM_CPUS_ON_NODE": "4"}, 2**23),
    ],
)
def test_the_tightest_limit_on_memory_binds(machine, facts, expected):
    machine(facts)
    assert available_memory_bytes() == expected
