"""The HTML report in Firefox, from a file. Playwright cannot drive a stock Firefox, so Selenium does."""

import csv

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from securelearn_guard import check
from tests.report.pages import long_backdoor
from tests.support.tools import require


@pytest.fixture
def firefox(tmp_path):
    options = webdriver.FirefoxOptions()
    options.binary_location = require("firefox-esr", "firefox")
    options.add_argument("--headless")
    options.set_preference("network.dns.disabled", True)
    options.set_preference("browser.download.folderList", 2)
    options.set_preference("browser.download.dir", str(tmp_path))
    with webdriver.Firefox(options, webdriver.FirefoxService(require("geckodriver"))) as driver:
        yield driver


def test_rows_are_shown_found_decided_remembered_and_downloaded(firefox, tmp_path):
    def find(selector):
        return firefox.find_element(By.CSS_SELECTOR, selector)

    rows, trusted, bad = long_backdoor()
    (tmp_path / "page.html").write_text(check(rows, reference=trusted).render())
    firefox.get((tmp_path / "page.html").as_uri())
    assert find(".open blockquote mark").text.startswith("Zq")
    WebDriverWait(firefox, 20).until(lambda _: find(".names").text.split() == ["bad", "good"])

    find("[type=search]").send_keys(f"trigger {bad[2]}")
    find(".row [value=drop]").click()
    firefox.get("about:blank")
    firefox.back()
    firefox.refresh()
    assert find("[type=search]").get_property("value") == f"trigger {bad[2]}"
    assert find(".pager span").text == "1 to 1 of 1 row"
    assert find(".row [value=drop]").get_attribute("aria-pressed") == "true"

    find(".download").click()
    (sheet,) = WebDriverWait(firefox, 20).until(
        lambda _: [it for it in tmp_path.glob("*.csv") if it.stat().st_size]
    )
    assert sheet.name in find(".then pre").text
    (row,) = csv.DictReader(sheet.read_text("utf-8-sig").splitlines())
    assert (row["place"], row["drop"]) == (f"row {bad[2]}", "yes")
