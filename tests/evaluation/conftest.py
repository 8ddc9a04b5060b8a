from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from boldfold.evaluation import make_folds


@pytest.fixture
def study():
    """Build a predictions or scores table with two informative models and two baselines."""

    def build(sites, *, binary=True, scheme="kfold", families=None, truth=None):
        generator, sites = np.random.default_rng(0), np.asarray(sites)
        n, codes = len(sites), np.unique(sites, return_inverse=True)[1]
        families = np.arange(n) if families is None else families
        people = pd.DataFrame({"site": sites, "family": families}, [f"s{i}" for i in range(n)])
        if truth is None:
            truth = generator.normal(size=n) + 0.5 * (codes % 3 - 0.4)
            truth = 1.0 * (truth > 0) if binary else truth
        folds = make_folds(
            scheme,
            sites=sites,
            families=families,
            labels=truth if binary else None,
            is_test=np.asarray(families) % 4 > 0,
        )
        weak, strong = np.outer([0.5, 1.5], truth - 0.5) + generator.normal(size=(2, n))
        link, parts = expit if binary else np.asarray, []
        for fold in folds:
            train, test = fold.train, fold.test
            mean = truth[train].mean()
            by_site = pd.Series(truth[train]).groupby(sites[train]).mean()
            models = {
                "majority": mean,
                "site": by_site.reindex(sites[test]).fillna(mean).to_numpy(),
            }
            drift = generator.normal(scale=0.2, size=len(test))
            models |= {
                "covariates": link(weak[test] + drift),
                "combined": link(strong[test] + drift),
            }
            shared = {
                "participant_id": people.index[test],
                "repeat": fold.repeat,
                "fold": fold.fold,
            }
            shared["truth"] = truth[test]
            column = "probability" if binary else "predicted"
            parts += [pd.DataFrame(shared | {"model": k, column: v}) for k, v in models.items()]
        table = pd.concat(parts, ignore_index=True)
        return SimpleNamespace(table=table, people=people, folds=folds, truth=truth)

    return build
