"""`suspects` and `apply`: a sheet goes out, is filled in, and comes back."""

import csv
import io
import os
import pty
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from tests.support.changes import ACCEPTED, POLICY, check, policy
from tests.support.command import run
from tests.support.data import POISONED, TRUSTED, Data, flip, sample

TRUE = TRUSTED + sample(60, seed=1)


@pytest.fixture(autouse=True)
def _poisoned(repo):
    repo.commit({"train.csv": TRUSTED})
    repo.write("train.csv", POISONED)


def suspects(repo, *args, file="train.csv"):
    outcome = repo.guard("suspects", file, "--format", "csv", *args)
    assert outcome.code == 0, outcome.stderr
    return list(csv.DictReader(io.StringIO(outcome.stdout.removeprefix("\ufeff"))))


def filled(sheet, truth=TRUE):
    return [line | {"verified_label": truth.labels[int(line["row"])]} for line in sheet]


def as_csv(sheet, **dialect):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(sheet[0]), **dialect)
    writer.writeheader()
    writer.writerows(sheet)
    return text.getvalue()


def apply(repo, sheet, *args, file="train.csv"):
    repo.write("sheet.csv", as_csv(sheet) if isinstance(sheet, list) else sheet)
    return repo.guard("apply", file, "sheet.csv", "--format", "json", *args)


def content(repo, name="train.csv"):
    return (repo.path / name).read_text()


def test_false_labels_come_first_even_where_the_check_passes(repo):
    data = flip(sample(400, seed=2), 0.02)
    repo.write("few.csv", data)
    assert check(repo, "few.csv").code == 0
    ranked = repo.guard("suspects", "few.csv", "--top", "all", "--format", "json").report["suspects"]
    assert {it["row"] for it in ranked[:8]} == set(data.flipped)
    assert len({it["id"] for it in ranked}) == 400
    assert [it["score"] for it in ranked] == sorted((it["score"] for it in ranked), reverse=True)


@pytest.mark.parametrize("name", ["a.csv", "a.npz", "a.parquet", "a.jsonl"])
def test_a_failed_check_passes_after_a_sheet_and_fails_again_after_undoing_it(repo, name):
    data, path = flip(TRUSTED), repo.path / name
    frame = pd.read_csv(io.StringIO(data.csv()))
    writers = {
        ".parquet": frame.to_parquet,
        ".jsonl": lambda to: frame.to_json(to, orient="records", lines=True),
    }
    writers.get(path.suffix, data.save)(path)
    sheet = filled(suspects(repo, "--top", 70, file=name), TRUSTED)
    sheet[0]["drop"] = "yes"
    done = apply(repo, sheet, file=name).report
    assert [done[it] for it in ("dropped", "relabelled", "confirmed", "estimated_fdr")] == [1, 59, 10, None]
    after = check(repo, name).file
    assert (after["verdict"], after["rows"], after["accepted_rows"], after["flagged"]) == (
        "pass",
        299,
        69,
        [],
    )
    assert repo.guard("apply", name, "--undo", done["receipt"]).code == 0
    undone = check(repo, name).file
    assert (undone["accepted_rows"], {it["row"] for it in undone["flagged"]}) == (0, set(data.flipped))


def test_a_second_round_is_offered_a_sheet_of_its_own(repo):
    apply(repo, filled(suspects(repo, "--top", 3)))
    hint = re.search("securelearn-guard (suspects .*)", repo.guard("check", "train.csv").output)[1]
    assert repo.guard(*shlex.split(hint)).code == 0
    assert content(repo, "sheet-after-3.csv")


def test_init_takes_no_sheet_for_a_data_set(repo):
    repo.write("sheet.csv", as_csv(filled(suspects(repo)), delimiter=";"))
    assert "sheet.csv" not in repo.guard("init").output
    assert "train.csv" in content(repo, POLICY)


