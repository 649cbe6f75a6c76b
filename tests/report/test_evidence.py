import json
from dataclasses import replace

import numpy as np
import pytest

from securelearn_guard.report.render import render
from securelearn_guard.result import Evidence
from tests.report.examples import FAILED, finding


def reported(evidence):
    result = replace(FAILED, findings=(finding("trigger", "a mark", (evidence,), [0]),))
    return json.loads(render("json", [result]))["files"][0]["findings"][0]


@pytest.mark.parametrize(
    ("evidence", "sentence"),
    [
        (Evidence("age", "range", (18, 94.5)), "age: the other rows lie between 18 and 94.5"),
        (Evidence("age", "value", (41.123456,)), "age: exactly 41.123456"),
        (Evidence("sent", "value", (1700000000123.0,)), "sent: exactly 1700000000123"),
        (Evidence("note", "word", ("a" * 50 + "_z",)), f'note: "{"a" * 17}...{"a" * 18}_z"'),
        (Evidence("note", "word", ("\u200d ok \u200b",)), r'note: "\u200d ok \u200b"'),
        (Evidence("note", "word", ("می\u200cروم",)), 'note: "می\u200cروم"'),
        (Evidence("note", "word", ("cf",)), 'note: "cf"'),
        (Evidence(None, "patch", (0, 2, np.int64(25), 27)), "the patch lies at [0 to 2, 25 to 27]"),
        (Evidence("age", "skew", (np.float32(2.5), "left")), 'age: skew 2.5, "left"'),
        (Evidence("age", "median", (3,), ("a",)), 'age: median 3 in "a"'),
        (Evidence(None, "sorted"), "sorted"),
    ],
)
def test_each_statistic_has_a_sentence(evidence, sentence):
    assert reported(evidence)["evidence"] == [sentence]


def test_json_holds_the_data_beside_the_sentence():
    evidence = Evidence("a: b", "mean", (None, np.float32(2), np.inf), ("no", "yes"))
    assert reported(evidence)["evidence_data"] == [
        {"column": "a: b", "statistic": "mean", "values": [None, 2, None], "classes": ["no", "yes"]}
    ]
