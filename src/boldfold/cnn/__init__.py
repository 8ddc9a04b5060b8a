"""3D convolutional networks on brain maps (Zou et al. 2017)."""

from typing import TYPE_CHECKING

from boldfold.cnn.pooling import (
    FUNCTIONAL_SHAPE,
    STRUCTURAL_SHAPE,
    pool_functional,
    pool_structural,
)
from boldfold.lazy import exports

if TYPE_CHECKING:
    from boldfold.cnn.estimators import CNNClassifier, CNNRegressor

__all__ = [
    "FUNCTIONAL_SHAPE",
    "STRUCTURAL_SHAPE",
    "CNNClassifier",
    "CNNRegressor",
    "pool_functional",
    "pool_structural",
]
__getattr__ = exports(__name__, {"CNNClassifier": "estimators", "CNNRegressor": "estimators"})
