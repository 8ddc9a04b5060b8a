"""Slice-timing correction."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import nibabel as nib
import numpy as np
from scipy import fft

from boldfold.arrays import Array
from boldfold.errors import InputError


@dataclass(frozen=True)
class SliceTiming:
    """When each slice along ``axis`` was acquired, in seconds from the start of its frame."""

    times_seconds: tuple[float, ...]
    axis: int = 2

    @property
    def middle_seconds(self) -> float:
        """The instant to which all slices are moved."""
        return (min(self.times_seconds) + max(self.times_seconds)) / 2

    @classmethod
    def from_sidecar(
        cls, sidecar: Mapping[str, Any], image: Any, *, tr_seconds: float
    ) -> "SliceTiming":
        """Read the BIDS fields of a run, or raise `InputError` saying why they cannot be used."""
        if not sidecar.get("SliceTiming"):
            raise InputError("the sidecar gives no SliceTiming")
        times = sidecar["SliceTiming"]
        if not isinstance(times, list) or not all(isinstance(t, int | float) for t in times):
            raise InputError("SliceTiming is not a list of numbers")
        header_axis = nib.Nifti1Header.from_header(image.header).get_dim_info()[2]
        default = "k" if header_axis is None else "ijk"[header_axis]
        direction = sidecar.get("SliceEncodingDirection", default)
        if direction not in ("i", "j", "k", "i-", "j-", "k-"):
            raise InputError("SliceEncodingDirection is none of i, j, k, i-, j- and k-")
        axis = "ijk".index(direction[0])
        if len(times) != image.shape[axis]:
            raise InputError(f"SliceTiming has {len(times)} values for {image.shape[axis]} slices")
        if not all(0 <= time <= tr_seconds for time in times):
            raise InputError(f"SliceTiming is not all between 0 and the TR of {tr_seconds:g} s")
        return cls(tuple(times[::-1] if direction.endswith("-") else times), axis)


def correct_slice_timing(frames: Array, timing: SliceTiming, *, tr_seconds: float) -> Array:
    """Resample ``(x, y, z, n_frames)`` in time, as if all slices had been acquired mid-frame.

    The interpolation is band-limited. It uses the cosine series of each voxel, which mirrors the
    run at both ends, so that a drift does not wrap round as it would under a Fourier shift.
    """
    n_frames = frames.shape[-1]
    steps = np.arange(n_frames)
    analysis = fft.dct(np.eye(n_frames)) / n_frames
    analysis[:, 0] /= 2
    corrected = np.empty_like(frames, dtype=np.float32)
    sources, targets = (np.moveaxis(each, timing.axis, 0) for each in (frames, corrected))
    for source, target, time in zip(sources, targets, timing.times_seconds, strict=True):
        delay = (time - timing.middle_seconds) / tr_seconds
        synthesis = np.cos(np.pi / n_frames * np.outer(steps, steps + 0.5 - delay))
        shift = (analysis @ synthesis).astype(np.float32)
        # Transposed, a slice of a run in NIfTI's order is one row a frame, and needs no copy.
        target.T[...] = (shift.T @ source.T.reshape(n_frames, -1)).reshape(source.T.shape)
    return corrected