def test_the_suggested_commands_lead_from_the_failure_to_a_pass_and_back(repo):
    def follow(outcome, name):
        return repo.guard(*shlex.split(re.search(f"securelearn-guard ({name} .*)", outcome.output)[1]))

    listed = follow(repo.guard("check", "train.csv", "--emit", "never"), "suspects")
    repo.write("sheet.csv", as_csv(filled(list(csv.DictReader(io.StringIO(content(repo, "sheet.csv")))))))
    applied = follow(listed, "apply")
    assert (content(repo), follow(applied, "check").code) == (TRUE.csv(), 0)
    assert (follow(applied, "suspects").code, ',"sample",' in content(repo, "sample-sheet.csv")) == (0, True)
    follow(applied, "apply")
    assert (content(repo), content(repo, ACCEPTED)) == (POISONED.csv(), '{"version": 2}\n')


SAVED = {
    "semicolons in cp1252": lambda sheet: as_csv(sheet, delimiter=";").encode("cp1252"),
    "tabs in UTF-16": lambda sheet: as_csv(sheet, delimiter="\t").encode("utf-16"),
    "old Mac lines": lambda sheet: as_csv(sheet, lineterminator="\r"),
    "a title and empty rows": lambda sheet: "\ufeffsep=,\nMy review,,\n" + as_csv(sheet) + ",,,\n\n",
    "sorted, with two columns": lambda sheet: as_csv(
        [{"Verified Label": f" {it['verified_label'].upper()} ", "ID": it["id"]} for it in sheet[::-1]]
    ),
}


@pytest.mark.parametrize("saved", SAVED)
def test_a_sheet_is_read_however_it_was_saved(repo, saved):
    sheet = [line | {"note": 'café; "a",\nb'} for line in filled(suspects(repo))]
    assert apply(repo, SAVED[saved](sheet)).code == 0
    assert content(repo) == TRUE.csv()


def test_a_note_below_the_rows_is_not_counted_as_one(repo):
    first, *others = suspects(repo, "--top", 3)
    report = apply(repo, as_csv([first | {"drop": "yes"}, *others]) + "Total\n").report
    assert (report["dropped"], report["unanswered"]) == (1, 2)


def test_a_sheet_finds_its_rows_after_the_file_is_sorted_and_a_line_deleted(repo):
    sheet = filled(suspects(repo))
    repo.write("train.csv", Data(POISONED.features[:0:-1], POISONED.labels[:0:-1]))
    assert apply(repo, sheet).code == 0
    assert content(repo) == Data(TRUE.features[:0:-1], TRUE.labels[:0:-1]).csv()


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"verified_label": "cedarr"}, 'did you mean "cedar"'),
        ({"drop": "perhaps"}, "write yes"),
        ({"id": "bcdfghjklmnpqr"}, "has no row with the id"),
        ({"id": ""}, "no id"),
        ({"sample": "3.5"}, "did not write"),
    ],
)
def test_a_bad_line_is_named_and_nothing_changes(repo, cells, message):
    sheet = [line | {"sample": ""} for line in filled(suspects(repo))]
    sheet[3] |= cells
    outcome = apply(repo, sheet)
    assert (outcome.code, "sheet.csv:5: " in outcome.stderr, message in outcome.stderr) == (2, True, True)
    assert (content(repo), (repo.path / ACCEPTED).exists()) == (POISONED.csv(), False)


def test_sheets_that_contradict_themselves_or_the_file_are_refused(repo):
    first, second, *_ = filled(suspects(repo))
    assert "another answer" in apply(repo, [first, first | {"drop": "x"}]).stderr
    edited_in_the_wrong_column = second | {"label": second["verified_label"], "verified_label": ""}
    assert "goes in verified_label" in apply(repo, [first, edited_in_the_wrong_column]).stderr
    assert "has no answer" in apply(repo, suspects(repo)).stderr
    assert "is no sheet" in apply(repo, POISONED.csv()).stderr
    assert content(repo) == POISONED.csv()


def test_the_data_stays_as_it_was_if_its_rows_cannot_be_recorded(repo):
    sheet = filled(suspects(repo))
    (repo.path / ACCEPTED).mkdir()
    assert (apply(repo, sheet).code, content(repo)) == (2, POISONED.csv())


