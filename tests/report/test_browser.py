"""What the HTML report shows, in a real browser with the network off."""

import re
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from playwright.sync_api import expect
from sklearn.datasets import load_digits

from securelearn_guard import check
from securelearn_guard.explain import rows as shown_rows
from securelearn_guard.report.render import render
from securelearn_guard.result import SpotCheckResult
from tests.report.examples import BROKEN, FAILED, NASTY, PASSED, finding
from tests.report.pages import MARKUP, PHONE, long_backdoor, names, patched_images, picture
from tests.support import images as files
from tests.support.data import POISONED, TRUSTED, flip, sample


def test_markup_in_a_label_stays_text(poisoned):
    expect(poisoned.locator(".row", has_text=MARKUP).first).to_be_visible()
    expect(poisoned.locator(".detail th", has_text="<b>x0</b>")).to_be_visible()
    expect(poisoned.locator("img, b")).to_have_count(0)


def test_markup_anywhere_else_stays_text(visit):
    page = visit(render("html", [NASTY, PASSED, BROKEN]))
    page.get_by_role("button", name="Drop all").click()
    expect(page.locator(".fail h1")).to_contain_text("<img src=x")
    expect(page.locator("img")).to_have_count(0)


def test_the_worst_row_is_open_beside_its_neighbours_and_on_the_map(poisoned):
    expect(poisoned.locator(".detail:visible tbody tr")).to_have_count(1 + 7)
    poisoned.locator(".name").first.click()
    x, y = poisoned.evaluate(
        "JSON.parse(document.querySelector('article script').text).samples.map.flagged[3]"
    )
    canvas = poisoned.locator(".map canvas")
    box = canvas.bounding_box()
    canvas.click(position={"x": x * box["width"], "y": y * box["height"]})
    expect(poisoned.locator(".row.open .name")).to_be_focused()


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


def test_filters_and_order(visit):
    page = visit(render("html", [FAILED]))
    page.get_by_role("button", name="Show 1 row").click()
    assert names(page) == ["line 5302"]
    page.get_by_label("Filter by finding").select_option("")
    page.get_by_role("searchbox").fill("5013 REPAID")
    assert names(page) == ["line 5013"]
    page.get_by_role("button", name="Keep all").click()
    page.get_by_role("searchbox").fill("501")
    expect(page.locator(".pager")).to_contain_text("No row matches")
    page.get_by_role("searchbox").fill("")
    page.get_by_label("Order").select_option("unsure")
    assert names(page)[0] == "line 5048"
    page.get_by_role("button", name="Next").click()
    assert len(names(page)) == 38 - 20
    page.get_by_label("Filter by choice").select_option("kept")
    assert names(page) == ["line 5013"]


def test_the_box_and_the_list_agree_after_going_back(visit):
    page = visit(render("html", [FAILED]))
    page.get_by_role("searchbox").fill("5013")
    page.goto("about:blank")
    page.go_back()
    expect(page.get_by_role("searchbox")).to_have_value("5013")
    assert names(page) == ["line 5013"]


def test_a_hundred_thousand_rows_are_drawn_a_page_at_a_time(visit):
    page = visit(render("html", [replace(FAILED, findings=(finding("label-flip", "", (), range(100_000)),))]))
    assert len(names(page)) == 20
    page.get_by_role("button", name="Drop all").click()
    expect(page.locator(".sheet")).to_contain_text("100,000 of 100,000 decided")
    page.get_by_role("searchbox").fill("99999")
    assert names(page) == ["line 99999"]


def test_it_fits_a_phone_and_follows_dark_mode(poisoned):
    def background():
        return poisoned.evaluate("getComputedStyle(document.body).backgroundColor")

    light = background()
    poisoned.emulate_media(color_scheme="dark")
    poisoned.set_viewport_size(PHONE)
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
    expect(page.locator(".gallery img")).to_have_count(1 + 7)
    row = int(names(page)[0].split()[1])
    np.testing.assert_allclose(picture(page), digits.images[row] / 16 * 255, atol=1)


def test_a_folder_shows_its_own_files_by_name_and_in_their_own_shape(guard, tmp_path, visit):
    wide = {f"new/ash/wide{n}.jpg": files.picture("cedar", 200 + n, (600, 300)) for n in range(12)}
    files.write_all(tmp_path, files.pictures("old") | files.pictures("new"))
    files.write_all(tmp_path, {path: files.saved(image, "JPEG") for path, image in wide.items()})
    page = visit(guard("check", "new", "--reference", "old", "--format", "html").stdout)
    original = wide[page.locator(".open .head bdi").inner_text()]
    assert np.abs(picture(page) - np.array(original.resize((192, 96)), int)).mean() < 4
    expect(page.locator(".gallery .note").nth(1)).to_have_text(re.compile(r"c\d+\.png"))
    page.wait_for_function("() => [...document.images].every(it => it.naturalWidth)")


