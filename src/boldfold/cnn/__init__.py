"""3D convolutional networks on brain maps (Zou et al. 2017)."""
