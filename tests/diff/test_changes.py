"""Ways of saving the same rows again. None puts a row under review, and none hides a false label."""

import csv
import itertools

import numpy as np
import pandas as pd
import pytest

from tests.diff.tables import arrays, flagged, flipped, joined, loans, warnings

FLIPS = list(range(5, 600, 50))  # 2% of the file, which would pass if every row were under review
NUMBERS = ["income", "debt", "height", "weight"]


def shuffled(table):
    return table.sample(frac=1, random_state=0)


def renumbered(table):
    return shuffled(table).assign(id=np.arange(len(table)))


def half_away(table):
    return table.assign(
        **{n: np.sign(table[n]) * (np.rint(table[n].abs() * 1000 + 5) // 10) / 100 for n in NUMBERS}
    )


def single(table):
    return table.astype(dict.fromkeys(NUMBERS, "float32")).astype(dict.fromkeys(NUMBERS, "float64"))


RESAVES = {
    "sorted": lambda table: table.sort_values("label"),
    "columns reordered": lambda table: table[table.columns[::-1]],
    "quoted, with CRLF": lambda table: table.to_csv(
        index=False, quoting=csv.QUOTE_ALL, lineterminator="\r\n"
    ),
    "1.0 for 1": lambda table: table.astype({"rooms": float, "id": float}),
    "IDs renumbered": renumbered,
    "ID dropped": lambda table: shuffled(table).drop(columns="id"),
    "column added": lambda table: table.assign(pets=np.arange(len(table)) % 4),
    "column that gives the label away": lambda table: table.assign(hint=table["label"].str.upper()),
    "column dropped": lambda table: table.drop(columns="height"),
    "telling columns dropped": lambda table: renumbered(table).drop(columns=["income", "debt"]),
    "telling columns renamed": lambda table: renumbered(table).rename(columns={"income": "a", "debt": "b"}),
    "every column renamed": lambda table: renumbered(table).rename(columns=lambda name: name.upper()),
    "telling columns retyped": lambda table: table.assign(
        income="£" + table["income"].astype(str) + "k", debt="about " + table["debt"].astype(str)
    ),
    "telling columns emptied": lambda table: table.assign(income=np.nan, debt=np.nan),
    "rounded by pandas": lambda table: renumbered(table).round(2),
    "rounded by printf": lambda table: renumbered(table).to_csv(index=False, float_format="%.2f"),
    "rounded by a spreadsheet": lambda table: half_away(renumbered(table)),
    "rounded to 3 digits": lambda table: renumbered(table).to_csv(index=False, float_format="%.3g"),
    "rounded to whole numbers": lambda table: renumbered(table).round(0),
    "through float32": lambda table: single(renumbered(table)),
    "class renamed": lambda table: table.replace({"label": {"paid": "settled"}}),
    "every class renamed": lambda table: table.replace({"label": {"paid": "p", "late": "q", "lost": "r"}}),
    "labels in capitals": lambda table: table.assign(label=table["label"].str.upper()),
}


@pytest.mark.parametrize("resave", RESAVES.values(), ids=RESAVES)
def test_saving_again_puts_no_row_under_review(review, old, resave):
    entry = review(resave(old), old)
    assert (entry["mode"], entry["reviewed_rows"], entry["change"]["removed"]) == ("review", 0, 0)
    is_blinded = resave in (RESAVES["telling columns dropped"], RESAVES["telling columns emptied"])
    assert [reason["rule"] for reason in entry["reasons"]] == ["unverified"] * is_blinded


@pytest.mark.parametrize("resave", RESAVES.values(), ids=RESAVES)
def test_saving_again_hides_no_flip(review, old, resave):
    entry = review(resave(flipped(old, FLIPS)), old)
    assert (entry["verdict"], entry["reviewed_rows"]) == ("fail", len(FLIPS))
    assert entry["change"]["edited"] == len(entry["flagged"]) == len(FLIPS)
    assert all(flag["old_label"] == flag["suggested_label"] for flag in entry["flagged"])


def jittered(table, size=0.01):
    noise = np.random.default_rng(1).normal(0, size, (len(table), len(NUMBERS)))
    return table.assign(**(table[NUMBERS] + noise))


EDITS = {
    "jittered": lambda table: renumbered(jittered(table)),
    "jittered widely, under the same IDs": lambda table: jittered(table, 0.7),
    "a column in other units": lambda table: renumbered(table).assign(
        height=lambda rows: rows["height"] * 1.01
    ),
    "a column shuffled": lambda table: renumbered(table).assign(height=table["height"].to_numpy()),
}


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_editing_every_row_hides_no_flip(review, old, edit):
    assert review(edit(old), old)["verdict"] == "pass"
    entry = review(edit(flipped(old, FLIPS)), old)
    assert entry["verdict"] == "fail"
    assert sum(move["rows"] for move in entry["change"]["moves"]) == len(FLIPS)


def test_a_jittered_flip_among_added_rows_is_still_an_edit(review, old):
    new = flipped(old, FLIPS)
    new.loc[FLIPS, NUMBERS] += 0.01
    entry = review(renumbered(joined(new, loans(seed=1))), old)
    assert (entry["verdict"], entry["change"]["edited"], entry["change"]["added"]) == (
        "fail",
        len(FLIPS),
        600,
    )


DISGUISES = {
    "as it is": lambda table: table,
    "with a column that gives the label away": lambda table: table.assign(hint=table["label"]),
    "with that column in place of another": lambda table: table.assign(hint=table["label"]).drop(
        columns="town"
    ),
    "with the telling columns renamed": lambda table: table.rename(columns={"income": "a", "debt": "b"}),
    "with the telling columns renamed and rescaled": lambda table: table.assign(
        a=table["income"] * 7, b=table["debt"] - 40
    ).drop(columns=["income", "debt"]),
    "with every class renamed": lambda table: table.assign(label=table["label"] + " loan"),
    "rounded": lambda table: table.round(1),
}


@pytest.mark.parametrize("disguise", DISGUISES.values(), ids=DISGUISES)
@pytest.mark.parametrize("kept", [600, 0], ids=["appended", "replacing the file"])
def test_new_rows_are_judged_in_any_disguise(review, old, disguise, kept):
    batch = loans(300, seed=1)
    assert review(disguise(joined(old[:kept], batch)), old)["verdict"] == "pass"
    poisoned = flipped(batch, list(range(0, 300, 5)))
    assert review(disguise(joined(old[:kept], poisoned)), old)["verdict"] == "fail"


ARRAY_RESAVES = {
    "float32": lambda x, y: x.astype(np.float32),
    "rounded": lambda x, y: x.round(1),
    "columns reordered": lambda x, y: x[:, ::-1],
    "giveaway column first": lambda x, y: np.c_[np.unique(y, return_inverse=True)[1], x],
    "telling columns dropped": lambda x, y: x[:, 2:],
}


@pytest.mark.parametrize("resave", ARRAY_RESAVES.values(), ids=ARRAY_RESAVES)
def test_arrays_hide_no_flip(review, old, resave):
    new = arrays(shuffled(flipped(old, FLIPS)))
    entry = review({**new, "x": resave(new["x"], new["y"])}, arrays(old))
    assert (entry["verdict"], entry["reviewed_rows"]) == ("fail", len(FLIPS))


def test_unrelated_rows_are_not_taken_for_edits(review):
    old, new = (loans(2000, seed)[["income", "debt", "label"]] for seed in (0, 1))
    entry = review(new, old)
    assert entry["verdict"] == "pass"
    assert entry["change"]["edited"] < 10


def test_rows_of_common_values_are_seldom_taken_for_edits(review):
    def bills(seed):
        rng = np.random.default_rng(seed)
        table = pd.DataFrame(rng.choice(["no", "yes"], (2000, 6), p=[0.9, 0.1]), columns=list("abcdef"))
        return table.assign(months=rng.integers(1, 72, 2000), total=rng.exponential(9, 2000) ** 2).assign(
            label=rng.choice(["left", "stayed"], 2000)
        )

    entry = review(bills(1), bills(0))
    assert entry["change"]["edited"] == 0


def test_a_row_with_one_cell_changed_is_an_edit(review, old):
    old = old.drop(columns="id")
    new = old.copy()
    new.loc[3, "height"], new.loc[4, "town"] = 1.7, "Derry"
    change = review(shuffled(joined(new, loans(30, seed=1).drop(columns="id"))), old)["change"]
    assert (change["added"], change["edited"], change["removed"]) == (30, 2, 0)


def test_rows_of_a_grid_are_not_taken_for_edits_of_their_neighbours(review):
    grid = shuffled(pd.DataFrame(itertools.product("abcd", repeat=5), columns=list("pqrst")))
    grid["label"] = np.where(grid["p"] < "c", "low", "high")
    assert review(grid[100:], grid[:900])["change"]["edited"] == 0


def test_identical_rows_count_as_a_multiset(review, old):
    old = joined(old, old[:1], old[:1]).drop(columns="id")
    entry = review(flipped(joined(old, old[1:2]), [600]), old)
    assert (entry["change"]["added"], entry["change"]["edited"], entry["change"]["removed"]) == (1, 1, 0)
    assert flagged(entry) == [600]


def test_two_classes_swapped_is_not_a_rename(review, old):
    entry = review(old.replace({"label": {"paid": "late", "late": "paid"}}), old)
    assert (entry["verdict"], entry["reviewed_rows"]) == ("fail", 400)
    assert "renamed" not in warnings(entry)


def test_two_classes_merged_under_a_new_name_is_not_a_rename(review, old):
    entry = review(old.replace({"label": {"lost": "bad", "late": "bad"}}), old)
    assert entry["reviewed_rows"] == 400


def test_whole_numbers_as_labels_may_be_saved_as_floats(review, old):
    old["label"] = pd.factorize(old["label"])[0]
    entry = review(old.astype({"label": float}), old)
    assert (entry["reviewed_rows"], sorted(entry["classes"])) == (0, ["0.0", "1.0", "2.0"])


def test_row_order_changes_nothing(review):
    table = flipped(loans(900), list(range(0, 900, 6)))
    first, second = review(table), review(shuffled(table))
    order = shuffled(table)["id"].to_numpy()
    assert flagged(first) == sorted(order[flagged(second)])
    assert (first["estimated_fdr"], first["findings"]) == (second["estimated_fdr"], second["findings"])


def test_the_same_review_twice_gives_the_same_report(review, old):
    new = jittered(flipped(old, FLIPS))
    assert review(new, old) == review(new, old)


def test_one_class_is_bad_input(review, old):
    entry = review(old[old["label"] == "paid"])
    assert entry["verdict"] == "error"
    assert 'one class, "paid"' in entry["error"]


def test_relabelling_every_row_as_one_class_fails(review, old):
    assert review(old.assign(label="paid"), old)["verdict"] == "fail"


def test_emptying_every_label_is_bad_input(review, old):
    assert "empty in every row" in review(old.assign(label=None), old)["error"]


def test_a_trusted_version_with_no_labels_leads_to_an_audit(review, old):
    entry = review(old, old.assign(label=None))
    assert (entry["verdict"], entry["mode"], entry["judged_rows"]) == ("pass", "audit", 600)


def test_accents_in_a_label_may_be_encoded_either_way(review, old):
    composed, apart = (old.replace({"label": {"paid": name}}) for name in ("pay\u00e9", "paye\u0301"))
    entry = review(joined(composed[:300], apart[300:]), composed)
    assert (entry["reviewed_rows"], len(entry["classes"])) == (0, 3)
