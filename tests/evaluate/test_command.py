import csv
import io
import json
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits

from securelearn_guard.evaluate.experiment import METRICS
from tests.support.data import TRUSTED, Data, sample

SLICE = ("--attack", "rlpa", "--rate", "20%", "--seeds", "1", "--jobs", "1")


def cells(outcome):
    assert outcome.code == 0, outcome.output
    results = json.loads(outcome.stdout)["results"]
    return {(each["mode"], each["attack"], each["defence"]): each for each in results}


def test_the_quick_run_ends_with_an_answer_and_leaves_the_repository_clean(repo):
    repo.commit({"train.csv": sample(600)})
    outcome = repo.guard("evaluate", "train.csv", "--seeds", "1", "--jobs", "1")
    assert outcome.code == 0
    audit, review = outcome.stdout.split("\n\n")[-2:]
    assert "passes your rows as they are" in audit
    assert "It stops random-label poison from" in audit
    assert "At 20% random-label, repair finds" in audit
    assert "It stops subpopulation poison from" in review
    written = (repo.path / ".securelearn-guard/evaluate").glob("train.csv.evaluation.*")
    assert sorted(path.suffix for path in written) == [".csv", ".html", ".json"]
    assert not repo.git("status", "--porcelain")


def test_the_whole_matrix_has_every_cell_and_metric(guard, tmp_path):
    sample(120).save(tmp_path / "a.csv")
    outcome = guard("evaluate", "a.csv", "--full", *SLICE, "--format", "csv")
    rows = list(csv.DictReader(io.StringIO(outcome.stdout)))
    assert len({(row["attack"], row["defence"], row["model"]) for row in rows}) == len(rows) == 2 * 7 * 4
    gated = [row for row in rows if row["attack"] == "rlpa" and row["defence"].startswith(("paper", "cal"))]
    assert all(0 <= float(row[metric]) <= 1 for row in gated for metric in METRICS)


def test_the_papers_protocol_tests_on_poisoned_labels(guard, tmp_path):
    sample(1200).save(tmp_path / "a.csv")
    arguments = (
        "a.csv",
        *SLICE,
        "--mode",
        "audit",
        "--model",
        "gnb",
        "--defence",
        "none",
        "--format",
        "json",
    )
    clean, paper = (
        cells(guard("evaluate", *arguments, "--protocol", protocol))["audit", "rlpa", "none"]["accuracy"][
            "mean"
        ]
        for protocol in ("clean", "paper")
    )
    assert clean > 0.99
    assert paper == pytest.approx(0.8, abs=0.06)


def test_the_policy_decides_whether_the_gate_fails(guard, tmp_path):
    TRUSTED.save(tmp_path / "a.csv")
    policy = "version: 1\npolicy: {max_fdr: 0.45, max_class_fdr: 0.9}\n"
    (tmp_path / "lax.yaml").write_text(policy)
    for options, blocked in [((), 1), (("--config", "lax.yaml"), 0)]:
        found = cells(guard("evaluate", "a.csv", *SLICE, *options, "--format", "json"))
        assert found["audit", "rlpa", "calibrated"]["blocked"]["mean"] == blocked


def test_processes_do_not_change_the_result(guard, tmp_path):
    sample(300, gap=0.7).save(tmp_path / "a.csv")
    arguments = ("evaluate", "a.csv", *SLICE, "--seeds", "2", "--format", "json")
    alone = cells(guard(*arguments))
    assert cells(guard(*arguments, "--jobs", "2")) == alone
    assert alone["audit", "rlpa", "none"]["accuracy"]["sd"] > 0


def untidy():
    data, rng = sample(400), np.random.default_rng(0)
    frame = pd.DataFrame(
        {"id": [f"row-{row}" for row in range(400)], "size": data.features[:, 0], "empty": None}
    )
    frame["bark"] = pd.Series(data.labels).str[0].where(rng.random(400) < 0.9)
    frame["label"] = pd.Series(data.labels).where(rng.random(400) < 0.95)
    return frame.assign(size=frame["size"].where(rng.random(400) < 0.9))


