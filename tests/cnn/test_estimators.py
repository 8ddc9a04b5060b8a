"""What the estimators learn from planted effects, and how they behave as estimators."""

import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks
from sklearn.utils.validation import validate_data

from boldfold.cnn import CNNClassifier, CNNRegressor
from boldfold.errors import InputError
from boldfold.formats.bundle import read_bundle, write_bundle
from boldfold.simulate import simulate_maps, simulate_people
from boldfold.spaces import MNI_6MM

GRID = (13, 10, 9)
RAISED, LOWERED = (3, 4, 4), (9, 6, 3)
N_TRAIN = 90


def cohort(effect, *, n=290, seed=0):
    """Two branches of smooth noise: cases are higher at one spot and lower at another."""
    random = np.random.default_rng(seed)
    labels = np.arange(n) % 2
    maps = gaussian_filter(random.standard_normal((2, n, 1, *GRID)), 0.8, axes=(3, 4, 5))
    maps /= maps.std(axis=1, keepdims=True)
    for branch, centre, sign in zip(maps, [RAISED, LOWERED], [1, -1], strict=True):
        squares = np.square(np.moveaxis(np.indices(GRID), 0, -1) - centre).sum(axis=-1)
        branch[labels == 1] += sign * effect * np.exp(-squares / 4)
    return tuple((5 + maps).astype(np.float32)), labels


def take(maps, rows):
    return tuple(branch[rows] for branch in maps)


def held_out_auc(maps, labels):
    network = CNNClassifier().fit(take(maps, slice(N_TRAIN)), labels[:N_TRAIN])
    scores = network.decision_function(take(maps, slice(N_TRAIN, None)))
    return roc_auc_score(labels[N_TRAIN:], scores)


@pytest.fixture(scope="module")
def planted():
    maps, labels = cohort(1.6)
    network = CNNClassifier(device="cpu").fit(take(maps, slice(N_TRAIN)), labels[:N_TRAIN])
    return network, take(maps, slice(N_TRAIN, None)), labels[N_TRAIN:]


def test_two_branches_beat_either_alone():
    maps, labels = cohort(1.6, n=500)
    alone = [held_out_auc((branch,), labels) for branch in maps]
    assert held_out_auc(maps, labels) > max(alone) + 0.02
    assert min(alone) > 0.7


def test_without_an_effect_held_out_and_inner_scores_are_at_chance():
    maps, labels = cohort(0)
    assert held_out_auc(maps, labels) == pytest.approx(0.5, abs=0.1)
    network = CNNClassifier().fit(maps, labels)
    assert roc_auc_score(labels, network.raw_scores(maps)) > 0.8
    assert roc_auc_score(labels, network.inner_scores_) == pytest.approx(0.5, abs=0.1)
    assert network.calibration_[0] > 0


def test_relatives_stay_in_one_inner_fold():
    maps, labels = cohort(0, n=60)
    twins = np.repeat(np.arange(60), 2)
    maps, labels = take(maps, twins), labels[twins]
    apart, together = (CNNClassifier().fit(maps, labels, groups) for groups in (None, twins))
    assert roc_auc_score(labels, apart.inner_scores_) > 0.8
    assert roc_auc_score(labels, together.inner_scores_) < 0.65


def test_probabilities_are_calibrated_on_new_people(planted):
    network, maps, labels = planted
    probability = network.predict_proba(maps)[:, 1]
    for half in (probability > 0.5, probability <= 0.5):
        assert probability[half].mean() == pytest.approx(labels[half].mean(), abs=0.1)


def test_inner_scores_lie_where_new_peoples_do_when_cases_are_rare():
    maps = np.random.default_rng(0).standard_normal((360, 1, 16, 16, 16), dtype=np.float32)
    network = CNNClassifier().fit(maps[:60], np.arange(60) % 6 == 0)
    new = network.raw_scores(maps[60:])
    assert network.inner_scores_.mean() == pytest.approx(new.mean(), abs=new.std())


