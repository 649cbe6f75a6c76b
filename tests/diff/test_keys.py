"""Data sets with a `key`, and rows that someone has verified."""

from pathlib import Path

import numpy as np
import pytest

from securelearn_guard.accept import digest_rows
from securelearn_guard.config.settings import Settings
from securelearn_guard.diff import digests_v1
from securelearn_guard.formats.io import read_table
from securelearn_guard.sources.job import Source
from tests.diff.tables import arrays, flagged, flipped, joined, loans, warnings
from tests.support.changes import ACCEPTED, check

FLIPS = list(range(5, 600, 50))
# Written by the first release: the first three of `FLIPS` in `loans()`, with `key: id`.
VERSION_1 = Path(__file__).with_name("accepted-v1.jsonl").read_bytes()


def embedded(table, seed, width=24):
    stored = arrays(table)
    weights = np.random.default_rng(seed).normal(size=(5, width))
    return {**stored, "x": np.tanh((stored["x"] - [58, 3, 170, 70, 3]) / [9, 5, 50, 50, 9] @ weights)}


@pytest.fixture
def keyed(policy):
    policy("new.npz", key=["id"])


@pytest.mark.parametrize("width", [24, 40])
def test_recomputed_features_leave_only_new_and_relabelled_rows(review, keyed, old, width):
    batch = loans(90, seed=1)
    entry = review(embedded(joined(batch, old[10:]), 1, width), embedded(old, 0))
    assert (entry["verdict"], entry["reviewed_rows"], entry["change"]["removed"]) == ("pass", 90, 10)
    assert "recomputed" in warnings(entry)

    entry = review(embedded(joined(flipped(old, FLIPS), batch), 1, width), embedded(old, 0))
    assert (entry["verdict"], entry["reviewed_rows"], flagged(entry)) == ("fail", 90 + len(FLIPS), FLIPS)
    assert entry["flagged"][0]["key"] == "5"


def test_renumbered_keys_do_not_hide_flips_in_recomputed_features(review, keyed, old):
    new = flipped(old, FLIPS).sample(frac=1, random_state=0).assign(id=np.arange(600))
    assert review(embedded(new, 1), embedded(old, 0))["verdict"] == "fail"


def test_renumbered_keys_alone_change_nothing(review, policy, old):
    policy(key=["id"])
    assert review(old.assign(id=old["id"].to_numpy()[::-1]), old)["reviewed_rows"] == 0


