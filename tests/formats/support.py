"""Small files, saved in the many ways that people save them."""

import codecs
import csv
import gzip
import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from securelearn_guard.config.settings import Settings
from securelearn_guard.formats.io import read_table, restore, rewrite
from securelearn_guard.formats.table import Edits
from securelearn_guard.sources.job import Source


def read(content, path="data.csv", like=None, **settings):
    content = content.encode() if isinstance(content, str) else content
    return read_table(Source(path, lambda: content), Settings(**settings), like and like.reading)


def strings(words):
    values = words.values.to_pylist()
    return [values[code] if code >= 0 else None for code in words.codes]


def contents(table):
    """Each column's values by name, for comparing tables."""
    features = table.features
    numbers = [[None if np.isnan(x) else x for x in column] for column in features.numbers.T.tolist()]
    words = {**features.categories, **features.texts, **table.others, table.reading.label: table.labels}
    return dict(zip(features.number_names, numbers, strict=True)) | {n: strings(w) for n, w in words.items()}


def edits(drop=(), labels=None, numbers=None, strings=None, copy_from=(), copy_numbers=()):
    numbers = {row: np.array(values) for row, values in (numbers or {}).items()}
    return Edits(
        np.array(drop, int),
        labels or {},
        numbers,
        strings or {},
        np.array(copy_from, int),
        np.array(copy_numbers),
    )


def rewritten(table, **changes):
    """The copy, and what comes back from it with an undo record that has been through JSON."""
    copy, undo = rewrite(table, edits(**changes))
    return copy, restore(table.path, copy, json.loads(json.dumps(undo)))


def npz(compress=False, **arrays):
    file = io.BytesIO()
    (np.savez_compressed if compress else np.savez)(file, **arrays)
    return file.getvalue()


def arrays_in(content):
    return dict(np.load(io.BytesIO(content)))


def parquet(columns, **options):
    file = io.BytesIO()
    pq.write_table(pa.table(columns), file, **options)
    return file.getvalue()


def by_column(**columns):
    """A CSV of these columns, with two classes in turn unless `label` is one of them."""
    size = len(next(iter(columns.values())))
    columns.setdefault("label", ["ab"[row % 2] for row in range(size)])
    return delimited([list(columns), *zip(*columns.values(), strict=True)])


def delimited(rows, **dialect):
    file = io.StringIO()
    csv.writer(file, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return file.getvalue()


def mixed_rows(size=60, seed=0):
    """A header and rows with an ID, numbers, missing cells, words, accents, commas and quotes."""
    rng = np.random.default_rng(seed)
    towns = ["Málaga", "Besançon", "Köln", "Washington, DC", "L'Aquila", 'the "Loop"']
    rows = [["id", "width", "count", "town", "label", "weight"]]
    for row in range(size):
        kind = int(rng.integers(3))
        width, weight = (round(float(6 * kind + rng.normal()), 2) for _ in range(2))
        count = "" if rng.random() < 0.1 else int(rng.integers(5))
        rows.append(
            [f"r{row}", width, count, towns[rng.integers(6)], ("ash", "élm", "red oak")[kind], weight]
        )
    return rows


def _with_commas(rows):
    return [
        [str(cell).replace(".", ",") if isinstance(cell, float) else cell for cell in row] for row in rows
    ]


def _aligned(rows):
    cells = [[delimited([[cell]], delimiter=" ").strip() for cell in row] for row in rows]
    return "".join(" " + "".join(f"{cell:<20}" for cell in row) + "\n" for row in cells)


def _padded(rows):
    return "".join(", ".join(delimited([[cell]]).strip() for cell in row) + " \n" for row in rows)


def _with_row_lines(rows, line):
    lines = delimited(rows).splitlines(keepends=True)
    return "".join([*lines[:9], line, *lines[9:], line, line])


_SAVED_AS = {
    "plain": delimited,
    "semicolons": lambda rows: delimited(rows, delimiter=";"),
    "tabs": lambda rows: delimited(rows, delimiter="\t"),
    "bars": lambda rows: delimited(rows, delimiter="|"),
    "runs of spaces": _aligned,
    "decimal commas": lambda rows: delimited(_with_commas(rows), delimiter=";"),
    "quoted decimal commas": lambda rows: delimited(_with_commas(rows)),
    "all quoted": lambda rows: delimited(rows, quoting=csv.QUOTE_ALL),
    "single quotes": lambda rows: delimited(rows, quoting=csv.QUOTE_ALL, quotechar="'"),
    "backslashes": lambda rows: delimited(rows, quoting=csv.QUOTE_ALL, doublequote=False, escapechar="\\"),
    "padded": _padded,
    "crlf": lambda rows: delimited(rows, lineterminator="\r\n"),
    "cr": lambda rows: delimited(rows, lineterminator="\r"),
    "cr crlf": lambda rows: delimited(rows, lineterminator="\r\r\n"),
    "no final newline": lambda rows: delimited(rows).rstrip(),
    "blank lines": lambda rows: "\n" + _with_row_lines(rows, "\n"),
    "empty rows": lambda rows: _with_row_lines(rows, ",,,,,\n"),
    "title": lambda rows: "Survey of trees, 2024\n\n" + delimited(rows),
    "spreadsheet title": lambda rows: (
        "Survey of trees,,,,,\nSource:,the parks,,,,\n,,,,,\n" + delimited(rows)
    ),
    "comments": lambda rows: "# made by hand\n# on a Monday\n" + delimited(rows),
    "sep line": lambda rows: "sep=;\n" + delimited(rows, delimiter=";"),
    "joined files": lambda rows: delimited(rows[:20]) + delimited([rows[0], *rows[20:]]),
    "bom": lambda rows: delimited(rows).encode("utf-8-sig"),
    "latin-1": lambda rows: delimited(rows).encode("latin-1"),
    "utf-16": lambda rows: delimited(rows, delimiter="\t", lineterminator="\r\n").encode("utf-16"),
    "utf-16 big-endian": lambda rows: codecs.BOM_UTF16_BE + delimited(rows).encode("utf-16-be"),
    "utf-16 without bom": lambda rows: delimited(rows).encode("utf-16-le"),
    "utf-32": lambda rows: delimited(rows).encode("utf-32"),
    "gzip": lambda rows: gzip.compress(delimited(rows).encode(), compresslevel=4, mtime=0),
}
DIALECTS = list(_SAVED_AS)


def saved_as(dialect, rows):
    content = _SAVED_AS[dialect](rows)
    return content.encode() if isinstance(content, str) else content
