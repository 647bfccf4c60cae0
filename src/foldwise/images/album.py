"""A set of image files, decoded once: which are readable, their digests, and a small copy of each."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from foldwise.console import progress
from foldwise.images.decode import UnreadableImage, decode, upright_size
from foldwise.images.geometry import content_box, cut, resize
from foldwise.images.shelf import Shelf
from foldwise.parallel import in_threads
from foldwise.storage import fingerprint, made_once, read_arrays, write_arrays

COPY_SIDE = 224


@dataclass(frozen=True)
class Album:
    """The readable images only; `readable` marks them among the paths that were given."""

    paths: tuple[str, ...]
    readable: np.ndarray
    digests: np.ndarray
    sizes: np.ndarray  # upright width and height
    contents: np.ndarray  # x0, y0, x1, y1 of the picture inside any letterbox, as fractions
    copies: Shelf  # the content, squeezed to at most COPY_SIDE each way

    def __len__(self) -> int:
        return len(self.paths)

    @cached_property
    def key(self) -> str:
        return fingerprint(self.digests)

    @cached_property
    def content_sizes(self) -> np.ndarray:
        return self.sizes * (self.contents[:, 2:] - self.contents[:, :2])

    def content(self, row: int, width: int, height: int) -> np.ndarray:
        """The picture without its letterbox, from the small copy where that is large enough."""
        if np.minimum((width, height), self.content_sizes[row]).max() <= COPY_SIDE:
            return resize(self.copies[row], width, height)
        scale = np.max((width, height) / self.content_sizes[row])
        pixels = decode(Path(self.paths[row]), int(np.ceil(self.sizes[row].max() * scale)))
        return resize(cut(pixels, self.contents[row]), width, height)


def open_album(paths: Sequence[str], cache: Path) -> Album:
    folder = cache / f"images-{fingerprint([_stamp(path) for path in paths])}"
    made_once(folder, lambda partial: _survey(paths, partial))
    facts = read_arrays(folder / "facts.npz")
    kept = tuple(path for path, readable in zip(paths, facts["readable"], strict=True) if readable)
    return Album(kept, facts["readable"], facts["digests"], facts["sizes"], facts["contents"], Shelf(folder))


def _stamp(path: str) -> tuple[str, int, int, int] | None:
    if not path:
        return None
    status = os.stat(path)  # noqa: PTH116  (making a Path of each file would slow every rerun)
    return path, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _survey(paths: Sequence[str], folder: Path) -> None:
    readable, digests, sizes, contents = [], [], [], []

    def copies() -> Iterator[np.ndarray]:
        for found in progress(in_threads(_examine, paths), "Reading images", len(paths)):
            readable.append(found is not None)
            if found is not None:
                digest, size, content, copy = found
                digests.append(digest)
                sizes.append(size)
                contents.append(content)
                yield copy

    Shelf.write(folder, copies())
    facts = {
        "readable": np.array(readable, bool),
        "digests": np.array(digests, "S24"),
        "sizes": np.array(sizes, int).reshape(-1, 2),
        "contents": np.array(contents, float).reshape(-1, 4),
    }
    write_arrays(folder / "facts.npz", facts)


def _examine(path: str) -> tuple[str, tuple[int, int], np.ndarray, np.ndarray] | None:
    if not path:
        return None
    try:
        size = upright_size(Path(path))
        # Halving is what a JPEG decoder does for free.
        halvings = int(np.log2(max(1, min(size) / COPY_SIDE)))
        pixels = decode(Path(path), -(-max(size) // 2**halvings))
    except UnreadableImage:
        return None
    content = content_box(pixels)
    picture = cut(pixels, content)
    copy = resize(picture, min(picture.shape[1], COPY_SIDE), min(picture.shape[0], COPY_SIDE))
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()[:24], size, content, copy
