"""Figures and pages, drawn from result files alone."""

from boldfold.lazy import exports

_MODULES = {"write_report": "study"}
__all__ = list(_MODULES)
__getattr__ = exports(__name__, _MODULES)