def reviews():
    rng, words = (
        np.random.default_rng(0),
        np.array([[f"{mood}{n}" for n in range(30)] for mood in ("up", "down")]),
    )
    labels = np.arange(400) % 2
    texts = [f"the film was {' '.join(rng.choice(words[label], 8))}" for label in labels]
    return pd.DataFrame({"text": texts, "label": labels})


def keras(path):
    digits = load_digits()
    images, labels = digits.images.astype(np.uint8), digits.target
    np.savez(path, x_train=images[:700], y_train=labels[:700], x_test=images[700:900], y_test=labels[700:900])


FILES = {
    "untidy.csv": lambda path: untidy().to_csv(path, index=False, sep=";", decimal=","),
    "untidy.parquet": lambda path: untidy().to_parquet(path),
    "text.csv.gz": lambda path: reviews().to_csv(path, index=False),
    "keras.npz": keras,
}


@pytest.mark.parametrize("name", FILES)
def test_it_takes_the_files_that_check_takes(guard, tmp_path, name):
    FILES[name](tmp_path / name)
    before = (tmp_path / name).read_bytes()
    defences = [word for each in ("none", "calibrated+fort", "roni") for word in ("--defence", each)]
    found = cells(guard("evaluate", name, *SLICE, *defences, "--format", "json"))
    assert found["audit", "none", "none"]["accuracy"]["mean"] > 0.9
    assert found["audit", "rlpa", "calibrated+fort"]["accuracy"]["mean"] > 0.85
    assert found["review", "rlpa", "calibrated+fort"]["correction"]["mean"] > 0.5
    assert (tmp_path / name).read_bytes() == before


def test_the_users_text_stays_text(guard, tmp_path):
    label = "=1+1<img src=x>\x1b[2J"
    (tmp_path / "=a.csv").write_text(TRUSTED.csv(label))
    outcome = guard("evaluate", "=a.csv", "--label", label, *SLICE, "--emit-dir", "out")
    assert outcome.code == 0
    assert "\x1b" not in outcome.output
    assert "=" not in (tmp_path / "out/=a.csv.evaluation.csv").read_text()
    page = (tmp_path / "out/=a.csv.evaluation.html").read_text(encoding="utf-8")
    assert "&lt;img" in page
    assert "<img" not in page


def test_a_plot_puts_the_better_defence_higher(guard, tmp_path):
    TRUSTED.save(tmp_path / "a.csv")
    guard("evaluate", "a.csv", *SLICE, "--model", "dt", "--emit-dir", "out")
    page = (tmp_path / "out/a.csv.evaluation.html").read_text(encoding="utf-8")
    figure = ElementTree.fromstring(page[page.index("<figure>") : page.index("</figure>") + len("</figure>")])
    heights = {dot.findtext("title").split(":")[0]: float(dot.get("cy")) for dot in figure.iter("circle")}
    assert 0 < heights["calibrated at 20%"] < heights["none at 20%"] < 170


def test_figures_are_printed_even_if_an_edited_output_is_in_the_way(guard, tmp_path):
    TRUSTED.save(tmp_path / "a.csv")
    arguments = ("evaluate", "a.csv", *SLICE, "--emit-dir", "out")
    assert guard(*arguments).code == guard(*arguments).code == 0
    edited = tmp_path / "out/a.csv.evaluation.csv"
    edited.write_text("my notes")
    outcome = guard(*arguments)
    assert (outcome.code, edited.read_text()) == (2, "my notes")
    assert "It stops random-label poison" in outcome.stdout


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (TRUSTED, ("--rate", "15"), "such as 0.15 or 15%"),
        (TRUSTED, ("--rate", "nan"), "such as 0.15 or 15%"),
        (TRUSTED, ("--label", "kind"), "kind"),
        (sample(12), (), "needs two classes of 10 rows"),
        (Data(TRUSTED.features, np.array(["ash"] * 300)), (), "needs two classes of 10 rows"),
    ],
)
def test_bad_input_gets_a_message(guard, tmp_path, data, options, message):
    data.save(tmp_path / "a.csv")
    outcome = guard("evaluate", "a.csv", *options)
    assert outcome.code == 2
    assert message in outcome.stderr
