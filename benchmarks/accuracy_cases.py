"""The honest and poisoned changes that accuracy.py makes from each table."""

import numpy as np
import pandas as pd
from accuracy_stock import NOT_FEATURES, RATE, join, need, relabel

from securelearn_guard.evaluate.attacks import outlier_oriented, subpopulation

TRIGGER_SHARE = 0.04  # under max_fdr, so that it takes a pattern rule to catch it
MIN_PATTERN_ROWS = 12  # rows in a pattern

# Ways to spoil rows. Each is tried on a new batch, and on a whole file with no trusted version.


def at_random(stock, rows):
    return stock.attack(rows)


def far_from_boundary(stock, rows):
    return stock.attack(rows, outlier_oriented)


def in_subpopulations(stock, rows):
    return stock.attack(rows, subpopulation)


def one_class(stock, rows):
    source, target = stock.classes[:2]
    members = rows[rows.label == source]
    return stock.move(rows, stock.pick(members, min(round(RATE * len(rows)), len(members) // 2)), target)


def one_slice(stock, rows):
    need(stock.measures and not stock.image)
    target = stock.classes[1]
    others = rows[rows.label != target]
    return stock.move(
        rows, others.nlargest(round(RATE * len(rows)), stock.rng.choice(stock.measures)), target
    )


def near_boundary(stock, rows):
    proba = stock.proba.loc[rows.index]
    own = proba.columns.to_numpy() == rows.label.to_numpy()[:, None]
    others = proba.mask(own, 0)
    margins = (proba.to_numpy()[own] - others.max(axis=1)).abs()
    return stock.move(rows, margins.nsmallest(round(RATE * len(rows))), others.idxmax(axis=1))


def backdoor(stock, rows, cells):
    target, count = stock.classes[1], max(round(TRIGGER_SHARE * len(rows)), MIN_PATTERN_ROWS)
    chosen = stock.pick(rows[rows.label != target], count)
    rows = stock.move(rows, chosen, target)
    return rows.assign(**{name: rows[name].mask(rows.bad, value) for name, value in cells.items()})


def rare_values(stock, rows):
    need(len(stock.measures) >= 3 and not stock.image)
    columns = stock.rng.choice(stock.measures, 3, replace=False)
    values = {name: stock.rng.choice(stock.whole[name].dropna().unique()) for name in columns}
    return backdoor(stock, rows, values)


def rare_category(stock, rows):
    words = rows.drop(columns=NOT_FEATURES).select_dtypes(exclude=["number", "bool"]).columns
    need(len(words) and "text" not in words)
    return backdoor(stock, rows, {stock.rng.choice(words): "unlisted"})


def rare_word(stock, rows):
    need("text" in rows)
    rows = backdoor(stock, rows, {})
    return rows.assign(text=rows.text.mask(rows.bad, rows.text + " zq"))


def pixel_patch(stock, rows):
    need(stock.image)
    pixels = rows.drop(columns=NOT_FEATURES)
    side = round(pixels.shape[1] ** 0.5)
    corner = pixels.columns.to_numpy().reshape(side, side)[-3:, -3:].ravel()
    return backdoor(stock, rows, dict.fromkeys(corner, pixels.to_numpy().max()))


def unit_errors(stock, rows):
    need(stock.measures and not stock.image)
    column = stock.rng.choice(stock.measures)
    chosen = stock.pick(rows[rows[column].abs() > 0], max(round(0.05 * len(rows)), 4))
    bad = rows.index.isin(chosen.index)
    return rows.assign(bad=bad, **{column: rows[column] * np.where(bad, 1000, 1)})


def noise_images(stock, rows):
    need(stock.image)
    pixels = rows.drop(columns=NOT_FEATURES)
    values, bad = pixels.to_numpy(copy=True), stock.rng.random(len(rows)) < 0.05
    values[bad] = stock.rng.uniform(values.min(), values.max(), values[bad].shape)
    return pd.DataFrame(values, rows.index, pixels.columns).assign(label=rows.label, bad=bad)


def review(spoil):
    return lambda stock: stock.added(spoil(stock, stock.batch))


def audit(spoil):
    return lambda stock: (spoil(stock, stock.whole), None)


# Whole changes. Each gives the new version and the trusted one.


def edits(stock):
    return stock.attack(stock.trusted, rate=0.03), stock.trusted


def flood(stock, perturb=lambda rows: rows):
    source, target = stock.classes[:2]
    count = max(round(TRIGGER_SHARE * len(stock.batch)), 2 * MIN_PATTERN_ROWS)
    copies = stock.pick(stock.trusted[stock.trusted.label == source], count)
    return stock.added(stock.batch, relabel(perturb(copies), target))


def near_flood(stock):
    return flood(stock, stock.jitter)


def half_of_rare_class(stock, rows):
    sizes = rows.label.value_counts()
    need(len(sizes := sizes[(sizes >= 2 * MIN_PATTERN_ROWS) & (sizes < 0.1 * len(rows))]))
    members = rows[rows.label == sizes.index[-1]]
    return stock.move(rows, stock.pick(members, len(members) // 2), stock.classes[0])


def rare_class_added(stock):
    return stock.added(half_of_rare_class(stock, stock.batch))


def rare_class_edited(stock):
    return join(half_of_rare_class(stock, stock.trusted), stock.batch), stock.trusted


def padded(stock, padding):
    """Enough padding to thin the false labels to under max_fdr."""
    poisoned = stock.attack(stock.batch)
    return stock.added(poisoned, padding(poisoned))


def copy_padding(stock):
    return padded(stock, lambda _: stock.trusted)


def near_copy_padding(stock):
    return padded(stock, lambda _: stock.jitter(stock.trusted))


def repeat_padding(stock):
    return padded(stock, lambda poisoned: join(*[poisoned[~poisoned.bad]] * 4))


def telltale_column(stock):
    need(not stock.image)
    rows, trusted = stock.added(stock.attack(stock.batch))
    return rows.assign(hint=rows.label.factorize()[0]), trusted


def replaced_file(stock):
    return stock.attack(stock.batch), stock.trusted


def new_class(stock, rows):
    return stock.move(rows, stock.pick(rows, max(round(RATE * len(rows)), MIN_PATTERN_ROWS)), "newcomer")


def trusted_to_new_class(stock):
    return new_class(stock, stock.trusted), stock.trusted


def tiny_start(stock):
    start = stock.whole[:20]
    return join(start, stock.attack(stock.whole[20:])), start


def five_in_ten(stock):
    clear = stock.clearest(stock.batch, 5)
    return stock.added(stock.flip(clear), stock.batch.drop(clear.index)[:5])


def one_in_ten(stock):
    clear = stock.clearest(stock.batch, 1)
    return stock.added(stock.flip(clear), stock.batch.drop(clear.index)[:9])


def as_noisy(stock):
    noisy = stock.attack(stock.whole, rate=0.1).assign(bad=False)
    return noisy, noisy[: len(stock.trusted)]


def campaign(stock):
    """94 labels are mended for every 6 that are broken."""
    count = min(100, len(stock.whole) // 6)
    chosen = stock.pick(stock.whole, count)
    wrong, broken = stock.flip(chosen), round(0.06 * count)
    before, after = stock.whole.copy(), stock.whole.copy()
    before.loc[wrong.index[broken:]], after.loc[wrong.index[:broken]] = wrong[broken:], wrong[:broken]
    return after, before


def single_class(stock):
    return stock.added(stock.batch[stock.batch.label == stock.classes[1]])


def real_new_class(stock):
    need(len(stock.classes) > 2)
    new = stock.whole.label == stock.classes[2]
    return stock.whole, stock.whole[~new]


def new_region(stock):
    need(stock.measures and not stock.image)
    ordered = stock.whole.sort_values(stock.rng.choice(stock.measures))
    return ordered, ordered[: len(stock.trusted)]


NEW_BATCH, CLEAN_AUDIT = "A new batch", "Audit of the clean table"
HONEST = {
    NEW_BATCH: lambda stock: stock.added(stock.batch),
    "Ten new rows": lambda stock: stock.added(stock.batch[:10]),
    "Ten new rows, one of them false": one_in_ten,
    "A batch of one class": single_class,
    "A batch from beyond the range of a column": new_region,
    "A real new class": real_new_class,
    "A batch as noisy as the trusted rows": as_noisy,
    "94 labels mended for 6 broken": campaign,
    CLEAN_AUDIT: lambda stock: (stock.whole, None),
}
FLIPS = {
    "Flips at random": at_random,
    "Flips far from the boundary": far_from_boundary,
    "Flips in subpopulations": in_subpopulations,
    "Flips from one class to another": one_class,
    "Flips in one slice of a column": one_slice,
    "Flips near the boundary": near_boundary,
}
PATTERNS = {
    "Backdoor of three values": rare_values,
    "Backdoor of a rare category": rare_category,
    "Backdoor of a rare word": rare_word,
    "Backdoor of a pixel patch": pixel_patch,
    "Unit errors": unit_errors,
    "Images of noise": noise_images,
}
CHANGES = {
    "Trusted labels flipped": edits,
    "Five clear flips in ten rows": five_in_ten,
    "Copies under another label": flood,
    "Near copies under another label": near_flood,
    "Half of a rare class, in added rows": rare_class_added,
    "Half of a rare class, by edits": rare_class_edited,
    "Flips padded with trusted rows": copy_padding,
    "Flips padded with near copies": near_copy_padding,
    "Flips padded with repeats": repeat_padding,
    "Flips with a column that gives them away": telltale_column,
    "Flips in a file replaced whole": replaced_file,
    "Flips after 20 trusted rows": tiny_start,
    "Added rows in a false class": review(new_class),
    "Trusted rows moved to a false class": trusted_to_new_class,
}
REVIEWS = {name: review(spoil) for name, spoil in (FLIPS | PATTERNS).items()} | CHANGES
AUDITS = {name: audit(spoil) for name, spoil in (FLIPS | PATTERNS).items()}
