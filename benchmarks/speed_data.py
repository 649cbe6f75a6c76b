"""Write the files that speed.py times. It runs apart, as a child's peak memory starts from its parent's."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

MILLION = 1_000_000
rng = np.random.default_rng(0)


def save(table, path):
    options = csv.WriteOptions(quoting_style="none")
    csv.write_csv(pa.Table.from_pandas(table, preserve_index=False), path, options)


def flipped(table, share):
    codes, names = pd.factorize(table["label"])
    shifts = rng.integers(1, len(names), len(codes)) * (rng.random(len(codes)) < share)
    return table.assign(label=names[(codes + shifts) % len(names)])


def grown(table, rows):
    """Rows drawn from a real table, moved by 0.3 standard deviations and kept to about six digits."""
    drawn = table.sample(rows, replace=True, random_state=rng, ignore_index=True)
    for name in table.columns.drop("label"):
        moved = drawn[name] + rng.normal(0, 0.3 * table[name].std(), rows)
        drawn[name] = moved.round(5 - int(np.floor(np.log10(table[name].abs().mean()))))
    return drawn


def blobs(rows, columns, classes):
    """Classes that lie apart in 16 hidden dimensions, seen through noisy columns."""
    labels = rng.integers(classes, size=rows)
    hidden = 1.5 * rng.normal(size=(classes, 16))[labels] + rng.normal(size=(rows, 16))
    numbers = hidden @ rng.normal(size=(16, columns)) / 4 + 0.5 * rng.normal(size=(rows, columns))
    return pd.DataFrame(numbers.round(3)).add_prefix("x").assign(label=labels)


def texts(rows, words):
    """Words as frequent as in a language, of which one in twenty belongs to the row's class."""
    vocabulary = np.array(["".join(rng.choice(list("etaoinshrdlu"), 6)) for _ in range(20_000)], object)
    labels = rng.integers(4, size=rows)
    chosen = rng.zipf(1.3, (rows, words)) % len(vocabulary)
    chosen[:, ::20] = 1_000 + 50 * labels[:, None] + rng.integers(50, size=chosen[:, ::20].shape)
    return pd.DataFrame({"text": [" ".join(row) for row in vocabulary[chosen]], "label": labels})


def everyday(data, folder):
    for name in ("spambase.csv", "adult.csv", "mnist.npz"):
        shutil.copy(data / name, folder)
    flipped(pd.read_csv(data / "adult.csv"), 0.15).to_csv(folder / "poisoned.csv", index=False)


def large(data, folder):
    table = grown(pd.read_csv(data / "dry_bean.csv"), MILLION + 1_000)
    old, batch = table[:MILLION], table[MILLION:]
    save(old[: MILLION // 10], folder / "tenth.csv")
    save(old, folder / "million.csv")
    save(table, folder / "appended.csv")
    save(flipped(old, 0.1), folder / "million-poisoned.csv")
    save(pd.concat([old, flipped(batch, 0.15)]), folder / "appended-poisoned.csv")
    save(pd.concat([old[1_000:], flipped(old[:1_000], 1)]).sort_values(old.columns[0]), folder / "sorted.csv")
    old.to_parquet(folder / "million.parquet")


def shapes(_, folder):
    save(blobs(5_000, 5_000, 5), folder / "wide.csv")
    save(blobs(100_000, 32, 1_000), folder / "classes.csv")
    save(texts(20_000, 300), folder / "text.csv")
    shops = np.char.add("shop", rng.integers(100_000, size=500_000).astype(str))
    save(blobs(500_000, 8, 3).assign(shop=shops), folder / "words.csv")
    table = blobs(50_000, 768, 20)
    np.savez(folder / "embeddings.npz", y=table.pop("label"), X=table.to_numpy(np.float32))


def intents(data, folder):
    table = pd.read_csv(data / "banking77.csv.gz").sample(frac=1, random_state=rng)
    table[:-100].to_csv(folder / "intents.csv", index=False)
    table.to_csv(folder / "intents-added.csv", index=False)


def shards(data, folder):
    table = pd.read_csv(data / "dry_bean.csv")
    (folder / "shards").mkdir()
    for number in range(10):
        save(grown(table, MILLION), folder / "shards" / f"{number}.csv")


def growing(data, folder):
    """Four million rows in sixteen shards, and a shard to add to them."""
    table = pd.read_csv(data / "dry_bean.csv")
    (folder / "growing" / "shards").mkdir(parents=True)
    for number in range(16):
        save(grown(table, MILLION // 4), folder / "growing" / "shards" / f"{number:02}.csv")
    save(grown(table, 1_000), folder / "batch.csv")


if __name__ == "__main__":
    makers = {maker.__name__: maker for maker in (everyday, large, shapes, intents, shards, growing)}
    makers[sys.argv[1]](Path(sys.argv[2]), Path(sys.argv[3]))
