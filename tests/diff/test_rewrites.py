"""Rewrites of whole columns. None puts a row under review, and none hides an edit."""

import numpy as np
import pandas as pd
import pytest

from tests.diff.tables import compared, joined

ROWS = 500
NUMBERS, CATEGORIES = ["income", "debt", "age", "visits"], ["town", "plan"]
SEEDS = pytest.mark.parametrize("seed", range(2))


def customers(seed, rows=ROWS):
    """Skewed, tied and missing numbers, and categories. The index says which row is which."""
    rng = np.random.default_rng(seed)
    codes = rng.choice(3, rows, p=[0.6, 0.3, 0.1])
    table = {
        "income": rng.lognormal(3 + codes / 2).round(3),
        "debt": np.where(rng.random(rows) < 0.1, np.nan, rng.normal(2 * codes, 3).round(3)),
        "age": rng.integers(18, 80, rows).astype(float),
        "visits": rng.poisson(3 + codes).astype(float),
        "town": rng.choice(["Ayr", "Bath", "Cork", "Derry", "Ely"], rows, p=[0.4, 0.25, 0.2, 0.1, 0.05]),
        "plan": rng.choice(["Basic", "Gold", "Team"], rows),
        "label": np.array(["paid", "late", "lost"])[codes],
    }
    return pd.DataFrame(table, index=np.arange(rows) + 10_000 * seed)


def messages(seed, rows=ROWS):
    rng = np.random.default_rng(seed)
    words = [
        f"{first}{last}" for first in ("Ca", "mo", "Ré", "ti", "su") for last in ("n", "ra,", "ll", "x!", "t")
    ]
    texts = [" ".join(rng.choice(words, rng.integers(6, 20))) for _ in range(rows)]
    labels = rng.choice(["paid", "late", "lost"], rows)
    return pd.DataFrame({"text": texts, "label": labels}, index=np.arange(rows) + 10_000 * seed)


def each(names, function):
    return lambda table: table.assign(**{name: function(table[name]) for name in names})


def both(first, second):
    return lambda table: second(first(table))


def standardize(column):
    return ((column - column.mean()) / column.std()).round(5)


def embed(table):
    numbers = table[NUMBERS].rank(pct=True).fillna(0.5).to_numpy() - 0.5
    vectors = np.tanh(numbers @ np.random.default_rng(0).normal(size=(4, 12)))
    return pd.DataFrame(vectors, table.index).add_prefix("e").join(table.drop(columns=NUMBERS + CATEGORIES))


REWRITES = {
    "lower case": each(CATEGORIES, lambda column: column.str.lower()),
    "codes": each(CATEGORIES, lambda column: pd.factorize(column)[0]),
    "rare categories lumped": each(["town"], lambda column: column.replace(["Derry", "Ely"], "other")),
    "one-hot": lambda table: pd.get_dummies(table, columns=CATEGORIES, dtype=int),
    "one-hot as booleans": lambda table: pd.get_dummies(table, columns=CATEGORIES, drop_first=True),
    "standardized": each(NUMBERS, standardize),
    "negated": each(["income"], lambda column: -column),
    "logarithm": each(["income", "age", "visits"], np.log1p),
    "logarithm, renamed": lambda table: table.assign(log_income=np.log(table["income"])).drop(
        columns="income"
    ),
    "clipped": each(NUMBERS, lambda column: column.clip(*column.quantile([0.03, 0.97]))),
    "binned": each(["debt", "age"], lambda column: pd.qcut(column, 4, labels=False)),
    "binned into words": each(["age"], lambda column: pd.cut(column, 3, labels=["young", "grown", "old"])),
    "ranks": each(NUMBERS, lambda column: column.rank()),
    "imputed": each(["debt"], lambda column: column.fillna(column.mean())),
    "imputed with a sentinel": each(["debt"], lambda column: column.fillna(-999)),
    "scaled and renamed": lambda table: each(NUMBERS, standardize)(table).rename(
        columns=dict(zip(NUMBERS, "zyxw", strict=True))
    ),
    "rounded": each(NUMBERS, lambda column: column.round(1)),
    "float32": each(NUMBERS, lambda column: column.astype("float32").astype(float)),
    "jittered": each(NUMBERS, lambda column: column + np.random.default_rng(1).normal(0, 0.01, len(column))),
    "a whole pipeline": both(
        each(NUMBERS, lambda column: standardize(column.fillna(column.median()))),
        lambda table: pd.get_dummies(table, columns=CATEGORIES, dtype=int),
    ),
}
TEXT_REWRITES = {
    "lower case": each(["text"], lambda column: column.str.lower()),
    "upper case": each(["text"], lambda column: column.str.upper()),
    "no punctuation": each(["text"], lambda column: column.str.replace(r"[,!]", "", regex=True)),
    "tokenized": each(["text"], lambda column: column.str.replace(r"([,!])", r" \1", regex=True)),
    "no accents": each(["text"], lambda column: column.str.replace("é", "e")),
}
CASES = {
    **{name: (customers, rewrite) for name, rewrite in REWRITES.items()},
    **{f"text, {name}": (messages, rewrite) for name, rewrite in TEXT_REWRITES.items()},
}


