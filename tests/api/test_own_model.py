import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import LinearSVC

from securelearn_guard import GuardError, check, sanitize
from tests.rules.cases import BREACHES, TRUSTED, failed_rules

RNG = np.random.default_rng(0)
X = RNG.random((900, 3))
TRUE = np.where(np.sin(300 * X[:, 0]) > 0, 10, 2)  # a rule that only the user's model knows
FALSE = np.arange(600, 900, 4)
Y = np.where(np.isin(np.arange(900), FALSE), 12 - TRUE, TRUE)


def knowing(classifier):
    return make_pipeline(
        FunctionTransformer(lambda rows: np.sign(np.sin(300 * np.asarray(rows)))), classifier
    )


def found(report):
    return set(report.flagged.row)


def test_the_built_in_learners_alone_see_nothing():
    assert len(found(check(X, Y)) & set(FALSE)) < 10


@pytest.mark.parametrize("classifier", [LogisticRegression(), LinearSVC()])
@pytest.mark.parametrize("reference", [None, (X[:600], TRUE[:600])], ids=["audit", "review"])
def test_a_model(classifier, reference):
    report = check(X, Y, reference=reference, model=knowing(classifier))
    assert (report.passed, found(report)) == (False, set(FALSE))
    assert check(X, TRUE, reference=reference, model=knowing(classifier)).passed
    assert not hasattr(classifier, "coef_")


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_model_never_gets_the_label_of_a_frame(kind):
    frame = kind({"a": X[:, 0], "label": Y, "b": X[:, 1]})
    assert found(check(frame, model=knowing(LogisticRegression()))) == set(FALSE)


@pytest.mark.parametrize("y", [Y, Y.astype(str)], ids=["numbers", "strings"])
def test_probabilities_have_scikit_learns_order(y):
    proba = cross_val_predict(knowing(LogisticRegression()), X, y, method="predict_proba")
    assert found(check(X, y, pred_probs=proba)) == set(FALSE)
    named = pd.DataFrame(proba, columns=np.unique(y)).iloc[:, ::-1]
    assert found(sanitize(X, y, pred_probs=named).report) == set(FALSE)


def test_a_header_of_strings_names_classes_that_are_numbers():
    proba = cross_val_predict(knowing(LogisticRegression()), X, Y, method="predict_proba")
    assert found(check(X, Y, pred_probs=pd.DataFrame(proba[:, ::-1], columns=["10", "2"]))) == set(FALSE)


def test_probabilities_that_memorized_false_labels_do_not_pass_them():
    features, true = load_breast_cancer(return_X_y=True)
    noisy = np.where(np.arange(len(true)) % 6, true, 1 - true)
    forest = RandomForestClassifier(30, random_state=0)
    with pytest.raises(GuardError, match="in-sample"):
        check(features, noisy, pred_probs=forest.fit(features, noisy).predict_proba(features))
    for labels, passes in ((noisy, False), (true, True)):
        proba = cross_val_predict(forest, features, labels, method="predict_proba")
        assert check(features, labels, pred_probs=proba).passed == passes


def test_a_backdoor_is_found_though_the_probabilities_learnt_it():
    rows = BREACHES["trigger"]
    proba = 0.1 + 0.8 * pd.get_dummies(rows.label).to_numpy()
    report = check(rows, reference=TRUSTED, pred_probs=proba / proba.sum(1, keepdims=True))
    assert "trigger" in failed_rules(report)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pred_probs": np.full((900, 3), 1 / 3)}, "900 rows of 2 classes"),
        ({"pred_probs": np.full((900, 2), 2.0)}, "sum to 1"),
        ({"pred_probs": np.full((900, 2), np.nan)}, "sum to 1"),
        ({"pred_probs": [["a", "b"]]}, "must be numbers"),
        ({"model": LinearRegression()}, "not LinearRegression"),
        ({"model": LogisticRegression}, "scikit-learn classifier"),
        ({"model": LogisticRegression(), "pred_probs": X}, "not both"),
        ({"model": LogisticRegression(), "method": "paper"}, "calibrated"),
        ({"model": LogisticRegression(), "reference": "old.csv"}, "in memory"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(GuardError, match=message):
        check(X, Y, **options)
