import numpy as np
import pyarrow as pa
import pytest

from securelearn_guard.diff.change import Rows
from securelearn_guard.explain.contrast import contrast, extremes
from securelearn_guard.formats.table import DictColumn, Features
from securelearn_guard.report.wording import evidence_lines
from securelearn_guard.result import Finding

CLASSES = ("repaid", "defaulted")
LABELS = np.arange(200) % 2
NOISE = np.random.default_rng(0).normal(size=200)


def words(cells):
    values, codes = np.unique(cells, return_inverse=True)
    return DictColumn(codes, pa.array(values))


def table(categories=None, texts=None, image_shape=None, **numbers):
    numbers = {"noise": NOISE, **numbers}
    cells = np.column_stack(list(numbers.values()))
    features = Features(cells, tuple(numbers), categories or {}, texts or {}, image_shape)
    return Rows(features, LABELS, np.arange(200, dtype=np.uint64))


def evidence(known, rows=20):
    found = contrast(known.take(np.flatnonzero(LABELS)[:rows]), known, CLASSES, 0, 1)
    return tuple(evidence_lines(Finding("label-flip", "", found, ())))


def test_numbers_are_given_in_their_own_units():
    known = table(income=np.where(LABELS, 18500, 1250000))
    assert evidence(known) == (
        'income: median 18500 in these rows, 1250000 in "repaid", 18500 in "defaulted"',
    )


def test_a_column_of_mostly_zeros_is_compared_by_its_mean():
    known = table(fees=np.where(LABELS & (np.arange(200) % 10 < 4), 50, 0))
    assert evidence(known) == ('fees: mean 20 in these rows, 0 in "repaid", 20 in "defaulted"',)


def test_categories_and_words_are_given_as_shares():
    known = table(
        {"job": words(np.where(LABELS, "none", "clerk"))},
        {"note": words(np.where(LABELS, "Paid LATE!", "paid"))},
    )
    assert evidence(known) == (
        'job: "none" 100% in these rows, 0% in "repaid", 100% in "defaulted"',
        'note: "late" 100% in these rows, 0% in "repaid", 100% in "defaulted"',
    )


def test_a_single_rows_cells_stay_out_of_the_log():
    known = table(income=np.where(LABELS, 18500, 90000) + (np.arange(200) == 1) * 777)
    assert evidence(known, rows=1) == (
        'income: nearer to "defaulted" (median 18500) than to "repaid" (90000)',
    )


@pytest.mark.filterwarnings("error")
def test_missing_values_infinities_and_pixels_give_no_evidence():
    assert evidence(table(missing=np.full(200, np.nan), huge=np.full(200, np.inf))) == ()
    assert evidence(table(pixel=LABELS * 255, image_shape=(1, 2))) == ()


def test_a_unit_error_is_extreme_and_an_everyday_row_is_not():
    known = table(height=np.r_[175, np.linspace(1.5, 2, 199)])
    assert [(each.column, each.value) for each in extremes(known.take(slice(1)), known)] == [("height", 175)]
    assert extremes(known.take(slice(1, 2)), known) == []
