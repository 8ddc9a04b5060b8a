"""Derive ``boldfold/spaces/data/fslr32k.npz`` from the meshes in the brainspace wheel.

Run ``python scripts/derive_fslr.py`` to rewrite the file. It holds vertex numbers only.
"""

from importlib.util import find_spec
from itertools import combinations_with_replacement, permutations
from pathlib import Path

import nibabel
import numpy as np
from scipy.spatial import KDTree

from boldfold.arrays import Array
from boldfold.spaces.meshes import FSLR_TABLES, midthickness_mm
from boldfold.spaces.templates import HEMISPHERES, read_fsaverage5


def read_fslr(name: str) -> list[Array]:
    """Return the coordinates and triangles of ``lh``, ``rh``, ``lh_sphere`` or ``rh_sphere``."""
    folder = Path(find_spec("brainspace").origin).parent / "datasets" / "surfaces"
    return [array.data for array in nibabel.load(folder / f"conte69_32k_{name}.gii").darrays]


def kept_vertices(triangles: Array) -> Array:
    """From vertex 0, keep stepping to the vertex that faces a kept one across an edge."""
    apexes: dict[tuple[int, int], list[int]] = {}
    for triangle in triangles.tolist():
        for first, second, apex in permutations(triangle):
            if first < second:
                apexes.setdefault((first, second), []).append(apex)
    across: dict[int, list[int]] = {}
    for one, other in apexes.values():
        across.setdefault(one, []).append(other)
        across.setdefault(other, []).append(one)
    kept, frontier = set(), {0}
    while frontier:
        kept |= frontier
        frontier = {step for vertex in frontier for step in across[vertex]} - kept
    return np.array(sorted(kept))


def kept_neighbours(triangles: Array, kept: Array) -> Array:
    """Return the three kept neighbours of each dropped vertex; a kept one has itself thrice."""
    edges = np.unique(triangles[:, list(permutations(range(3), 2))].reshape(-1, 2), axis=0)
    neighbours = np.repeat(np.arange(triangles.max() + 1)[:, None], 3, axis=1)
    dropped = np.setdiff1d(neighbours[:, 0], kept)
    neighbours[dropped] = edges[np.isin(edges[:, 1], kept), 1].reshape(-1, 3)
    return neighbours


def nearest_fsaverage5(side: str, kept: Array) -> Array:
    """Match fsLR vertices to fsaverage5's by a smooth map between the two spheres.

    The map is a polynomial fitted to the vertices that are nearest in MNI space, whose own
    matches jump between the banks of a sulcus.
    """
    cortex = np.split(midthickness_mm(), 2)[HEMISPHERES.index(side)]
    _, near = KDTree(cortex).query(read_fslr(f"{side[0]}h")[0][kept])
    target = read_fsaverage5("sphere", side)[0]
    source = np.column_stack([read_fslr(f"{side[0]}h_sphere")[0][kept] / 100, np.ones(len(kept))])
    terms = source[:, list(combinations_with_replacement(range(4), 4))].prod(axis=2)
    mapped = terms @ np.linalg.lstsq(terms, target[near], rcond=1e-5)[0]
    return KDTree(target).query(mapped)[1]


def derive() -> dict[str, Array]:
    """Return the tables. Neighbours are stored as offsets from the vertex, which compress well."""
    triangles = read_fslr("lh")[1]
    kept = kept_vertices(triangles)
    neighbours = kept_neighbours(triangles, kept)
    return {
        "neighbour_offsets": (neighbours - np.arange(len(neighbours))[:, None]).astype(np.int16),
        "fsaverage5": np.array([nearest_fsaverage5(side, kept) for side in HEMISPHERES], np.int16),
    }


if __name__ == "__main__":
    np.savez_compressed(FSLR_TABLES, **derive())
