"""Grids, templates, atlases and meshes, and sampling a volume to regions or the cortex."""
