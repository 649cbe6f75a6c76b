import base64
import io
import pickle
import zipfile
import zlib

import numpy as np
import pytest
import scipy.sparse

from securelearn_guard.config.settings import ReadOptions
from securelearn_guard.diff.hashing import fingerprint
from securelearn_guard.errors import InputError
from securelearn_guard.formats.io import restore
from securelearn_guard.formats.table import Features, SparseRows
from tests.formats.support import arrays_in, npz, read, rewritten, strings

X = np.array([[1, 0, 2], [0, 3, 0], [4, 4, 0], [0, 0, 7]], np.float32)
Y = np.array([0, 1, 1, 2])


def read_npz(content, **settings):
    return read(content, "data.npz", **settings)


def assert_same(content, **expected):
    arrays = arrays_in(content)
    assert list(arrays) == list(expected)
    for name, array in expected.items():
        np.testing.assert_array_equal(arrays[name], array, strict=True)


@pytest.mark.parametrize(
    "arrays",
    [
        {"X": X, "y": Y},
        {"arr_0": X, "arr_1": Y},
        {"arr_0": np.eye(3)[Y], "arr_1": X},
        {"embeddings": X, "labels": Y[:, None], "ids": Y + 9, "classes": np.array(["a", "b", "c"])},
        {"X": X.astype(">f8"), "Y": np.eye(3, dtype=bool)[Y]},
        {"spectra": np.asfortranarray(X), "target": Y.astype("S")},
    ],
)
def test_usual_layouts(arrays):
    table = read_npz(npz(**arrays))
    assert table.features.numbers.tolist() == X.tolist()
    assert strings(table.labels) == ["0", "1", "1", "2"]
    assert (table.lines, table.arrays, table.holdout.any()) == (None, (), False)


@pytest.mark.parametrize("label", [None, "y_train", "y_train+y_test", "y"])
def test_keras_splits_are_read_together_and_the_test_rows_held_out(label):
    table = read_npz(npz(x_test=X[:1], y_test=Y[:1], x_train=X, y_train=Y), label=label)
    assert (table.reading.label, table.arrays) == ("y_train+y_test", (("y_train", 4), ("y_test", 1)))
    assert table.holdout.tolist() == [False] * 4 + [True]


def test_an_empty_split_is_passed_over_and_kept():
    table = read_npz(npz(x_train=X, y_train=Y, x_val=np.array([]), y_val=np.array([])))
    copy, _ = rewritten(table, drop=[0])
    assert_same(copy, x_train=X[1:], y_train=Y[1:], x_val=np.array([]), y_val=np.array([]))


@pytest.mark.parametrize("shape", [(5, 6), (5, 6, 3), (1, 5, 6), (4, 5, 6, 1)])
def test_medmnist_images_of_any_rank_keep_their_dtype(shape):
    images = np.random.default_rng(0).integers(256, size=(4, *shape), dtype=np.uint8)
    splits = {
        f"{split}_{part}": array
        for split in ("train", "val", "test")
        for part, array in (("images", images), ("labels", Y[:, None]))
    }
    table = read_npz(npz(**splits))
    assert (table.features.image_shape, table.features.numbers.dtype) == (shape, np.uint8)
    assert table.holdout.tolist() == [False] * 4 + [True] * 8


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"a": X, "b": Y, "c": Y}, r'holds the labels.*"a" \(4, 3\), "b" \(4,\), "c" \(4,\)'),
        ({"X": X, "y": Y, "labels": Y}, "holds the labels"),
        ({"a": X, "b": X, "y": Y}, "holds the features.*read.features"),
        ({"X": X[:3], "y": Y}, r'one entry for each label.*"X" \(3, 3\)'),
        ({"X": X, "y": np.ones((4, 3))}, "several labels a row"),
        ({"X": X, "y": X / 9}, "not one-hot"),
        ({"X": X[:0], "y": Y[:0]}, "no rows"),
        ({"X": X, "y": np.array(3)}, "holds the features"),
        ({"X": X, "y": np.full(4, 2**24, np.uint32).view("U1")}, "not valid Unicode"),
        ({"X": X * 1j, "y": Y}, "must be numbers"),
        ({"x_train": X, "y_train": Y, "x_test": X[:, :2], "y_test": Y}, "differ in the shape"),
    ],
)
def test_unclear_archives_are_refused(arrays, message):
    with pytest.raises(InputError, match=message):
        read_npz(npz(**arrays))


