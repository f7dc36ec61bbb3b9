"""sounder.Classifier among scikit-learn's tools."""
import pickle

import numpy as np
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_classifiers_train, parametrize_with_checks

import sounder
from tables import weights

QUICK = {"batch_size": 32, "lr": 0.01}


@pytest.mark.filterwarnings("ignore::sounder.SounderWarning")
@parametrize_with_checks([sounder.Classifier()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_with_more_steps_it_has_the_accuracy_that_scikit_learn_asks():
    class Trained(sounder.Classifier):
        def __sklearn_tags__(self):
            tags = super().__sklearn_tags__()
            tags.classifier_tags.poor_score = False
            return tags

    check_classifiers_train("Classifier", Trained(epochs=5, **QUICK))


def test_it_is_the_model_of_train_with_any_two_labels(frame, model):
    X, y = frame.drop(columns="click"), np.array(["no", "yes"])[frame.click]
    fitted = sounder.Classifier(**QUICK).fit(pl.from_pandas(X), y)
    assert weights(fitted.model_) == weights(model) and list(fitted.classes_) == ["no", "yes"]
    copy = pickle.loads(pickle.dumps(fitted))
    for same in [X[X.columns[::-1]], X.to_numpy(), X.to_numpy().tolist(), X.to_dict("list")]:
        assert (copy.predict_proba(same)[:, 1] == model.predict(X)).all()
    assert copy.score(X, y) > 0.75 and list(copy.feature_names_in_) == list(X)


def test_sample_weight_is_a_weight_column(frame):
    X = frame.drop(columns="click").rename(columns={"item": "label", "shop": "sample_weight"})
    heavy = 1.0 + 3 * frame.click
    fitted = sounder.Classifier().fit(X, frame.click, sample_weight=heavy)
    expected = sounder.train(X.assign(y=frame.click, w=heavy), label="y", weight="w")
    assert weights(fitted.model_) == weights(expected)


@pytest.mark.filterwarnings("ignore:every value of")  # after no step
def test_it_works_in_a_pipeline_a_cross_validation_and_a_search(frame):
    X, y = frame.drop(columns="click"), frame.click
    imputer = SimpleImputer(strategy="constant", fill_value=0)
    pipeline = make_pipeline(imputer, sounder.Classifier(**QUICK, epochs=3))
    assert min(cross_val_score(pipeline, X[["price", "shop"]], y, cv=2, scoring="roc_auc")) > 0.6
    grid = {"steps": [0, None], "hidden": [[8]]}
    search = GridSearchCV(sounder.Classifier(**QUICK), grid, cv=2, scoring="roc_auc").fit(X, y)
    assert search.best_params_ == {"steps": None, "hidden": [8]} and search.best_score_ > 0.8


def test_a_model_file_names_the_label(frame, tmp_path):
    (tmp_path / "model.yaml").write_text(
        "features:\n  item: {dim: 4}\nlayers:\n  out: {type: linear, input: item, units: 1}\n"
        "heads:\n  won: {type: binary, input: out, label: won}\n")
    classifier = sounder.Classifier(model=tmp_path / "model.yaml", label="won", **QUICK)
    assert classifier.fit(frame[["item"]], frame.click).score(frame[["item"]], frame.click) > 0.7


def test_parameters_are_the_options():
    classifier = clone(sounder.Classifier(dim=4).set_params(mode="async"))
    assert repr(classifier) == "Classifier(dim=4, mode='async')"
    with pytest.raises(TypeError, match="nearest: 'dim'"):
        sounder.Classifier(dims=4)
