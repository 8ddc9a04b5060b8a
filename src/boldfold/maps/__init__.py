"""Voxel-wise maps of a resting run: ALFF, fALFF, ReHo and VMHC."""
