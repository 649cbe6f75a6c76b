"""Files for each layout: seeded pictures, in which each class has its colour, and NPY arrays."""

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


def misfiled(folder="data", count=16):
    """Pictures of cedars, in the folders of the other classes."""
    return {
        f"{folder}/{('ash', 'birch')[number % 2]}/x{number}.png": saved(picture("cedar", number))
        for number in range(100, 100 + count)
    }


def path_table(paths):
    """A CSV file that labels each picture by its folder."""
    return "image,label\n" + "".join(f"{path},{path.split('/')[-2]}\n" for path in paths)


def npy(array):
    content = io.BytesIO()
    np.save(content, array)
    return content.getvalue()


def arrays(data, folder="data"):
    return {f"{folder}/X.npy": npy(data.features), f"{folder}/y.npy": npy(data.labels)}


def write_all(root, files):
    for path, content in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(content.encode() if isinstance(content, str) else content)
