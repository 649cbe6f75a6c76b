"""The HTML report in a real browser, with the network off."""

import shlex
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright
from sklearn.datasets import load_digits

from securelearn_guard.report.render import render
from tests.report.examples import BROKEN, FAILED, NASTY, PASSED, finding
from tests.support.data import POISONED, TRUSTED
from tests.support.tools import require

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
MARKUP = "</script><img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def browser():
    program = require("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a report, and fails the test on any console message, dialog or request."""
    context, trouble = browser.new_context(offline=True), []

    def visit(html):
        path = tmp_path / "page.html"
        path.write_text(html, encoding="utf-8")
        page = context.new_page()
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda what: trouble.append(what))
        page.on("request", lambda request: request.url == path.as_uri() or trouble.append(request))
        page.goto(path.as_uri())
        return page

    yield visit
    context.close()
    assert trouble == []


@pytest.fixture
def poisoned(guard, tmp_path, visit):
    """The report on a real check, in which a class and a column are named in markup."""
    for name, data in {"old.csv": TRUSTED, "new.csv": POISONED}.items():
        (tmp_path / name).write_text(data.csv().replace("ash", MARKUP).replace("x0", "<b>x0</b>"))
    return visit(guard("check", "new.csv", "--reference", "old.csv", "--format", "html").stdout)


def names(page):
    return page.locator(".row button").all_inner_texts()


def test_markup_in_a_label_stays_text(poisoned):
    expect(poisoned.locator(".row", has_text=MARKUP).first).to_be_visible()
    expect(poisoned.locator(".detail th", has_text="<b>x0</b>")).to_be_visible()
    expect(poisoned.locator("img, b")).to_have_count(0)


def test_markup_anywhere_else_stays_text(visit):
    page = visit(render("html", [NASTY, PASSED, BROKEN]))
    page.locator(".tick-all").check()
    expect(page.locator("h1").first).to_contain_text("<img src=x")
    expect(page.locator(".badge")).to_have_text(["FAIL", "ERROR", "PASS"])
    expect(page.locator("img")).to_have_count(0)


def test_ticks_give_a_command_that_accepts_just_those_rows(poisoned, guard):
    ticked = [int(name.split()[1]) for name in names(poisoned)[:2]]
    for line in ticked:
        poisoned.get_by_label(f"Tick line {line}", exact=True).check()
    poisoned.get_by_label("Reason").fill("it's $5, checked")
    _, *words = shlex.split(poisoned.locator(".accept pre").inner_text())
    assert words[-1] == "it's $5, checked"
    assert guard(*words).code == 0
    after = guard("check", "new.csv", "--reference", "old.csv", "--format", "json").file
    assert after["accepted_rows"] == 2
    assert not set(ticked) & {flag["line"] for flag in after["flagged"]}


def test_the_worst_row_is_open_beside_its_neighbours_and_on_the_map(poisoned):
    expect(poisoned.locator(".detail:visible tbody tr")).to_have_count(1 + 7)
    poisoned.locator(".row button").first.click()
    x, y = poisoned.evaluate(
        "JSON.parse(document.querySelector('article script').text).samples.map.flagged[3]"
    )
    canvas = poisoned.locator(".map canvas")
    box = canvas.bounding_box()
    canvas.click(position={"x": x * box["width"], "y": y * box["height"]})
    expect(poisoned.locator(".row.open button")).to_be_focused()


@pytest.mark.parametrize("data", [POISONED, TRUSTED], ids=["poisoned", "clean"])
def test_an_audit_has_its_map_and_rows(guard, tmp_path, visit, data):
    page = visit(guard("check", data.save(tmp_path / "a.csv"), "--format", "html").stdout)
    expect(page.locator(".map canvas")).to_be_visible()
    assert bool(names(page)) == bool(data.flipped)


def test_the_page_survives_any_encoding_of_stdout(visit):
    html = render("html", [replace(FAILED, findings=(finding("label-flip", "größe", (), [0], label="猫"),))])
    assert html.isascii()
    page = visit(html)
    expect(page.locator(".finding")).to_contain_text("größe")
    expect(page.locator(".row")).to_contain_text("猫")


def test_filters_and_sorting(visit):
    page = visit(render("html", [FAILED]))
    page.get_by_role("button", name="Show 1 row").click()
    assert names(page) == ["line 5302"]
    page.get_by_label("Filter by finding").select_option("")
    page.get_by_role("searchbox").fill("5013 REPAID")
    assert names(page) == ["line 5013"]
    page.locator(".tick-all").check()
    page.get_by_role("searchbox").fill("")
    page.get_by_role("button", name="Score").click()
    assert names(page)[0] == "line 5048"
    page.get_by_role("button", name="Next").click()
    assert len(names(page)) == 38 - 20
    page.get_by_label("Ticked only").check()
    assert names(page) == ["line 5013"]


def test_the_keyboard_alone_ticks_and_opens_a_row(visit):
    page = visit(render("html", [FAILED]))
    page.get_by_role("button", name="Score").focus()
    for key in ("Tab", "Space", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".accept pre")).to_contain_text("accept data/loans.csv --line 5012 --reason")
    expect(page.locator(".row button").first).to_have_attribute("aria-expanded", "false")


def test_a_hundred_thousand_rows_are_drawn_a_page_at_a_time(visit):
    page = visit(render("html", [replace(FAILED, findings=(finding("label-flip", "", (), range(100_000)),))]))
    assert len(names(page)) == 20
    page.locator(".tick-all").check()
    expect(page.locator(".accept pre")).to_contain_text("--all")
    page.get_by_role("searchbox").fill("99999")
    assert names(page) == ["line 99999"]


def test_it_fits_a_phone_and_follows_dark_mode(poisoned):
    def background():
        return poisoned.evaluate("getComputedStyle(document.body).backgroundColor")

    light = background()
    poisoned.emulate_media(color_scheme="dark")
    poisoned.set_viewport_size({"width": 360, "height": 740})
    assert background() != light
    assert poisoned.evaluate("document.documentElement.scrollWidth") <= 360


def test_an_image_is_shown_as_it_is(guard, tmp_path, visit):
    digits = load_digits()
    np.savez(tmp_path / "old.npz", x=digits.images[:600], y=digits.target[:600])
    np.savez(
        tmp_path / "new.npz",
        x=digits.images[:650],
        y=np.r_[digits.target[:600], (digits.target[600:650] + 1) % 10],
    )
    page = visit(guard("check", "new.npz", "--reference", "old.npz", "--format", "html").stdout)
    expect(page.locator(".gallery canvas")).to_have_count(1 + 7)
    drawn = page.locator(".self canvas").evaluate(
        "c => [...c.getContext('2d').getImageData(0, 0, 8, 8).data]"
    )
    row = int(names(page)[0].split()[1])
    np.testing.assert_allclose(drawn[::4], digits.data[row] / 16 * 255, atol=1)
