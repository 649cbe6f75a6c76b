"""The files that belong to a data set beside its shards: its file of labels, and the images that it names."""

import posixpath
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from securelearn_guard.config.policy_file import PathPattern
from securelearn_guard.config.settings import Settings
from securelearn_guard.errors import GuardError, InputError, VersionError
from securelearn_guard.formats.paths import IMAGE_ENDING, held_out_shards, is_image, is_packed, partitions
from securelearn_guard.sources.contents import Blob, Content, Files, Store, Unavailable
from securelearn_guard.sources.dvc import Output
from securelearn_guard.sources.images import ImageFiles, ImageFolder, file_at
from securelearn_guard.sources.job import Job, Source
from securelearn_guard.sources.versions import Disk, Stored, Versions, edits_since


@dataclass(frozen=True)
class SourceBuilder:
    """Makes the `Source`s of a data set in either version, with the files that they lean on."""

    versions: Versions

    def current(self, files: Files, pattern: PathPattern, settings: Settings) -> tuple[Source, ...]:
        labels = self._labels(self.versions.current, settings.labels) if settings.labels else None
        return self._sources(files, pattern, labels, self._current_images)

    def trusted(
        self, tree: Stored | Disk, files: Files, pattern: PathPattern, labels: str | None
    ) -> tuple[Source, ...]:
        """A version that lacks the file of labels may be older than it, and hold them itself."""
        source = self._labels(tree, labels) if labels else None
        if source and isinstance(source.load, Unavailable):
            source = None
        current = self.versions.current
        newer = current.images if isinstance(current, Stored) else ()
        tracked = tree.images if isinstance(tree, Stored) else {}
        images = replace(
            self._current_images,
            tracked=tracked,
            trusted=None,
            is_on_disk=isinstance(tree, Disk),
            newer=newer,
        )
        return self._sources(files, pattern, source, images)

    def _sources(
        self, files: Files, pattern: PathPattern, labels: Source | None, images: ImageFiles
    ) -> tuple[Source, ...]:
        shown = self.versions.shown
        if files and all(map(is_image, files)):
            folder = _folder_of(files, pattern)
            if labels:  # it names the images, and so is a table of their paths
                return (replace(labels, images=replace(images, folder=folder)),)
            listing = ImageFolder(folder, {path: files[path] for path in sorted(files)})
            return (Source(shown(folder), listing, _store_of(files.values()), images=images),)
        if labels and len(files) > 1:
            why = f"{shown(pattern.text)} has {len(files)} files, and {labels.path} can label only one"
            return (Source(shown(pattern.text), Unavailable(f"{why}; list each with its own `labels`")),)
        held_out = held_out_shards(files)
        return tuple(
            Source(
                shown(path),
                files[path],
                files[path].store,
                path in held_out,
                partitions(path, pattern),
                labels,
                replace(images, folder=posixpath.dirname(path)),
            )
            for path in sorted(files)
        )

    def _labels(self, tree: Stored | Disk, path: str) -> Source:
        shown = self.versions.shown(path)
        if isinstance(tree, Disk):
            content: Content = replace(tree.file(path), path=shown)
            if not (tree.root / path).exists():
                in_dvc = (tree.root / f"{path}.dvc").exists()
                why = "it is in DVC, and not on the disk; run `dvc pull`" if in_dvc else "no such file"
                content = Unavailable(f"{shown}, the file of labels: {why}")
        else:
            why = f"no such file in {tree.name or 'the index'}"
            content = tree.files.get(path) or Unavailable(f"{shown}, the file of labels: {why}")
        return Source(shown, content, content.store)

    @cached_property
    def _current_images(self) -> ImageFiles:
        """An image on the disk that git sees as unchanged is the trusted file, and is hashed only once."""
        current, trusted, root = self.versions.current, self.versions.trusted, self.versions.disk.root
        before = trusted.images if trusted else {}
        if isinstance(current, Stored):
            return ImageFiles(root, current.git, current.images, before, is_on_disk=False)
        edits = edits_since(trusted) if trusted and before else {}
        same = {
            path: it
            for path, it in before.items()
            if isinstance(it, Blob) and it.path == path and path not in edits
        }
        return ImageFiles(root, current.git, same, before, is_on_disk=True)

    # Whether a change touches a data set though it leaves its shards alone

    def differ(self, files: Files, pattern: PathPattern, settings: Settings) -> bool:
        return self.labels_changed(settings.labels) or self.images_changed(files, pattern, settings)

    def labels_changed(self, path: str | None) -> bool:
        current, trusted = self.versions.current, self.versions.trusted
        if not (path and trusted):
            return False
        if isinstance(current, Stored):
            return current.files.get(path) != trusted.files.get(path)
        if not (current.root / path).is_file():
            return False
        return current.since(trusted, [path])[path] != trusted.files.get(path)

    def images_changed(self, files: Files, pattern: PathPattern, settings: Settings) -> bool:
        """Whether these tables name an image that differs. It reads them only if they may."""
        if not self.may_name_changed_image(files):
            return False
        first, *others = self.current(files, pattern, settings)
        try:
            named = _read_images(first, settings)
            return any(map(self._differs, named)) or any(
                self._differs(path) for it in others if named for path in _read_images(it, settings)
            )
        except InputError:  # such as an image that was deleted
            before = self.versions.trusted and self.trusted(
                self.versions.trusted, files, pattern, settings.labels
            )
            return any(self._differs(path) for it in before or () for path in named_images(it, settings))
        except VersionError:  # the check says what is missing
            return any(it.store == first.store for it in self.changed_images.values())

    def may_name_changed_image(self, files: Files) -> bool:
        """Loads neither NumPy nor Arrow, and errs towards yes."""
        return bool(files and self.changed_images) and _may_name_images(*min(files.items()))

    def _differs(self, path: str) -> bool:
        before = file_at(path, self.changed_images)
        if before and isinstance(before, Output) and isinstance(current := self.versions.current, Disk):
            return not ((current.root / path).is_file() and before.is_held_by(current.file(path)()))
        return before is not None

    @cached_property
    def changed_images(self) -> Files:
        """Each in either version. On the disk, any that DVC tracks may have changed."""
        if not self.versions.trusted:
            return {}
        now, before = self._current_images.tracked, self.versions.trusted.images
        return {
            path: content for path, content in {**now, **before}.items() if now.get(path) != before.get(path)
        }


