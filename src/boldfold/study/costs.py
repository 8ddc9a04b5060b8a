"""Upper estimates of the memory of a fit, by which workers are held within ``--memory``."""

from boldfold.models.catalogue import Model
from boldfold.models.loadings import LoadingFeatures
from boldfold.networks.sizes import memory_bytes
from boldfold.study.dataset import Dataset

_TORCH_BYTES = 400 * 10**6


def features_bytes(dataset: Dataset, model: Model, n_train: int) -> int:
    """The memory to learn a model's features and hold them for everyone."""
    n_features = dataset.inputs[model.input].n_features
    if isinstance(model.features, LoadingFeatures):
        n_frames = int(dataset.table["n_frames"].max())
        return memory_bytes(n_train, n_frames, n_features, model.features.rank)
    return 4 * len(dataset.ids) * n_features


def fit_bytes(dataset: Dataset, model: Model, n_train: int, n_columns: int) -> int:
    """The memory of the supervised step: a copy of the features, then the ridge's basis."""
    if model.has_unstable_features:
        n_features, n_bytes = 500, 0
    else:
        n_features = dataset.inputs[model.input].n_features
        n_bytes = features_bytes(dataset, model, n_train)
    n_bytes += 4 * n_train * n_features + 8 * (12 * n_train + 2 * n_features) * n_columns
    if model.is_closed_form:
        return n_bytes + 4 * 8 * n_train * min(n_train, n_features)
    return 4 * n_bytes + _TORCH_BYTES
