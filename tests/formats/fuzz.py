"""Damage small files at random. Each must be refused clearly, or read, rewritten and restored whole.

Run it for longer than the tests do with `python -m tests.formats.fuzz SECONDS [FIRST_SEED]`.
"""

import io
import itertools
import sys
import time
import traceback
import warnings
import zipfile
from collections import Counter
from functools import cache

import numpy as np

from securelearn_guard.config.settings import ReadOptions
from securelearn_guard.errors import InputError
from tests.formats.support import (
    DIALECTS,
    contents,
    mixed_rows,
    npz,
    parquet,
    read,
    rewritten,
    saved_as,
    strings,
)

TOKENS = [
    *(bytes([byte]) for byte in b"\"',;\t| \n\r\\#.-+e(%$?0\x00\xff\xe9\x1a"),
    *(b'""', b"\r\n", b"\n\n", b',"', b'",', b"1e999", b"-inf", b"nan", b"9" * 30, b"label", b"\xef\xbb\xbf"),
    *(character.encode() for character in "€²٣\u2028\x85\xa0"),
]


@cache
def originals():
    """Each is a path, its bytes and its label."""
    rows = mixed_rows(14)
    numbers = [[row[1], row[5], row[4]] for row in rows]
    texts = [[f"{row[3]}\nis {row[4]}", row[4]] for row in rows[1:]]
    X, y = np.arange(48.0).reshape(12, 4) % 7, np.arange(12) % 3
    columns = {
        name: [None if cell == "" else cell for cell in cells] for name, *cells in zip(*rows, strict=True)
    }
    sparse = {"format": "csr", "shape": [12, 4], "data": y + 1, "indices": y, "indptr": np.arange(13)}
    return [
        *(("data.csv", saved_as(dialect, rows), None) for dialect in DIALECTS),
        *(("data.csv", saved_as(dialect, numbers), None) for dialect in ("plain", "decimal commas")),
        *(
            ("data.txt", saved_as(dialect, numbers[1:]), "2")
            for dialect in ("plain", "runs of spaces", "tabs")
        ),
        *(("data.csv", saved_as(dialect, texts), "1") for dialect in ("plain", "tabs", "backslashes")),
        ("data.npz", npz(X=X, y=y), None),
        (
            "data.npz",
            npz(True, x_train=X.astype("u1"), y_train=y.astype(str), x_test=X, y_test=y.astype(str)),
            None,
        ),
        ("data.npz", npz(arr_0=X.reshape(12, 2, 2), arr_1=np.eye(3)[y]), None),
        ("data.npz", npz(**sparse, y=y), None),
        ("data.parquet", parquet(columns, compression="NONE"), None),
        ("data.parquet", parquet({"vector": X.tolist(), "y": y}, store_schema=False), None),
    ]


def damaged(seed):
    rng = np.random.default_rng(seed)
    path, content, label = originals()[rng.integers(len(originals()))]
    if path.endswith(".npz") and rng.random() < 0.8:
        return path, _with_damaged_member(content, rng), label
    return path, _mutated(content, rng, keep_length=path.endswith(".parquet")), label


def _mutated(content, rng, keep_length):
    data = bytearray(content)
    for _ in range(rng.geometric(0.4)):
        start = int(rng.integers(len(data) + 1) * rng.choice([1, 1, 0.1]))
        source = rng.integers(len(data) + 1)
        new = [TOKENS[rng.integers(len(TOKENS))], rng.bytes(1), b"", data[source : source + rng.integers(40)]]
        piece = new[rng.choice(4, p=[0.6, 0.15, 0.15, 0.1])]
        data[start : start + (len(piece) if keep_length else rng.choice([0, 0, 1, 1, 2, 9, 300]))] = piece
    return bytes(data)


def _with_damaged_member(content, rng):
    """With a valid checksum, so that the damage reaches our code."""
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(file, "w") as new:
        victim = rng.choice(old.namelist())
        for name in old.namelist():
            new.writestr(name, _mutated(old.read(name), rng, True) if name == victim else old.read(name))
    return file.getvalue()


def try_seed(seed):
    """Whether the file could be read. Raises if anything goes wrong that is not a clear refusal."""
    path, content, label = damaged(seed)
    try:
        table = read(content, path, label=label)
    except InputError:
        return False
    labels = strings(table.labels)
    if len(table) > 2 and labels[1] is not None:
        moved = np.ones((1, len(table.features.number_names)))
        copy, restored = rewritten(table, drop=[2], labels={0: labels[1]}, copy_from=[1], copy_numbers=moved)
        assert contents(read(restored, path, label=label)) == contents(table)
        assert table.lines is None or restored == content or table.reading.format.endswith(".gz")
        options = ReadOptions(encoding=table.reading.details.get("encoding"))
        again = read(copy, path, like=table, label=label, read=options)
        assert Counter(strings(again.labels)) == Counter([labels[1]] * 3 + labels[3:])
    return True


def main(seconds, first_seed=0):
    warnings.simplefilter("error")
    end, failures = time.monotonic() + seconds, 0
    for seed in itertools.takewhile(lambda _: time.monotonic() < end, itertools.count(first_seed)):
        try:
            try_seed(seed)
        except Exception as error:
            failures += 1
            place = traceback.extract_tb(error.__traceback__)[-1]
            print(f"seed {seed}: {place.name}:{place.lineno}: {error!r:.150}", flush=True)
    print(f"{failures} failures in {seed - first_seed + 1} files")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
