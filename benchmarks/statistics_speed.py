"""Folds, intervals and tests timed beside scikit-learn and statsmodels, on simulated cohorts."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.harness import Row, Timing, timed
from benchmarks.statistics import Cohort, Population, draw, permute, tabulate
from boldfold import evaluation
from boldfold.evaluation.linear import nuisance_terms

SIZES = (200, 10_000)
MODELS = ("covariates", "combined")


def simulate(n_people: int, binary: bool, n_features: int = 20) -> Cohort:
    """Five unequal sites with families."""
    population = Population(binary, True, 1.0, 0.5, n_features=n_features)
    return draw(population, n_people, np.random.default_rng(0))


def predictions(cohort: Cohort) -> pd.DataFrame:
    """Two models' table over 5 x 3 folds; a feature stands in for each model's score."""
    scores = np.array([cohort.features[name][:, :1] for name in ("covariates", "scans")])
    scores, folds = expit(scores) if cohort.binary else scores, cohort.folds()
    predicted = [dict(zip(MODELS, scores[:, fold.test], strict=True)) for fold in folds]
    return tabulate(cohort, folds, predicted, MODELS)


def race(
    task: str, n_people: int, ours: Callable, other: str, theirs: Callable, scale: float = 1
) -> Timing:
    """Best of three for each; the peer's time is multiplied by ``scale``."""
    seconds, other_seconds = (timed(each, n_runs=3)[0] for each in (ours, theirs))
    return Timing(task, f"{n_people:,} people, simulated", seconds, other, scale * other_seconds)


def bootstrap(table: pd.DataFrame, n_resamples: int) -> None:
    """Resample one repeat's people and score both models with scikit-learn."""
    from sklearn.metrics import r2_score, roc_auc_score

    rows, generator = table[table["repeat"] == 0], np.random.default_rng(0)
    score, column = (
        (roc_auc_score, "probability") if "probability" in rows else (r2_score, "predicted")
    )
    truth, values = (rows[name].to_numpy().reshape(2, -1) for name in ("truth", column))
    for chosen in generator.integers(truth.shape[1], size=(n_resamples, truth.shape[1])):
        for each in values:
            score(truth[0, chosen], each[chosen])


def bench_intervals() -> Iterator[Row]:
    """Intervals for two models over 5 x 3 folds, beside a bootstrap of 1,000 resamples.

    Ours give every metric in every scope. The bootstrap gives one metric (scikit-learn's
    `roc_auc_score` or `r2_score`), overall, in one repeat; 25 resamples are timed and scaled.
    """
    for n_people in SIZES:
        groups, score = simulate(n_people, True), simulate(n_people, False)
        by = pd.DataFrame({"mean_fd": groups.motion})
        for task, cohort, function in [
            ("Classification metrics", groups, evaluation.classification_metrics),
            ("Regression metrics", score, evaluation.regression_metrics),
            ("Paired differences", groups, evaluation.paired_differences),
            ("Subgroup metrics", groups, partial(evaluation.subgroup_metrics, by=by)),
        ]:
            table = predictions(cohort)
            ours = partial(function, table, cohort.frame, holdout=False)
            yield race(
                task, n_people, ours, "scikit-learn bootstrap", partial(bootstrap, table, 25), 40
            )


def bench_permutations() -> Iterator[Row]:
    """The headline's test with 199 permutations of 5 folds, on 500 features.

    Ours refits harmonisation, ridge, its tuning, calibration and fusion. The peer is
    `permutation_test_score` of a `RidgeClassifierCV` with as many penalties, on the same folds,
    with one process a core and one thread each; 15 permutations are timed and scaled.
    """
    from sklearn.linear_model import RidgeClassifierCV
    from sklearn.model_selection import permutation_test_score

    for n_people in (200, 2000):
        cohort = simulate(n_people, True, 500)
        folds = cohort.folds(n_repeats=1)
        theirs = partial(
            permutation_test_score,
            RidgeClassifierCV(np.logspace(0, 5, 11)),
            cohort.features["scans"],
            cohort.outcome,
            groups=cohort.people.sites,
            cv=[(fold.train, fold.test) for fold in folds],
            scoring="roc_auc",
            n_permutations=15,
            n_jobs=-1,
        )
        ours = partial(permute, cohort, folds, 199, 0)
        yield race("Permutation test", n_people, ours, "scikit-learn", theirs, 199 / 16)


def sklearn_folds(cohort: Cohort) -> None:
    """One repeat, stratified by site and label and grouped by family."""
    from sklearn.model_selection import StratifiedGroupKFold

    strata = 2 * cohort.people.sites.astype(int) + cohort.outcome
    strata = np.where(pd.Series(strata).groupby(strata).transform("size") < 5, 0, strata)
    list(StratifiedGroupKFold(5).split(strata, strata, cohort.people.families))


def our_curves(table: pd.DataFrame, people: pd.DataFrame) -> None:
    """All three tables."""
    evaluation.roc_curves(table, people)
    evaluation.confusion(table)
    evaluation.calibration_curve(table)


