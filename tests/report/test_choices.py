"""Deciding on rows in the HTML report: the choices, the sheet, and the commands that carry them out."""

import io
import re
from dataclasses import replace

import pandas as pd
import pytest
from playwright.sync_api import expect

import securelearn_guard
from securelearn_guard.report.render import render
from tests.report.examples import FAILED, finding
from tests.report.pages import MARKUP, choose, download, names
from tests.support.data import HONEST, POISONED, TRUSTED

CHECK = ("check", "new.csv", "--reference", "old.csv", "--emit", "never")
THREE_CLASSES = replace(FAILED, classes={"defaulted": 1300, "late": 200, "repaid": 4100})


def choices(page):
    return page.locator(".row").evaluate_all("rows => rows.map(row => row.dataset.choice)")


def decisions(sheet):
    return [(row["place"], row["verified_label"], row["drop"]) for row in sheet]


def test_each_choice_survives_a_reload_and_reaches_the_sheet(visit, tmp_path):
    page = visit(render("html", [THREE_CLASSES]))
    choose(page, "line 5012", "Keep")
    choose(page, "line 5013", "Relabel")
    page.get_by_label("Choice for line 5014").get_by_label("Another label").select_option(label="late")
    choose(page, "line 5302", "Drop")
    page.reload()
    assert choices(page)[:5] == ["kept", "dropped", "relabelled", "relabelled", "undecided"]
    expect(page.locator(".sheet")).to_contain_text("4 of 38 decided 1 kept, 2 relabelled, 1 dropped")
    assert decisions(download(page, tmp_path)[0]) == [
        ("line 5012", "repaid", ""),
        ("line 5013", "defaulted", ""),
        ("line 5014", "late", ""),
        ("line 5302", "", "yes"),
    ]


def test_the_keyboard_alone_decides_row_after_row_and_turns_the_page(visit):
    page = visit(render("html", [replace(FAILED, findings=FAILED.findings[:1])]))
    page.locator(".name").first.focus()
    for key in ["k", "r", "ArrowDown", "d", "ArrowUp", "Enter"]:
        page.keyboard.press(key)
    assert choices(page)[:4] == ["kept", "relabelled", "undecided", "dropped"]
    expect(page.locator(".name").nth(3)).to_have_attribute("aria-expanded", "true")
    page.keyboard.type("k" * 17)
    expect(page.get_by_role("button", name="line 5032")).to_be_focused()


def test_a_choice_for_many_rows_overrules_none_and_can_be_undone(visit):
    page = visit(render("html", [FAILED]))
    choose(page, "line 5012", "Keep")
    page.get_by_role("button", name="Relabel where clear").click()
    assert choices(page)[:3] == ["kept", "undecided", "relabelled"]
    page.get_by_role("button", name="Clear the choices").click()
    page.get_by_role("button", name="Undo").click()
    expect(page.locator(".sheet")).to_contain_text("37 of 38 decided")
    choose(page, "line 5012", "Keep")
    assert choices(page)[0] == "undecided"


def test_a_row_whose_label_may_be_right_says_why_it_is_flagged_and_offers_the_other_class(visit, tmp_path):
    page = visit(render("html", [FAILED]))
    expect(page.locator(".advice:visible")).to_have_text([re.compile("Its values are in doubt")])
    choose(page, "line 5302", "Change to defaulted")
    assert decisions(download(page, tmp_path)[0]) == [("line 5302", "defaulted", "")]


def test_two_tabs_share_their_choices_and_two_data_sets_do_not(visit):
    first, second = (visit(render("html", [FAILED, replace(FAILED, path="b.csv")])) for _ in range(2))
    choose(first.locator("#set-1"), "line 5012", "Keep")
    expect(second.locator("#set-1 .sheet")).to_contain_text("1 kept")
    choose(second.locator("#set-1"), "line 5013", "Drop")
    first.reload()
    expect(first.locator("#set-1 .sheet")).to_contain_text("1 kept, 1 dropped")
    expect(first.locator("#set-2 .sheet")).to_be_hidden()


def test_a_browser_with_no_room_says_so_and_still_gives_the_sheet(visit, tmp_path):
    page = visit(render("html", [FAILED]))
    page.evaluate("""() => {
      let key = 0;
      for (let size = 1 << 22; size; size >>= 1)
        try { for (;;) localStorage[key++] = "x".repeat(size) } catch {}
    }""")
    choose(page, "line 5012", "Drop")
    expect(page.get_by_text("will not keep your choices")).to_be_visible()
    assert decisions(download(page, tmp_path)[0]) == [("line 5012", "", "yes")]


