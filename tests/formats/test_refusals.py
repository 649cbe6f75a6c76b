import gzip
import io
import tracemalloc
import zipfile
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from securelearn_guard.errors import InputError
from securelearn_guard.formats import limits
from tests.formats import fuzz
from tests.formats.support import delimited, mixed_rows, npz, parquet, read

CSV = delimited(mixed_rows()).encode()
NPZ = npz(True, X=np.eye(9), y=np.arange(9) % 2)
PARQUET = parquet({"x": [1, 5], "y": [0, 1]})
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"a" * 64 + b"\nsize 12\n"


def zipped(**members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


SPREADSHEET = zipped(**{"[Content_Types].xml": "<Types/>", "xl/workbook.xml": "<workbook/>"})
IMPOSTORS = [
    *((name, b"", "the file is empty") for name in ("a.csv", "a.npz", "a.parquet")),
    *((name, LFS_POINTER, "Git LFS pointer") for name in ("a.csv", "a.npz", "a.parquet")),
    *((name, SPREADSHEET, "a spreadsheet") for name in ("a.csv", "a.npz", "a.parquet")),
    ("a.csv", b"\xef\xbb\xbf\r\n", "the file is empty"),
    ("a.csv", b"x,label\n", "a header but no rows"),
    ("a.csv", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "a spreadsheet"),
    ("a.csv", b"<!DOCTYPE html>\n<p>Sign in, please</p>", "a web page"),
    ("a.csv", b'{"x": 1, "label": "a"}\n{"x": 2, "label": "b"}\n', "JSON"),
    ("a.csv", b"one\ntwo\nthree\n", "only one column"),
    ("a.csv", NPZ, "a zip or NPZ archive"),
    ("a.csv", NPZ[:200], "a zip or NPZ archive"),
    ("a.csv", PARQUET, "a Parquet file"),
    ("a.csv.gz", gzip.compress(CSV)[:200], "cut off"),
    ("a.csv.gz", gzip.compress(b""), "the file is empty"),
    ("a.npz", NPZ[:200], "cut off"),
    ("a.npz", CSV, "not an NPZ archive"),
    ("a.npz", zipped(notes="hello"), "holds no NumPy arrays"),
    ("a.parquet", PARQUET[:-20], "cut off"),
]


@pytest.mark.parametrize(("name", "content", "what"), IMPOSTORS, ids=[f"{n} {w}" for n, _, w in IMPOSTORS])
def test_the_command_says_what_a_file_really_is(guard, tmp_path, name, content, what):
    (tmp_path / name).write_bytes(content)
    outcome = guard("check", name)
    assert (outcome.code, what in outcome.output, name in outcome.output) == (2, True, True)


@pytest.mark.parametrize("first", range(0, 600, 100))
def test_damaged_files_are_refused_or_kept_whole(first):
    were_read = [fuzz.try_seed(seed) for seed in range(first, first + 100)]
    assert 10 < sum(were_read) < 90


@pytest.mark.parametrize("seed", [10797, 11749, 16073, 16253, 17771, 100320, 209822, 216287, 231994])
def test_files_that_the_fuzzer_once_failed_on(seed):
    assert fuzz.try_seed(seed)


def test_damaged_files_never_crash_the_command(guard, tmp_path):
    for seed in range(1000, 1120):
        name, content, label = fuzz.damaged(seed)
        (tmp_path / name).write_bytes(content)
        outcome = guard("check", name, *(["--label", label] if label else []))
        assert outcome.code in (0, 1, 2), f"seed {seed}: {outcome.output}"


def test_too_many_columns():
    names = range(limits.COLUMNS.maximum)
    with pytest.raises(InputError, match="number of columns on line 1 is 20,001, past the limit of 20,000"):
        read(delimited([[*names, "label"], [*names, "a"]]))


def test_too_many_classes():
    labels = np.arange(4 * limits.CLASSES.maximum + 4) // 4
    with pytest.raises(InputError, match='number of classes in "y" is 5,001, past the limit of 5,000'):
        read(npz(X=np.ones((len(labels), 2)), y=labels), "a.npz")


def test_too_long_a_cell_unless_it_is_ignored():
    text = f"x,notes,label\n1,{'word ' * 200_001},a\n5,short,b\n"
    with pytest.raises(InputError, match='a cell in "notes" is 1,000,004, past the limit of 1,000,000'):
        read(text)
    assert len(read(text, ignore=("notes",))) == 2


def test_too_long_a_row():
    with pytest.raises(InputError, match="the row on line 3 is 10,000,003, past the limit of 10,000,000"):
        read(f"x,label\n1,a\n{'7' * limits.ROW_BYTES.maximum},b\n")


def test_too_wide_an_array():
    with pytest.raises(InputError, match="values in a row is 1,000,001"):
        read(npz(X=np.zeros((2, limits.ARRAY_WIDTH.maximum + 1), np.uint8), y=[0, 1]), "a.npz")


def test_too_large_a_file():
    with pytest.raises(InputError, match="the file's size in bytes is 2,147,483,649"):
        read(bytes(limits.FILE_BYTES.maximum + 1))


def npz_bomb():
    """The directory claims 3 GB, which is all that is looked at."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("X.npy", b"")
        archive.getinfo("X.npy").file_size = 3 * 10**9
    return file.getvalue()


BOMBS = {
    "bomb.npz": npz_bomb,
    "sparse.npz": lambda: npz(shape=[10**9, 10], data=[1.0], row=[0], col=[0], y=[0]),
    "bomb.parquet": lambda: parquet(
        {"x": pa.FixedSizeListArray.from_arrays(np.zeros(10**7, "i1"), 1000), "y": [0] * 10_000}
    ),
    "bomb.csv.gz": lambda: gzip.compress(b"x,label\n") + gzip.compress(b"1" * 2**24) * 8,
}


@pytest.mark.parametrize("name", BOMBS)
def test_an_archive_past_the_limit_is_refused_before_it_is_held(name, monkeypatch):
    monkeypatch.setattr(limits, "UNPACKED_BYTES", replace(limits.UNPACKED_BYTES, maximum=2**26))
    content = BOMBS[name]()
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="the unpacked size in bytes"):
            read(content, name)
        assert tracemalloc.get_traced_memory()[1] < 50 * 2**20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("blank", [b"\n", b"\r\n", b" ,\n"])
def test_blank_lines_are_not_held_one_by_one(blank):
    content = b"x,label\n" + blank * 10**7
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="a header but no rows"):
            read(content)
        assert tracemalloc.get_traced_memory()[1] < 50 * 2**20
    finally:
        tracemalloc.stop()
    assert read(content + b'1,"a\nz"\n2,b').lines.tolist() == [10**7 + 2, 10**7 + 4]


def test_damaged_parquet_metadata_does_not_abort_the_process():
    # Whether it is refused or read whole depends on Arrow's version; `try_seed` fails on anything else.
    fuzz.try_seed(111883)


@pytest.mark.parametrize(("end", "stray"), [("\n", "\r"), ("\r\n", "\r"), ("\r", "\n")])
def test_a_quote_after_a_stray_line_end_is_refused(end, stray):
    rows = ["text,label", "a,ash", f'b,{stray}"c', 'd",elm', "e,ash"]
    with pytest.raises(InputError, match="line 3 holds a line end of another kind"):
        read(end.join(rows).encode())
    assert len(read(end.join([*rows[:2], f'"b{stray}",elm']).encode())) == 2