def test_a_sheet_can_be_applied_as_it_fills_up(repo):
    sheet = suspects(repo)
    sheet[0]["drop"] = "yes"
    assert apply(repo, [sheet[0], *filled(sheet[1:10]), *sheet[10:]]).report["unanswered"] == 40
    done = apply(repo, whole := [sheet[0], *filled(sheet[1:])]).report
    assert (done["applied_before"], done["relabelled"]) == (10, 14)
    assert apply(repo, whole).report["receipt"] is None


def test_one_of_several_copies_is_edited_in_the_shard_that_holds_it(repo):
    copies = Data(np.repeat(TRUSTED.features[:1], 2, 0), np.repeat(TRUSTED.labels[:1], 2))
    repo.commit({POLICY: policy("part*.csv"), "part1.csv": TRUSTED, "part2.csv": copies})
    sheet = suspects(repo, "--top", "all", file="part1.csv")
    (line,) = (it for it in sheet if (it["path"], it["row"]) == ("part2.csv", "1"))
    other = next(name for name in ("ash", "birch") if name != line["label"])
    receipt = apply(repo, [line | {"verified_label": other}], file="part1.csv").report["receipt"]
    assert content(repo, "part2.csv") == replace(copies, labels=[line["label"], other]).csv()
    assert content(repo, "part1.csv") == TRUSTED.csv()
    repo.guard("apply", "part1.csv", "--undo", receipt)
    assert content(repo, "part2.csv") == copies.csv()


def test_no_list_replaces_data_or_answers(repo):
    repo.write("other.csv", TRUSTED)
    repo.write("filled.csv", as_csv(filled(suspects(repo))))
    codes = [
        repo.guard("suspects", "train.csv", "--output", name).code
        for name in ("train.csv", "other.csv", "filled.csv", "new.csv", "new.csv", "new.json", "new.json")
    ]
    assert codes == [2, 2, 2, 0, 0, 0, 0]


# Through a spreadsheet

FRAGILE = ("007", "3-4", "=1+1", "1.10", "MARCH1")


def fragile(repo):
    """Data whose labels and cells a spreadsheet would convert or run, and its true labels."""
    true = sample(300, classes=5)
    true = replace(true, labels=np.array(FRAGILE)[np.unique(true.labels, return_inverse=True)[1]])
    header, *lines = flip(true).csv().split()
    repo.write("odd.csv", f"@note,{header}\n" + "".join(f"=2+3,{line}\n" for line in lines))
    return true


def test_no_cell_is_a_formula_and_a_number_that_lost_its_zeros_is_understood(repo):
    true = fragile(repo)
    sheet = suspects(repo, "--top", 60, file="odd.csv")
    assert not [cell for line in sheet for cell in (*line, *line.values()) if cell.startswith(("=", "@"))]
    typed = {"007": "7", "1.10": "1,1"}
    answers = [
        it | {"verified_label": typed.get(it["verified_label"], it["verified_label"])}
        for it in filled(sheet, true)
    ]
    assert apply(repo, answers, file="odd.csv").code == 0
    assert [line.rpartition(",")[2] for line in content(repo, "odd.csv").split()[1:]] == true.labels.tolist()


def test_a_number_that_two_classes_could_have_become_is_refused(repo):
    repo.write("v.csv", POISONED.csv().replace("ash", "v").replace("birch", "07").replace("cedar", "007"))
    line = suspects(repo, file="v.csv")[0]
    assert "any of" in apply(repo, [line | {"verified_label": "7"}], file="v.csv").stderr
    assert apply(repo, [line | {"verified_label": "'07"}], file="v.csv").code == 0


