"""Group differences and associations that remain once confounds are accounted for."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import logit

from boldfold.arrays import Array
from boldfold.evaluation.groups import class_codes, group_codes
from boldfold.evaluation.linear import Effect, nuisance_terms, regress, span
from boldfold.evaluation.scopes import Scored, is_classification, read_models

_N_RADAR = 6


def group_comparison(
    loadings: pd.DataFrame,
    labels: ArrayLike,
    nuisance: pd.DataFrame,
    sites: ArrayLike,
    families: ArrayLike,
) -> pd.DataFrame:
    """Compare cases with controls in each network, adjusted for site and the nuisance columns.

    Parameters
    ----------
    loadings : (n_people, n_networks)
        Found without the labels. The column names name the networks.
    labels, sites, families : (n_people,)
        Labels are 1 for a case and 0 for a control.
    nuisance : (n_people, n_columns)
        Numbers or text in the same row order; values may be missing.

    Returns
    -------
    DataFrame
        Columns ``network``, ``effect`` (cases minus controls, in residual standard deviations),
        ``ci_low``, ``ci_high``, ``p``, ``q`` (Benjamini-Hochberg over the networks),
        ``median_case``, ``median_control`` (unadjusted), ``n_cases``, ``n_controls``. It is empty
        where sites and nuisance leave no difference between the groups to test.
    """
    loadings, is_case = pd.DataFrame(loadings), class_codes(labels) == 1
    values = loadings.to_numpy(float)
    basis = span(group_codes(sites), nuisance_terms(nuisance))
    fit = regress(values, 1.0 * is_case, basis, standardise=False)
    effect = fit.effect(group_codes(families)) if fit else None
    names = ["network", "effect", "ci_low", "ci_high", "p", "q"]
    names += ["median_case", "median_control", "n_cases", "n_controls"]
    if effect is None:
        return pd.DataFrame(columns=names)
    medians = np.median(values[is_case], axis=0), np.median(values[~is_case], axis=0)
    tests = effect.slope, *effect.limits, effect.p, _false_discovery_rates(effect.p)
    columns = loadings.columns, *tests, *medians, is_case.sum(), (~is_case).sum()
    return pd.DataFrame(dict(zip(names, columns, strict=True)))


def radar_values(comparison: pd.DataFrame) -> pd.DataFrame:
    """The radar plot of Li et al. (2020) for the first six rows of a `group_comparison`.

    The medians of both groups are rescaled together to run from 0.5 to 1.

    Returns
    -------
    DataFrame
        Columns ``network``, ``case``, ``control``.
    """
    leading = comparison.head(_N_RADAR)
    medians = leading[["median_case", "median_control"]].to_numpy(float)
    above = medians - medians.min(initial=np.inf)
    case, control = 0.5 + 0.5 * above.T / (above.max(initial=0) or 1)
    return pd.DataFrame(
        {"network": leading["network"].to_numpy(), "case": case, "control": control}
    )


def adjusted_association(
    table: pd.DataFrame, nuisance: pd.DataFrame, people: pd.DataFrame, *, holdout: bool = False
) -> pd.DataFrame:
    """Ask whether out-of-fold scores follow the truth beyond what the confounds explain.

    In each repeat, score (log odds for a probability) and truth are both freed of fold, site and
    the nuisance terms, so the test holds if those terms describe either of them well.

    Parameters
    ----------
    table
        The rows of a predictions or scores table for the models to be tested.
    nuisance
        Covariates and motion, indexed by participant; text and missing values are allowed.
    people, holdout
        As for `classification_metrics`.

    Returns
    -------
    DataFrame
        Columns ``model``, ``measure`` (``d``, cases minus controls in residual standard
        deviations of the score, or ``partial_r``), ``effect``, ``ci_low``, ``ci_high``, ``p``,
        ``unadjusted`` (the effect given fold and site alone) and ``n``. Only a positive effect
        is evidence, so ``p`` is below 0.05 exactly where ``ci_low`` is above 0. A model has no
        row where the confounds leave nothing to compare.
    """
    is_binary, rows = is_classification(table), []
    for model, scored in read_models(table, people, holdout=holdout).items():
        present, person = np.unique(scored.sample.person, return_inverse=True)
        terms = nuisance_terms(nuisance.reindex(people.index[present]))[person]
        if (found := _association(scored, terms, is_binary)) is None:
            continue
        adjusted, plain = found
        sizes = np.concatenate([adjusted.slope, *adjusted.limits, plain])
        effect, low, high, unadjusted = sizes if is_binary else sizes / np.hypot(1, sizes)
        p = adjusted.p[0] if effect > 0 else 1.0
        measure = "d" if is_binary else "partial_r"
        rows.append((model, measure, effect, low, high, p, unadjusted, len(present)))
    names = ["model", "measure", "effect", "ci_low", "ci_high", "p", "unadjusted", "n"]
    return pd.DataFrame(rows, columns=names)


def _association(rows: Scored, terms: Array, is_binary: bool) -> tuple[Effect, Array] | None:
    """Average the repeats' effects, their influences by family, and their unadjusted slopes."""
    scores = logit(np.clip(rows.predicted, 1e-12, 1 - 1e-12)) if is_binary else rows.predicted
    influence, effects, plain_slopes = np.zeros((rows.sample.n_families, 1)), [], []
    for repeat in np.unique(rows.repeat):
        here = rows.repeat == repeat
        blocks = group_codes(rows.fold[here], rows.site[here])
        basis = span(blocks, terms[here])
        adjusted, plain = (
            regress(scores[here, None], rows.truth[here], each, standardise=not is_binary)
            for each in (basis, basis[:, : blocks.max() + 1])
        )
        effect = adjusted.effect(rows.sample.family[here]) if adjusted else None
        if effect is None or plain is None:
            return None
        influence[: len(effect.influence)] += effect.influence
        effects.append(effect)
        plain_slopes.append(plain.slope)
    mean = Effect(
        np.mean([each.slope for each in effects], axis=0),
        influence * rows.sample.inflation / len(effects),
        min(each.n_free for each in effects),
    )
    return mean, np.mean(plain_slopes, axis=0)


def _false_discovery_rates(p: Array) -> Array:
    descending = np.argsort(p)[::-1]
    q = np.empty(len(p))
    q[descending] = np.minimum.accumulate(p[descending] * len(p) / np.arange(len(p), 0, -1))
    return q