def test_the_policy_names_features_and_keys():
    content = npz(a_train=X, b_train=2 * X, y_train=Y, ids_train=Y + 7, a_val=X, b_val=X, y_val=Y, ids_val=Y)
    table = read_npz(content, key=("ids",), read=ReadOptions(features="b"))
    assert table.features.numbers[0].tolist() == [2, 0, 4]
    assert strings(table.others["ids"]) == list("78890112")


def test_row_numbers_inside_the_matrix_are_left_out_and_kept():
    matrix = np.column_stack([np.arange(8), np.tile(X, (2, 1))])
    table = read_npz(npz(X=matrix, y=np.tile(Y, 2)))
    assert (table.features.number_names, list(table.others)) == (("X[1]", "X[2]", "X[3]"), ["X[0]"])
    copy, _ = rewritten(table, copy_from=[5], copy_numbers=[[9, 8, 7]])
    assert arrays_in(copy)["X"][-1].tolist() == [5, 9, 8, 7]


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_object_arrays_are_never_unpickled(tmp_path):
    trap = Trap(tmp_path / "sprung")
    with pytest.raises(InputError, match='"y" holds Python objects'):
        read_npz(npz(X=X[:1], y=np.array([trap])))
    with pytest.raises(InputError, match="a Python pickle"):
        read_npz(pickle.dumps(trap))
    assert not trap.path.exists()


@pytest.mark.parametrize("compress", [False, True])
def test_rewriting_keeps_arrays_aligned_and_can_be_undone(compress):
    arrays = {
        "x_train": X,
        "y_train": Y.astype("i1"),
        "ids": np.array(list("pqrs")),
        "x_test": X,
        "y_test": Y,
        "note": np.array(5),
    }
    table = read_npz(npz(compress, **arrays))
    changes = {
        "drop": [0],
        "labels": {1: "2"},
        "numbers": {2: [5, 5, 5]},
        "copy_from": [1],
        "copy_numbers": [[0, 3.5, 0]],
    }
    copy, restored = rewritten(table, **changes)
    edited = {
        "x_train": np.array([[0, 3, 0], [5, 5, 5], [0, 0, 7], [0, 3.5, 0]], np.float32),
        "y_train": np.array([2, 1, 2, 2], "i1"),
        "ids": np.array(list("qrsq")),
    }
    assert_same(copy, **arrays | edited)
    assert_same(restored, **arrays)
    assert copy == rewritten(table, **changes)[0]
    methods = {member.compress_type for member in zipfile.ZipFile(io.BytesIO(copy)).infolist()}
    assert methods == {zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED}


@pytest.mark.parametrize(
    "labels",
    [
        Y,
        Y[:, None],
        Y.astype(float),
        np.eye(3, dtype="u1")[Y],
        Y > 1,
        np.array(["a", "b", "b", "long"]),
        Y.astype("S"),
    ],
)
def test_a_new_label_is_stored_like_the_others(labels):
    table = read_npz(npz(X=X, y=labels))
    copy, restored = rewritten(table, labels={0: strings(table.labels)[3]})
    assert_same(copy, X=X, y=labels[[3, 1, 2, 3]])
    assert_same(restored, X=X, y=labels)


def test_text_as_the_feature_array():
    texts = np.array(["so good", "so bad", "bad", "fine"])
    table = read_npz(npz(texts=texts, y=Y))
    copy, restored = rewritten(table, strings={2: {"X": "not good at all"}})
    assert arrays_in(copy)["texts"].tolist() == ["so good", "so bad", "not good at all", "fine"]
    assert_same(restored, texts=texts, y=Y)


@pytest.mark.parametrize("layout", ["csr", "csc", "coo"])
def test_scipy_reads_the_rewritten_sparse_layout(layout):
    file = io.BytesIO()
    scipy.sparse.save_npz(file, scipy.sparse.coo_array(X).asformat(layout))
    table = read_npz(npz(**arrays_in(file.getvalue()), y=Y))
    assert table.features.numbers.tolist() == X.tolist()
    copy, restored = rewritten(table, drop=[0], copy_from=[1], copy_numbers=[[0, 2, 0]])
    matrix = scipy.sparse.load_npz(io.BytesIO(copy))
    assert (matrix.format, matrix.toarray().tolist()) == (layout, [*X[1:].tolist(), [0, 2, 0]])
    assert_same(restored, **arrays_in(table.content))


