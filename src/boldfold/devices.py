"""The choice of device, precision and threads."""

from typing import TYPE_CHECKING

from boldfold.errors import InputError

if TYPE_CHECKING:
    import torch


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
