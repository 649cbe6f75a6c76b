import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler

from securelearn_guard import check
from tests.rules.cases import bundled, flagged, flipped, table

TABLES = {
    "overlapping": table(500, gap=1.0),
    "wine": bundled(load_wine),
    "breast cancer": bundled(load_breast_cancer),
}


def as_printed(rows, trusted, k, min_vote, z):
    """The new label of each row that step 1 relabels, and the rows that step 2 drops."""
    known = rows if trusted is None else trusted
    scaler = StandardScaler().fit(known.drop(columns="label"))
    known_points, points = (scaler.transform(each.drop(columns="label")) for each in (known, rows))
    voters = KNeighborsClassifier(k).fit(known_points, known.label.to_numpy(str))
    votes = voters.predict_proba(None if trusted is None else points)
    winners = voters.classes_[votes.argmax(1)]
    outvoted = (winners != rows.label) & (votes.max(1) >= min_vote)
    far = (np.abs(points) > z).any(1)
    return dict(zip(rows.index[outvoted & ~far], winners[outvoted & ~far], strict=True)), set(rows.index[far])


@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize("audit", [False, True], ids=["review", "audit"])
@pytest.mark.parametrize(("k", "min_vote", "z"), [(7, 0.4, 3), (3, 0.9, 2.5)])
def test_it_flags_the_rows_of_the_two_printed_steps(name, audit, k, min_vote, z):
    rows = flipped(TABLES[name], TABLES[name].index[::10])
    trusted = None if audit else rows[: len(rows) // 2]
    relabelled, dropped = as_printed(rows if audit else rows[len(trusted) :], trusted, k, min_vote, z)
    report = check(rows, reference=trusted, method="paper", k=k, min_vote=min_vote, z=z)
    assert relabelled
    assert report.flagged.query("rule == 'label-flip'").suggested_label.to_dict() == relabelled
    assert flagged(report, "outlier") == dropped


def test_it_fails_on_class_overlap_where_the_default_passes():
    rows = TABLES["overlapping"]
    assert not check(rows, method="paper").passed
    assert check(rows).passed


def test_it_honours_a_rule_that_is_off():
    rows = TABLES["breast cancer"]
    assert flagged(check(rows, method="paper"), "outlier")
    assert not flagged(
        check(rows, method="paper", settings={"policy": {"rules": {"outlier": "off"}}}), "outlier"
    )
