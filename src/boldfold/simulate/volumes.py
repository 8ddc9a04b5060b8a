"""Simulated finished maps: the template's tissues times a smooth field of each person's own."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from boldfold.arrays import Array
from boldfold.errors import InputError
from boldfold.formats.images import write_image
from boldfold.simulate.people import DEFAULT_DESIGN, Design, People, simulate_people
from boldfold.spaces import MNI_3MM, Grid, brain_mask, template_on, to_grid

# A map's typical value in pure grey matter, white matter and CSF.
_TISSUE_VALUES = {
    "falff": (0.50, 0.38, 0.35),
    "reho": (0.25, 0.12, 0.12),
    "vmhc": (0.55, 0.20, 0.25),
    "gm": (0.8, 0.0, 0.0),
    "wm": (0.0, 0.8, 0.0),
    "csf": (0.0, 0.0, 0.8),
}
MAP_NAMES = tuple(_TISSUE_VALUES)

_RELATIVE_SPREAD = 0.08
_FIELD_SD_MM = 6.5
_SPOT_SD_MM = 12.0
_WHITE_NOISE = 0.3


class SmoothFields:
    """Turns white noise of ``shape`` into a smooth field of unit variance on a grid."""

    def __init__(self, grid: Grid) -> None:
        self._kernels = []
        for size, voxel_mm in zip(grid.shape, grid.voxel_mm, strict=True):
            positions = np.arange(size) * voxel_mm / _FIELD_SD_MM
            knots = np.arange(-2, positions[-1] + 3)
            kernel = np.exp(-0.5 * (positions[:, None] - knots) ** 2)
            kernel /= np.linalg.norm(kernel, axis=1, keepdims=True)
            self._kernels.append(np.where(kernel > 1e-6, kernel, 0).astype(np.float32))
        self.shape = tuple(kernel.shape[1] for kernel in self._kernels)

    def __call__(self, noise: Array) -> Array:
        x, y, z = self._kernels
        return y @ np.tensordot(x, noise.astype(np.float32), axes=1) @ z.T


def tissue_shares(grid: Grid) -> Array:
    """Return the template's (3, x, y, z) grey matter, white matter and CSF, 0 outside the brain."""
    gm, wm = template_on(grid, "gm"), template_on(grid, "wm")
    csf = np.maximum(template_on(grid, "brain") - gm - wm, 0)
    return np.stack([gm, wm, csf]) * brain_mask(grid)


def map_traits(people: People, name: str, grid: Grid) -> Iterator[Array]:
    """Yield each person's (x, y, z) departure from the average map, in standard deviations."""
    design, smooth = people.design, SmoothFields(grid)
    planted = np.zeros(grid.shape, dtype=np.float32)
    for spot in design.spots:
        if spot.map == name:
            squares = ((grid.coordinates_mm() - spot.centre_mm) ** 2).sum(axis=1)
            planted += spot.size * np.exp(-0.5 * squares / _SPOT_SD_MM**2).reshape(grid.shape)
    motion, age, *sites = people.random(f"{name} patterns").standard_normal(
        (people.sites.max() + 3, *smooth.shape)
    )
    for row in range(len(people.table)):
        noise = (
            people.variation(name, row, smooth.shape)
            + design.site_effect * sites[people.sites[row]]
            + 0.2 * design.motion_leak * people.motion[row] * motion
            + 0.2 * design.age_effect * people.age[row] * age
        )
        yield smooth(noise) + np.float32(people.dose[row]) * planted


def each_map(people: People, name: str, grid: Grid) -> Iterator[Array]:
    """Yield one float32 (x, y, z) map of each participant, 0 outside the brain."""
    if name not in MAP_NAMES:
        raise InputError(f"No map is named {name!r}. Choose from {', '.join(MAP_NAMES)}.")
    average = np.tensordot(np.array(_TISSUE_VALUES[name], np.float32), tissue_shares(grid), axes=1)
    mirrored = Grid(grid.shape, np.diag([-1, 1, 1, 1]) @ grid.affine)
    for row, traits in enumerate(map_traits(people, name, grid)):
        noise = people.random(f"{name} noise", row).standard_normal(grid.shape, dtype=np.float32)
        traits += _WHITE_NOISE * noise
        if name == "vmhc":
            traits = (traits + to_grid(mirrored.image(traits), grid, fill=0.0)) * 0.5**0.5
        yield np.clip(average * (1 + _RELATIVE_SPREAD * traits), 0, 1)


def simulate_maps(
    people: People, *, maps: Sequence[str] = ("falff", "gm"), grid: Grid = MNI_3MM
) -> Array:
    """Return the cohort's maps as one float32 (n_participants, n_maps, x, y, z) array."""
    stack = np.empty((len(people.table), len(maps), *grid.shape), dtype=np.float32)
    for channel, name in enumerate(maps):
        for row, volume in enumerate(each_map(people, name, grid)):
            stack[row, channel] = volume
    return stack


def write_map_cohort(
    folder: str | Path,
    *,
    n_participants: int = 60,
    n_sites: int = 2,
    effect: float = 1.0,
    seed: int = 0,
    design: Design = DEFAULT_DESIGN,
    maps: Sequence[str] = ("falff", "gm"),
    grid: Grid = MNI_3MM,
) -> Path:
    """Write a simulated cohort of finished maps, and return the path of its manifest.

    Parameters
    ----------
    effect
        Scales the group differences of ``design.spots``; 0 plants none.
    maps
        Any of ``falff``, ``reho``, ``vmhc``, ``gm``, ``wm`` and ``csf``.
    """
    folder = Path(folder)
    people = simulate_people(
        n_participants, n_sites=n_sites, effect=effect, seed=seed, design=design
    )
    scans = [{"participant_id": participant} for participant in people.table["participant_id"]]
    for name in maps:
        for scan, volume in zip(scans, each_map(people, name, grid), strict=True):
            scan[name] = f"maps/{scan['participant_id']}_{name}.nii.gz"
            write_image(grid.image(volume), folder / scan[name])
    return people.write_manifest(folder, scans)
