import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from securelearn_guard.diff.change import Change
from securelearn_guard.repair.plan import Suspicion, plan_rows


def planned(labels, suggested, *, p=None, trusted=None, altered=(), held=(), accepted=(), recomputed=False):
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
    flagged = np.isin(rows, list(suggested))
    suspicion = Suspicion(
        flagged.astype(float) if p is None else np.array(p, float),
        np.where(flagged, "label-flip", ""),
        np.array([suggested.get(row, -1) for row in rows]),
    )
    return plan_rows(change, suspicion, np.isin(rows, held), np.isin(rows, accepted), 0.05)


def plan(*arguments, **options):
    made = planned(*arguments, **options).repairs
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


def test_the_fewest_doubtful_rows_are_dropped_to_reach_the_policy():
    made = planned([0, 1] * 5, {}, p=[0.4, 0.3, 0.2, 0.1] + [0.01] * 6)
    assert (made.repairs.rows.tolist(), made.repairs.actions.tolist()) == ([0, 1], ["dropped"] * 2)
    assert (made.kept, made.unfound) == (8, pytest.approx(0.36))
    assert (made.class_sizes.tolist(), made.class_losses.tolist()) == ([5, 5, 0], [1, 1, 0])


def test_honest_added_rows_do_not_pad_edits_and_a_doubtful_edit_is_restored():
    made = plan([1, 0] + [0, 1] * 20, {}, p=[0.3, 0.3] + [0] * 40, trusted=[0, 0], altered=[1])
    assert made == {0: ("restored", 0, -1), 1: ("restored", 0, 1)}


def test_a_doubtful_row_with_recomputed_features_is_dropped_and_never_given_its_old_ones():
    made = plan([0, 0, 1], {}, p=[0.3, 0, 0], trusted=[0], altered=[0], recomputed=True)
    assert made == {0: ("dropped", 0, -1)}


@pytest.mark.parametrize("kind", ["held", "accepted"])
def test_held_out_and_accepted_rows_are_neither_dropped_nor_padding(kind):
    p = [0.4] + [0] * 20 + [0.4, 0, 0]
    assert plan([0, 1] * 12, {}, p=p, **{kind: range(21)}) == {21: ("dropped", 1, -1)}


def test_a_relabelled_row_counts_as_false_only_if_its_old_label_was_true():
    assert plan([0, 0, 1], {0: 1}, p=[0.99, 0, 0]) == {0: ("relabelled", 1, -1)}
    assert plan([0, 0, 1], {0: 1}, p=[0.8, 0, 0]) == {0: ("dropped", 0, -1)}


def test_reaching_the_policy_erases_no_class():
    assert plan([0, 0, 0, 1, 1], {}, p=[0, 0, 0.3, 0.4, 0.4]) == {2: ("dropped", 0, -1)}


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.lists(st.floats(0, 1), max_size=40))
def test_what_remains_is_within_the_policy_and_one_more_row_would_not_be(doubts):
    p = np.array([0, 0, *doubts])
    dropped = planned(np.arange(len(p)) % 2, {}, p=p).repairs.rows
    kept = np.delete(p, dropped)
    assert kept.mean() <= 0.05 + 1e-12
    if len(dropped):
        assert p[dropped].min() >= kept.max()
        assert np.append(kept, p[dropped].min()).mean() > 0.05 - 1e-12
