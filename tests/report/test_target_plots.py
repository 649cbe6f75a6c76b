"""The HTML report on numbers and on tags, in a real browser."""

import numpy as np
import pytest
from playwright.sync_api import expect

from securelearn_guard import check
from tests.report.pages import download, names
from tests.support.targets import BAD, FALSE, HONEST, OLD

PLOT = "JSON.parse(document.querySelector('article script').text).samples.map"


@pytest.fixture
def report(visit):
    return lambda task: visit(check(FALSE[task], reference=HONEST[task][:OLD], task=task).render())


def test_false_numbers_lie_above_the_line_and_none_is_offered_in_their_place(report):
    page = report("regression")
    expect(page.locator(".map h2")).to_have_text("Given against expected")
    plot = page.evaluate(PLOT)
    ((x0, y0, x1, y1),) = plot["lines"]
    above = {
        kind: np.interp((it := np.array(plot[kind]))[:, 0], [x0, x1], [y0, y1]) - it[:, 1]
        for kind in ("flagged", "trusted")
    }
    assert np.median(above["flagged"]) > 5 * np.abs(above["trusted"]).mean()
    expect(page.locator(".row").first).to_contain_text("expected about")
    expect(page.locator(".row button[value=relabel]")).to_have_count(0)


def test_a_tag_is_counted_filtered_and_relabelled(report, tmp_path):
    page = report("multilabel")
    assert [text for _, text in page.evaluate(PLOT)["down"][:2]] == ["has dog", "lacks dog"]
    tag, _, wrong, missing = page.locator(".classes tbody tr").first.locator("td").all_inner_texts()
    assert (tag.strip(), int(wrong) + int(missing)) == ("dog", len(BAD))
    page.locator(".show-class", has_text="dog").click()
    expect(page.locator(".pager span")).to_contain_text(f"of {len(BAD)} rows")
    row = int(names(page)[0].split()[1])
    page.locator(".row button[value=relabel]").first.click()
    (line,), _ = download(page, tmp_path)
    assert line["verified_label"].lstrip("'") == (HONEST["multilabel"].label[row] or "[]")
