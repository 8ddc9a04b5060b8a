from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from boldfold.evaluation import permutation_p, permutations
from boldfold.evaluation.ranks import count_wins


def test_shuffles_stay_within_site_and_move_families_whole():
    generator = np.random.default_rng(0)
    sites, families = generator.integers(0, 2, 90), generator.integers(0, 50, 90)
    shuffles = permutations(sites, families, n_permutations=20)
    assert (np.arange(90) == np.sort(shuffles, axis=0).T).all()
    assert (sites == sites[shuffles].T).all()
    for donors in families[shuffles].T:
        assert (np.equal.outer(donors, donors) == np.equal.outer(families, families)).all()


def test_every_allowed_shuffle_is_equally_likely():
    shuffles = permutations([0] * 6, list("aabbcd"), n_permutations=8000)
    counts = Counter(map(tuple, shuffles.T))
    assert len(counts) == 2 * 2 * 2 * 2
    assert list(counts.values()) == pytest.approx([500] * 16, abs=80)


def test_the_real_data_and_ties_count_against_significance():
    assert permutation_p(np.array([0.9, 0.1, 0.2, 0.3])) == 0.25
    assert permutation_p(np.array([0.1 + 0.2, 0.3, 0.3, 0.3])) == 1


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(*[st.integers(0, 3)] * 3), min_size=1, max_size=40))
def test_wins_by_sorting_match_the_matrix_of_pairs(table):
    first, second, blocks = np.array(table).T
    scores, cases = np.array([first, second]), np.array([second > 1, first > 0])
    for score, case, wins, pairs in zip(
        scores, cases, *count_wins(scores, cases, blocks), strict=True
    ):
        paired = np.outer(case, ~case) & np.equal.outer(blocks, blocks)
        won = paired * (1 + np.sign(np.subtract.outer(score, score))) / 2
        np.testing.assert_array_equal(wins, won.sum(0) + won.sum(1))
        np.testing.assert_array_equal(pairs, paired.sum(0) + paired.sum(1))
