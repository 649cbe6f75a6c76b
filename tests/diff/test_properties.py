"""The hashing, pairing and sampling under the pipeline, against plain Python on seeded input."""

from collections import Counter

import numpy as np
import pytest

from securelearn_guard.arrow import from_strings
from securelearn_guard.diff.hashing import CLASS_FLOOR, Pairs, choose, fingerprint, mix
from securelearn_guard.formats.table import DictColumn, Features

SEEDS = pytest.mark.parametrize("seed", range(10))


@SEEDS
def test_rows_have_the_same_print_just_when_they_have_the_same_values(seed):
    rng = np.random.default_rng(seed)
    numbers = rng.choice([0.0, -0.0, 1, -1, np.nan, -np.nan, np.inf, 1e-300], (3000, 2))
    strings = ["a", "b", "ab", "ba", "a\0", "é", "x" * 200_000, "x" * 200_001]
    codes = rng.integers(-1, len(strings), (2, 3000))
    words = {name: DictColumn(each, from_strings(strings)) for name, each in zip("pq", codes, strict=True)}
    row_hashes = fingerprint(Features(numbers, ("m", "n"), words)).tolist()
    values = [(str(m + 0.0), str(n + 0.0), p, q) for (m, n), p, q in zip(numbers, *codes, strict=True)]
    assert len(set(row_hashes)) == len(set(values)) == len(set(zip(row_hashes, values, strict=True)))


def test_prints_do_not_depend_on_how_values_are_stored():
    numbers, codes = np.arange(6, dtype=np.uint8).reshape(3, 2), np.array([0, 1, -1])
    first = Features(numbers, ("m", "n"), {"w": DictColumn(codes, from_strings(["a", "b"]))})
    words = DictColumn(np.array([1, 0, -1]), from_strings(["unused", "b", "a"]).slice(1))
    second = Features(numbers[:, ::-1].astype(np.float32), ("n", "m"), texts={"w": words})
    assert (fingerprint(first) == fingerprint(second)).all()
    assert (fingerprint(first) != fingerprint(first, salt=1)).all()


@SEEDS
def test_pairing_finds_what_two_multisets_share(seed):
    rng = np.random.default_rng(seed)
    current, trusted = (rng.integers(0, 40, rng.integers(0, 200)).astype(np.uint64) for _ in range(2))
    rows, origins = Pairs(len(current), len(trusted)).join([current], [trusted]).linked()
    assert (current[rows] == trusted[origins]).all()
    assert len(set(origins)) == len(origins)
    assert Counter(current[rows]) == Counter(current) & Counter(trusted)


@SEEDS
def test_a_sample_is_fair_to_copies_keeps_small_classes_and_ignores_order(seed):
    rng = np.random.default_rng(seed)
    row_hashes = mix(np.arange(20_000, dtype=np.uint64) + np.uint64(seed << 20))
    row_hashes[:6_000] = row_hashes[0]
    labels = np.repeat([0, 1, 2, 3, -1], [12_000, 7_500, 300, 7, 193])
    rows = choose(row_hashes, labels, 2_000)
    assert np.bincount(labels[rows])[2:].tolist() == [CLASS_FLOOR, 7]
    assert 2_000 <= len(set(rows)) == len(rows) <= 2_107
    assert 500 < np.count_nonzero(rows < 6_000) < 700

    order = rng.permutation(len(labels))
    again = order[choose(row_hashes[order], labels[order], 2_000)]
    assert (row_hashes[again] == row_hashes[rows]).all()