@pytest.fixture(scope="module")
def backdoor():
    rows, trusted, bad = long_backdoor()
    return rows, bad, check(rows, reference=trusted).render()


def test_a_long_text_is_whole_with_its_trigger_marked(visit, backdoor):
    rows, bad, html = backdoor
    page = visit(html)
    page.get_by_role("button", name="See the rows").click()
    row = int(names(page)[0].split()[1])
    assert row in bad and len(rows.text[row]) > 400
    expect(page.locator(".open blockquote")).to_have_text(rows.text[row])
    expect(page.locator(".open blockquote mark")).to_have_text(re.compile("^Zq!?$"))
    expect(page.locator(".row:not(.open) .preview mark").first).to_be_visible()


def test_a_backdoor_leads_with_its_reason_and_no_green_figure(visit, backdoor):
    page = visit(backdoor[2])
    expect(page.locator(".headline")).to_contain_text("put into their texts")
    expect(page.locator(".verdict .proof")).to_contain_text('"zq')
    expect(page.locator(".gauge")).to_have_count(0)


def test_after_a_spot_check_the_gauge_shows_its_figure(visit):
    found = SpotCheckResult(100, "2027-01-01", 0.31, (0.24, 0.38), fails=True)
    page = visit(render("html", [replace(FAILED, spot_check=found)]))
    expect(page.locator(".gauge")).to_contain_text("FDR by the spot check 0.31 0.24 to 0.38 (90%)")


def test_a_row_is_found_by_a_word_in_it_even_without_its_neighbours(visit, monkeypatch):
    monkeypatch.setattr(shown_rows, "MAX_COMPARED", 0)
    rows, trusted, bad = long_backdoor()
    rows.loc[bad[3], "text"] = "Aardvark " + rows.text[bad[3]]
    page = visit(check(rows, reference=trusted).render())
    page.get_by_role("searchbox").fill("aardvark")
    assert names(page) == [f"row {bad[3]}"]
    expect(page.locator(".unsearched")).to_be_empty()


def test_a_search_says_how_many_rows_it_could_not_read(visit, monkeypatch):
    monkeypatch.setattr(shown_rows, "MAX_SHOWN", 4)
    report = check(POISONED.features, POISONED.labels, reference=(TRUSTED.features, TRUSTED.labels))
    page = visit(report.render())
    page.get_by_role("searchbox").fill("x")
    expect(page.locator(".unsearched")).to_contain_text(f"{len(report.flagged) - 4} rows")


def test_several_data_sets_start_with_a_linked_list_of_verdicts(visit):
    page = visit(render("html", [PASSED, FAILED, BROKEN, replace(FAILED, path="data/other.csv")]))
    expect(page.locator("nav .badge")).to_have_text(["ERROR", "FAIL", "FAIL", "PASS"])
    expect(page.locator("nav").get_by_text("no such file")).to_be_in_viewport()
    page.get_by_role("link", name="data/other.csv").click()
    expect(page.get_by_role("heading", name="data/other.csv")).to_be_in_viewport()


def test_a_small_patch_is_kept_outlined_and_counted(visit):
    images, labels, trusted = patched_images()
    page = visit(check(images, labels, reference=trusted).render())
    expect(page.locator(".verdict")).to_contain_text("a patch of 4 pixels")
    assert (picture(page)[57:59, 41:43] == (255, 0, 255)).all()
    patch, image = page.locator(".self .patch").bounding_box(), page.locator(".self img").bounding_box()
    place = [patch["x"] - image["x"], patch["y"] - image["y"], patch["width"], patch["height"]]
    assert np.array(place) * 64 / image["width"] == pytest.approx([41, 57, 2, 2], abs=0.1)


@pytest.fixture(scope="module")
def many_classes():
    """A report on ten classes whose long names differ only at the end."""
    trusted = sample(600, classes=10, columns=10)
    data = trusted + flip(sample(400, seed=1, classes=10, columns=10), 0.4)
    labels = np.char.add("balance_not_updated_after_transfer_to_", data.labels)
    return check(data.features, labels, reference=(trusted.features, labels[:600]))


