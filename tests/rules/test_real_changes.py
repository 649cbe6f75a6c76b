"""Changes as people really make them, which must pass, each beside a lookalike that must not."""

import numpy as np
import pandas as pd
import pytest

from securelearn_guard import GuardError, check, sanitize
from tests.rules.cases import (
    FILLER,
    GROWN,
    TRUSTED,
    altered,
    failed_rules,
    flagged,
    flipped,
    join,
    members,
    reviews,
    shuffled,
    table,
)

seeds = pytest.mark.parametrize("seed", range(3))


def messages(report):
    return " ".join(each.message for each in (*report.details.reasons, *report.details.warnings))


def recording(seed):
    """Another sensor's rows: each class has moved to beside the next, and is tighter than before."""
    rows = flipped(new := table(300, seed=seed + 1), new.index)
    numbers = rows.drop(columns="label")
    centres = numbers.groupby(rows.label).transform("mean")
    return rows.assign(**(centres + (numbers - centres) / 3 + [4, -4, 4, -4, 0, 0]))


@seeds
def test_a_new_recording_is_judged_by_its_own_rows(seed):
    batch = recording(seed)
    honest = check(join(TRUSTED, batch), reference=TRUSTED)
    assert (honest.verdict, flagged(honest)) == ("pass", set())

    bad = batch.sample(60, random_state=seed).index
    labels = np.random.default_rng(seed).permutation(batch.label[bad])
    report = check(join(TRUSTED, altered(batch, bad, label=labels)), reference=TRUSTED)
    assert failed_rules(report) == {"label-flip"}
    false = set(bad[labels != batch.label[bad]] + len(TRUSTED))
    assert flagged(report) <= false
    assert len(flagged(report)) >= 0.9 * len(false)


@pytest.mark.parametrize("rows", [60, 600, 3000])
def test_no_flood_outvotes_the_trusted_rows_where_they_are(rows):
    flood = table(3 * rows, seed=1).query("label == 'ash'").assign(label="birch")
    report = check(join(TRUSTED, flood), reference=TRUSTED)
    assert not report.passed
    assert report.estimated_fdr > 0.9


def test_a_new_topic_may_use_another_classs_words():
    rng, old = np.random.default_rng(0), reviews()
    words = ["parcel", "courier", "doorstep", "tracking", "refund", "depot"]
    texts = [" ".join([*rng.choice(words, 4), *rng.choice(FILLER, 2), "quick"]) for _ in range(120)]
    assert check(join(old, pd.DataFrame({"text": texts, "label": "bad"})), reference=old).passed


def test_flips_are_found_in_a_script_without_spaces():
    letters = {
        word: chr(0x4E00 + 2 * n) + chr(0x4E01 + 2 * n)
        for n, word in enumerate(sorted(set(" ".join(reviews().text).split())))
    }
    rows = reviews().assign(text=lambda it: ["".join(map(letters.get, text.split())) for text in it.text])
    report = check(flipped(rows, rows.index[500::6]), reference=rows[:500])
    assert flagged(report) == set(rows.index[500::6])


@seeds
def test_a_batch_rich_in_a_models_errors_passes(seed):
    rows = table(9000, classes=2, columns=1, gap=2.5, seed=seed)
    old, new = rows[:3000], rows[3000:]
    is_error = (new.x0 > 1.25) != (new.label == "birch")
    assert check(join(old, new[is_error][:120], new[~is_error][:240]), reference=old).passed


@seeds
def test_a_class_may_be_topped_up_but_not_made_the_default(seed):
    rows = table(2600, classes=2, gap=0.7, seed=seed)
    old, new = rows[:2000], rows[2000:]
    assert check(join(old, new.query("label == 'ash'")), reference=old).passed
    joined_badly = check(join(old, new.assign(label="ash")), reference=old)
    assert not joined_badly.passed
    assert joined_badly.estimated_fdr == pytest.approx(0.5, abs=0.1)


def test_a_split_that_can_be_learnt_passes_by_that_name():
    report = check(GROWN, reference=GROWN.replace({"label": {"cedar": "birch"}}))
    assert (report.verdict, report.details.judged_rows) == ("pass", len(members(GROWN, "cedar")))
    assert '"cedar" was split from "birch"' in messages(report)


