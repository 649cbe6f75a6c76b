import numpy as np
import pytest

from tests.formats.support import DIALECTS, contents, mixed_rows, npz, parquet, read, rewritten, saved_as


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("dialect", DIALECTS)
def test_edits_read_back_and_the_input_is_rebuilt_byte_for_byte(dialect, seed):
    rng = np.random.default_rng(seed)
    content = saved_as(dialect, mixed_rows(40, seed))
    table = read(content)
    drop, relabel, restore, reword = np.split(np.append(rng.permutation(39)[:11], 39)[:: (-1) ** seed], 4)
    copy_from = np.append(relabel, restore)
    numbers = rng.normal(size=(6, 3)).round(4)
    copy, restored = rewritten(
        table,
        drop=drop,
        labels=dict.fromkeys(relabel.tolist(), "red oak"),
        numbers={row: [1e-7, np.nan, -2.0] for row in restore.tolist()},
        strings={row: {"town": "a \"b\";\t'c',\nd|"} for row in reword.tolist()},
        copy_from=copy_from,
        copy_numbers=numbers,
    )

    rows = [
        dict(zip(columns := contents(table), cells, strict=True))
        for cells in zip(*contents(table).values(), strict=True)
    ]
    for row in relabel:
        rows[row] |= {"label": "red oak"}
    for row in restore:
        rows[row] |= {"width": 1e-7, "count": None, "weight": -2.0}
    for row in reword:
        rows[row] |= {"town": "a \"b\";\t'c',\nd|"}
    names = table.features.number_names
    copies = [
        rows[row] | dict(zip(names, moved, strict=True))
        for row, moved in zip(copy_from, numbers, strict=True)
    ]
    expected = [cells for row, cells in enumerate(rows) if row not in drop] + copies
    again = read(copy, like=table)
    assert contents(again) == {name: [cells[name] for cells in expected] for name in columns}
    assert again.reading.details["encoding"] == table.reading.details["encoding"]
    assert restored == content


def test_whole_numbers_are_written_whole():
    table = read("a,b,c,label\n5,1.5,2,x\n-7,2.5,2,y\n")
    copy, _ = rewritten(table, copy_from=[1], copy_numbers=[[123456789012345.0, -np.inf, 3.0]])
    assert copy.splitlines()[-1] == b"123456789012345,-inf,3,y"


def test_an_escaped_delimiter_does_not_shift_the_edit():
    table = read('town,label\n"the \\"Loop\\", IL",a\nWashington\\, DC,a\n"a \\"b\\", c",b\n')
    assert rewritten(table, labels={1: "b"})[0].splitlines()[2] == b"Washington\\, DC,b"


def test_only_the_edited_cells_change():
    table = read('Title\r\nx; price;"label"\r\n1,50; 2,00 €;"a"\r\n\r\n02; 3,10 €;"b" \r\n3,0; 4 €;"b"')
    copy, _ = rewritten(table, labels={1: "a"}, copy_from=[0], copy_numbers=[[1.5, 2.25]])
    assert copy.decode() == (
        'Title\r\nx; price;"label"\r\n1,50; 2,00 €;"a"\r\n\r\n02; 3,10 €;"a" \r\n3,0; 4 €;"b"\r\n'
        '1,50; 2,25 €;"a"'
    )


@pytest.mark.parametrize(
    ("path", "content"),
    [
        ("data.csv", b"x,label\r\n1.50,a\n\n2,b"),
        ("data.npz", npz(True, X=np.eye(2), y=[0, 1])),
        ("data.parquet", parquet({"x": [1, 5], "y": [0, 1]})),
    ],
    ids=["csv", "npz", "parquet"],
)
def test_no_edits_give_the_same_bytes(path, content):
    assert rewritten(read(content, path)) == (content, content)
