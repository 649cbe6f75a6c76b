import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, load_wine
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

from securelearn_guard.config.settings import Fort
from securelearn_guard.repair.fort import fit_boundary, fit_forest

MODELS = ["rf", "dt", "gnb", "mlp"]


def fort_rows(numbers, labels, fort):
    """The positions of the rows that are copied, and the moved copies."""
    hashes = np.random.default_rng(0).integers(2**64, size=len(labels), dtype=np.uint64)
    boundary = fit_boundary(numbers, labels, fort)
    return boundary.rows(numbers, labels, hashes) if boundary else (np.arange(0), numbers[:0])


def overlapping(rows=1000):
    """Column 0 tells two classes apart at 100, and the others are noise."""
    rng = np.random.default_rng(0)
    labels = np.arange(rows) % 2
    numbers = rng.normal(size=(rows, 4))
    numbers[:, 0] = 100 + 50 * (numbers[:, 0] + 3 * labels - 1.5)
    return numbers, labels


@pytest.mark.parametrize("model", MODELS)
def test_only_important_columns_move_and_by_c_deviations_away_from_the_mean(model):
    numbers, labels = overlapping()
    sources, moved = fort_rows(numbers, labels, Fort(model=model, c=0.02))

    column = numbers[:, 0]
    steps = (moved - numbers[sources])[:, 0] / column.std()
    clear = np.abs(column[sources] - column.mean()) > 1
    assert steps[clear] == pytest.approx(0.02 * np.sign(column[sources] - column.mean())[clear], rel=0.11)
    assert (moved[:, 1:] == numbers[sources, 1:]).all()


@pytest.mark.parametrize("model", MODELS)
def test_each_class_gives_its_share_of_rows_from_near_the_boundary(model):
    numbers, labels = overlapping()
    sources, _ = fort_rows(numbers, labels, Fort(model=model, share=0.08))

    distances = np.abs(numbers[:, 0] - 100)
    assert np.bincount(labels[sources]).tolist() == [40, 40]
    assert distances[sources].mean() < 0.5 * distances.mean()


def test_b_decides_the_sign_where_it_outweighs_the_feature():
    numbers, labels = overlapping()
    sources, moved = fort_rows(numbers, labels, Fort(b=-100))
    assert (moved[:, 0] < numbers[sources, 0]).all()


def test_a_false_label_is_not_copied():
    numbers, labels = overlapping()
    false = np.argsort(numbers[:, 0])[-200::10]
    labels[false] = 0
    sources, _ = fort_rows(numbers, labels, Fort())
    assert len(sources)
    assert not np.isin(false, sources).any()


def test_pixels_move_by_one_step_and_stay_in_range():
    pixels, labels = load_digits(return_X_y=True)
    pixels = pixels.astype(np.uint8)
    sources, moved = fort_rows(pixels, labels, Fort())
    assert moved.dtype == np.uint8
    assert moved.max() == 16
    assert (np.abs(moved.astype(int) - pixels[sources]).max(axis=1) == 1).all()


def test_a_long_tail_does_not_make_the_step_large():
    numbers, labels = overlapping()
    numbers[:5, 0] = 1e9
    sources, moved = fort_rows(numbers, labels, Fort())
    assert 0 < np.abs(moved - numbers[sources])[sources >= 5].max() < 5


def test_copies_of_a_common_value_do_not_share_a_new_one():
    numbers, labels = overlapping()
    numbers[:, 0] = numbers[:, 0].round(-1) + 0.5
    _, moved = fort_rows(numbers, labels, Fort())
    assert np.unique(moved[:, 0], return_counts=True)[1].max() < 5


def test_moved_decimals_stay_short():
    _, moved = fort_rows(*load_iris(return_X_y=True), Fort())
    assert max(len(str(value)) for value in moved.ravel().tolist()) <= len("5.10826")


@pytest.mark.parametrize(
    ("numbers", "labels"),
    [
        (np.arange(300).reshape(-1, 1) % 5, np.arange(300) % 5),
        (np.arange(300.0).reshape(-1, 1), np.zeros(300, int)),
        (np.full((300, 2), np.nan), np.arange(300) % 2),
        (np.empty((300, 0)), np.arange(300) % 2),
    ],
    ids=["codes", "one class", "missing", "no column"],
)
def test_there_are_no_rows_if_nothing_can_move(numbers, labels):
    sources, moved = fort_rows(numbers, labels, Fort())
    assert len(sources) == len(moved) == 0


def test_hundreds_of_classes_all_get_rows():
    labels = np.arange(4000) % 100
    numbers = np.random.default_rng(0).normal(size=(4000, 2)) + 10 * np.column_stack(np.divmod(labels, 10))
    sources, _ = fort_rows(numbers, labels, Fort())
    assert len(np.unique(labels[sources])) >= 95


@pytest.mark.filterwarnings("error")
@settings(max_examples=40, deadline=None, derandomize=True, phases=[Phase.generate])
@given(
    st.sampled_from(["f8", "f4", "i8", "i1", "u1"]).flatmap(
        lambda dtype: arrays(dtype, (40, 3), fill=st.nothing())
    )
)
def test_copies_differ_from_their_sources_and_hold_only_valid_values(numbers):
    before = numbers.copy()
    sources, moved = fort_rows(numbers, np.arange(40) % 2, Fort(share=0.5, c=0.3))

    finite = np.isfinite(numbers)
    np.testing.assert_array_equal(numbers, before)
    np.testing.assert_array_equal(moved[~finite[sources]], numbers[sources][~finite[sources]])
    assert moved.dtype == numbers.dtype
    assert ((moved != numbers[sources]) & finite[sources]).any(axis=1).all()
    for column in range(3):
        known, new = numbers[finite[:, column], column], moved[finite[sources, column], column]
        assert all(known.min() <= value <= known.max() for value in new)


@pytest.mark.parametrize("load", [load_wine, load_breast_cancer, load_digits])
def test_the_forest_ranks_columns_and_rows_as_scikit_learns_does(load):
    points, labels = load(return_X_y=True)
    found = fit_forest(points[::2], labels[::2], trees=16)
    expected = RandomForestClassifier(random_state=0).fit(points[::2], labels[::2])

    weights, third = expected.feature_importances_, points.shape[1] // 3
    assert weights[np.argsort(found.importances)[-third:]].sum() > 0.85 * np.sort(weights)[-third:].sum()
    rows = np.arange(len(labels[1::2]))
    proba = [model.predict_proba(points[1::2])[rows, labels[1::2]] for model in (found, expected)]
    assert np.corrcoef(*proba)[0, 1] > 0.75


def test_one_tree_has_scikit_learns_gini_importances():
    points = np.random.default_rng(0).integers(8, size=(2000, 5)).astype(float)
    labels = (points[:, 0] > 2) * (1 + (points[:, 3] > 4)) * (points[:, 1] > 0)
    found = fit_forest(points, labels, trees=1).importances
    expected = DecisionTreeClassifier(random_state=0).fit(points, labels).feature_importances_
    assert found / found.sum() == pytest.approx(expected, abs=1e-6)
