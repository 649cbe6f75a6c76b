import numpy as np
import pytest

from securelearn_guard import check
from securelearn_guard.arrow import from_strings
from securelearn_guard.features.text import TfidfVectorizer
from securelearn_guard.features.tokens import MAX_CHARACTERS, Tokens
from securelearn_guard.formats.table import DictColumn
from tests.support.language import sentences


def tokens_of(texts):
    codes = np.array([-1 if text is None else place for place, text in enumerate(texts)], int)
    return Tokens.of_text(DictColumn(codes, from_strings(text or "" for text in texts)))


def spelt(tokens):
    return [[tokens.values[code] for code in tokens.codes[tokens.rows == row]] for row in range(tokens.size)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("  Don't STOP!", ["don", "'", "t", "stop", "!"]),
        ("很好吃ok", ["很", "好", "吃", "ok"]),
        ("नमस्ते दुनिया", ["नमस्ते", "दुनिया"]),
        ("a\u200bb\u00a0c", ["a", "\u200b", "b", "c"]),
        (" ", []),
        (None, []),
    ],
)
def test_tokens(text, expected):
    assert spelt(tokens_of([text])) == [expected]
    assert spelt(tokens_of(["first", text, "last"])) == [["first"], expected, ["last"]]


def test_the_end_of_a_very_long_text_is_read():
    (words,) = spelt(tokens_of([f"start {'word ' * MAX_CHARACTERS} end"]))
    assert (words[0], words[-1]) == ("start", "end")
    assert len(words) < MAX_CHARACTERS / 4


def test_a_phrase_does_not_run_from_one_text_into_the_next():
    tokens = tokens_of(["x a", "b a b", "a"])
    assert tokens.holders(tokens.find(["a", "b"])).tolist() == [False, True, False]
    assert not len(tokens_of(["a b"]).find(["a", "b", "a", "b"]))


def test_a_vector_does_not_depend_on_the_other_rows():
    texts = [*sentences(40).text, None, "!"]
    vectorizer, vectors = TfidfVectorizer.fit(tokens_of(texts))
    for row in (0, 17, 40, 41):
        assert (vectorizer(tokens_of([texts[row]])) != vectors[[row]]).nnz == 0


def test_false_labels_in_a_script_without_spaces():
    rows = sentences(1200, script="han")
    assert check(rows).passed
    rows.loc[::7, "label"] = rows.label[::7].map({"a": "b", "b": "a"})
    assert check(rows).estimated_fdr == pytest.approx(1 / 7, abs=0.04)