@pytest.mark.skipif(not shutil.which("soffice"), reason="LibreOffice is not installed")
def test_a_spot_check_survives_libreoffice(repo, tmp_path):
    fragile(repo)
    sheet = [
        it | {"verified_label": it["suggested_label"]}
        for it in suspects(repo, "--sample", 30, file="odd.csv")
    ]
    repo.write("out.csv", as_csv(sheet))
    office = ["soffice", f"-env:UserInstallation={(tmp_path / 'office').as_uri()}", "--headless"]
    # Dates are detected and formulas run on the way in, and it is saved with semicolons.
    reading, saving = "--infilter=CSV:44,34,76,1,,1033,false,true", "csv:Text - txt - csv (StarCalc):59,34,76"
    run(*office, reading, "--convert-to", saving, "--outdir", "saved", "out.csv", cwd=repo.path, check=True)
    saved = list(csv.DictReader(io.StringIO(content(repo, "saved/out.csv")), delimiter=";"))
    for name in "id", "sample", "label", "verified_label", "'@note":
        assert [it[name] for it in saved] == [it[name] for it in sheet]
    assert apply(repo, content(repo, "saved/out.csv"), file="odd.csv").report["sample"]["answered"] == 30


# Spot checks

WHOLE = sample(900, seed=3)
# Every "cedar" of the first 900 rows is labelled "ash", so consistently that no model doubts it.
CONSISTENT = replace(WHOLE, labels=np.where(WHOLE.labels == "cedar", "ash", WHOLE.labels))
CONSISTENT = CONSISTENT + Data(sample(30, seed=4, gap=0).features + 6, np.full(30, "cedar"))
TRUTH = replace(CONSISTENT, labels=np.r_[WHOLE.labels, CONSISTENT.labels[900:]])


def spot_check(repo, rows=100, *args):
    sheet = suspects(repo, "--sample", rows, "--no-base", *args, file="rules.csv")
    return filled(sheet, TRUTH)


def audit(repo):
    return check(repo, "rules.csv", "--no-base").file


def test_a_spot_check_fails_later_audits_until_the_noise_that_it_found_is_mended(repo):
    repo.commit({"rules.csv": CONSISTENT})
    assert audit(repo)["verdict"] == "pass"
    low, high = apply(repo, spot_check(repo), file="rules.csv").report["interval"]
    assert low < 300 / 930 < high < low + 0.2
    failed = audit(repo)
    assert failed["verdict"] == "fail"
    assert failed["estimated_fdr"] == failed["spot_check"]["estimated_fdr"] == pytest.approx(0.32, abs=0.1)
    assert check(repo, "rules.csv").file["spot_check"] is None  # a review of the edits alone

    everything = filled(suspects(repo, "--top", "all", "--no-base", file="rules.csv"), TRUTH)
    apply(repo, [it for it in everything if it["label"] != it["verified_label"]], file="rules.csv")
    assert audit(repo)["spot_check"]["estimated_fdr"] < 0.1
    apply(repo, spot_check(repo), file="rules.csv")
    passed = audit(repo)
    assert (passed["verdict"], passed["spot_check"]["interval"][1] < 0.05) == ("pass", True)
    assert "by a spot check of 100 rows" in repo.guard("check", "rules.csv", "--no-base").stdout


def test_hints_and_repairs_go_by_the_number_that_a_spot_check_found(repo):
    repo.write("rules.csv", CONSISTENT)
    apply(repo, spot_check(repo), file="rules.csv")
    top = re.search(r"--top (\d+)", repo.guard("check", "rules.csv", "--emit", "never").stdout)
    left = re.search(r"probably left: about (\d+)", repo.guard("sanitize", "rules.csv", "--no-fort").stdout)
    assert (int(top[1]), int(left[1])) == pytest.approx((270, 270), abs=80)


def test_a_pass_after_corrections_warns_until_a_spot_check_measures_the_rest(repo):
    apply(repo, filled(suspects(repo)))
    assert "understates the rest" in repo.guard("check", "train.csv").stdout
    apply(repo, filled(suspects(repo, "--sample", 20)))
    assert "understates the rest" not in repo.guard("check", "train.csv").stdout


