import pytest
from playwright.sync_api import sync_playwright

from tests.report.pages import MARKUP
from tests.support.data import POISONED, TRUSTED
from tests.support.tools import require

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def browser():
    program = require("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a report from a file, and fails the test on any console message, dialog or request."""
    context, trouble = browser.new_context(offline=True), []

    def visit(html, viewport=None):
        path = tmp_path / "page.html"
        path.write_text(html, encoding="utf-8")
        page = context.new_page()
        if viewport:
            page.set_viewport_size(viewport)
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
