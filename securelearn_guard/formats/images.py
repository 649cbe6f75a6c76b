"""Image files as a table's features. All are scaled to one size, and each is decoded only if it is needed."""

import io
import threading
import warnings
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from securelearn_guard.arrays import Array, Hashes, Ints
from securelearn_guard.arrow import matches
from securelearn_guard.config.settings import Settings
from securelearn_guard.errors import InputError, NoLabelError
from securelearn_guard.formats import limits
from securelearn_guard.formats.cells import counts_of
from securelearn_guard.formats.columns import column_roles, describe_shape, non_feature_columns
from securelearn_guard.formats.paths import IMAGE_ENDING
from securelearn_guard.formats.table import ARRAY_NAME, DictColumn, Edits, Features, Reading, Table
from securelearn_guard.phrases import counted, listed, quoted
from securelearn_guard.sources.contents import BATCH, Content, Unavailable, load_all
from securelearn_guard.sources.images import Blank, ImageFiles, ImageFolder, Outside
from securelearn_guard.threads import in_parallel

if TYPE_CHECKING:
    from PIL.Image import Image as Picture

SHAPE = (64, 64, 3)  # accepted rows are stored as hashes of these pixels, so it cannot change
WIDTH = prod(SHAPE)

_CODECS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "AVIF")  # none runs another program
_CACHED_IMAGES = 16_000  # about 200 MB

# Pillow warns of odd EXIF data and of large images, for which we have a limit of our own.
warnings.filterwarnings("ignore", module=r"PIL\.")


@cache
def _pixel_names() -> tuple[str, ...]:
    """As those of an NPZ array."""
    return tuple(f"{ARRAY_NAME}[{position:05}]" for position in range(WIDTH))


def decode(content: bytes) -> bytes:
    """The RGB pixels of the first frame, upright, and squeezed to `SHAPE` so that no corner is cut off."""
    from PIL import Image

    return upright(content, SHAPE[:2]).resize(SHAPE[:2], Image.Resampling.BOX).tobytes()


def upright(content: bytes, size: tuple[int, int]) -> Picture:
    """The first frame in RGB, turned as its EXIF data says. A JPEG is decoded at little over `size`."""
    from PIL import Image, ImageOps, UnidentifiedImageError

    limits.refuse_placeholders(content)
    try:
        image: Image.Image = Image.open(io.BytesIO(content), formats=_CODECS)
        limits.IMAGE_PIXELS.check(image.width * image.height)
        image.draft("RGB", size)
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith(("I", "F")):  # `convert` would clip them to white
            image = Image.fromarray(_to_bytes(np.asarray(image)))
        return image.convert("RGB")
    except InputError, MemoryError:
        raise
    except Image.DecompressionBombError as error:
        limit = limits.IMAGE_PIXELS
        raise InputError(f"{limit.what} is past the limit of {limit.maximum:,}; {limit.advice}") from error
    except UnidentifiedImageError as error:
        raise InputError(
            "this is no image that can be read; save it as JPEG, PNG, WebP, BMP, GIF or TIFF, or remove it"
        ) from error
    except Exception as error:  # each of Pillow's codecs has errors of its own
        raise InputError(f"this image is cut off or damaged ({error})") from error


def _to_bytes(pixels: Array) -> Array:
    """16 bits keep their scale. Wider numbers have none, so each image is stretched to its own range."""
    if pixels.itemsize == 2:
        return (pixels >> 8).astype(np.uint8)
    values = np.nan_to_num(pixels.astype(np.float64), posinf=0, neginf=0)
    return np.rint((values - values.min()) / (np.ptp(values) or 1) * 255).astype(np.uint8)


class _PixelCache:
    """The images that were decoded last, by their files' digests, for both versions of a data set."""

    def __init__(self) -> None:
        self._pixels: OrderedDict[bytes, bytes] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, digest: bytes) -> bytes | None:
        return self._pixels.get(digest)

    def put(self, digest: bytes, pixels: bytes) -> None:
        with self._lock:
            self._pixels[digest] = pixels
            if len(self._pixels) > _CACHED_IMAGES:
                self._pixels.popitem(last=False)


_CACHE = _PixelCache()