def test_a_dominant_pattern_does_not_hide_the_effect():
    maps, labels = cohort(1.6)
    levels = 4 * np.random.default_rng(1).standard_normal((len(labels), 1, 1, 1, 1))
    shifted = tuple(branch + levels for branch in maps)
    assert held_out_auc(shifted, labels) > held_out_auc(maps, labels) - 0.05


def test_the_regressor_predicts_in_the_targets_units():
    maps, labels = cohort(2.5)
    age = 1000 + 50 * labels + np.random.default_rng(0).normal(0, 5, len(labels))
    network = CNNRegressor().fit(take(maps, slice(N_TRAIN)), age[:N_TRAIN])
    assert network.score(take(maps, slice(N_TRAIN, None)), age[N_TRAIN:]) > 0.5


def peaks(network, maps):
    raised, lowered = (branch.mean(axis=0)[0] for branch in network.attribution(maps))
    places = [np.unravel_index(np.abs(each).argmax(), GRID) for each in (raised, lowered)]
    distances = np.linalg.norm(np.subtract(places, [RAISED, LOWERED]), axis=1)
    return distances, np.array([raised[places[0]], lowered[places[1]]])


def test_attribution_peaks_on_the_planted_spots_with_their_signs(planted):
    distances, values = peaks(*planted[:2])
    assert distances.max() < 2  # each spot's mirror image is 6 voxels away
    assert np.sign(values).tolist() == [1, -1]


def test_attribution_misses_the_spots_when_labels_are_shuffled():
    maps, labels = cohort(1.6)
    shuffled = np.random.default_rng(0).permutation(labels[:N_TRAIN])
    network = CNNClassifier().fit(take(maps, slice(N_TRAIN)), shuffled)
    assert peaks(network, take(maps, slice(N_TRAIN, None)))[0].min() > 2


@pytest.mark.slow
def test_attribution_peaks_at_the_simulated_spots_in_mni_space():
    people = simulate_people(120, n_sites=1, seed=3)
    maps = simulate_maps(people, grid=MNI_6MM)
    branches = maps[:, :1], maps[:, 1:]
    network = CNNClassifier().fit(take(branches, slice(N_TRAIN)), people.labels[:N_TRAIN])
    found = network.attribution(take(branches, slice(N_TRAIN, None)))
    for spot, branch in zip(people.design.spots, found, strict=True):
        mean = branch.mean(axis=0).ravel()
        peak = np.abs(mean).argmax()
        assert np.linalg.norm(MNI_6MM.coordinates_mm()[peak] - spot.centre_mm) < 12
        assert mean[peak] * spot.size > 0


def test_attribution_matches_a_finite_difference():
    maps, labels = cohort(1.6, n=40)
    maps = maps[0] * np.linspace(1, 9, GRID[2]) + labels[::-1].cumsum().reshape(-1, 1, 1, 1, 1)
    network = CNNClassifier().fit(maps, labels)
    assert len(network.scalers_[0].patterns)
    direction = np.random.default_rng(0).standard_normal(maps.shape)
    step = 1e-3 * direction * maps.std(axis=0)
    change = network.decision_function(maps + step) - network.decision_function(maps - step)
    found = (network.attribution(maps) * direction).sum(axis=(1, 2, 3, 4))
    np.testing.assert_allclose(found, change / 2e-3, atol=0.01 * found.std())


def test_a_prediction_does_not_depend_on_the_rest_of_the_batch(planted):
    network, maps, _ = planted
    alone = network.raw_scores(take(maps, [77]))
    assert alone[0] == network.raw_scores(maps)[77]


