import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from boldfold.errors import InputError
from boldfold.evaluation import permutations, score_regression


def cohort(n=80, effect=0.4, seed=0):
    generator = np.random.default_rng(seed)
    loadings = pd.DataFrame(generator.gamma(2, size=(n, 4)), index=[f"s{i}" for i in range(n)])
    return loadings, 50 + effect * loadings[0].to_numpy() + generator.normal(size=n)


def regress(loadings, score, sites=None, **options):
    sites = np.zeros(len(score)) if sites is None else sites
    options = {"families": loadings.index, "n_permutations": 39} | options
    return score_regression(loadings, score, sites=sites, **options)


def by_statsmodels(loadings, score):
    design = sm.add_constant(loadings.to_numpy())
    first = sm.OLS(score, design).fit()
    distances = first.get_influence().cooks_distance[0]
    kept = distances <= 4 / len(score)
    return first, distances, sm.OLS(score[kept], design[kept]).fit()


def test_one_site_of_unrelated_people_gets_the_papers_f_test():
    loadings, score = cohort()
    result, (first, distances, _) = regress(loadings, score), by_statsmodels(loadings, score)
    row = result.summary.iloc[0]
    assert (row.test, row.df_model, row.df_residual) == ("F", 4, 75)
    assert [row.r2, row.f, row.p] == pytest.approx([first.rsquared, first.fvalue, first.f_pvalue])
    np.testing.assert_allclose(result.participants.fitted, first.fittedvalues)
    np.testing.assert_allclose(result.participants.cooks_distance, distances)


def test_the_refit_matches_statsmodels_on_those_kept():
    loadings, score = cohort()
    result, second = regress(loadings, score), by_statsmodels(loadings, score)[2]
    row, kept = result.summary.iloc[1], result.participants.query("kept")
    assert row.n == len(kept) == second.nobs < len(score)
    assert [row.f, row.p_nominal] == pytest.approx([second.fvalue, second.f_pvalue])
    np.testing.assert_allclose(kept.refitted, second.fittedvalues)


def test_the_refits_p_value_repeats_the_whole_procedure():
    loadings, score = cohort(effect=0.1)
    shuffles = permutations(np.zeros(80), loadings.index, n_permutations=39, seed=0)
    f = np.array([by_statsmodels(loadings, y)[2].fvalue for y in [score, *score[shuffles].T]])
    assert regress(loadings, score).summary.p[1] == pytest.approx(np.mean(f >= f[0]))


def test_sites_that_differ_in_both_loadings_and_score_are_no_effect():
    (loadings, score), sites = cohort(effect=0), np.arange(80) % 3
    plain = regress(loadings, score, sites).summary
    shifted = regress(loadings + 5 * sites[:, None], score + 9 * sites, sites).summary
    pd.testing.assert_frame_equal(plain, shifted, rtol=1e-6)
    dummies = np.eye(3)[sites]
    full, null = sm.OLS(score, np.c_[dummies, loadings]).fit(), sm.OLS(score, dummies).fit()
    assert plain.f[0] == pytest.approx(full.compare_f_test(null)[0])


def test_relatives_switch_to_the_permutation_test():
    summary = regress(*cohort(), families=np.arange(80) // 2).summary
    assert list(summary.test) == ["permutation", "permutation"]


def test_tiny_sites_and_collinear_networks_give_finite_results():
    loadings, score = cohort()
    score[1] += 30
    result = regress(loadings.assign(copy=loadings[0], flat=1.0), score, np.r_[0, 1, 1, [2] * 77])
    assert result.summary.df_model[0] == 4
    assert list(result.participants.kept[:3]) == [True, False, False]
    assert np.isfinite(result.participants.select_dtypes("number")).all(axis=None)


def test_the_cut_can_be_chosen():
    participants = regress(*cohort(), cook_cut=0.02).participants
    assert (participants.kept == (participants.cooks_distance <= 0.02)).all()


def test_people_without_a_score_are_left_out():
    loadings, score = cohort()
    score[:5] = np.nan
    assert list(regress(loadings, score).participants.participant_id) == list(loadings.index[5:])


def test_too_few_people_are_refused():
    with pytest.raises(InputError, match=r"needs 15 participants.*there are 8"):
        regress(*cohort(n=8))


def test_a_constant_score_is_refused():
    with pytest.raises(InputError, match="same for everyone"):
        regress(cohort()[0], np.full(80, 0.1))
