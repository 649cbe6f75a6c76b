"""The deletion and schema rules."""

import pytest

from tests.diff.tables import joined, loans, warnings

BATCH = loans(30, seed=1)

CHANGES = {
    'removes 100 of 600 trusted rows: 100 of the 200 in "late"': lambda old: old.drop(
        old.index[old["label"] == "late"][:100]
    ),
    'new class: "sold"': lambda old: joined(old, BATCH[:3].assign(label="sold")),
    'spelt almost like another: "laate" and "late"': lambda old: joined(old, BATCH[:1].assign(label="laate")),
    'renamed throughout: "paid" to "settled"': lambda old: old.replace({"label": {"paid": "settled"}}),
    'spellings taken as one class: "paid." = "paid"': lambda old: old.replace({"label": {"paid": "paid."}}),
    'one class: "Paid" = "paid"': lambda old: joined(old, BATCH.replace({"label": {"paid": "Paid"}})),
    "no label, kept but not judged: 30": lambda old: joined(old, BATCH.assign(label=None)),
    'column added: "pets"': lambda old: old.assign(pets=1),
    'column lost: "town"': lambda old: old.drop(columns="town"),
    'column renamed: "town" to "city"': lambda old: old.rename(columns={"town": "city"}),
    'retyped, filled or emptied: "height"': lambda old: old.assign(height=None),
    'column rewritten throughout: "debt"': lambda old: old.round({"debt": 1}),
}


@pytest.mark.parametrize("message", CHANGES)
def test_a_change_is_named_and_passes(review, old, message):
    entry = review(CHANGES[message](old), old)
    assert message in warnings(entry)
    assert entry["verdict"] == "pass"


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["0", "1", "2"], 'class renumbered: "1" to "0", "2" to "1", "3" to "2"'),
        (["1", "2", "gone"], 'class renamed throughout: "3" to "gone"'),
        (["1", "2", "3."], 'spellings taken as one class: "3." = "3"'),
    ],
)
def test_a_renumbering_a_rename_and_a_respelling_each_go_by_that_name_alone(review, old, labels, message):
    def named(names):
        return old.assign(label=old["label"].map(dict(zip(["paid", "late", "lost"], names, strict=True))))

    entry = review(named(labels), named(["1", "2", "3"]))
    assert ([each["message"] for each in entry["warnings"]], entry["reviewed_rows"]) == ([message], 0)


@pytest.mark.parametrize("has_key", [False, True])
def test_a_failed_change_in_which_no_row_matches_says_so(review, policy, old, has_key):
    policy(**({"key": ["id"]} if has_key else {}))
    other = loans(seed=5).assign(id=old["id"] + 10_000)
    entry = review(
        other.assign(label=other["label"].map({"paid": "late", "late": "lost", "lost": "paid"})), old
    )
    assert (entry["verdict"], entry["change"]["removed"]) == ("fail", 600)
    assert "no row matches the trusted version" in warnings(entry)
    assert ("`key`" in warnings(entry)) != has_key


def test_everyday_changes_are_not_remarked_on(review, old):
    assert review(joined(old[20:], BATCH), old)["warnings"] == []


def test_the_policy_can_make_a_deletion_fail(review, policy, old):
    policy(policy={"rules": {"deletion": "fail"}})
    entry = review(old[old["label"] != "late"], old)
    assert (entry["verdict"], [reason["rule"] for reason in entry["reasons"]]) == ("fail", ["deletion"])


def test_an_audit_names_a_misspelt_class_but_not_numbered_ones(review, old):
    old["label"] = old["label"].map({"paid": "grade 1", "late": "grade 2", "lost": "written off"})
    old.loc[:1, "label"] = ["grade 3", "writen off"]
    said = warnings(review(old))
    assert '"writen off" and "written off"' in said
    assert '"grade 3" and' not in said


def test_deleting_the_data_set_warns(repo, old):
    repo.commit({"d.csv": old.to_csv(index=False), ".securelearn-guard.yaml": "datasets: [{path: d.csv}]"})
    repo.git("rm", "d.csv")
    entry = repo.guard("check", "--staged", "--format", "json").file
    assert entry["verdict"] == "pass"
    assert "deletes the data set, with its 600 rows" in warnings(entry)