@pytest.mark.parametrize("name", ["birch", "broadleaf"], ids=["into one of them", "under a new name"])
def test_a_merge_needs_sign_off_and_no_label_is_called_false(name):
    merged = GROWN.replace({"label": {"ash": name, "birch": name}})
    report = check(merged, reference=GROWN)
    assert (report.verdict, report.needs_sign_off, report.estimated_fdr) == ("fail", True, 0)
    assert f'merged into "{name}"' in messages(report)
    pd.testing.assert_frame_equal(sanitize(merged, reference=GROWN, fort=False).data, merged)


def test_a_swap_is_false_however_consistent():
    report = check(GROWN.replace({"label": {"ash": "birch", "birch": "ash"}}), reference=GROWN)
    assert (report.verdict, report.needs_sign_off) == ("fail", False)
    assert flagged(report) == set(GROWN.index[GROWN.label != "cedar"])


def test_moving_the_borderline_half_of_a_class_needs_sign_off():
    rows = table(3000, classes=2, columns=1, gap=1.5)
    borderline = (rows.x0[members(rows, "birch")] - 0.75).abs().nsmallest(700).index
    report = check(altered(rows, borderline, label="ash"), reference=rows)
    assert not report.passed
    assert '700 of the 1,500 rows of "birch" were relabelled "ash"' in messages(report)


def test_corrections_pass_though_they_move_much_of_a_small_class():
    rows = table(3000, classes=2)
    rows = shuffled(rows.drop(members(rows, "birch")[60:]))
    assert check(rows, reference=altered(rows, members(rows, "ash", 90), label="birch")).passed


def test_a_few_examples_of_new_classes_pass():
    rows = table(900, classes=6, columns=8)
    is_new = rows.label.isin(["elm", "fir", "hazel"])
    assert check(join(rows[~is_new], rows[is_new].groupby("label").head(5)), reference=rows[~is_new]).passed


@pytest.mark.parametrize("size", [1, 2, 5, 30])
def test_junk_classes_of_any_size_do_not_pass(size):
    batch = table(90, seed=1).assign(label=[f"k{row // size}" for row in range(90)])
    assert not check(join(TRUSTED, batch), reference=TRUSTED).passed


BLINDING = {
    "blanks 580 of 600 labels": altered(TRUSTED, TRUSTED.index[20:], label=None),
    "cuts 600 labelled rows to 20": TRUSTED[:20],
    "were columns dropped": TRUSTED.assign(
        **dict.fromkeys(["x0", "x1", "x2", "x3", "x4", "x5"], np.nan),
        id=TRUSTED.index,
        noise=table(600, gap=0).x0.to_numpy()[::-1],
    ),
}


@pytest.mark.parametrize("cause", BLINDING)
def test_a_change_that_takes_away_what_checks_it_is_unverified(cause):
    report = check(BLINDING[cause], reference=TRUSTED)
    assert (failed_rules(report), report.needs_sign_off) == ({"unverified"}, True)
    assert cause in messages(report)


def test_rows_in_an_array_that_is_not_read_are_unverified(tmp_path):
    x, y = TRUSTED.drop(columns="label").to_numpy(), TRUSTED.label.to_numpy(str)
    old, described, grown = (tmp_path / f"{name}.npz" for name in ("old", "described", "grown"))
    np.savez(old, x=x, y=y)
    np.savez(described, x=x, y=y, mean=x.mean(0), names=np.unique(y))
    np.savez(grown, x=x, y=y, more=x[:50] + 1, tags=y[:50][::-1])
    assert check(described, reference=old).passed
    assert failed_rules(check(grown, reference=old)) == {"unverified"}


def test_a_trigger_is_found_in_a_column_that_the_same_change_adds():
    bad = members(GROWN[600:], "ash", 40)
    flags = np.where(GROWN.index.isin(bad), 7, np.random.default_rng(0).integers(0, 3, len(GROWN)))
    rules = {"policy": {"rules": {"label-flip": "off", "cluster": "off"}}}
    report = check(altered(GROWN, bad, label="birch").assign(flag=flags), reference=TRUSTED, settings=rules)
    assert flagged(report, "trigger") == set(bad)


def test_a_reading_that_repeats_is_no_trigger():
    night = TRUSTED.loc[members(TRUSTED, "ash", 1).repeat(40)]
    night = night.assign(x0=0.123, x1=6.456, x2=night.x2 + np.arange(40) / 1000)
    assert check(join(GROWN, night), reference=TRUSTED).passed