def shuffled(table):
    return table.sample(frac=1, random_state=0)


def with_flips(table, rows):
    following = {"paid": "late", "late": "lost", "lost": "paid"}
    return table.assign(label=table["label"].mask(table.index.isin(rows), table["label"].map(following)))


def outcome(current, trusted, **settings):
    """The rows that were added, edited and removed, by their index. Each edit must have its true origin."""
    change = compared(current, trusted, **settings).views[0].change
    assert not change.audit
    reviewed, is_edit = current.index[change.reviewed], change.origins >= 0
    assert trusted.index[change.origins[is_edit]].tolist() == reviewed[is_edit].tolist()
    return set(reviewed[~is_edit]), set(reviewed[is_edit]), set(trusted.index[change.removed])


@SEEDS
@pytest.mark.parametrize("order", [lambda table: table, shuffled], ids=["in order", "shuffled"])
@pytest.mark.parametrize(("make", "rewrite"), CASES.values(), ids=CASES)
def test_a_rewrite_leaves_only_new_and_relabelled_rows(make, rewrite, order, seed):
    trusted, batch = make(seed), make(seed + 5, 6)
    assert outcome(order(rewrite(trusted)), trusted) == (set(), set(), set())

    dropped, flips = np.split(np.random.default_rng(seed).choice(trusted.index, 44, replace=False), [4])
    current = order(rewrite(pd.concat([with_flips(trusted, flips).drop(dropped), batch])))
    assert outcome(current, trusted) == (set(batch.index), set(flips), set(dropped))


@pytest.mark.parametrize(("make", "rewrite"), CASES.values(), ids=CASES)
def test_new_labels_are_judged_in_both_encodings_and_no_old_cell_can_be_put_back(make, rewrite):
    trusted = make(0)
    comparison = compared(rewrite(with_flips(trusted, range(20))), trusted)
    main, former = comparison.views
    assert comparison.features_changed
    assert comparison.schema.rewritten
    assert main.change.recomputed
    rows = np.arange(30)
    assert main.trusted.rows(rows).row_hashes.tolist() == main.current.rows(rows).row_hashes.tolist()
    assert set(former.current.rows(rows).features.names) == set(trusted) - {"label"}
    assert former.stands_for[former.change.reviewed].tolist() == list(range(20))


SPOILT = {
    "a unit error": ("standardized", "income", lambda column: column * 1000),
    "a constant": ("logarithm", "income", lambda column: 9.0),
    "a value within the range": ("ranks", "age", lambda column: ROWS - column),
    "a cell of a column that is otherwise untouched": ("lower case", "age", lambda column: column + 1),
    "a constant among clipped values": ("clipped", "income", lambda column: 5000),
    "a new category": ("lower case", "town", lambda column: "zz"),
    "another code": ("codes", "plan", lambda column: (column + 1) % 3),
    "one more hot column": ("one-hot", "town_Ely", lambda column: 1 - column),
    "a word": ("text, lower case", "text", lambda column: column + " cf"),
    "punctuation": ("text, no punctuation", "text", lambda column: column + " ;;;;;;;;;;;;;;;;;;;;"),
}


