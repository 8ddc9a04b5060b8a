"""Grids, templates, atlases and meshes, and sampling a volume to regions or the cortex."""

from typing import TYPE_CHECKING

from boldfold.lazy import exports
from boldfold.spaces.atlases import Atlas, load_atlas
from boldfold.spaces.grids import (
    FUNCTIONAL_CROP,
    MNI_1P5MM,
    MNI_3MM,
    MNI_6MM,
    STRUCTURAL_CROP,
    Grid,
    brain_mask,
    pool,
    template_on,
    to_grid,
)
from boldfold.spaces.locations import Locations, atlas_locations, table_locations, vertex_locations
from boldfold.spaces.meshes import on_fsaverage5
from boldfold.spaces.published import NETWORKS, UNASSIGNED
from boldfold.spaces.templates import load_template

if TYPE_CHECKING:
    from boldfold.spaces.sampling import Sampler, cortex_sampler, region_sampler

__getattr__ = exports(
    __name__, dict.fromkeys(("Sampler", "cortex_sampler", "region_sampler"), "sampling")
)

__all__ = [
    "FUNCTIONAL_CROP",
    "MNI_1P5MM",
    "MNI_3MM",
    "MNI_6MM",
    "NETWORKS",
    "STRUCTURAL_CROP",
    "UNASSIGNED",
    "Atlas",
    "Grid",
    "Locations",
    "Sampler",
    "atlas_locations",
    "brain_mask",
    "cortex_sampler",
    "load_atlas",
    "load_template",
    "on_fsaverage5",
    "pool",
    "region_sampler",
    "table_locations",
    "template_on",
    "to_grid",
    "vertex_locations",
]
