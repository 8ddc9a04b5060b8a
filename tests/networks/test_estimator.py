import subprocess
import sys
import tracemalloc
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import polar
from scipy.optimize import nnls
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

from boldfold.errors import InputError
from boldfold.formats.bundle import read_bundle, write_bundle
from boldfold.networks import TensorNetworks, brainsync, decompose, match, normalise, prepare
from boldfold.simulate.tensors import plant_networks

TRUTH = plant_networks(30, 150, 4)
RUNS = TRUTH.cohort([40, 90, 200] * 10)


@pytest.fixture(scope="module")
def model():
    return TensorNetworks(4).fit(RUNS[:24])


def synchronised(model, run):
    run = normalise(run.astype(float))
    return polar(model.template_ @ run.T)[0] @ run


def test_time_courses_are_those_planted_in_the_run(model):
    run = RUNS[26]
    planted = np.linalg.lstsq(TRUTH.spatial, run.T)[0]
    found = model.time_courses(run)[:, match(TRUTH.spatial, model.decomposition_.spatial).columns]
    assert np.abs(np.corrcoef(planted, found.T).diagonal(4)).min() > 0.95


def test_planted_maps_are_recovered_from_runs_of_unequal_length(model):
    assert model.decomposition_.converged
    assert match(TRUTH.spatial, model.decomposition_.spatial).congruence.min() > 0.95


def test_the_loadings_of_new_participants_follow_their_share_of_each_network(model):
    new = replace(TRUTH, seed=1)
    columns = match(TRUTH.spatial, model.decomposition_.spatial).columns
    found = model.transform(new.cohort(300))[:, columns]
    planted = TRUTH.loadings / np.linalg.norm(TRUTH.loadings, axis=1, keepdims=True)
    assert min(np.corrcoef(a, b)[0, 1] for a, b in zip(found.T, planted.T, strict=True)) > 0.85


def test_transform_agrees_with_plain_procrustes_and_nnls(model):
    fit = model.decomposition_
    design = np.einsum("tr,vr->tvr", fit.temporal, fit.spatial).reshape(-1, 4)
    expected = [nnls(design, synchronised(model, run).ravel())[0] for run in RUNS[24:]]
    assert_allclose(model.transform(RUNS[24:]), expected, rtol=1e-4)


def test_explained_variance_is_a_share_of_the_whole_series(model):
    fit = model.decomposition_
    models = np.einsum("r,pr,tr,vr->ptv", fit.weights, fit.loadings, fit.temporal, fit.spatial)
    tensor = np.array([synchronised(model, run) for run in RUNS[:24]])
    expected = (np.square(tensor).sum() - np.square(tensor - models).sum()) / (24 * 150)
    assert fit.explained_variance == pytest.approx(expected, abs=1e-4)


def test_fit_transform_is_fit_then_transform(model):
    assert_allclose(TensorNetworks(4).fit_transform(RUNS[:24]), model.transform(RUNS[:24]), 1e-5)


def test_a_participant_gets_the_same_loadings_alone_and_in_a_batch(model):
    assert np.array_equal(model.transform(RUNS[27:28]), model.transform(RUNS)[27:28])


def test_loadings_ignore_the_scale_order_and_repetition_of_frames(model):
    changed = [1000 * np.vstack([run[::-1], run]) + 50 for run in RUNS]
    assert_allclose(model.transform(changed), model.transform(RUNS), rtol=1e-4)


def test_prepared_runs_give_the_same_model_as_raw_ones(model):
    prepared = [prepare([run]) for run in RUNS]
    loadings = TensorNetworks(4).fit(prepared[:24]).transform(prepared)
    assert_allclose(loadings, model.transform(RUNS), rtol=1e-3)


@pytest.mark.parametrize("run_rank", [3, 30, 64, 100])
def test_a_tiny_perturbation_of_a_rank_deficient_run_changes_little(model, run_rank):
    generator = np.random.default_rng(0)
    run = generator.standard_normal((120, run_rank)) @ RUNS[2][:run_rank]
    perturbed = run + 1e-7 * run.std() * generator.standard_normal(run.shape)
    assert_allclose(*model.transform([perturbed, run]), atol=1e-4)


def test_locations_without_data_are_zero_in_every_map():
    runs = [run.copy() for run in RUNS]
    for index, run in enumerate(runs):
        run[:, [0, index + 1]] = np.nan
    spatial = TensorNetworks(6).fit(runs).decomposition_.spatial
    assert not spatial[0].any()
    assert match(TRUTH.spatial, spatial).congruence.min() > 0.9


def test_surplus_networks_do_not_set_training_participants_apart():
    truth = plant_networks(32, 2000, 3, noise=2)
    model = TensorNetworks(8)
    training = model.fit_transform(truth.cohort(60))
    new = model.transform(replace(truth, seed=1).cohort(60))
    assert (np.abs((training - new).mean(axis=0)) < 1.5 * training.std(axis=0)).all()


