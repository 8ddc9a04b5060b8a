"""How many cores and how much memory this process may use."""

import math
import os
import re
from collections.abc import Iterator
from pathlib import Path

from boldfold.devices import n_cpus
from boldfold.errors import InputError

_CGROUP_ROOT = Path("/sys/fs/cgroup")
_CGROUP_MEMBERSHIP = Path("/proc/self/cgroup")


def parse_memory(text: str) -> int:
    """Return the bytes in a size with a unit. ``GB`` is decimal; ``GiB`` and ``G`` are binary.

    >>> parse_memory("8GB"), parse_memory("1.5 GiB"), parse_memory("512m")
    (8000000000, 1610612736, 536870912)
    """
    match = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) *([KMGT])(B|IB)?", text.strip().upper())
    if not match or not float(match[1]):
        raise InputError(f"--memory is {text!r}. Give a size with its unit, such as 8GB or 500MB.")
    base = 1000 if match[3] == "B" else 1024
    return math.ceil(float(match[1]) * base ** (1 + "KMGT".index(match[2])))


def available_cores() -> int:
    """Return the fewest cores that CPU affinity, cgroups and SLURM allow."""
    limits = [n_cpus(), _slurm("CPUS_PER_TASK") or _slurm("CPUS_ON_NODE")]
    for group in _cgroups("cpu"):
        quota = _numbers(group / "cpu.max")
        quota = quota or _numbers(group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us")
        if len(quota) == 2:  # microseconds allowed and their period; no limit is "max" or -1
            limits.append(math.ceil(quota[0] / quota[1]))
    return min(limit for limit in limits if limit)


def available_memory_bytes() -> int:
    """Return the least of the machine's available memory and the cgroup and SLURM limits."""
    import psutil

    cores = _slurm("CPUS_ON_NODE") or available_cores()
    slurm_mebibytes = _slurm("MEM_PER_NODE") or _slurm("MEM_PER_CPU") * cores
    limits = [psutil.virtual_memory().available, slurm_mebibytes * 2**20]
    for group in _cgroups("memory"):
        limits += _numbers(
            group / "memory.max", group / "memory.high", group / "memory.limit_in_bytes"
        )
    return min(limit for limit in limits if limit)


def _slurm(name: str) -> int:
    value = os.environ.get(f"SLURM_{name}", "")
    return int(value) if value.isdecimal() else 0


def _cgroups(controller: str) -> Iterator[Path]:
    """Yield the folders of this process's cgroups and of their ancestors, whose limits bind too."""
    for line in _text(_CGROUP_MEMBERSHIP).splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):  # version 2, or version 1
            mount = _CGROUP_ROOT / controller if controllers else _CGROUP_ROOT
            group = Path(name.lstrip("/"))
            yield from (mount / each for each in (group, *group.parents))


def _numbers(*paths: Path) -> list[int]:
    return [int(word) for path in paths for word in _text(path).split() if word.isdecimal()]


def _text(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
