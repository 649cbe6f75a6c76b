import json
import re
import shlex

import pytest

from tests.support.changes import FAILED, POLICY, gist
from tests.support.data import HONEST, POISONED, TRUSTED, flip, sample

JSON = ("--format", "json", "--emit", "never")


@pytest.fixture(autouse=True)
def _files(tmp_path):
    for name, data in {"old": TRUSTED, "honest": HONEST, "poisoned": POISONED, "bad": flip(TRUSTED)}.items():
        data.save(tmp_path / f"{name}.csv")


def test_a_review_against_a_reference_needs_no_git(guard):
    outcome = guard("check", "poisoned.csv", "--reference", "old.csv", *JSON)
    assert (outcome.code, gist(outcome), outcome.file["against"]) == (1, FAILED, "old.csv")


@pytest.mark.parametrize(
    ("files", "verdicts", "code", "lenient"),
    [
        (["honest.csv"], ["pass"], 0, 0),
        (["honest.csv", "bad.csv", "./bad.csv"], ["pass", "fail"], 1, 0),
        (["missing.csv", "bad.csv", "honest.csv"], ["error", "fail", "pass"], 2, 2),
    ],
)
def test_each_file_gets_a_result_and_the_highest_code_wins(guard, files, verdicts, code, lenient):
    outcome = guard("check", *files, *JSON)
    assert [(it["path"], it["verdict"]) for it in outcome.report["files"]] == [
        *zip(files, verdicts, strict=False)
    ]
    assert (outcome.code, guard("check", *files, *JSON, "--exit-zero").code) == (code, lenient)


def test_a_flag_beats_the_data_sets_entry_which_beats_the_rest_of_the_policy(guard, tmp_path):
    text = "policy: {max_fdr: 0.1}\ndatasets: [{path: old.csv, policy: {max_fdr: 0.2}}]"
    (tmp_path / POLICY).write_text(text)
    (tmp_path / "other.yaml").write_text("policy: {max_fdr: 0.4}")
    calls = [["honest.csv"], [], ["--max-fdr", "0.3"], ["old.csv", "--config", "other.yaml"]]
    assert [guard("check", *call, *JSON).file["max_fdr"] for call in calls] == [0.1, 0.2, 0.3, 0.4]


@pytest.mark.parametrize("whole", ["new", "new/*.csv"])
def test_the_suggested_commands_judge_a_shard_with_the_rest(guard, tmp_path, whole):
    (tmp_path / "new").mkdir()
    TRUSTED.save(tmp_path / "new/a.csv")
    flip(sample(60, seed=1), 0.4).save(tmp_path / "new/b.csv")
    outcome = guard("check", whole, "--reference", "old.csv", "--emit", "never")
    explain = shlex.split(re.search("guard explain (.*) --id", outcome.stdout)[1])
    again = guard("check", *explain, *JSON)
    assert (explain[0], again.file["rows"], gist(again)) == ("new/b.csv", 360, FAILED)


def test_one_run_writes_several_reports(guard, tmp_path):
    outcome = guard(
        "check", "bad.csv", "--emit", "never", "--also", "json=a.json", "--also", "html=out/b.html"
    )
    assert outcome.stdout.startswith("FAIL bad.csv")
    assert json.loads((tmp_path / "a.json").read_text())["verdict"] == "fail"
    assert "bad.csv" in (tmp_path / "out/b.html").read_text()


@pytest.mark.parametrize("target", ["poisoned.csv", "old.csv", "link", "honest.csv", POLICY])
@pytest.mark.parametrize("option", ["--output={}", "--also=json={}"])
def test_no_report_replaces_an_input_or_other_data(guard, tmp_path, target, option):
    (tmp_path / POLICY).write_text("version: 1")
    (tmp_path / "link").symlink_to("poisoned.csv")
    before = (tmp_path / target).read_bytes()
    assert guard("check", "poisoned.csv", "--reference", "old.csv", option.format(target)).code == 2
    assert (tmp_path / target).read_bytes() == before


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("", "name a file to check"),
        ("missing.csv", "missing.csv: no such file"),
        ("none*.csv", "none*.csv: no such file"),
        ("old.csv --reference missing.csv", "cannot read missing.csv"),
        ("old.csv --label kind", '"kind"'),
        ("old.csv --base HEAD", "not in a git repository"),
        ("old.csv --base=", "--base needs a value"),
        ("--head=", "--head needs a value"),
        ("old.csv --base HEAD --no-base", "--base and --no-base cannot be used together"),
        ("--staged --head HEAD", "--staged and --head cannot be used together"),
        ("old.csv --max-fdr 5", "max_fdr must be at most 1"),
        ("old.csv --max-fdr nan", "max_fdr must be a number"),
        ("old.csv --config missing.yaml", "no policy file missing.yaml"),
        ("old.csv --also pdf=a.pdf", "FORMAT=FILE"),
        ("old.csv --also json=a --output a", "two reports cannot go to one file"),
        ("old.csv --output old.csv/report", "cannot write"),
    ],
)
def test_bad_usage_gets_one_clear_message(guard, args, message):
    outcome = guard("check", *args.split())
    assert (outcome.code, message in outcome.output, "Traceback" in outcome.output) == (2, True, False)


@pytest.mark.parametrize("text", ["\n::error::x", "##[error]x", "\r::stop-commands::x", "\x1b[2J"])
def test_no_error_can_be_taken_for_a_workflow_command(guard, tmp_path, text):
    outcomes = [guard("check", f"{text}.csv", *options) for options in ((), ("--output", "report"))]
    outcomes += [guard("check", f"--{text}"), guard("check", "old.csv", "--label", text)]
    (tmp_path / POLICY).write_text(f"{json.dumps(text)}: 1")
    for outcome in [*outcomes, guard("check")]:
        assert outcome.code == 2
        assert not re.search(r"(?m)^\s*::|##\[|[\r\x1b]", outcome.output)


def test_a_mistyped_option_of_the_hook_is_not_taken_for_a_file(repo):
    outcome = repo.guard("hook", "--max-fdrr", "0.1")
    assert (outcome.code, "--max-fdrr" in outcome.stderr) == (2, True)


def test_a_renamed_label_is_met_with_where_to_name_it(repo):
    repo.commit({"train.csv": TRUSTED, POLICY: "datasets: [{path: train.csv, label: label}]"})
    repo.write("train.csv", TRUSTED.csv("kind"))
    assert "give its new name in the policy" in repo.guard("check").stdout


def test_an_empty_folder_is_no_reference(repo):
    repo.write("train.csv", TRUSTED)
    (repo.path / "old").mkdir()
    outcome = repo.guard("check", "train.csv", "--reference", "old")
    assert (outcome.code, "old is a folder with no data" in outcome.output) == (2, True)