def with_padding():
    return np.array([(n, n / 2) for n in range(4)], np.dtype([("a", "u1"), ("b", ">f8")], align=True))


@pytest.mark.parametrize(
    "kept",
    [
        *(
            np.array([1, 0, 1, 1]).astype(type)
            for type in ["?", "i1", ">i8", "u8", "f2", ">f4", "g", "c16", "S3", ">U4", "M8[ns]", "m8[D]"]
        ),
        np.array([0x7FF0000000000001, 1 << 63, 0, 1], "u8").view("f8"),
        np.asfortranarray(np.arange(8).reshape(4, 2)),
        with_padding(),
    ],
    ids=lambda array: array.dtype.str,
)
def test_a_copy_and_its_undo_keep_every_dtype(kept):
    content = npz(X=np.eye(4, dtype=">f2"), y=np.array(list("abab"), ">U1"), kept=kept)
    copy, restored = map(arrays_in, rewritten(read(content, "a.npz"), drop=[1], labels={0: "b"}))
    for arrays, rows in [(copy, [0, 2, 3]), (restored, [0, 1, 2, 3])]:
        assert [array.dtype for array in arrays.values()] == [">f2", ">U1", kept.dtype]
        assert repr(arrays["kept"].tolist()) == repr(kept[rows].tolist())
    assert (copy["y"].tolist(), restored["y"].tolist()) == (list("bab"), list("abab"))


@pytest.mark.parametrize("drop", [0, 1])
def test_a_sparse_matrix_keeps_its_stored_zeros(drop):
    parts = {"data": [0.0, 1.5, 2.5, 3.5], "indices": [0, 1, 0, 1], "indptr": [0, 2, 3, 4]}
    content = npz(format="csr", shape=[3, 2], y=[0, 1, 0], **parts)
    copy, restored = map(arrays_in, rewritten(read(content, "a.npz"), drop=[drop]))
    assert copy["data"].tolist() == ([0, 1.5, 3.5] if drop else [2.5, 3.5])
    assert {name: restored[name].tolist() for name in parts} == parts


@pytest.mark.parametrize(
    ("labels", "edit"),
    [
        (np.array([0, 1], "u1"), {"labels": {0: "300"}}),
        (np.array([0, 1], "f2"), {"labels": {0: "2049"}}),
        (np.array([False, True]), {"labels": {0: "maybe"}}),
        (np.eye(2), {"labels": {0: "2"}}),
        ([0, 1], {"numbers": {0: [300, 0]}}),
        ([0, 1], {"numbers": {0: [np.nan, 0]}}),
    ],
)
def test_a_value_that_its_array_cannot_hold_is_refused(labels, edit):
    with pytest.raises(InputError, match="does not fit"):
        rewritten(read(npz(X=np.eye(2, dtype="u1"), y=labels), "a.npz"), **edit)


def test_appended_rows_do_not_wrap_around():
    table = read(npz(X=np.eye(2, dtype="u1"), y=[0, 1]), "a.npz")
    copy, _ = rewritten(table, copy_from=[0], copy_numbers=[[-3.0, 260.0]])
    assert arrays_in(copy)["X"][2].tolist() == [0, 255]


def test_a_copy_that_does_not_give_its_input_back_is_refused(monkeypatch):
    table, save = read(npz(X=np.eye(3) / 3, y=[0, 1, 0]), "a.npz"), np.save
    monkeypatch.setattr(np, "save", lambda file, array, **options: save(file, array.round(3), **options))
    with pytest.raises(InputError, match='would change the array "X"'):
        rewritten(table, drop=[0])


def test_an_unknown_codec_is_not_called_damage():
    content = bytearray(npz(X=np.eye(2), y=[0, 1]))
    content[content.index(b"PK\x01\x02") + 10] = 9  # Deflate64, which Windows uses for large files
    with pytest.raises(InputError, match=r"cannot be read.*not supported"):
        read(bytes(content), "a.npz")


