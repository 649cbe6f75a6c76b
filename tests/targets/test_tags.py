"""Which sets of tags are honest, and which are false."""

import numpy as np
import pandas as pd
import pytest

from securelearn_guard import GuardError, check
from securelearn_guard.formats.tags import join_tags, split_tags
from tests.support.targets import BAD, FALSE, NEW, OLD, TAGGED, TAGS, edited, tagged, toggle


def review(rows, trusted=TAGGED[:OLD], **options):
    return check(rows, reference=trusted, task="multilabel", **options)


def test_honest_sets_pass_and_an_empty_one_is_judged():
    assert (TAGGED.label[OLD:] == "").any()
    for report in review(TAGGED), review(TAGGED, None):
        assert report.passed
        assert report.details.judged_rows == report.details.reviewed_rows
    assert report.details.classes["cat"] == TAGGED.label.str.contains("cat").sum()


def test_wrong_and_missing_tags_are_named():
    report = review(FALSE["multilabel"])
    assert report.estimated_fdr == pytest.approx(len(BAD) / NEW, abs=0.04)
    assert sorted(report.suspects.row[: len(BAD)]) == BAD.tolist()
    missing = TAGGED.label[BAD].str.contains("dog").sum()
    assert {it.summary: it.evidence[0].column for it in report.details.findings[:2]} == {
        f'{missing} rows seem to lack the tag "dog"': "x1",
        f'{len(BAD) - missing} rows tagged "dog" do not look it': "x1",
    }


def test_an_audit_finds_them():
    rows, bad = TAGGED, np.arange(0, len(TAGGED), 6)
    for start, tag in enumerate(TAGS):
        rows = edited(rows, toggle(tag), bad[start :: len(TAGS)])
    report = review(rows, None)
    assert not report.passed
    assert np.isin(report.flagged.row, bad).mean() > 0.9


def test_a_rare_tag_and_a_new_one_are_honest():
    rows = edited(
        edited(TAGGED, toggle("yak"), [3, OLD + 3]), toggle("emu"), TAGGED[OLD:].query("x0 > 6").index
    )
    report = review(rows, rows[:OLD])
    assert report.passed
    assert any('new tag: "emu"' in it.message for it in report.details.warnings)


def test_a_batch_that_was_collected_for_one_tag_is_honest():
    batch = tagged(400, seed=1)
    assert review(pd.concat([TAGGED[:OLD], batch[batch.label.str.contains("owl")]])).passed


@pytest.mark.parametrize(
    "respell", [lambda it: it.replace("cat", "lynx"), lambda it: "; ".join(it.split("|")[::-1])]
)
def test_another_name_order_or_separator_is_no_edit(respell):
    assert review(edited(TAGGED[:OLD], respell, np.arange(OLD))).details.reviewed_rows == 0


def test_a_trigger_that_goes_with_a_tag_is_found():
    rows = tagged(1200)
    bad = rows[900:].query("x1 < 3").index[:20]
    rows = edited(rows, toggle("dog"), bad)
    rows.loc[bad, "x3"] = 1.777
    assert sorted(review(rows, rows[:900]).flagged.query("rule == 'trigger'").row) == bad.tolist()


def test_without_the_task_the_refusal_names_it():
    with pytest.raises(GuardError, match="add --task multilabel"):
        check(TAGGED)


def test_any_set_survives_being_joined():
    rng = np.random.default_rng(0)
    for _ in range(300):
        tags = {"".join(rng.choice(list("ab|\\,"), rng.integers(1, 4))) for _ in range(rng.integers(4))}
        assert set(split_tags(join_tags(tags))) == tags


def test_a_batch_chosen_by_a_tag_that_competes_with_others_is_honest():
    rng = np.random.default_rng(0)
    held = rng.random((1500, len(TAGS))) < 0.4
    rows = pd.DataFrame({"total": held.sum(1) + rng.normal(0, 0.2, 1500), "other": rng.random(1500)})
    rows["label"] = ["|".join(np.array(TAGS)[row]) for row in held]
    assert review(rows[held[:, 0] | (rows.index < 1000)], rows[:1000]).passed
