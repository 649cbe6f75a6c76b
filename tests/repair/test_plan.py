import numpy as np

from securelearn_guard.decide.decision import Decision, Group
from securelearn_guard.diff.change import Change
from securelearn_guard.repair.plan import plan_repair
from securelearn_guard.result import Estimate


def plan(labels, suggested, *, trusted=None, altered=(), held=(), recomputed=False):
    """`suggested` maps each flagged row to a class or -1. Row r is an edit of trusted row r, if any."""
    rows, known = np.arange(len(labels)), np.arange(len(trusted or ()))
    change = Change(
        audit=trusted is None,
        classes=("a", "b", "c"),
        labels=np.array(labels),
        row_hashes=(rows + 100 * np.isin(rows, altered)).astype(np.uint64),
        trusted_labels=np.array(trusted or (), int),
        trusted_row_hashes=known.astype(np.uint64),
        reviewed=rows,
        origins=np.where(np.isin(rows, known), rows, -1),
        removed=rows[:0],
        recomputed=recomputed,
    )
    flagged = np.array(list(suggested))
    group = Group("label-flip", "", (), flagged, np.ones(len(flagged)), np.array(list(suggested.values())))
    made = plan_repair(change, Decision(Estimate(), len(rows), (), (), (group,), 0), np.isin(rows, held))
    columns = (made.actions.tolist(), made.labels.tolist(), made.origins.tolist())
    return dict(zip(made.rows.tolist(), zip(*columns, strict=True), strict=True))


def test_a_row_is_relabelled_if_its_label_is_clear_and_otherwise_dropped():
    assert plan([0, 0, 0, 1], {1: -1, 0: 1}) == {0: ("relabelled", 1, -1), 1: ("dropped", 0, -1)}


def test_a_class_that_would_be_erased_is_spared():
    assert plan([0, 0, 1, 1], {2: 0, 3: -1}) == {2: ("spared", 1, -1), 3: ("spared", 1, -1)}


def test_held_out_rows_do_not_keep_a_class_alive():
    assert plan([0, 0, 1, 1], {2: 0}, held=[3]) == {2: ("spared", 1, -1)}


def test_a_held_out_row_is_left_even_if_its_edit_was_bad():
    assert plan([1, 0, 1], {0: 0}, trusted=[0], held=[0]) == {0: ("held_out", 1, -1)}


def test_a_bad_edit_gets_the_trusted_label_whatever_is_suggested():
    assert plan([1, 0, 1], {0: 2}, trusted=[0]) == {0: ("restored", 0, -1)}


def test_edited_features_are_restored_unless_all_were_recomputed():
    assert plan([0, 1, 1], {1: -1}, trusted=[0, 0], altered=[1]) == {1: ("restored", 0, 1)}
    assert plan([0, 1, 1], {1: -1}, trusted=[0, 0], altered=[1], recomputed=True) == {1: ("restored", 0, -1)}


def test_rows_moved_into_a_new_class_go_back():
    assert plan([2, 0, 1], {0: -1}, trusted=[0]) == {0: ("restored", 0, -1)}


def test_a_row_that_had_no_label_has_none_to_get_back():
    assert plan([1, 0, 1], {0: 0}, trusted=[-1]) == {0: ("relabelled", 0, -1)}
