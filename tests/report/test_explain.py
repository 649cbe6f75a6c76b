import shlex

import numpy as np
import pytest

from tests.report.pages import long_backdoor, patched_images
from tests.support.data import POISONED, TRUSTED, Data, sample

LINE = POISONED.flipped[0] + 2


@pytest.fixture
def explain(guard, tmp_path):
    TRUSTED.save(tmp_path / "old.csv")
    POISONED.save(tmp_path / "new.csv")
    return lambda *words: guard("explain", "new.csv", "--reference", "old.csv", *words)


def test_a_flipped_row_stands_beside_its_true_nearest_class(explain):
    outcome = explain("--line", LINE)
    row = POISONED.features[LINE - 2]
    truth = TRUSTED.labels[np.linalg.norm(TRUSTED.features - row, axis=1).argmin()]
    assert outcome.code == 0
    assert outcome.stdout.startswith(
        f'new.csv:{LINE}: labelled "{POISONED.labels[LINE - 2]}", looks like "{truth}"'
    )
    rows = [line.split() for line in outcome.stdout.splitlines()]
    assert [truth, "7", "of", "7"] in [words[:4] for words in rows]
    assert f'Columns that speak for "{truth}"' in outcome.stdout
    neighbours = [int(words[1]) for words in rows if words[:1] == ["line"]]
    assert [TRUSTED.labels[line - 2] for line in neighbours] == [truth] * 7


def test_k_sets_the_size_of_the_vote(explain):
    assert "3 of 3" in explain("--line", LINE, "--k", 3).stdout


def test_the_suggested_command_accepts_the_row(explain, guard):
    (line,) = [line for line in explain("--line", LINE).stdout.splitlines() if "guard accept" in line]
    assert guard(*shlex.split(line.partition("securelearn-guard")[2])).code == 0
    assert "accepted" in explain("--line", LINE).stdout.splitlines()[1]


def test_a_trusted_row_is_said_to_be_outside_the_review(explain):
    assert "not under review" in explain("--row", 0).stdout


@pytest.mark.parametrize("words", [(), ("--line", 2, "--row", 0), ("--line", 9999), ("--row", -1)])
def test_it_takes_one_row_that_exists(explain, words):
    assert explain(*words).code == 2


def test_a_failed_checks_command_finds_the_row_in_a_second_array(guard, tmp_path):
    train = {"x_train": TRUSTED.features, "y_train": TRUSTED.labels}
    np.savez(tmp_path / "a.npz", **train, x_test=POISONED.features[300:], y_test=POISONED.labels[300:])
    report = guard("check", "a.npz", "--max-fdr", 0.01).stdout
    (line,) = [line for line in report.splitlines() if "guard explain" in line]
    first, second, *_ = guard(*shlex.split(line.partition("securelearn-guard")[2])).stdout.splitlines()
    assert first.startswith("a.npz: y_test[")
    assert "flagged by" in second


def test_a_trusted_row_is_not_its_own_neighbour(explain):
    rows = [line.split() for line in explain("--line", 5).stdout.splitlines()]
    neighbours = [int(words[1]) for words in rows if words[:1] == ["line"]]
    assert len(neighbours) == 7
    assert 5 not in neighbours


def test_a_new_class_is_not_given_a_chance_of_nought(explain, tmp_path):
    (TRUSTED + Data(sample(40, seed=1).features + 30, np.full(40, "oak"))).save(tmp_path / "new.csv")
    lines = explain("--row", 310).stdout.splitlines()
    assert '  the model below has not learnt "oak", so it can point only to other classes' in lines
    assert not [line for line in lines if line.startswith("  oak ")]


def test_a_row_with_no_label_is_said_not_to_be_judged(explain, tmp_path):
    (POISONED + Data(sample(1, seed=2).features, np.array([""]))).save(tmp_path / "new.csv")
    lines = explain("--row", 360).stdout.splitlines()
    assert lines[:2] == ["new.csv:362: no label", "  not judged, and kept as it is"]


def test_a_long_text_is_whole_with_its_trigger_marked(guard, tmp_path):
    rows, trusted, bad = long_backdoor()
    rows.to_csv(tmp_path / "new.csv", index=False)
    trusted.to_csv(tmp_path / "old.csv", index=False)
    words = " ".join(guard("explain", "new.csv", "--reference", "old.csv", "--row", bad[0]).stdout.split())
    assert rows.text[bad[0]].replace("Zq!", ">>Zq") in words


def test_a_patch_is_marked_in_the_picture(guard, tmp_path):
    images, labels, trusted = patched_images()
    np.savez(tmp_path / "old.npz", x=trusted[0], y=trusted[1])
    np.savez(tmp_path / "new.npz", x=images, y=labels)
    shown = guard("explain", "new.npz", "--reference", "old.npz", "--row", len(labels) - 1).stdout
    picture = [line.strip()[1:33] for line in shown.splitlines() if line.startswith("  |")]
    assert [(down, line.index("X")) for down, line in enumerate(picture) if "X" in line] == [(14, 20)]