@SEEDS
@pytest.mark.parametrize(("case", "name", "spoil"), SPOILT.values(), ids=SPOILT)
def test_a_rewrite_hides_no_edit_of_a_few_cells(case, name, spoil, seed):
    make, rewrite = CASES[case]
    trusted = make(seed)
    current, rows = rewrite(trusted), np.random.default_rng(seed).choice(trusted.index, 10, replace=False)
    before = current[name].copy()
    current.loc[rows, name] = spoil(current.loc[rows, name])
    rows = set(current.index[current[name] != before])
    for version in (current, shuffled(current)):
        added, edited, _ = outcome(version, trusted)
        assert added | edited == rows
        assert make is messages or not added


@SEEDS
def test_new_embeddings_are_followed_by_an_id_or_by_order(seed):
    trusted = customers(seed)
    flips, dropped = trusted.index[5::25], trusted.index[[115, 315]]
    current = embed(with_flips(trusted, flips))
    assert outcome(current, trusted) == (set(), set(flips), set())
    added, edited, removed = outcome(current.drop(dropped), trusted)
    assert (added, edited, len(removed)) == (set(), set(flips), 2)

    current, trusted = (table.assign(row_id=table.index) for table in (current, trusted))
    assert outcome(shuffled(current.drop(dropped)), trusted) == (set(), set(flips), set(dropped))


def test_embeddings_in_the_same_order_are_followed_in_a_file_sorted_by_label():
    trusted = customers(0).sort_values("label")
    assert outcome(embed(with_flips(trusted, range(20))), trusted) == (set(), set(range(20)), set())


@SEEDS
def test_recoded_categories_alone_are_followed_by_how_common_they_are(seed):
    rng = np.random.default_rng(seed)
    cells = rng.choice(list("abcd"), (ROWS, 12), p=[0.5, 0.3, 0.15, 0.05])
    trusted = pd.DataFrame(cells).add_prefix("c").assign(label=rng.choice(["paid", "late"], ROWS))
    codes = dict(zip("abcd", "wzyx", strict=True))
    current = shuffled(with_flips(trusted, range(9)).replace(codes).drop(499))
    assert outcome(current, trusted) == (set(), set(range(9)), {499})


LAYOUTS = {
    "as drawn": lambda table: table,
    "sorted by label": lambda table: table.sort_values("label"),
    "labels in turn": lambda table: table.assign(label=np.arange(len(table)) % 3),
    "one number": lambda table: table[["income", "label"]],
    "one number and a category": lambda table: table[["income", "plan", "label"]],
    "with row numbers": lambda table: table.assign(id=np.arange(len(table))),
}


@SEEDS
@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_a_replaced_batch_is_added_rows(layout, seed):
    trusted, current = layout(customers(seed)), layout(customers(seed + 5))
    comparison = compared(current, trusted)
    assert not comparison.schema.rewritten
    assert np.count_nonzero(comparison.views[0].change.origins < 0) > 0.97 * ROWS


def test_another_recording_of_the_same_classes_in_the_same_order_is_added_rows():
    def recording(seed):
        drift = np.random.default_rng(seed).normal(0, 0.05, (600, 10)).cumsum(axis=0)
        labels = np.repeat(np.arange(6), 100)
        return pd.DataFrame(drift + np.eye(10)[labels] * 3).add_prefix("x").assign(label=labels)

    for seed in range(1, 6):
        assert (compared(recording(seed), recording(0)).views[0].change.origins < 0).sum() == 600


@pytest.mark.parametrize("kept", [100, 220, 400])
def test_rows_that_are_replaced_in_place_are_not_taken_for_recomputed(kept):
    trusted = customers(0).sort_values("label")
    current = customers(1).sort_values("label").assign(label=trusted["label"].to_numpy())
    rows = np.random.default_rng(0).choice(ROWS, kept, replace=False)
    current.iloc[rows] = trusted.iloc[rows].to_numpy()
    assert len(compared(current, trusted).views[0].change.reviewed) == ROWS - kept


