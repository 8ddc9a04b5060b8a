import numpy as np
import pytest
from sklearn.calibration import calibration_curve as sklearn_calibration
from sklearn.metrics import confusion_matrix

from boldfold.evaluation import calibration_curve, classification_metrics, confusion, roc_curves

SITES = np.repeat(["a", "b", "c", "d"], [70, 50, 29, 1])


def test_the_area_under_each_curve_is_the_headline_auc(study):
    made = study(SITES)
    made.table["probability"] = made.table.probability.round(1)
    metrics = classification_metrics(made.table, made.people, holdout=False)
    auc = metrics.query("metric == 'auc' and scope == 'within_site'").set_index("model").value
    curves = roc_curves(made.table, made.people).set_index("model")
    for model, value in auc.items():
        points = curves.loc[model].to_numpy()
        assert np.trapezoid(points[:, 1], points[:, 0]) == pytest.approx(value, abs=2e-4)
        assert (np.diff(points, axis=0) >= 0).all()
        np.testing.assert_array_equal(points[[0, -1]], [[0, 0], [1, 1]])


def test_there_is_no_curve_where_no_site_has_both_groups(study):
    made = study(SITES, truth=1.0 * (SITES == "a"))
    assert roc_curves(made.table, made.people).empty


def test_confusion_counts_are_the_mean_over_repeats(study):
    table = study(SITES).table.query("model == 'combined'")
    expected = confusion_matrix(table.truth, table.probability > 0.5, labels=[1, 0]) / 3
    assert list(confusion(table).iloc[0, 1:]) == pytest.approx(expected.ravel())


def test_calibration_matches_scikit_learns_quantile_bins(study):
    table = study(SITES).table.query("model == 'combined' and repeat == 0")
    observed, mean = sklearn_calibration(
        table.truth, table.probability, n_bins=5, strategy="quantile"
    )
    curve = calibration_curve(table)
    np.testing.assert_allclose(curve[["observed", "probability"]].T, [observed, mean])
    assert ((curve.ci_low < curve.observed) & (curve.observed < curve.ci_high)).all()


def test_a_constant_model_has_one_calibration_bin(study):
    table = study(SITES, scheme="holdout").table.query("model == 'majority'")
    assert list(calibration_curve(table).n) == [len(table)]
