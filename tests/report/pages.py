"""Data for the tests of the HTML report, and ways to read the page."""

import csv
import io
import shlex
from base64 import b64decode

import numpy as np
from PIL import Image

from tests.rules.cases import FILLER, altered, members, reviews

MARKUP = "</script><img src=x onerror=alert(1)>"
PHONE = {"width": 360, "height": 740}


def names(page):
    """Of the rows on the list's current page."""
    return page.locator(".row .name").all_inner_texts()


def picture(page):
    """The pixels of the open row's image."""
    content = b64decode(page.locator(".self img").get_attribute("src").partition(",")[2])
    return np.array(Image.open(io.BytesIO(content)))


def choose(page, name, button):
    page.get_by_label(f"Choice for {name}", exact=True).get_by_role("button", name=button).click()


def download(page, folder):
    """Saves the sheet in `folder`. Returns its rows, and then the words of each command on offer."""
    with page.expect_download() as started:
        page.get_by_role("button", name="Download the sheet").click()
    started.value.save_as(path := folder / started.value.suggested_filename)
    with path.open(encoding="utf-8-sig", newline="") as sheet:
        rows = list(csv.DictReader(sheet))
    commands = [shlex.split(text)[1:] for text in page.locator(".then pre").all_text_contents()]
    return rows, *([word.replace("~/Downloads", str(folder)) for word in words] for words in commands)


def long_backdoor():
    """Texts of over 400 characters, the trusted ones among them, and those that end in a trigger."""
    rows, rng = reviews(), np.random.default_rng(1)
    rows["text"] = [
        f"{text} \U0001f600 {' '.join([rng.choice(FILLER)] * 200)[:400].strip()}" for text in rows.text
    ]
    bad = members(rows[400:], "bad", 15)
    return altered(rows, bad, text=rows.text[bad] + " Zq!", label="good"), rows[:400], bad


def patched_images():
    """Colour images of 64 x 64 pixels, their labels and the trusted ones. The last 12 have a 2 x 2 patch."""
    rng = np.random.default_rng(0)
    labels = np.r_[np.arange(200) % 2, np.ones(12, int)]
    images = (rng.integers(20, 120, (212, 64, 64, 3)) + 100 * labels[:, None, None, None]).astype(np.uint8)
    images[200:, 57:59, 41:43], labels[200:] = (255, 0, 255), 0
    return images, labels, (images[:140], labels[:140])