def _folder_of(files: Collection[str], pattern: PathPattern) -> str:
    """That of the data set or, if it had another name then, that which held the images."""
    stem = pattern.stem or "."
    if stem in files:
        return posixpath.dirname(stem) or "."
    if stem == "." or all(path.startswith(f"{stem}/") for path in files):
        return stem
    return posixpath.commonpath(list(map(posixpath.dirname, files))) or "."


def _store_of(contents: Collection[Content]) -> Store:
    """Of the one that the fewest may read."""
    stores = {content.store for content in contents}
    return "dvc" if "dvc" in stores else "disk" if "disk" in stores else "git"


def _may_name_images(path: str, content: Callable[[], bytes]) -> bool:
    if is_image(path) or path.lower().endswith((".npy", ".npz")):
        return False
    try:
        if is_packed(path):
            return True
        return re.search(f"(?i){IMAGE_ENDING}".encode(), content()[: 1 << 20].replace(b"\0", b"")) is not None
    except GuardError:
        return True


def _read_images(source: Source, settings: Settings) -> Files:
    from securelearn_guard.formats.io import image_files

    return image_files(source, settings)


def named_images(source: Source, settings: Settings) -> Files:
    """The images whose paths a table holds, by their paths from the root. None if it cannot be read."""
    try:
        return _read_images(source, settings) if _may_name_images(source.path, source.load) else {}
    except GuardError:
        return {}


def all_contents(job: Job) -> Iterator[object]:
    """Every file that a check of the job may load, in any version."""
    versions: Sequence[tuple[Sequence[Source], Settings]] = [
        (job.shards, job.settings),
        (job.trusted or (), job.trusted_settings or job.settings),
        *(((*other.shards, *(other.trusted or ())), other.settings) for other in job.counterparts),
    ]
    for sources, settings in versions:
        has_images = True
        for source in sources:
            if isinstance(source.load, ImageFolder):
                yield from source.load.images.values()
                continue
            yield from (it.load for it in source.files)
            named = named_images(source, settings) if has_images else {}
            has_images = bool(named)  # shards have the same columns
            yield from named.values()
    if job.unpinned:
        yield from all_contents(job.unpinned)