def sklearn_curves(table: pd.DataFrame, people: pd.DataFrame) -> None:
    """The same tables, short of averaging the curves."""
    from sklearn.calibration import calibration_curve
    from sklearn.metrics import confusion_matrix, roc_curve

    for _, rows in table.join(people, on="participant_id").groupby("model"):
        confusion_matrix(rows["truth"], rows["probability"] > 0.5)
        calibration_curve(rows["truth"], rows["probability"], strategy="quantile")
        for _, block in rows.groupby(["repeat", "fold", "site"]):
            if block["truth"].nunique() == 2:
                roc_curve(block["truth"], block["probability"])


def bench_tables() -> Iterator[Row]:
    """Five folds by site, label and family; ROC, confusion and calibration tables of two models."""
    for n_people in SIZES:
        cohort = simulate(n_people, True)
        ours, theirs = partial(cohort.folds, n_repeats=1), partial(sklearn_folds, cohort)
        yield race("Folds", n_people, ours, "StratifiedGroupKFold", theirs)
        inputs = predictions(cohort), cohort.frame
        ours, theirs = partial(our_curves, *inputs), partial(sklearn_curves, *inputs)
        yield race("Curves", n_people, ours, "scikit-learn", theirs)


def statsmodels_refits(cohort: Cohort, n_permutations: int) -> None:
    """Fit, cut at a Cook's distance of 4 / n and refit, for each shuffle."""
    from statsmodels.regression.linear_model import OLS

    design = np.c_[cohort.features["scans"], pd.get_dummies(cohort.people.sites, dtype=float)]
    generator = np.random.default_rng(0)
    for _ in range(n_permutations):
        score = generator.permutation(cohort.outcome)
        kept = OLS(score, design).fit().get_influence().cooks_distance[0] <= 4 / len(score)
        OLS(score[kept], design[kept]).fit()


def statsmodels_fits(
    cohort: Cohort, outcomes: np.ndarray, terms: np.ndarray, groups: np.ndarray, clustered: bool
) -> None:
    """One regression for each column of outcomes, with errors clustered by family if asked."""
    from statsmodels.regression.linear_model import OLS

    design = np.c_[cohort.outcome, pd.get_dummies(groups, dtype=float), terms]
    errors = {"cov_type": "cluster", "cov_kwds": {"groups": cohort.people.families}}
    for outcome in outcomes.T:
        OLS(outcome, design).fit(**errors if clustered else {})


def statsmodels_comparison(cohort: Cohort, nuisance: pd.DataFrame) -> None:
    """A regression for each network."""
    terms = nuisance_terms(nuisance)
    statsmodels_fits(cohort, cohort.features["scans"], terms, cohort.people.sites, True)


def statsmodels_association(cohort: Cohort, nuisance: pd.DataFrame) -> None:
    """For each of three repeats, the adjusted effect with its error, and the unadjusted effect."""
    scores, terms = cohort.features["scans"][:, :1], nuisance_terms(nuisance)
    blocks = 5 * cohort.people.sites.astype(int) + cohort.people.families % 5
    for _ in range(3):
        statsmodels_fits(cohort, scores, terms, blocks, True)
        statsmodels_fits(cohort, scores, terms[:, :0], blocks, False)


def bench_regressions() -> Iterator[Row]:
    """Tests on 20 networks with four confounds, beside statsmodels' OLS on the same terms.

    The score regression has 999 permutations, of which statsmodels runs 10 and is scaled. Its
    clustered errors lack our correction for small samples. The adjusted association is one
    model's over 5 x 3 folds: a regression for each repeat, with the confounds and without.
    """
    for n_people in SIZES:
        cohort = simulate(n_people, False)
        loadings, people = pd.DataFrame(cohort.features["scans"]), cohort.people
        ours = partial(
            evaluation.score_regression,
            loadings,
            cohort.outcome,
            sites=people.sites,
            families=people.families,
        )
        theirs = partial(statsmodels_refits, cohort, 10)
        yield race("Score regression", n_people, ours, "statsmodels", theirs, 100)

        cohort = simulate(n_people, True)
        scans, people = cohort.features["scans"], cohort.people
        nuisance = pd.DataFrame(cohort.features["covariates"]).assign(mean_fd=cohort.motion)
        ours = partial(
            evaluation.group_comparison,
            pd.DataFrame(scans),
            cohort.outcome,
            nuisance,
            people.sites,
            people.families,
        )
        theirs = partial(statsmodels_comparison, cohort, nuisance)
        yield race("Group comparison", n_people, ours, "statsmodels", theirs)

        table = predictions(cohort).query("model == 'combined'")
        ours = partial(evaluation.adjusted_association, table, nuisance, cohort.frame)
        theirs = partial(statsmodels_association, cohort, nuisance)
        yield race("Adjusted association", n_people, ours, "statsmodels", theirs)