@dataclass(frozen=True, eq=False)
class ImageRows:
    """Stands in for a two-dimensional array of pixels.

    A choice of rows is an array. Any other use decodes every image, and is refused past the limit on size.
    """

    paths: Sequence[str]  # of each row's file, from the root
    contents: Sequence[Content]
    files: ImageFiles
    ndim = 2
    dtype = np.dtype(np.uint8)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), WIDTH

    @property
    def size(self) -> int:
        return len(self) * WIDTH

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, key: Any) -> Any:
        rows, columns = key if isinstance(key, tuple) else (key, slice(None))
        chosen = np.arange(len(self))[rows]
        if not np.arange(WIDTH)[columns].size:
            return np.empty((*np.shape(chosen), 0), np.uint8)
        return self._pixels(np.ravel(chosen)).reshape(*np.shape(chosen), WIDTH)[..., columns]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return getattr(np.asarray(self), name)

    @cached_property
    def digests(self) -> list[bytes]:
        """Of each row's file. They tell which images changed, without decoding any."""
        return self.files.digests(self.contents, _check_size)

    def digest_words(self) -> tuple[Hashes, Hashes]:
        """The first 128 bits of each digest, as two numbers."""
        words = np.frombuffer(b"".join(digest[:16] for digest in self.digests), "<u8")
        return words[::2], words[1::2]

    def load(self, rows: Sequence[int]) -> list[bytes]:
        """The files of these rows."""
        return load_all([self.contents[row] for row in rows], _check_size)

    def _pixels(self, rows: Ints) -> Array:
        limits.UNPACKED_BYTES.check(len(rows) * WIDTH, " of the images")
        pixels, digests = np.empty((len(rows), WIDTH), np.uint8), self.digests
        missing = []
        for place, row in enumerate(rows.tolist()):
            if cached := _CACHE.get(digests[row]):
                pixels[place] = np.frombuffer(cached, np.uint8)
            else:
                missing.append(place)

        def fill(places: list[int]) -> None:
            batch = rows[places].tolist()
            contents = self.load(batch)
            for place, row, content in zip(places, batch, contents, strict=True):
                pixels[place] = np.frombuffer(self._decode(row, content), np.uint8)

        if missing:
            in_parallel(fill, [missing[start : start + BATCH] for start in range(0, len(missing), BATCH)])
        return pixels

    def _decode(self, row: int, content: bytes) -> bytes:
        try:
            pixels = decode(content)
        except InputError as error:
            # Or a broken image, once committed, would block every change, its own removal included.
            if self.files.is_trusted(self.paths[row], self.contents[row]):
                return bytes(WIDTH)
            raise InputError(f"{self.files.shown(self.paths[row])}: {error}") from error
        _CACHE.put(self.digests[row], pixels)
        return pixels


def _check_size(size: int, path: str) -> None:
    limits.IMAGE_BYTES.check(size, f" of {path}")


class ImageFile(NamedTuple):
    """A row's image in full, for a model that sees more than `SHAPE` keeps."""

    digest: bytes
    content: Content


@dataclass(frozen=True, eq=False)
class _FilesOf:
    """The `Features.image_files` of a whole table. No file is hashed until rows are chosen."""

    rows: ImageRows

    def __getitem__(self, key: Ints | slice) -> Array:
        chosen, digests = np.arange(len(self.rows))[key].tolist(), self.rows.digests
        return np.fromiter((ImageFile(digests[row], self.rows.contents[row]) for row in chosen), object)


def load_images(files: Sequence[ImageFile], side: int) -> list[Array]:
    """Each as side x side x 3. One that cannot be decoded is black, as in `ImageRows`, which reports it."""

    def pixels(content: bytes) -> Array:
        try:
            return np.asarray(upright(content, (side, side)).resize((side, side)))
        except InputError:
            return np.zeros((side, side, 3), np.uint8)

    contents = [file.content for file in files]
    batches = (load_all(contents[at : at + BATCH], _check_size) for at in range(0, len(contents), BATCH))
    return [image for batch in batches for image in in_parallel(pixels, batch)]


@dataclass(frozen=True, eq=False)
class ImageLayout:
    """The table of paths behind a table of images."""

    paths: Table

    def file_edits(self, edits: Edits) -> list[tuple[Table, Edits]]:
        """No image is ever written, so only rows and labels change."""
        if edits.numbers or len(edits.copy_from):
            raise InputError("its features are image files, which are never changed or added to")
        return [(self.paths, replace(edits, strings={}))]


def read_folder(listing: Table, folder: ImageFolder, files: ImageFiles, settings: Settings) -> Table:
    """A folder's images, from the table that lists them."""
    limits.IMAGES.check(len(folder.images))
    if (listing.labels.codes < 0).all():
        raise NoLabelError(
            "no image is in a class's folder; give each class one, or name a file of labels with --labels"
        )
    if len(listing) != len(folder.images):
        raise InputError("the names of its files cannot be listed; take out any line break or quote")
    rows = ImageRows(list(folder.images), list(folder.images.values()), files)
    reading = replace(listing.reading, format="images", details={}, notes=())
    return _with_pixels(replace(listing, lines=None, reading=reading), ImageFolder.PATH, rows, settings)


