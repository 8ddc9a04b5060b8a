"""Type names for arrays. Series are ``(n_frames, n_locations)`` throughout the package."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

Tree: TypeAlias = dict[str, Any]
"""Nested dictionaries and lists whose leaves are numeric arrays or JSON values.

The cache and the saved model store trees, so nothing on disk needs pickle.
"""
