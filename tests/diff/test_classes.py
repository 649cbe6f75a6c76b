"""Classes that are respelt, renamed or renumbered, and changes that only look like it."""

from collections import Counter

import numpy as np
import pytest

from securelearn_guard.diff.classes import find_classes
from tests.diff.tables import compared, flipped, joined, loans, warnings

SEEDS = pytest.mark.parametrize("seed", range(3))


def labelled(names, shares=None, seed=0):
    return loans().assign(label=np.random.default_rng(seed).choice(names, 600, p=shares))


@pytest.mark.parametrize(
    ("trusted", "new", "expected"),
    [
        (["<=50K", ">50K"], ["<=50K.", ">50k ."], {"<=50K.": "<=50K", ">50k .": ">50K"}),
        (["spam.", "not spam"], ["Spam", "'notspam'"], {"Spam": "spam.", "'notspam'": "not spam"}),
        (["C", "C++"], ["C++.", "C#"], {"C++.": "C++"}),
        (["yes", "no"], ["yes+", "-no"], {"yes+": "yes", "-no": "no"}),
        (["0", "1", "5", "12"], ["-1", ".5", "1 2", "1."], {"1.": "1"}),
        (["ME1", ">50K", "?"], ["ME2", "<=50K", "!"], {}),
        (["A", "B"], ["A+", "A-"], {}),
    ],
)
def test_a_new_name_is_a_trusted_one_if_only_its_punctuation_differs(trusted, new, expected):
    classes = find_classes(Counter([*trusted, *new]), Counter(trusted))
    assert classes.respellings == expected
    assert len(classes.names) == len(trusted) + len(new) - len(expected)


def test_a_respelling_hides_no_swap(review, old):
    respelt = old.assign(label=old["label"] + ".")
    entry = review(respelt, old)
    assert (entry["reviewed_rows"], len(entry["classes"])) == (0, 3)
    assert '"paid." = "paid"' in warnings(entry)
    assert review(respelt.replace({"paid.": "late.", "late.": "paid."}), old)["reviewed_rows"] == 400


RENAMES = {
    "shifted down": {"1": "0", "2": "1", "3": "2"},
    "shifted up": {"0": "1", "1": "2", "2": "3"},
    "a gap closed": {"0": "0", "2": "1", "3": "2"},
    "past nine": {"9": "10", "10": "11", "11": "12"},
    "names to numbers": {"b": "0", "a": "1", "c": "2"},
    "one name": {"a": "z", "b": "b", "c": "c"},
}


@SEEDS
@pytest.mark.parametrize("renames", RENAMES.values(), ids=RENAMES)
def test_a_rename_leaves_only_the_flips_in_it(renames, seed):
    trusted = labelled(list(renames), [0.8, 0.15, 0.05], seed)
    current = trusted.assign(label=trusted["label"].map(renames))
    flips = np.flatnonzero(trusted["label"] == next(iter(renames)))[:20]
    current.loc[flips, "label"] = list(renames.values())[-1]
    comparison = compared(current, trusted)
    assert comparison.views[0].change.reviewed.tolist() == flips.tolist()
    assert comparison.schema.renamed_classes == {old: new for old, new in renames.items() if old != new}
    assert comparison.schema.renumbered == next(iter(renames)).isdigit()


def test_a_class_that_is_dropped_is_not_the_one_that_takes_its_number():
    trusted = labelled([0, 1, 2])
    current = trusted[trusted["label"] != 1].replace({"label": {2: 1}})
    change = compared(current, trusted).views[0].change
    assert len(change.reviewed) == 0
    assert not np.isin(change.trusted_labels[change.removed], change.labels).any()


@SEEDS
def test_a_renumbering_is_seen_though_rows_repeat_and_are_reordered(seed):
    trusted = labelled([1, 2, 3], seed=seed)[["town", "rooms", "label"]]
    trusted["label"] = trusted["label"].where(trusted["rooms"] > 3, trusted["rooms"])
    current = trusted.assign(label=trusted["label"] - 1).sample(frac=1, random_state=seed)
    assert len(compared(current, trusted).views[0].change.reviewed) == 0


NOT_RENAMES = {
    "a swap": lambda labels, rng: labels.map({1: 2, 2: 1, 3: 3}),
    "a rotation": lambda labels, rng: labels % 3 + 1,
    "renumbered out of order": lambda labels, rng: labels.map({1: 2, 2: 1, 3: 2}),
    "a small class merged into a large one": lambda labels, rng: labels.map({1: 7, 2: 2, 3: 7}),
    "a small class split off": lambda labels, rng: labels.mask(labels == 1, 7 + (rng.random(600) < 0.1)),
    "renamed and shuffled": lambda labels, rng: rng.permutation(labels) + 100,
}


@SEEDS
@pytest.mark.parametrize("relabel", NOT_RENAMES.values(), ids=NOT_RENAMES)
def test_other_changes_of_class_are_label_edits(relabel, seed):
    trusted = labelled([1, 2, 3], [0.9, 0.07, 0.03], seed)
    current = trusted.assign(label=relabel(trusted["label"], np.random.default_rng(seed)))
    comparison = compared(current, trusted)
    change = comparison.views[0].change
    assert (change.audit, comparison.schema.renamed_classes) == (False, {})
    edits = np.flatnonzero(current["label"] != trusted["label"]).tolist()
    assert change.reviewed.tolist() == change.origins.tolist() == edits


@pytest.mark.parametrize("content", ["", "income,label\n", "income,label\n1,paid,extra\n2,late\n"])
def test_a_reference_that_cannot_be_read_leads_to_an_audit(review, old, content):
    entry = review(old, content)
    assert (entry["verdict"], entry["mode"]) == ("pass", "audit")
    assert "cannot be read" in warnings(entry)


def test_a_reference_that_is_not_there_is_an_error(guard, tmp_path, old):
    old.to_csv(tmp_path / "new.csv", index=False)
    assert guard("check", "new.csv", "--reference", "odl.csv").code == 2


@pytest.mark.parametrize("named", [True, False], ids=["named", "by convention"])
@pytest.mark.parametrize("header", [True, False], ids=["renamed", "header added"])
def test_a_label_under_another_name_is_recognised(review, policy, old, named, header):
    policy(**{"label": "label"} if named else {})
    trusted = old.rename(columns={"label": "outcome"}).to_csv(index=False, header=header)
    entry = review(joined(flipped(old, list(range(12))), loans(30, seed=1)), trusted)
    assert (entry["mode"], entry["change"]["edited"], entry["change"]["added"]) == ("review", 12, 30)


def test_another_column_is_not_taken_for_a_label_that_is_new(review, old):
    entry = review(old.drop(columns="town"), old.drop(columns="label"))
    assert (entry["verdict"], entry["mode"]) == ("pass", "audit")
