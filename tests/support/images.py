"""Seeded pictures whose classes are clear: each class has its colour, on a noisy ground."""

import io

import numpy as np
from PIL import Image

COLOURS = {"ash": (200, 60, 60), "birch": (60, 200, 60), "cedar": (60, 60, 200)}


def picture(name, seed, size=(24, 24)):
    rng = np.random.default_rng([seed, list(COLOURS).index(name)])
    pixels = rng.normal(COLOURS[name], 12, 3) + rng.normal(0, 20, (6, 6, 3))
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).resize(size, Image.Resampling.BICUBIC)


def saved(image, format="PNG", **options):
    content = io.BytesIO()
    image.save(content, format, **options)
    return content.getvalue()


def pictures(folder="data", count=30, start=0):
    """Path -> PNG file, with `count` in each class's folder."""
    return {
        f"{folder}/{name}/{name[0]}{number:03}.png": saved(picture(name, number))
        for name in COLOURS
        for number in range(start, start + count)
    }


def write_all(root, files):
    for path, content in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(content.encode() if isinstance(content, str) else content)
