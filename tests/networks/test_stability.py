from itertools import permutations

import numpy as np
import pytest
from numpy.testing import assert_allclose

from boldfold.errors import InputError
from boldfold.networks import (
    STABLE,
    TensorNetworks,
    match,
    network_stability,
    rank_point,
    split_halves,
)
from boldfold.simulate.tensors import plant_networks


def maps(seed, rank=5):
    return np.random.default_rng(seed).standard_normal((2000, rank))


def test_match_finds_the_best_of_all_pairings():
    first, second = (each / np.linalg.norm(each, axis=0) for each in (maps(0), maps(1)))
    congruence = np.abs(first.T @ second)
    best = max(permutations(range(5)), key=lambda order: congruence[range(5), order].sum())
    matching = match(3 * first, second)
    assert tuple(matching.columns) == best
    assert_allclose(matching.congruence, congruence[range(5), best])


def test_match_refuses_too_few_partners():
    with pytest.raises(InputError, match="lower rank first"):
        match(maps(0), maps(1, rank=4))


def test_halves_keep_families_whole_and_sites_balanced():
    families = np.array([f"f{index // 2}" for index in range(60)], dtype=object)
    sites = np.repeat(["a", "b", "c"], [12, 20, 28])
    for first, second in split_halves(families, sites=sites):
        assert sorted([*first, *second]) == list(range(60))
        assert not set(families[first]) & set(families[second])
        assert sorted(sites[first]) == sorted(sites[second])


def test_splits_differ_from_each_other_and_follow_the_seed():
    splits = np.array(split_halves(np.arange(40), seed=1))
    assert np.array_equal(splits, split_halves(np.arange(40), seed=1))
    assert len(np.unique(splits, axis=0)) == 3


def test_too_few_families_are_refused():
    with pytest.raises(InputError, match="at least 4 families"):
        split_halves(np.arange(9) // 3)


@pytest.mark.parametrize("shared", [0, 5])
def test_stability_is_the_correlation_of_what_is_special_to_each_map(shared):
    repeated = np.array([0.95, 0.2, 0.9, 0.5, 0.7])
    common = shared * (1 + maps(9, rank=1))
    whole = maps(0) + common
    first, second = (
        repeated**0.5 * maps(0) + (1 - repeated) ** 0.5 * maps(seed) + common for seed in (1, 2)
    )
    assert_allclose(network_stability(whole, [(first, -second[:, ::-1])]), repeated, atol=0.05)


def test_a_half_that_copies_the_whole_model_proves_nothing():
    assert network_stability(maps(0), [(maps(0), maps(1))]).max() < 0.1


def test_one_network_has_a_stability():
    assert_allclose(network_stability(maps(0, 1), [(maps(0, 1), maps(0, 1))]), [1])


def test_planted_networks_are_stable_and_surplus_ones_are_not():
    runs = np.array(plant_networks(60, 200, 3).cohort(80))

    def fit(rows):
        return TensorNetworks(6).fit(runs[rows]).decomposition_.spatial

    halves = [(fit(first), fit(second)) for first, second in split_halves(np.arange(60))]
    is_stable = network_stability(fit(np.arange(60)), halves) >= STABLE
    assert is_stable.tolist() == [True] * 3 + [False] * 3
    point = rank_point(halves, [0.4, 0.6])
    assert (point.rank, point.n_stable, point.explained_variance) == (6, 3, 0.5)