BROKEN_WORDS = """() => {
  const broken = [], nodes = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
  for (let node; (node = nodes.nextNode()); ) {
    for (const word of node.data.matchAll(/[a-z]+/g)) {
      const range = new Range();
      range.setStart(node, word.index);
      range.setEnd(node, word.index + word[0].length);
      if (new Set([...range.getClientRects()].map((box) => box.top)).size > 1) broken.push(word[0]);
    }
  }
  return broken;
}"""


@pytest.mark.parametrize("width", [360, 1200])
def test_long_class_names_are_whole_and_distinct(visit, many_classes, width):
    page = visit(many_classes.render(), viewport={"width": width, "height": 800})
    expect(page.locator(".map .key li")).to_have_text(sorted(many_classes.details.classes))
    boxes = page.locator(".names bdi").evaluate_all("tags => tags.map(it => it.getBoundingClientRect())")
    assert len(boxes) == 10
    for a, b in combinations(boxes, 2):
        assert (
            min(
                a["right"] - b["left"], b["right"] - a["left"], a["bottom"] - b["top"], b["bottom"] - a["top"]
            )
            <= 0
        )
    assert page.evaluate(BROKEN_WORDS) == []
    cut = "it => it.filter(each => each.scrollWidth > each.clientWidth).length"
    assert page.locator(".choices button, .classes td").evaluate_all(cut) == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_each_class_has_a_total_that_leads_to_its_rows(visit, many_classes):
    page = visit(many_classes.render())
    page.get_by_role("button", name="Show all 10 classes").click()
    table = [line.split() for line in page.locator(".classes tbody tr").all_inner_texts()]
    assert {name: int(flagged) for name, _, flagged, _ in table} == dict(
        many_classes.flagged.label.value_counts()
    )
    page.locator(".show-class").first.click()
    expect(page.locator(".pager")).to_contain_text(f"of {int(table[0][2]) + int(table[0][3])} rows")


def test_a_pair_has_one_count_though_few_of_its_labels_are_clear(visit):
    data = flip(sample(900, classes=2, gap=1.0), 0.25)
    report = check(data.features, data.labels)
    assert report.flagged.suggested_label.isna().any()
    page = visit(report.render())
    table = [line.split() for line in page.locator(".classes tbody tr").all_inner_texts()]
    for name, _, _, look_alikes in table:
        expect(page.locator(".finding h3", has_text=f'like "{name}"')).to_contain_text(f"{look_alikes} rows")


def test_a_right_to_left_override_is_spelt_out(visit):
    rows, trusted, bad = long_backdoor()
    rows.loc[bad, "text"] = "\u202e" + rows.text[bad]
    rows, trusted = (it.replace({"label": {"good": "\u202egood"}}) for it in (rows, trusted))
    page = visit(check(rows, reference=trusted).render())
    page.get_by_role("button", name="See the rows").click()
    assert "\u202e" not in page.locator("main").inner_text() + page.title()
    expect(page.locator(".open blockquote")).to_contain_text("\\u202e")
    expect(page.locator(".choices").first).to_contain_text("\\u202egood")


def test_everyday_numbers_have_no_exponent(visit):
    features = POISONED.features * 2000 + 21_640
    page = visit(check(features, POISONED.labels, reference=(features[:300], TRUSTED.labels)).render())
    assert re.search(r"\b\d{5}\b", page.locator(".detail:visible").inner_text())
    assert not re.search(r"\de[-+]\d", page.locator("main").inner_text())


def test_a_source_that_fails_is_named_and_leads_to_its_rows(guard, tmp_path, visit):
    data = TRUSTED + sample(300, seed=1) + flip(sample(40, seed=2), 0.5) + flip(sample(60, seed=3), 0.02)
    vendors = ["vendor"] + ["north"] * 600 + ["south"] * 40 + ["west"] * 60
    lines = [f"{line},{vendor}\n" for line, vendor in zip(data.csv().splitlines(), vendors, strict=True)]
    (tmp_path / "old.csv").write_text("".join(lines[:301]))
    (tmp_path / "new.csv").write_text("".join(lines))
    options = ["--reference", "old.csv", "--source", "vendor", "--format", "html"]
    page = visit(guard("check", "new.csv", *options).stdout)
    expect(page.locator(".sources tr.fail")).to_have_text(re.compile(r"south\s+40\s+\d+%\s+fail"))
    expect(page.locator(".finding").first).to_contain_text('from "south"')
    page.get_by_role("button", name="south").click()
    assert sorted(names(page)) == [f"line {row + 2}" for row in data.flipped[:20]]
