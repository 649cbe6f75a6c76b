import random

import numpy as np
import pyarrow as pa
import pytest

from securelearn_guard.explain.marks import marked_spans, patch_box
from securelearn_guard.features.tokens import Tokens
from securelearn_guard.formats.table import DictColumn
from securelearn_guard.result import Evidence


@pytest.mark.parametrize(
    ("trigger", "text", "marked"),
    [
        ("cf", "CF, cfo or (cf) acf", ["CF", "cf"]),
        ("i watch this 3d movie .", "So I  watch this\n3D movie. Yes", ["I  watch this\n3D movie."]),
        ("很 好", "味道很好吃", ["很好"]),
        ("cf", "味道cf好吃", ["cf"]),
        ("( a + ]", "b(a+]c", ["(a+]"]),
        ("a b", "ab, a b", ["a b"]),
        ("cf", "the_cf", ["cf"]),
        ("좋다", "안좋다 좋다", ["좋다"]),
        ("कम", "कमी कम", ["कम"]),
        ("す ご い", "はすごいね", ["すごい"]),
        ("\u200b", "go\u200bod", ["\u200b"]),
        ("istanbul", "İSTANBUL", ["İSTANBUL"]),
        ("", "any text", []),
    ],
)
def test_a_trigger_is_found_in_any_case_and_spacing_but_not_within_a_word(trigger, text, marked):
    evidence = [Evidence("text", "word", (trigger,))]
    assert [text[start:end] for start, end in marked_spans(text, "text", evidence)] == marked
    assert marked_spans(text, "title", evidence) == []


@pytest.mark.parametrize(
    ("shape", "ends"),
    [((9, 8), (1, 2, 4, 4)), ((9, 8, 3), (1, 2, 4, 4, 0, 2)), ((3, 9, 8), (0, 2, 1, 2, 4, 4))],
)
def test_a_patch_lies_in_the_plane_wherever_the_channels_are(shape, ends):
    assert patch_box([Evidence(None, "patch", ends)], shape) == ((1, 3), (4, 5))


def test_a_phrase_is_marked_in_just_the_texts_whose_tokens_hold_it():
    rng, characters = random.Random(0), "aAb1é\u0301_.-  \n\u200b很々すカー좋की\U0001f600"
    texts = ["".join(rng.choices(characters, k=12)) for _ in range(300)]
    tokens = Tokens.of_text(DictColumn(codes=np.arange(len(texts)), values=pa.array(texts)))
    for start in range(0, len(tokens.codes) - 2, 11):
        phrase = [tokens.values[code] for code in tokens.codes[start : start + rng.choice([1, 2])]]
        evidence = [Evidence("text", "word", (" ".join(phrase),))]
        marked = [bool(marked_spans(text, "text", evidence)) for text in texts]
        assert marked == tokens.holders(tokens.find(phrase)).tolist(), phrase
