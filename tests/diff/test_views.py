"""The views of a change that the rules judge."""

import numpy as np

from tests.diff.tables import compared, flipped, joined, loans


def test_an_append_has_one_view_and_changes_no_feature(old):
    comparison = compared(joined(old, loans(30, seed=1)), old)
    assert (len(comparison.views), comparison.features_changed) == (1, False)


def test_an_added_column_is_seen_only_in_a_view_of_its_own(old):
    new = joined(old, loans(30, seed=1)).assign(flag=np.arange(630) % 7)
    comparison = compared(new, old)
    shared, current = (view.trusted.rows(np.arange(9)).features for view in comparison.views)
    assert "flag" not in shared.names
    assert current.numbers[:, current.number_names.index("flag")].tolist() == new["flag"][:9].tolist()
    assert not comparison.features_changed


def test_whole_versions_have_their_own_columns_and_classes(old):
    new = flipped(old, [1, 2]).drop(columns="income").assign(pets=1).replace({"label": {"paid": "settled"}})
    comparison = compared(new, old)
    assert comparison.features_changed
    for view, table in zip(comparison.whole_versions(), (new, old), strict=True):
        rows = view.current.rows(view.change.reviewed)
        assert view.change.audit
        assert set(rows.features.names) == set(table) - {"id", "label"}
        assert [view.change.classes[label] for label in rows.labels] == table["label"].tolist()
