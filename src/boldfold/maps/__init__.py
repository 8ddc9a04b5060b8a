"""Voxel-wise maps of a resting run: ALFF, fALFF, ReHo and VMHC."""

from boldfold.maps.images import alff, falff, reho, vmhc
from boldfold.maps.scaling import fisher_z, m_scale, z_scale

__all__ = ["alff", "falff", "fisher_z", "m_scale", "reho", "vmhc", "z_scale"]