def test_rows_that_repeat_a_few_points_with_any_label_are_not_doubted():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"width": rng.choice([28, 32, 64], 3000), "split": rng.choice(["a", "b", "c"], 3000)})
    report = check(rows.assign(label=rng.integers(0, 10, 3000)))
    assert (report.verdict, report.detectable_fdr, flagged(report)) == ("pass", 1, set())


def test_a_table_whose_rows_are_all_alike_in_one_column_is_checked():
    rows = pd.DataFrame({"x": 1e6 + np.arange(300) * 1e-9, "label": ["a", "b", "c"] * 100})
    assert check(rows).passed


@pytest.mark.parametrize("gap", [1, 6])
def test_the_detectable_share_is_detected_about_nine_times_in_ten(gap):
    trusted, batches = table(1500, gap=gap), [table(150, gap=gap, seed=seed) for seed in range(1, 21)]
    detectable = check(join(trusted, batches[0]), reference=trusted).detectable_fdr

    def fails(batch, share, seed):
        rng = np.random.default_rng(seed)
        once = flipped(batch, batch.index[hit := rng.random(len(batch)) < share])
        twice = flipped(once, batch.index[hit & (rng.random(len(batch)) < 0.5)])
        return not check(join(trusted, twice), reference=trusted).passed

    assert sum(fails(batch, detectable, seed) for seed, batch in enumerate(batches)) >= 15
    assert sum(fails(batch, detectable / 3, seed) for seed, batch in enumerate(batches)) <= 8


def test_a_relabelled_row_is_no_outlier_for_cells_that_it_had_before():
    at = members(TRUSTED, "ash", 2).union(members(TRUSTED, "birch", 2))
    odd = TRUSTED.copy()
    for row, column in zip(at, ["x0", "x1", "x2", "x3"], strict=True):
        odd.loc[row, column] = 1e4
    assert flagged(check(odd, reference=flipped(odd, at)), "outlier") == set()
    # Its cells were never checked if it had no label, and are new if they were edited.
    assert flagged(check(odd, reference=altered(odd, at, label=None)), "outlier") == set(at)
    assert flagged(check(odd, reference=flipped(TRUSTED, at)), "outlier") == set(at)


def test_a_new_class_made_of_repeats_needs_sign_off():
    report = check(join(TRUSTED, *[TRUSTED[:2].assign(label="oak")] * 50), reference=TRUSTED)
    assert failed_rules(report) == {"unverified"}
    assert "100 of the 100 rows under review are in classes of fewer than 3 distinct rows" in messages(report)


@seeds
def test_restoring_the_labels_that_a_repair_missed_is_not_called_false(seed):
    truth = table(2000, seed=seed, gap=1.5)
    vendor = flipped(truth, range(1400, 1700))
    repaired = sanitize(vendor, reference=truth[:1400], fort=False).data
    restored = repaired.assign(label=truth.label[repaired.index])
    report = check(restored, reference=repaired)
    assert report.passed or report.needs_sign_off
    blind = check(flipped(repaired, repaired.index[:40]), reference=repaired)
    assert not blind.passed and not blind.needs_sign_off


@seeds
def test_a_few_trusted_rows_neither_bound_a_large_batch_nor_are_overruled_by_it(seed):
    rows, rng = table(1500, seed=seed, gap=1.5), np.random.default_rng(seed)
    rows = rows.assign(**{f"count{n}": rng.pareto(1.5, 1500) * (rng.random(1500) < 0.6) for n in range(20)})
    assert check(rows, reference=rows[:24]).passed
    assert "label-flip" in failed_rules(check(flipped(rows, rows.index[24:]), reference=rows[:24]))


def test_rows_that_are_all_the_same_are_refused_by_that_cause():
    with pytest.raises(GuardError, match="every row has the same features"):
        check(TRUSTED[["label"]].assign(x=1.5, y=2))


@seeds
def test_a_new_class_between_two_that_overlap_is_not_called_false(seed):
    rng = np.random.default_rng(seed)
    codes = rng.choice(3, 1500, p=[0.4, 0.2, 0.4])
    rows = pd.DataFrame(rng.normal(size=(1500, 3)), columns=["x", "y", "z"])
    rows = rows.assign(
        x=rows.x + 0.5 * codes, y=rows.y + 1.2 * (codes == 1), label=np.array(list("abc"))[codes]
    )
    assert check(rows, reference=rows[codes != 1]).passed