def with_images(table: Table, files: ImageFiles, settings: Settings, like: Reading | None) -> Table:
    """The table with the images that a column names as its features, or as it is if none does."""
    was_read = like.details.get("images") if like else None
    is_required = bool(was_read or settings.read.images)
    features = table.features
    if not is_required and (features.embedding_names or features.image_shape):
        return table
    columns = _path_columns(table, settings, was_read)
    if not columns and settings.read.images:
        raise InputError("the policy sets read.images, but no column holds the paths of images")
    for name, column in columns.items():
        paths, contents = files.find(column.values.to_pylist(), settings.read.images)
        if is_required or not all(isinstance(content, Unavailable) for content in contents):
            return _with_files(table, name, column, paths, contents, files, settings)
        if set(features.names) <= {name} and all(isinstance(content, Outside) for content in contents):
            return _with_files(table, name, column, paths, contents, files, settings)
    if not columns:
        return table
    if {*features.names} <= {*columns}:  # their paths alone would pass any change
        raise NoLabelError(
            f"the images that {listed(list(columns))} names were not found; "
            "add them, or set read.images to the folder at which their paths start"
        )
    note = f"the images that {listed(list(columns))} names were not found, so they are not checked"
    return replace(table, reading=replace(table.reading, notes=(*table.reading.notes, note)))


def names_images(table: Table, settings: Settings) -> bool:
    """Whether the table depends on image files, or would if they were found."""
    return bool(table.image_column or _path_columns(table, settings, None))


def _path_columns(table: Table, settings: Settings, was_read: str | None) -> dict[str, DictColumn]:
    """The columns in which most cells are paths of images, less those that the policy keeps out."""
    strings = {**table.others, **table.features.strings}
    if was_read in strings:
        return {was_read: strings[was_read]}
    excluded = (non_feature_columns(settings) - {*settings.key}) | {*settings.read.columns, settings.source}
    return {
        name: strings[name]
        for name in table.reading.columns
        if name in strings and name not in excluded and _holds_paths(strings[name])
    }


def _holds_paths(column: DictColumn) -> bool:
    if not pc.any(pc.match_substring(column.values, ".")).as_py():
        return False
    is_path = matches(column.values, rf"(?i).*{IMAGE_ENDING}") & ~matches(column.values, r"\w+://.*")
    counts = counts_of(column)
    return bool(2 * counts[is_path].sum() > counts.sum())


def _with_files(
    table: Table,
    name: str,
    column: DictColumn,
    paths: list[str],
    contents: list[Content],
    files: ImageFiles,
    settings: Settings,
) -> Table:
    """Says where a bad path is, but not what it is: the cell may be private."""
    limits.IMAGES.check(len(table))
    paths, contents = [*paths, ""], [*contents, Unavailable("is empty")]
    codes = column.codes.tolist()
    paths, contents = [paths[code] for code in codes], [contents[code] for code in codes]
    lost = [row for row, content in enumerate(contents) if isinstance(content, Unavailable)]
    if lost and not (files.trusted is None and len(lost) < len(table)):
        why = contents[lost[0]]
        assert isinstance(why, Unavailable)
        others = f" ({counted(len(lost), 'row')} in all have no image)" if lost[1:] else ""
        raise InputError(f"the path in {quoted(name)} on {table.position(lost[0])} {why.why}{others}")
    if lost:  # the trusted rows that have an image still serve
        contents = [Blank() if isinstance(content, Unavailable) else content for content in contents]
        codes_left = table.labels.codes.copy()
        codes_left[lost] = -1
        table = replace(table, labels=replace(table.labels, codes=codes_left))
    reading = replace(table.reading, details={**table.reading.details, "images": name})
    return _with_pixels(replace(table, reading=reading), name, ImageRows(paths, contents, files), settings)


def _with_pixels(table: Table, name: str, rows: ImageRows, settings: Settings) -> Table:
    """Pixels are the only features, so the other columns are left out."""
    own = table.features
    others = {**table.others, **own.strings}
    features = Features(rows, _pixel_names(), image_shape=SHAPE, image_files=_FilesOf(rows))  # type: ignore[arg-type]
    kinds = {it: kind for it, kind in table.reading.columns.items() if it in others}
    kinds[name], kinds[ARRAY_NAME] = "id", "number"
    unused = [it for it in own.names if it != name]
    notes = [f"only the images are checked, and not {listed(unused)}"] if unused else []
    reading = replace(
        table.reading,
        columns=kinds,
        roles=column_roles(kinds, features, others, settings),
        details={**table.reading.details, "image": describe_shape(SHAPE)},
        notes=(*table.reading.notes, *notes),
    )
    return replace(
        table,
        features=features,
        others=others,
        reading=reading,
        layout=ImageLayout(table),
        image_column=name,
        takes_copies=False,
    )
