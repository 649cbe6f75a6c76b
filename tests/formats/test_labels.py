import numpy as np
import pytest

from securelearn_guard.errors import InputError, NoLabelError
from tests.formats.support import by_column, delimited, read, strings

RNG = np.random.default_rng(0)


def labelled(labels, **settings):
    return read(by_column(x=RNG.normal(size=len(labels)), label=labels), **settings)


def test_labels_stay_as_they_are_spelt_without_padding():
    table = labelled(["NA", "None", "01", "1", "-1", "1.0", "Cat", "cat ", " ", ""])
    assert strings(table.labels) == ["NA", "None", "01", "1", "-1", "1.0", "Cat", "cat", None, None]


@pytest.mark.parametrize(
    "labels",
    [
        ["a"] * 30,
        np.arange(3000) % 1000,
        RNG.integers(1000, size=2000),
        100 + np.arange(5000) % 200,
        [f"class {n % 300}" for n in range(900)],
        [0.5, 1.0, 1.5, 2.0, 2.5] * 10,
        ["adult, male", "adult, female", "child, male"] * 10,
        ["fire", "not fire"] * 10,
        ["(0, 10]", "(10, 20]"] * 10,
        ["red", "wine", "red wine"] * 10,
        ["north", "east", "north east", "north north east"] * 10,
    ],
)
def test_classes_are_accepted(labels):
    assert len(labelled(labels).labels.values) == len(set(labels))


@pytest.mark.parametrize(
    ("labels", "looks_like"),
    [
        (RNG.normal(size=100), "a continuous target"),
        (RNG.normal(size=12), "a continuous target"),
        (RNG.integers(50, 500, 1000) * 1000, "a continuous target"),
        (["cat", "dog", "cat;dog", "bird", "bird|cat"] * 10, "several labels a row"),
        (["cat;dog", "dog;bird", "cat;bird", "cat"] * 10, "several labels a row"),
        (["cat", "dog", "cow", "cat dog", "cat dog cow"] * 10, r"several labels a row \(20 of 50 rows"),
        (["[1, 2]", "[2]"] * 10, "several labels a row"),
        (["news", '{"choices": ["news", "arts"]}', "arts"] * 10, r"several labels a row \(10 of 30 rows\);"),
        (["['a' 'b']", "['a']"] * 10, "several labels a row"),
        (["[0 1 1]", "[1 0 0]"] * 10, "several labels a row"),
        ([f"name{n}" for n in range(50)], "an ID or free text"),
    ],
)
def test_other_targets_are_refused(labels, looks_like):
    with pytest.raises(NoLabelError, match=looks_like):
        labelled(labels)


def test_an_unknown_label_suggests_the_nearest():
    with pytest.raises(NoLabelError, match='no column "spices"; did you mean "Species"'):
        read("x,Species\n1,a\n2,b\n", label="spices")
    assert read("x,Species\n1,a\n2,b\n", label="species").reading.label == "Species"


def test_without_a_conventional_name_the_candidates_are_listed():
    rows = "".join(f"{n / 7},{'mf'[n % 2]},{'ab'[n > 40]}\n" for n in range(60))
    with pytest.raises(NoLabelError, match=r'--label: "outcome", "sex"$'):
        read("x,sex,outcome\n" + rows)


def test_two_conventional_names_are_not_guessed_between():
    with pytest.raises(InputError, match='"class", "target" could each be the label'):
        read("class,x,target\n1,2,a\n2,3,b\n")


def test_a_label_that_is_there_twice_is_refused():
    with pytest.raises(InputError, match='two columns are named "label"'):
        read("label,x,label\na,2,b\nb,3,a\n")


def test_a_column_of_many_classes_is_offered_as_the_label():
    rows = range(2000)
    text = delimited([("size", "ask"), *((row % 400 / 7, f"intent{row % 150}") for row in rows)])
    with pytest.raises(NoLabelError) as error:
        read(text)
    assert error.value.columns == ("ask",)