def test_another_sheet_has_another_name_and_outdates_the_command(visit, tmp_path):
    page = visit(render("html", [FAILED]))
    choose(page, "line 5012", "Drop")
    _, first = download(page, tmp_path)
    choose(page, "line 5013", "Drop")
    expect(page.locator(".then pre")).to_have_count(0)
    assert download(page, tmp_path)[1] != first


@pytest.mark.parametrize(
    ("label", "cell"), [("=1+1", "'=1+1"), ("007", "'007"), ("-1", "-1"), ('猫, "b"\nc', '猫, "b"\nc')]
)
def test_a_label_stays_text_in_a_spreadsheet(visit, tmp_path, label, cell):
    flagged = finding("label-flip", "", (), [0], label=label, path="data/@shard.csv")
    page = visit(render("html", [replace(FAILED, classes={label: 1}, findings=(flagged,))]))
    page.get_by_role("button", name="Keep all").click()
    (row,), *_ = download(page, tmp_path)
    assert (row["place"], row["label"], row["verified_label"]) == ("'@shard.csv line 2", cell, cell)


@pytest.mark.parametrize("command", [1, 2], ids=["apply", "accept"])
def test_a_command_finds_its_rows_after_an_earlier_line_is_deleted(poisoned, guard, tmp_path, command):
    kept = names(poisoned)[:3]
    for name in kept:
        choose(poisoned, name, "Keep")
    before = {flag["id"]: flag["line"] for flag in guard(*CHECK, "--format", "json").file["flagged"]}
    lines = (tmp_path / "new.csv").read_text().splitlines(keepends=True)
    (tmp_path / "new.csv").write_text("".join(lines[:5] + lines[6:]))
    assert guard(*download(poisoned, tmp_path)[command]).code == 0
    after = {flag["id"] for flag in guard(*CHECK, "--format", "json").file["flagged"]}
    assert {f"line {before[id]}" for id in before.keys() - after} == set(kept)


@pytest.mark.parametrize("command", [1, 2], ids=["apply", "accept"])
def test_a_command_from_a_report_on_a_commit_acts_on_its_rows(repo, visit, tmp_path, command):
    repo.commit({"data.csv": TRUSTED.csv()})
    repo.commit({"data.csv": POISONED.csv()})
    check = ("check", "data.csv", "--emit", "never", "--format")
    page = visit(repo.guard(*check, "html", "--head", "HEAD").stdout)
    choose(page, kept := names(page)[0], "Keep")
    assert repo.guard(*download(page, tmp_path)[command]).code == 0
    after = repo.guard(*check, "json", "--base", "HEAD~").file
    assert after["accepted_rows"] == 1
    assert kept not in {f"line {flag['line']}" for flag in after["flagged"]}


def test_a_page_from_python_offers_the_function_and_no_command(visit, tmp_path, monkeypatch):
    data = pd.read_csv(io.StringIO(POISONED.csv()))
    page = visit(securelearn_guard.check(data).render())
    choose(page, dropped := names(page)[0], "Drop")
    download(page, tmp_path)
    (code,) = page.locator("pre").all_text_contents()
    monkeypatch.chdir(tmp_path)
    exec(code, scope := {"securelearn_guard": securelearn_guard, "data": data})
    assert scope["applied"].data.equals(data.drop(int(dropped.split()[1])))


def test_a_noisy_set_goes_from_a_failed_check_to_a_verified_pass(poisoned, guard, tmp_path):
    assert guard(*CHECK).code == 1
    choose(poisoned, dropped := names(poisoned)[0], "Drop")
    poisoned.get_by_role("button", name="Relabel where clear").click()
    sheet, apply = download(poisoned, tmp_path)
    assert guard(*apply).code == 0
    after = guard(*CHECK, "--format", "json").file
    assert (after["verdict"], after["accepted_rows"]) == ("pass", len(sheet) - 1)
    honest = HONEST.csv().replace("ash", MARKUP).splitlines()
    del honest[int(dropped.split()[1]) - 1]
    assert (tmp_path / "new.csv").read_text().splitlines()[1:] == honest[1:]
