"""The choice of device and threads."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import TYPE_CHECKING, Any

from threadpoolctl import ThreadpoolController

from boldfold.errors import InputError

if TYPE_CHECKING:
    import torch

# Read by each library as it loads. NUMBA_NUM_THREADS is absent on purpose: it is a ceiling,
# and numba raises an error if it changes once its threads have started.
THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS",
)


def resolve_device(name: str = "auto") -> "torch.device":
    """Return the device for ``auto``, ``cpu``, ``cuda`` or ``mps``; ``auto`` prefers CUDA."""
    import torch

    present = {
        "cuda": torch.cuda.is_available(),
        "mps": torch.backends.mps.is_available(),
        "cpu": True,
    }
    if name == "auto":
        name = "cuda" if present["cuda"] else "cpu"
    if not present.get(name):
        usable = ", ".join(kind for kind, found in present.items() if found)
        raise InputError(f"PyTorch finds no {name!r} device here. Set --device to one of: {usable}")
    return torch.device(name)


@contextmanager
def limit_threads(n_threads: int) -> Iterator[None]:
    """Give BLAS, OpenMP, PyTorch, numba and ITK `n_threads` threads within the block.

    This imports none of them, and covers those that the block imports. Afterwards each has its
    earlier count, or the count that it would have started with. ITK is the exception: it keeps
    the count under which a process first used it.
    """
    variables = {name: os.environ.get(name) for name in THREAD_VARIABLES}
    earlier, hook = _thread_counts(), _LimitNumbaOnImport(n_threads)
    try:
        os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(n_threads)))
        sys.meta_path.insert(0, hook)
        _set_thread_counts({}, default=n_threads)
        yield
    finally:
        sys.meta_path[:] = [finder for finder in sys.meta_path if finder is not hook]
        for name, value in variables.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
        asked = variables["OMP_NUM_THREADS"] or ""
        _set_thread_counts(earlier, default=max(1, int(asked)) if asked.isdecimal() else n_cpus())


def n_cpus() -> int:
    """Return the number of processors on which this process may be scheduled."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def _thread_counts() -> dict[str, int]:
    counts = {pool.filepath: pool.num_threads for pool in ThreadpoolController().lib_controllers}
    # PyTorch is asked first, because starting numba's threads changes its answer.
    for name in ("torch", "numba"):
        if name in sys.modules:
            counts[name] = sys.modules[name].get_num_threads()
    return counts


def _set_thread_counts(counts: dict[str, int], *, default: int) -> None:
    # numba goes first, because starting its threads resets the count of OpenMP, and so of PyTorch.
    if numba := sys.modules.get("numba"):
        numba.set_num_threads(min(counts.get("numba", default), numba.config.NUMBA_NUM_THREADS))
    for pool in ThreadpoolController().lib_controllers:
        pool.set_num_threads(counts.get(pool.filepath, default))
    if pytorch := sys.modules.get("torch"):
        pytorch.set_num_threads(counts.get("torch", default))


class _LimitNumbaOnImport:
    """An import hook that sets the thread counts as soon as numba has loaded."""

    def __init__(self, n_threads: int) -> None:
        self.n_threads = n_threads

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == "numba" else None
        if spec is not None:
            loader: Any = spec.loader
            load = loader.exec_module

            def load_and_limit(module: ModuleType) -> None:
                load(module)
                _set_thread_counts({}, default=self.n_threads)

            loader.exec_module = load_and_limit
        return spec
