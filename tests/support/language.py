"""A seeded language, in which each word has its likely followers and some words go with a class."""

import numpy as np
import pandas as pd

WORDS, FUNCTION_WORDS = 500, 40


def sentences(count, classes="ab", script="latin", seed=0):
    """Function words alternate with content words, half of which are the class's own."""
    grammar, rng = np.random.default_rng(0), np.random.default_rng(seed)
    own = np.array_split(np.arange(FUNCTION_WORDS, WORDS), len(classes) + 1)
    after = grammar.integers(FUNCTION_WORDS, size=(WORDS, 2))
    labels, texts = rng.integers(len(classes), size=count), []
    for label in labels:
        words = [rng.integers(FUNCTION_WORDS)]
        for _ in range(rng.integers(5, 10)):
            choices = own[label if rng.random() < 0.5 else -1]
            words.append(choices[(7 * words[-1] + rng.integers(8)) % len(choices)])
            words.append(rng.choice(after[words[-1]]))
        if script == "han":
            texts.append("".join(chr(0x4E00 + word) for word in words))
        else:
            texts.append(" ".join(f"w{word}" for word in words))
    return pd.DataFrame({"text": texts, "label": np.array(list(classes), object)[labels]})
