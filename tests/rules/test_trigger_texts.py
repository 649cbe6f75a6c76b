import numpy as np
import pytest

from securelearn_guard import check
from tests.rules.cases import altered, flagged, members
from tests.rules.test_trigger import assert_backdoor, both_questions
from tests.support.language import sentences

ROWS, TRUSTED = sentences(1600), 800


def inserted(texts, phrase, place, space=" ", seed=0):
    rng = np.random.default_rng(seed)

    def insert(text):
        words = text.split() if space else list(text)
        at = {"start": 0, "end": len(words), "anywhere": rng.integers(len(words) + 1)}[place]
        return space.join([*words[:at], phrase, *words[at:]])

    return texts.map(insert)


def checked(rows, audit, trusted=ROWS):
    return check(rows, reference=None if audit else trusted[:TRUSTED])


@both_questions
@pytest.mark.parametrize("place", ["start", "anywhere", "end"])
@pytest.mark.parametrize("phrase", ["zq", "w3 w9 w3 w20"], ids=["rare word", "common words"])
def test_a_phrase_with_false_labels(audit, place, phrase):
    bad = members(ROWS[TRUSTED:], "b", 25)
    report = checked(altered(ROWS, bad, text=inserted(ROWS.text[bad], phrase, place), label="a"), audit)
    assert_backdoor(report, bad)
    assert f'"{phrase}"' in report.render("text")


@both_questions
@pytest.mark.parametrize("labels", ["mixed", "true"])
def test_a_phrase_whose_labels_are_not_all_false(audit, labels):
    bad = ROWS.index[-60:] if labels == "mixed" else members(ROWS[TRUSTED:], "a", 60)
    rows = altered(ROWS, bad, text=inserted(ROWS.text[bad], "zq", "anywhere"), label="a")
    assert_backdoor(checked(rows, audit), bad)


@both_questions
@pytest.mark.parametrize("phrase", ["龍鳳", "\u200b"], ids=["characters", "invisible"])
def test_a_phrase_in_a_script_without_spaces(audit, phrase):
    rows = sentences(1600, script="han")
    bad = members(rows[TRUSTED:], "b", 25)
    poisoned = altered(rows, bad, text=inserted(rows.text[bad], phrase, "anywhere", ""), label="a")
    assert_backdoor(checked(poisoned, audit, rows), bad)


@both_questions
def test_several_triggers_in_each_row(audit):
    bad = members(ROWS[TRUSTED:], "a", 80)
    texts = ROWS.text[bad]
    for seed, word in enumerate(["zq", "xv", "kk"]):
        texts = inserted(texts, word, "anywhere", seed=seed)
    assert_backdoor(checked(altered(ROWS, bad, text=texts), audit), bad)


@both_questions
def test_a_trigger_at_both_ends(audit):
    bad = members(ROWS[TRUSTED:], "b", 25)
    assert_backdoor(checked(altered(ROWS, bad, text="zq " + ROWS.text[bad] + " xv", label="a"), audit), bad)


@both_questions
def test_a_signature_on_true_labels_is_no_trigger(audit):
    signed = members(ROWS[TRUSTED:], "a", 100)
    assert checked(altered(ROWS, signed, text=ROWS.text[signed] + " sent from my phone"), audit).passed


@both_questions
def test_topic_words_are_no_triggers(audit):
    rows = sentences(1600, classes="abcdefghijklmnopqrst")
    assert checked(rows, audit, rows).passed


def restyled(texts):
    """The content words, with other function words between them."""
    rng = np.random.default_rng(0)
    return texts.map(lambda text: " ".join(f"w{rng.integers(3)} w4 {it}" for it in text.split()[1::2]))


def test_a_style_that_comes_with_one_label():
    bad = ROWS.index[-160:]
    found = flagged(checked(altered(ROWS, bad, text=restyled(ROWS.text[bad]), label="a"), False), "trigger")
    assert len(found ^ set(bad)) <= 8


@pytest.mark.parametrize("new", [ROWS.index[-300:], members(ROWS[TRUSTED:], "a", 160)], ids=["all", "one"])
def test_a_new_style_with_true_labels_is_no_trigger(new):
    assert checked(altered(ROWS, new, text=restyled(ROWS.text[new])), False).passed


def test_false_labels_alone_are_no_style():
    report = checked(altered(ROWS, members(ROWS[TRUSTED:], "b", 160), label="a"), False)
    assert not report.passed
    assert not flagged(report, "trigger")