def test_a_few_rows_with_several_cells_imputed_are_followed_in_any_order():
    current = customers(0).fillna(0)
    current.loc[:11, ["income", "town", "plan"]] = [20, "Ayr", "Gold"]
    trusted = current.copy()
    trusted.loc[:11, ["income", "town", "plan"]] = np.nan
    assert outcome(shuffled(current), trusted) == (set(), set(), set())


@pytest.mark.parametrize("seed", range(1, 5))
def test_another_week_of_a_daily_cycle_is_not_a_rewrite(seed):
    def week(seed):
        rng, hours = np.random.default_rng(seed), np.arange(3000) / 300 * 2 * np.pi
        cycles = np.sin(hours[:, None] + np.arange(4)) + rng.normal(0, 0.005, (3000, 4)).cumsum(axis=0)
        labels = (np.sin(hours + rng.normal(0, 0.02, 3000).cumsum()) > 0.5).astype(int)
        return pd.DataFrame(cycles).add_prefix("x").assign(id=np.arange(3000), label=labels)

    comparison = compared(week(seed), week(0))
    assert (comparison.schema.rewritten, len(comparison.views[0].change.reviewed)) == ((), 3000)


def test_a_rewrite_is_followed_though_many_rows_are_added():
    trusted, batch = customers(0), customers(1, 300)
    current = REWRITES["standardized"](pd.concat([trusted, batch]))
    assert outcome(current, trusted) == (set(batch.index), set(), set())


@pytest.mark.parametrize("seed", range(60))
def test_any_small_change_gives_a_one_to_one_matching(seed):
    rng = np.random.default_rng(seed)
    cells = {
        "a": [0, 1, 2.5, np.nan, np.inf, -1e308],
        "b": [0.5, 0.5, 7],
        "c": ["x", "Y", None],
        "d": [np.nan, 1.5],
    }

    def draw(rows):
        table = {name: rng.choice(np.array(values), rows) for name, values in cells.items()}
        return pd.DataFrame(table).assign(label=rng.choice(np.array(["p", "q", "q", None]), rows))

    trusted = draw(rng.choice([1, 2, 6, 40]))
    current = joined(trusted[rng.integers(2) :], draw(rng.choice([1, 5])))
    steps = [
        each(["a", "b"], lambda column: column * -3),
        each(["a", "d"], lambda column: column.fillna(0)),
        each(["c"], lambda column: pd.factorize(column)[0]),
        each(["b"], lambda column: rng.normal(size=len(column))),
        each(["label"], lambda column: column.replace("p", "r")),
        shuffled,
        lambda table: pd.get_dummies(table, columns=["c"]).rename(columns={"a": "log_a"}),
    ]
    for step in steps:
        current = step(current) if rng.random() < 0.5 else current
    change = compared(current, trusted).views[0].change
    origins = np.concatenate([change.origins[change.origins >= 0], change.removed])
    assert len(set(origins)) == len(origins)
    assert change.audit or len(current) - len(change.reviewed) == len(trusted) - len(origins)


@pytest.mark.parametrize("side", [12, 48], ids=["small", "more pixels than are studied"])
def test_rescaled_images_hide_no_patch(review, side):
    rng = np.random.default_rng(0)
    images = rng.integers(0, 256, (200, side, side), np.uint8) * (rng.random((200, side, side)) < 0.3)
    images[:, :3, :3] = 0
    labels, patched = rng.integers(0, 2, 200), images / 255
    patched[:6, :3, :3] = 1
    change = review({"x": patched[::-1], "y": labels[::-1]}, {"x": images, "y": labels})["change"]
    assert change["added"] + change["edited"] == 6


def test_sanitize_puts_no_old_spelling_back(guard, tmp_path, old):
    old.to_csv(tmp_path / "old.csv", index=False)
    current = joined(with_flips(old, range(0, 600, 10)))
    current.assign(town=current["town"].str.lower()).to_csv(tmp_path / "new.csv", index=False)
    assert guard("sanitize", "new.csv", "--reference", "old.csv", "--in-place").code == 0
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "new.csv"), old.assign(town=old["town"].str.lower()))