def test_the_seed_alone_decides_the_result_and_the_global_generator_is_untouched():
    maps, labels = cohort(1, n=20)
    state = torch.get_rng_state()
    one, same, other = (
        CNNClassifier(seed=seed, device="cpu").fit(maps, labels).raw_scores(maps)
        for seed in (4, 4, 5)
    )
    np.testing.assert_array_equal(one, same)
    assert not np.allclose(one, other)
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(
    ("network", "y"),
    [
        (CNNClassifier(n_epochs=2), ["no", "yes"] * 4),
        (CNNClassifier(n_epochs=1, recipe="zou2017"), [0, 1] * 4),
        (CNNRegressor(n_epochs=2), range(8)),
    ],
)
def test_a_saved_network_predicts_as_before(tmp_path, network, y):
    maps = np.random.default_rng(0).random((8, 1, 18, 18, 18))
    network = clone(network).fit(maps, list(y))
    write_bundle(tmp_path / "model", network.export())
    restored = type(network).restore(read_bundle(tmp_path / "model"))
    np.testing.assert_array_equal(restored.raw_scores(maps), network.raw_scores(maps))
    np.testing.assert_array_equal(restored.predict(maps), network.predict(maps))


def test_history_has_each_networks_losses_by_epoch(planted):
    history = planted[0].history_
    for name in ("training_loss", "held_out_loss"):
        assert history[name].shape == (3, 8)
        assert (history[name][:, -1] < history[name][:, 0]).all()


@pytest.mark.parametrize("shape", [(1, 1, 1, 1), (9, 3, 1, 2), (2, 4, 4, 4)])
def test_any_grid_and_constant_maps_give_finite_output(shape):
    maps = np.random.default_rng(0).random((30, *shape))
    maps[:, 0] = 0.1
    network = CNNClassifier(n_epochs=2).fit(maps, [0, 1] * 15)
    assert np.isfinite(network.predict_proba(maps)).all()
    assert network.attribution(maps).shape == maps.shape
    assert np.abs(network.attribution(maps)[:, 0]).max() == 0


def test_scikit_learn_cross_validates_an_array_of_maps():
    maps, labels = cohort(3, n=60)
    assert cross_val_score(CNNClassifier(), np.hstack(maps), labels, cv=2).mean() > 0.8


@pytest.mark.parametrize(
    ("settings", "maps", "y", "message"),
    [
        ({}, np.ones((4, 2, 2, 2)), [0, 1] * 2, "n_maps"),
        ({}, np.full((4, 1, 2, 2, 2), np.nan), [0, 1] * 2, "NaN"),
        ({}, np.ones((4, 1, 2, 2, 2)), [0, 1, 2, 1], "3 class"),
        ({}, np.ones((2, 1, 2, 2, 2)), [0, 1], "3 or more participants"),
        ({}, (np.ones((4, 1, 2, 2, 2)), np.ones((5, 1, 2, 2, 2))), [0, 1] * 2, "inconsistent"),
        ({"recipe": "zou"}, np.ones((4, 1, 2, 2, 2)), [0, 1] * 2, "default or zou2017"),
        ({"n_epochs": 0}, np.ones((4, 1, 2, 2, 2)), [0, 1] * 2, "1 or more"),
    ],
)
def test_bad_input_is_refused(settings, maps, y, message):
    with pytest.raises(ValueError, match=message):
        CNNClassifier(**settings).fit(maps, y)


def test_maps_on_another_grid_are_refused(planted):
    network, maps, _ = planted
    with pytest.raises(InputError, match="same grid"):
        network.predict((maps[0][..., 1:], maps[1]))


class OnTables:
    """Reads each column of a table as a map of one voxel, since the checks supply only tables."""

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = True
        return tags

    def fit(self, X, y):
        return super().fit(validate_data(self, X)[..., None, None, None], y)

    def raw_scores(self, X):
        return super().raw_scores(validate_data(self, X, reset=False)[..., None, None, None])


class TableClassifier(OnTables, CNNClassifier):
    pass


class TableRegressor(OnTables, CNNRegressor):
    pass


@pytest.mark.slow
@parametrize_with_checks([TableClassifier(), TableRegressor()])
def test_the_scikit_learn_checks_pass(estimator, check):
    check(estimator)
