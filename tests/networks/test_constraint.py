import numpy as np
import pytest

from boldfold.networks import decompose


@pytest.mark.parametrize("solver", ["fast", "srscpd", "nascar"])
def test_loadings_stay_non_negative_where_the_best_free_fit_is_not(solver):
    rng = np.random.default_rng(0)
    loadings, temporal, spatial = (rng.normal(size=(n, 2)) for n in (12, 10, 15))
    tensor = np.einsum("pr,tr,vr->ptv", loadings + 0.5, temporal, spatial) / 10
    fit = decompose(tensor, 2, solver=solver, max_iterations=200, device="cpu")
    assert fit.loadings.min() == 0
