"""Compare pretrained encoders, and print the tables of docs/encoders.md.

Each FILE is a CSV with columns `text` and `label`, or an NPZ with pictures in `X` and labels in `y` (or
in `true_label`, if it has that). A logistic regression on a sample's embeddings, with 15% of the labels
flipped, ranks the rows by the left-out probability of their label. The figure is the average precision.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from markdown_tables import show, show_heading
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import KFold, cross_val_predict

from securelearn_guard.arrow import from_strings
from securelearn_guard.features.pretrained import load_encoder
from securelearn_guard.formats.table import DictColumn, Features

TEXT_MODELS = [
    "Xenova/all-MiniLM-L6-v2",
    "intfloat/e5-small-v2",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
]
IMAGE_MODELS = ["timm/resnet18.a1_in1k", "facebook/dinov2-small"]
FLIPPED, DRAWS = 0.15, 3


def sample(file, rows):
    """Features and labels."""
    stored = np.load(file) if file.suffix == ".npz" else pd.read_csv(file, keep_default_na=False)
    labels = np.asarray(next(stored[name] for name in ("true_label", "y", "label") if name in stored))
    chosen = np.random.default_rng(0).permutation(len(labels))[:rows]
    if "X" in stored:
        pixels = stored["X"][chosen]
        features = Features(pixels.reshape(len(chosen), -1), (), image_shape=pixels.shape[1:])
    else:
        texts = DictColumn(np.arange(len(chosen)), from_strings(stored["text"].iloc[chosen]))
        features = Features(np.zeros((len(chosen), 0)), (), texts={"text": texts})
    return features, pd.factorize(labels[chosen])[0]


def precision(vectors, labels, seed):
    rng, classes = np.random.default_rng(seed), labels.max() + 1
    is_flipped = rng.random(len(labels)) < FLIPPED
    given = (labels + is_flipped * rng.integers(1, classes, len(labels))) % classes
    centred = vectors - vectors.mean(0)
    scaled = centred / np.linalg.norm(centred, axis=1).mean()  # models differ in how widely they spread
    chances = cross_val_predict(LogisticRegression(), scaled, given, cv=KFold(5), method="predict_proba")
    return average_precision_score(is_flipped, -chances[np.arange(len(given)), given])


def table(models, files, rows):
    samples = [sample(file, rows) for file in files]
    show_heading("Encoder", *(file.name.partition(".")[0] for file in files), "CPU ms a row")
    for name in models:
        encoder, start = load_encoder(name), time.process_time()
        embedded = [(encoder(features), labels) for features, labels in samples]
        cost = 1000 * (time.process_time() - start) / sum(len(labels) for _, labels in samples)
        scores = [np.mean([precision(*each, seed) for seed in range(DRAWS)]) for each in embedded]
        show(f"`{name}`", *(f"{score:.2f}" for score in scores), f"{cost:.0f}")
    print()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+", metavar="FILE")
    parser.add_argument("--texts", type=int, default=1_000, help="how many to take from each file")
    parser.add_argument("--images", type=int, default=500, help="how many to take from each file")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        # The models stay where they are, and no embedding is cached.
        from huggingface_hub.constants import HF_HOME

        os.environ |= {"HF_HOME": HF_HOME, "XDG_CACHE_HOME": folder}
        if files := [file for file in options.files if file.suffix != ".npz"]:
            table(TEXT_MODELS, files, options.texts)
        if files := [file for file in options.files if file.suffix == ".npz"]:
            table(IMAGE_MODELS, files, options.images)


if __name__ == "__main__":
    main()