@pytest.mark.parametrize(
    ("train", "test", "expected"),
    [([0, 1], [-1, -1], [None, None]), ([-1, 1], [-1, -1], ["-1", "-1"]), ([0, 1], [-1, 1], ["-1", "1"])],
)
def test_a_test_split_of_nothing_but_minus_one_has_no_labels(train, test, expected):
    features = {f"x_{split}": np.eye(2) for split in ("train", "test", "val")}
    table = read(npz(y_train=train, y_test=test, y_val=[1, 1], **features), "a.npz")
    assert strings(table.labels)[2:] == [*expected, "1", "1"]


def test_a_signalling_nan_raises_no_warning():
    features = np.eye(3, dtype="f4")
    features.view("u4")[0, 0] = 0x7F800001
    with np.errstate(all="raise"):
        assert np.isnan(read(npz(X=features, y=[0, 1, 0]), "a.npz").features.numbers + 1).sum() == 1


@pytest.mark.parametrize("layout", ["csr", "csc", "coo"])
def test_a_matrix_too_large_to_be_dense_is_read_repaired_and_restored(layout):
    rows, file = 100_000, io.BytesIO()
    matrix = scipy.sparse.random_array(
        (rows, 50_000), density=2e-5, format="csr", rng=np.random.default_rng(0)
    )
    scipy.sparse.save_npz(file, matrix.asformat(layout), compressed=False)
    table = read_npz(npz(**arrays_in(file.getvalue()), y=np.arange(rows) % 2))
    np.testing.assert_array_equal(table.features.numbers[[7, 3]], matrix[[7, 3]].toarray())

    new = np.eye(1, 50_000, 9)
    copy, restored = rewritten(table, drop=range(0, rows, 2), numbers={1: new[0]})
    expected = scipy.sparse.vstack([scipy.sparse.csr_array(new), matrix[3::2]])
    assert (scipy.sparse.load_npz(io.BytesIO(copy)) != expected).nnz == 0
    assert_same(restored, **arrays_in(table.content))


@pytest.mark.parametrize(
    "key", [1, np.s_[1:3], np.s_[::2], [3, 0], Y > 0, np.s_[:, 2], np.s_[:, [2, 0]], np.s_[1:, [1]], np.s_[:]]
)
def test_sparse_rows_are_indexed_as_an_array_is(key):
    rows = SparseRows.of(scipy.sparse.csr_array(X))
    np.testing.assert_array_equal(np.asarray(rows[key]), X[key], strict=True)


def test_sparse_rows_hash_as_their_dense_rows_do():
    dense = np.vstack([X, [[0, 0, 0], [np.nan, -0.0, np.inf]]])
    rows = SparseRows.of(scipy.sparse.csr_array(dense))
    found, expected = (fingerprint(Features(numbers, ("a", "b", "c")), 7) for numbers in (rows, dense))
    np.testing.assert_array_equal(found, expected, strict=True)


def test_a_large_sparse_matrix_refuses_to_become_dense():
    with pytest.raises(InputError, match="as a dense matrix"):
        np.isnan(SparseRows.of(scipy.sparse.csr_array((100_000, 50_000))))


@pytest.mark.parametrize(
    "parts",
    [
        {"data": [1.0], "indices": [9], "indptr": [0, 1, 1]},
        {"data": [1.0], "indices": [-1], "indptr": [0, 1, 1]},
        {"data": [1.0], "indices": [0], "indptr": [0, 900, 0]},
        {"data": [1.0], "row": [2], "col": [0]},
        {"data": ["a"], "row": [0], "col": [0]},
    ],
)
def test_a_damaged_sparse_matrix_is_refused(parts):
    with pytest.raises(InputError, match="sparse matrix cannot be read"):
        read_npz(npz(shape=[2, 2], y=[0, 1], **parts))


def test_a_manifest_that_holds_a_sparse_matrixs_rows_dense_is_undone():
    def packed(array):
        np.save(file := io.BytesIO(), array)
        return base64.b64encode(zlib.compress(file.getvalue())).decode()

    saved = {"y": packed([0]), "X": packed([[0, 1.5]]), "X stored zeros": packed([[True, False]])}
    undo = {"splits": [{"rows": 2, "touched": [0], "dropped": [0], "arrays": saved}]}
    copy = npz(shape=[1, 2], y=[1], data=[2.5], indices=[0], indptr=[0, 1])
    restored = restore("a.npz", copy, undo)
    assert_same(restored, shape=[2, 2], y=[0, 1], data=[0, 1.5, 2.5], indices=[0, 1, 0], indptr=[0, 2, 3])