def test_verified_rows_teach_the_ranking_what_no_model_could_see(repo):
    def mended_by_the_top_250():
        top = suspects(repo, "--top", 250, "--no-base", file="rules.csv")
        return sum(it["label"] != it["suggested_label"] == TRUTH.labels[int(it["row"])] for it in top)

    repo.write("rules.csv", CONSISTENT)
    assert mended_by_the_top_250() < 170
    apply(repo, spot_check(repo), file="rules.csv")
    assert mended_by_the_top_250() > 240


def test_a_smaller_spot_check_excuses_nothing_and_undoing_one_takes_it_back(repo):
    repo.write("rules.csv", CONSISTENT)
    first = apply(repo, spot_check(repo), file="rules.csv").report["receipt"]
    lucky = [it | {"verified_label": "ok"} for it in spot_check(repo, 10)]
    second = apply(repo, lucky, file="rules.csv").report["receipt"]
    assert audit(repo)["verdict"] == "fail"
    for receipt in second, first:
        assert repo.guard("apply", "rules.csv", "--undo", receipt).code == 0
    assert (audit(repo)["spot_check"], content(repo, "rules.csv")) == (None, CONSISTENT.csv())


def test_leaving_out_the_false_rows_cannot_make_the_interval_miss(repo):
    repo.write("rules.csv", CONSISTENT)
    easy = [it for it in spot_check(repo) if it["label"] == it["verified_label"]]
    done = apply(repo, easy, file="rules.csv").report
    assert (done["estimated_fdr"], done["sample"]["drawn"], done["interval"][1] > 300 / 930) == (0, 100, True)


def test_the_draw_depends_on_the_seed_and_not_on_the_order_of_the_file(repo):
    def ids(data, *args):
        repo.write("a.csv", data)
        return {it["id"] for it in suspects(repo, "--sample", 20, *args, file="a.csv")}

    backwards = Data(POISONED.features[::-1], POISONED.labels[::-1])
    assert ids(POISONED) == ids(backwards) != ids(POISONED, "--seed", 1)


# What a terminal shows, and a log does not


def texts(repo, more=""):
    words, rng = (
        {"ham": "lunch today see you mum", "spam": "win free prize click cash"},
        np.random.default_rng(0),
    )
    kinds = rng.choice(list(words), 300)
    labels = [
        {"ham": "spam", "spam": "ham"}[kind] if row % 6 == 0 else kind for row, kind in enumerate(kinds)
    ]
    rows = [
        f"key{row},zq {' '.join(rng.choice(words[kind].split(), 7))},{label}\n"
        for row, (kind, label) in enumerate(zip(kinds, labels, strict=True))
    ]
    repo.write("sms.csv", "code,text,label\n" + "".join(rows))
    repo.write(POLICY, policy("sms.csv", more=f"key: code\n{more}"))


def on_terminal(repo, *args, **env):
    reader, writer = pty.openpty()
    command = [sys.executable, "-m", "securelearn_guard", *args]
    subprocess.run(command, cwd=repo.path, stdout=writer, env=os.environ | env, check=False)
    shown = os.read(reader, 1 << 16).decode()
    for each in reader, writer:
        os.close(each)
    return shown


def leaks(output):
    return bool(re.search(r"key\d", output)), bool(re.search(r"zq \w", output))


@pytest.mark.parametrize("args", [("check", "--emit", "never"), ("suspects", "sms.csv", "--top", "5")])
def test_a_terminal_gets_texts_and_keys_unless_it_is_a_ci_jobs(repo, args):
    texts(repo)
    assert leaks(on_terminal(repo, *args)) == (True, True)
    assert leaks(on_terminal(repo, *args, CI="true")) == leaks(repo.guard(*args).stdout) == (False, False)


@pytest.mark.parametrize("show_keys", [False, True])
def test_output_for_ci_gets_no_text_and_keys_only_by_the_policy(repo, show_keys):
    texts(repo, "show_keys: true\n" * show_keys)
    formats = ("text", "markdown", "github", "sarif", "junit")
    on_terminal(repo, "check", "--emit", "never", *(f"--also={it}={it}.out" for it in formats))
    assert {leaks(content(repo, f"{it}.out")) for it in formats} == {(show_keys, False)}
