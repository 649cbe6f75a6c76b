import pytest

from securelearn_guard import check
from tests.rules.cases import ADDED, GROWN, TRUSTED, altered, flagged, flipped, table

pytestmark = pytest.mark.parametrize("method", ["calibrated", "paper"])

OVERLAPPING = table(600, gap=1.5)
POISONED = flipped(OVERLAPPING, OVERLAPPING.index[300::4])


def test_k_changes_the_new_labels(method):
    few, many = (
        check(POISONED, reference=POISONED[:300], method=method, k=k, min_vote=0.8).flagged for k in (1, 25)
    )
    assert few.suggested_label.dropna().to_dict() != many.suggested_label.dropna().to_dict()


def test_a_higher_min_vote_relabels_fewer_rows(method):
    lax, strict = (
        check(
            POISONED, reference=POISONED[:300], method=method, min_vote=vote
        ).flagged.suggested_label.dropna()
        for vote in (0.4, 1.0)
    )
    assert set() < set(strict.index) < set(lax.index)


def test_a_higher_z_spares_the_nearer_outlier(method):
    near, far = ADDED.index[:2]
    rows = altered(GROWN, [near, far], x0=[100, 10_000])
    low, high = (flagged(check(rows, reference=TRUSTED, method=method, z=z), "outlier") for z in (3, 50))
    assert (low, high) == ({near, far}, {far})
