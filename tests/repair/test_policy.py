"""A repair reaches the policy, says what that cost, and says when no repair can help."""

import json
from dataclasses import replace

import numpy as np

from securelearn_guard import Report, check, sanitize
from securelearn_guard.repair.sanitize import sanitize as copies
from securelearn_guard.report.repairs import remarks
from securelearn_guard.result import Notice
from tests.support.data import POISONED, TRUSTED, flip, sample

# The classes overlap, so many false labels cannot be flagged.
OLD, TRUE = (sample(rows, seed=seed, classes=2, gap=0.8) for rows, seed in ((2000, 0), (600, 1)))
BATCH = flip(TRUE, 0.25)
NEW = OLD + BATCH


def test_a_batch_with_a_quarter_of_its_labels_inverted_comes_within_the_policy():
    def false_share(**options):
        repaired = sanitize(
            NEW.features, NEW.labels, reference=(OLD.features, OLD.labels), fort=False, **options
        )
        assert repaired.rows[: len(OLD)].tolist() == list(range(len(OLD)))
        return (repaired.y != (OLD + TRUE).labels[repaired.rows])[len(OLD) :].mean()

    assert false_share() < 0.075 < 0.09 < false_share(max_fdr=1, settings={"policy": {"max_class_fdr": 1}})


def test_the_command_says_what_each_class_lost_and_can_be_undone(repo):
    repo.commit({"train.csv": OLD})
    path = repo.write("train.csv", NEW)
    done = repo.guard("sanitize", "train.csv", "--in-place")

    (manifest,) = repo.path.glob(".securelearn-guard/*.manifest.json")
    entries = json.loads(manifest.read_text())["flagged"]
    assert f"to reach max_fdr 0.05: {sum(entry['trimmed'] for entry in entries)} doubtful rows" in done.stdout
    for name in ("ash", "birch"):
        lost = sum(entry["label"] == name for entry in entries)
        assert f'"{name}" {lost} of {np.count_nonzero(BATCH.labels == name)}' in done.stdout
    assert "reject" not in done.stdout
    assert repo.guard("sanitize", "train.csv", "--undo", manifest, "--in-place").code == 0
    assert path.read_text() == NEW.csv()


def test_a_batch_of_which_little_is_left_is_better_rejected():
    repaired = sanitize(NEW.features, NEW.labels, reference=(OLD.features, OLD.labels), max_fdr=0.005)
    assert "better to reject the change" in repr(repaired)


def failing_only_by(reason, new=POISONED, old=TRUSTED):
    review = check(new.features, new.labels, reference=(old.features, old.labels))._review
    review = replace(review, result=replace(review.result, reasons=(reason,)))
    (copy,) = copies(review, fort=False)
    return review, copy, "\n".join(remarks(review, copy.counts, fort=False))


def test_a_change_that_only_needs_sign_off_is_left_as_it_is():
    review, copy, said = failing_only_by(Notice("label-flip", "two classes were merged", needs_sign_off=True))
    assert copy.counts.total() == 0
    assert "not repaired, since it needs sign-off: two classes were merged" in said
    assert Report(review, None).needs_sign_off


def test_a_change_that_is_signed_off_is_left_as_it_is():
    review = check(POISONED.features, POISONED.labels, reference=(TRUSTED.features, TRUSTED.labels))._review
    result = replace(review.result, verdict="pass", reasons=(), signed_off="the classes are one now")
    (copy,) = copies(replace(review, result=result), fort=False)
    assert copy.counts.total() == 0


def test_no_row_is_dropped_to_mend_a_failure_that_is_not_about_rows():
    review, copy, said = failing_only_by(Notice("schema", "a column is gone"), NEW, OLD)
    assert {entry["trimmed"] for entry in json.loads(copy.manifest)["flagged"]} == {False}
    assert "the check still fails: a column is gone" in said
    assert not Report(review, None).needs_sign_off