def test_the_paper_s_protocol_is_truncation_then_brainsync_then_nascar():
    runs = RUNS[:8]
    model = TensorNetworks(2, synchronise="first", solver="nascar").fit(runs)
    tensor = np.array([brainsync(runs[0], run[:40]) for run in runs])
    expected = decompose(tensor, 2, solver="nascar")
    assert_allclose(model.decomposition_.spatial, expected.spatial, atol=5e-3)
    assert_allclose(model.transform(runs), expected.loadings * expected.weights, rtol=0.02)


@pytest.mark.parametrize("synchronise", ["group", "first"])
def test_a_saved_model_gives_the_same_loadings(synchronise, tmp_path):
    model = TensorNetworks(3, synchronise=synchronise).fit(RUNS[:9])
    write_bundle(tmp_path / "model", model.export())
    restored = TensorNetworks.restore(read_bundle(tmp_path / "model"))
    assert_allclose(restored.transform(RUNS[9:12]), model.transform(RUNS[9:12]), rtol=1e-12)


def test_a_saved_model_transforms_without_pytorch(model, tmp_path):
    write_bundle(tmp_path / "model", model.export())
    script = (
        "import sys, pathlib, numpy; from boldfold.networks import TensorNetworks;"
        "from boldfold.formats.bundle import read_bundle;"
        "model = TensorNetworks.restore(read_bundle(pathlib.Path(sys.argv[1])));"
        "model.transform([numpy.eye(150)]); assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "model"], check=True)


def test_runs_are_read_one_at_a_time():
    runs = plant_networks(60, 1000, 2).cohort(150)

    class Cohort(Sequence):
        def __len__(self):
            return len(runs)

        def __getitem__(self, index):
            return runs[index].copy()

    TensorNetworks(2).fit(RUNS[:4])  # so that imports are not traced
    tracemalloc.start()
    TensorNetworks(2).fit(Cohort())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 15 * runs[0].nbytes


def test_it_cross_validates_in_a_pipeline():
    labels = np.arange(30) % 2
    truth = replace(TRUTH, loadings=TRUTH.loadings * (1 + 2 * np.outer(labels, [0, 1, 0, 0])))
    pipeline = make_pipeline(TensorNetworks(4), StandardScaler(), LogisticRegression())
    assert cross_val_score(pipeline, np.array(truth.cohort(60)), labels, cv=3).mean() > 0.8


@pytest.mark.parametrize(
    "check",
    [
        "check_estimator_cloneable",
        "check_estimator_repr",
        "check_estimator_tags_renamed",
        "check_valid_tag_types",
        "check_mixin_order",
        "check_no_attributes_set_in_init",
        "check_do_not_raise_errors_in_init_or_set_params",
        "check_parameters_default_constructible",
        "check_get_params_invariance",
        "check_set_params",
        "check_transformers_unfitted",
    ],
)
def test_scikit_learn_checks_of_the_interface_pass(check):
    getattr(estimator_checks, check)("TensorNetworks", TensorNetworks(2))


@pytest.mark.parametrize(
    "check",
    [
        "check_estimators_fit_returns_self",
        "check_estimators_overwrite_params",
        "check_estimators_pickle",
        "check_estimators_dtypes",
        "check_dont_overwrite_parameters",
        "check_dict_unchanged",
        "check_fit_check_is_fitted",
        "check_fit_idempotent",
        "check_fit_score_takes_y",
        "check_methods_sample_order_invariance",
        "check_pipeline_consistency",
        "check_readonly_memmap_input",
    ],
)
def test_scikit_learn_checks_pass_when_given_series(check, monkeypatch):
    # The checks draw tables, and pass each through this function to suit the estimator.
    def as_series(estimator, table, **options):
        return np.array(plant_networks(len(table), 12, 2).cohort(20)) * 100

    monkeypatch.setattr(estimator_checks, "_enforce_estimator_tags_X", as_series)
    getattr(estimator_checks, check)("TensorNetworks", TensorNetworks(2))


def test_features_are_named(model):
    assert model.get_feature_names_out().tolist() == [f"tensornetworks{i}" for i in range(4)]


def test_an_unfitted_model_cannot_be_exported():
    with pytest.raises(NotFittedError):
        TensorNetworks().export()


@pytest.mark.parametrize(
    ("options", "runs", "message"),
    [
        ({"rank": 4}, [*RUNS[:3], RUNS[3].T], r"Series 3 has shape \(150, 40\)"),
        ({"rank": 4}, [*RUNS[:3], np.full((9, 150), np.nan)], "Series 3 is constant or missing"),
        ({"rank": 4}, RUNS[:1], "at least 2 participants"),
        ({"rank": 4}, RUNS[0], "n_frames, n_locations"),
        ({"rank": 20}, [run[:, :12] for run in RUNS], "only 12 independent"),
        ({"rank": 5}, [RUNS[0][:5]] * 6, "only 4 independent"),
        ({"synchronise": "mean"}, RUNS, "'group' or 'first'"),
    ],
)
def test_bad_input_is_refused(options, runs, message):
    with pytest.raises(InputError, match=message):
        TensorNetworks(**options).fit(runs)
