"""Images as files that are small enough to put in the HTML report."""

import io
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from securelearn_guard.arrays import Array, Ints
from securelearn_guard.errors import InputError
from securelearn_guard.formats.images import ImageRows, upright
from securelearn_guard.review import Review
from securelearn_guard.sources.contents import BATCH
from securelearn_guard.threads import in_parallel

if TYPE_CHECKING:
    from PIL.Image import Image

PHOTO_SIDE = 192  # pixels
MAX_TINY_SIDE = 48  # up to which each pixel can be seen, and so JPEG's blur too


def as_file(pixels: Array, *, lossless: bool) -> bytes:
    """A thumbnail as a PNG file or, if it is large and may lose detail, as a JPEG file."""
    from PIL import Image

    return _saved(Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels), lossless)


def photos(review: Review, indexes: Ints) -> dict[int, bytes]:
    """By `Place.index`, a small copy of each row's image file. The model sees less: a squeezed square."""
    found: dict[int, bytes] = {}
    for shard in review.shards:
        images = shard.table().features.numbers
        if isinstance(images, ImageRows):
            rows = np.intersect1d(indexes - shard.start, np.arange(len(images))).tolist()
            found |= {shard.start + row: photo for row, photo in _photos_in(images, rows).items()}
    return found


def _photos_in(images: ImageRows, rows: list[int]) -> dict[int, bytes]:
    found = {}

    def shrink(batch: list[int]) -> None:
        for row, content in zip(batch, images.load(batch), strict=True):
            with suppress(InputError):  # a broken file that was trusted counts as a black image
                image = upright(content, (PHOTO_SIDE, PHOTO_SIDE))
                image.thumbnail((PHOTO_SIDE, PHOTO_SIDE))
                found[row] = _saved(image, lossless=False)

    if rows:
        in_parallel(shrink, [rows[start : start + BATCH] for start in range(0, len(rows), BATCH)])
    return found


def _saved(image: Image, lossless: bool) -> bytes:
    image.info = {}  # a comment or colour profile can be larger than the picture
    content = io.BytesIO()
    image.save(content, "PNG" if lossless or max(image.size) <= MAX_TINY_SIDE else "JPEG")
    return content.getvalue()