def test_features_swapped_under_cover_of_a_nudge_are_reviewed(review, keyed, old):
    before = embedded(old, 0)
    features = before["x"] + 1e-3 * np.random.default_rng(0).normal(size=before["x"].shape)
    features[FLIPS] = [features[np.flatnonzero(before["y"] != before["y"][row])[row // 2]] for row in FLIPS]
    entry = review({**before, "x": features}, before)
    assert (entry["verdict"], entry["reviewed_rows"]) == ("fail", len(FLIPS))


def test_recomputed_features_in_another_order_without_a_key_are_audited(review, old):
    entry = review(
        embedded(old.sample(frac=1, random_state=0).assign(id=old["id"].to_numpy()), 1, 12), embedded(old, 0)
    )
    assert (entry["mode"], entry["reviewed_rows"]) == ("audit", 600)
    assert "`key`" in warnings(entry)


def test_a_row_with_other_values_under_its_key_is_an_edit(review, policy, old):
    policy(key=["id"])
    new = old.copy()
    new.loc[7, ["height", "weight", "town"]] = [150, 90, "Derry"]
    assert [review(new, old)["change"][each] for each in ("added", "edited", "removed")] == [0, 1, 0]


def test_the_trusted_version_may_be_older_than_the_key(review, policy, old):
    policy(key=["id"])
    assert review(flipped(old, FLIPS), old.drop(columns="id"))["reviewed_rows"] == len(FLIPS)


def test_accepted_rows_stay_accepted_until_they_change(review, guard, policy, old):
    policy(key=["id"])
    new = flipped(old, FLIPS)
    assert review(new, old)["verdict"] == "fail"
    assert guard("accept", "new.csv", "--reference", "old.csv", "--all", "--reason", "checked").code == 0

    resaved = new.sample(frac=1, random_state=0)[new.columns[::-1]].astype({"rooms": float})
    edited = new.copy()
    edited.loc[FLIPS[0], "height"] += 1
    for base in (old, None):
        entry = review(resaved, base)
        assert (entry["verdict"], entry["accepted_rows"], entry["flagged"]) == ("pass", len(FLIPS), [])
        assert review(edited, base)["accepted_rows"] == len(FLIPS) - 1
        assert review(flipped(new, FLIPS[:1]), base)["accepted_rows"] == len(FLIPS) - 1


def test_accepted_rows_outlast_recomputed_features(review, guard, keyed, old):
    new = flipped(old, FLIPS)
    assert review(embedded(new, 0), embedded(old, 0))["verdict"] == "fail"
    assert guard("accept", "new.npz", "--reference", "old.npz", "--all", "--reason", "checked").code == 0
    for base in (embedded(old, 0), None):
        entry = review(embedded(new, 1), base)
        assert (entry["verdict"], entry["accepted_rows"], entry["flagged"]) == ("pass", len(FLIPS), [])


def accept_all(guard, ending="csv"):
    assert (
        guard("accept", f"new.{ending}", "--reference", f"old.{ending}", "--all", "--reason", "seen").code
        == 0
    )


def noise(table, seed=0):
    return np.random.default_rng(seed).normal(size=len(table)).round(3)


COLUMN_CHANGES = {
    "renamed": lambda table: table.rename(columns={"debt": "owed", "town": "city"}),
    "all renamed": lambda table: table.rename(columns=lambda it: it if it in ("id", "label") else it.upper()),
    "added": lambda table: table.assign(extra=noise(table), area=["north", "south"] * 300),
    "added, renamed and moved": lambda table: (
        table.assign(extra=noise(table)).rename(columns={"debt": "owed", "height": "tall"}).iloc[::-1, ::-1]
    ),
}


@pytest.mark.parametrize("key", [["id"], []], ids=["key", "no key"])
@pytest.mark.parametrize("change", COLUMN_CHANGES.values(), ids=COLUMN_CHANGES)
def test_accepted_rows_outlast_new_columns_but_no_edit_under_them(review, guard, policy, old, key, change):
    policy(key=key)
    new = flipped(old, FLIPS)
    review(new, old)
    accept_all(guard)
    edited = new.copy()
    edited.loc[FLIPS[0], ["debt", "height"]] += 1
    for base in (old, None):
        entry = review(change(new), base)
        assert (entry["verdict"], entry["accepted_rows"], entry["flagged"]) == ("pass", len(FLIPS), [])
        assert review(change(edited), base)["accepted_rows"] == len(FLIPS) - 1
    assert (
        "accepted" in guard("explain", "new.csv", "--row", 305 if change(new).index[0] == 0 else 294).stdout
    )


@pytest.mark.parametrize("value", [1e6, 60])
@pytest.mark.parametrize("columns", [["debt", "height"], ["income", "debt", "height", "weight", "rooms"]])
def test_a_key_does_not_keep_edited_rows_accepted(review, guard, policy, old, columns, value):
    policy(key=["id"])
    new = flipped(old, FLIPS)
    review(new, old)
    accept_all(guard)
    new.loc[FLIPS, columns] = value
    assert [review(new, base)["accepted_rows"] for base in (old, None)] == [0, 0]


def test_rows_that_are_accepted_after_recomputing_lapse_when_edited(review, guard, keyed, old):
    new = embedded(flipped(old, FLIPS), 1)
    review(new, embedded(old, 0))
    accept_all(guard, "npz")
    new["x"][FLIPS[0]] = new["x"][0]
    assert review(new, embedded(old, 0))["accepted_rows"] == len(FLIPS) - 1


def test_new_features_or_a_new_column_cannot_make_an_accepted_row_wild(review, guard, policy, old):
    policy(key=["id"])
    new = flipped(old, FLIPS)
    new.loc[FLIPS[1], "weight"] = 1e6  # verified as it is
    review(new, old)
    accept_all(guard)
    added, recomputed = new.assign(extra=noise(new)), new.copy()
    recomputed[["income", "debt", "height", "weight", "rooms"]] *= 2
    for table, column in (added, "extra"), (recomputed, "debt"):
        assert review(table)["accepted_rows"] == len(FLIPS)
        table.loc[FLIPS[0], column] = 1e6
        assert review(table)["accepted_rows"] == len(FLIPS) - 1


def test_each_acceptance_outlasts_later_recomputing(review, guard, keyed, old):
    for seed, rows in enumerate([FLIPS[:1], FLIPS[1:2]]):
        review(embedded(flipped(old, FLIPS), seed))
        guard("accept", "new.npz", "--row", *rows, "--reason", "seen")
        assert review(embedded(flipped(old, FLIPS), seed))["accepted_rows"] == seed + 1
    assert review(embedded(flipped(old, FLIPS)[::-1][:-3], 2, 40))["accepted_rows"] == 2


def test_rows_that_the_first_release_accepted_still_count(review, guard, policy, old):
    policy(key=["id"])
    Path(ACCEPTED).write_bytes(VERSION_1)
    new = flipped(old, FLIPS)
    assert flagged(review(new, old)) == FLIPS[3:]
    assert "accepted already" in guard("accept", "new.csv", "--row", FLIPS[0], "--reason", "again").stdout

    recomputed, wild, edited = new.copy(), new.copy(), new.copy()
    recomputed[["income", "debt", "height", "weight", "rooms"]] *= 2
    wild.loc[FLIPS[:3], ["debt", "height"]] = 1e6
    edited.loc[FLIPS[0], ["debt", "height"]] += 1
    assert [review(table)["accepted_rows"] for table in (recomputed, wild, edited)] == [3, 0, 2]


def test_a_union_merge_of_both_versions_keeps_every_row(repo, old):
    header, first, *others = VERSION_1.splitlines(keepends=True)
    repo.commit(
        {
            "new.csv": flipped(old, FLIPS).to_csv(index=False),
            ACCEPTED: header + first,
            ".gitattributes": f"/{ACCEPTED} merge=union\n",
        }
    )
    repo.git("switch", "--create", "earlier")
    repo.commit({ACCEPTED: header + b"".join(others) + first})
    repo.git("switch", "main")
    repo.guard("accept", "new.csv", "--row", FLIPS[3], "--reason", "seen")
    repo.commit()
    repo.git("merge", "--no-edit", "earlier")
    assert (repo.path / ACCEPTED).read_text().count('"version"') == 2
    assert flagged(check(repo, "new.csv").file) == FLIPS[4:]
    repo.guard("accept", "new.csv", "--all", "--reason", "seen")
    assert check(repo, "new.csv").file["accepted_rows"] == len(FLIPS)
    assert {first, *others} < set((repo.path / ACCEPTED).read_bytes().splitlines(keepends=True))


def test_digests_of_version_2_never_change():
    content = "id,size,town,label\na,1.5,Ayr,cat\nb,,Århus,Dog\nc,-0.0,Ayr,cat\n".encode()
    table = read_table(Source("pets.csv", lambda: content), Settings(key=("id",)))
    assert digest_rows(table, np.arange(2), ["id"]) == (
        "columns:e1656c45fe8b:6c40cfd73c04312a0078bf2f:5d5b45a2daaeaf3e5f1ada0ff67f1428badf",
        [
            "row:a6b5a846:f8322dd2a2a7212112d01a4e:e1656c45fe8b:1:5d5b45a2:16f907cceb0339ec80b97b05",
            "row:b048a063:f3c538af110b28c1d95057dc:e1656c45fe8b:0:f67f1428:0823814df2bc5398c4ffa3cb",
        ],
    )


def test_digests_are_those_of_the_first_release():
    """Users store them, so a change to any hash would bring every verified row back."""
    content = "id,size,town,label\na,1.5,Ayr,cat\nb,,Århus,Dog\nc,-0.0,Ayr,cat\n".encode()
    table = read_table(Source("pets.csv", lambda: content), Settings(key=("id",)))
    assert digests_v1.digest_rows(table, np.arange(3), ["id"]) == [
        "3514a19ef8322dd2a2a7212112d01a4e066f70cb15aeb49ac2c61fba69eb93bf16f907cceb0339ec80b97b05",
        "cd1a5b2bf3c538af110b28c1d95057dc3cbafae1fbeb6d74e089e3293c7106470823814df2bc5398c4ffa3cb",
        "ac2512b4e92ae5156d3c2ebad77e9849066f70cb15aeb49ac2c61fba853b1e381421fef2faf3c282a05cae89",
    ]


@pytest.mark.parametrize("noisy", [0, 90], ids=["clean before", "noisy before"])
def test_recomputed_features_cannot_be_given_to_other_rows(review, keyed, old, noisy):
    old = flipped(old, list(range(noisy)))
    new = embedded(old, 1)
    assert review(new, embedded(old, 0))["verdict"] == "pass"
    new["x"][-150:] = new["x"][-150:][::-1].copy()
    entry = review(new, embedded(old, 0))
    assert (entry["verdict"], entry["mode"]) == ("fail", "audit")
    assert "recomputed" in warnings(entry)
