"""Resizing, cutting, letterboxes and named transforms. Boxes are x0, y0, x1, y1 as fractions of the image.

A transform is its name, so it can key a cache and be saved with a model. `flip+medium:7` mirrors an image and then
applies the augmentation `medium` with seed 7. `centre:0.5` keeps the middle half of each side.
"""

import zlib
from collections.abc import Callable

import cv2
import numpy as np

from foldwise.errors import UserError
from foldwise.registry import AUGMENTATIONS, code_digest

PLAIN = "plain"
_FIXED: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    PLAIN: lambda pixels: pixels,
    # OpenCV's, since NumPy copies a reversed view byte by byte.
    "flip": lambda pixels: cv2.flip(pixels, 1),
    "turn": lambda pixels: cv2.rotate(pixels, cv2.ROTATE_90_COUNTERCLOCKWISE),
    "half-turn": lambda pixels: cv2.rotate(pixels, cv2.ROTATE_180),
}
# Ordered so that the first two, and the first four, differ as much as they can.
_QUARTER_TURNS = [PLAIN, "turn+flip", "half-turn", "flip+turn", "flip", "turn", "half-turn+flip", "half-turn+turn"]
SYMMETRIES = {"none": [PLAIN], "flip": [PLAIN, "flip"], "dihedral": _QUARTER_TURNS}


def transformed(pixels: np.ndarray, transform: str) -> np.ndarray:
    for step in transform.split("+"):
        if share := _centre_share(step):
            pixels = resize(cut(pixels, centre_box(share)), *pixels.shape[1::-1])
        else:
            pixels = _FIXED[step](pixels) if step in _FIXED else _augmented(pixels, step)
        pixels = np.ascontiguousarray(pixels)
    return pixels


def loaded(load: Callable[[int, int], np.ndarray], size: int, transform: str = PLAIN) -> np.ndarray:
    """The image that `load(width, height)` gives, transformed. A leading `centre` is cut before any detail is lost."""
    first, _, rest = transform.partition("+")
    if not (share := _centre_share(first)):
        return transformed(load(size, size), transform)
    side = side_to_load(size, share)
    middle = slice((side - size) // 2, (side + size) // 2)
    return transformed(load(side, side)[middle, middle], rest or PLAIN)


def centred(share: float, transform: str = PLAIN) -> str:
    """The name of `transform` on this share of each side."""
    return transform if share == 1 else f"centre:{share:g}+{transform}".removesuffix(f"+{PLAIN}")


def centre_box(share: float) -> np.ndarray:
    return 0.5 + np.array([-share, -share, share, share]) / 2


def side_to_load(size: int, share: float) -> int:
    """For a centre of `size` pixels. The margins are equal, so that a flip leaves the centre where it is."""
    return size + 2 * round(size * (1 / share - 1) / 2)


def transform_key(transform: str) -> list[str]:
    """It changes with the code of a user's own augmentation."""
    return [step + code_digest(AUGMENTATIONS.sources(step.partition(":")[0])) for step in transform.split("+")]


def augmented_copies(augmentation: str, seed: int) -> list[str]:
    return [] if augmentation == "none" else [f"{augmentation}:{seed}.{copy}" for copy in range(2)]


def _centre_share(step: str) -> float:
    return float(step.removeprefix("centre:")) if step.startswith("centre:") else 0


def _augmented(pixels: np.ndarray, step: str) -> np.ndarray:
    # Seeded by the image itself, so that neither its row nor the thread that loads it matters.
    name, seed = step.partition(":")[0], zlib.crc32(pixels.tobytes(), zlib.crc32(step.encode()))
    changed = np.asarray(AUGMENTATIONS[name](pixels.copy(), seed))
    if changed.shape != pixels.shape:
        raise UserError(f"The augmentation '{name}' must return an image of shape {pixels.shape}, not {changed.shape}.")
    return changed if changed.dtype == np.uint8 else changed.clip(0, 255).astype(np.uint8)


def resize(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    shrunk = min(width, pixels.shape[1]), min(height, pixels.shape[0])
    # Area averaging is right only for shrinking, so each axis shrinks first and grows second.
    if shrunk != pixels.shape[1::-1]:
        pixels = cv2.resize(pixels, shrunk, interpolation=cv2.INTER_AREA)
    if shrunk != (width, height):
        pixels = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_CUBIC)
    return pixels


def cut(pixels: np.ndarray, box: np.ndarray) -> np.ndarray:
    """The pixels of a box; where it reaches past the image, the edge is repeated."""
    height, width = pixels.shape[:2]
    x0, y0, x1, y1 = np.rint(box * (width, height, width, height)).astype(int).tolist()
    x0, y0 = min(x0, width - 1), min(y0, height - 1)
    x1, y1 = max(x1, x0 + 1, 1), max(y1, y0 + 1, 1)
    inside = pixels[max(y0, 0) : y1, max(x0, 0) : x1]
    beyond = max(-y0, 0), max(y1 - height, 0), max(-x0, 0), max(x1 - width, 0)
    return cv2.copyMakeBorder(inside, *beyond, cv2.BORDER_REPLICATE) if any(beyond) else inside


def content_box(pixels: np.ndarray) -> np.ndarray:
    """Where the picture lies between black bars."""
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    (top, bottom), (left, right) = _between_bars(grey), _between_bars(grey.T)
    return np.array([left, top, right, bottom])


def within(boxes: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """Boxes as fractions of other boxes, their frames."""
    origin = np.tile(frames[..., :2], 2)
    return (boxes - origin) / (np.tile(frames[..., 2:], 2) - origin)


def without(boxes: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """The inverse of `within`."""
    origin = np.tile(frames[..., :2], 2)
    return origin + boxes * (np.tile(frames[..., 2:], 2) - origin)


def _between_bars(grey: np.ndarray) -> tuple[float, float]:
    lines = len(grey)
    if grey[0].mean() > 8 or grey[-1].mean() > 8:
        return 0, 1
    lit = np.flatnonzero(grey.mean(axis=1) > 8)
    if len(lit) < max(lines / 4, 4):
        return 0, 1
    first, last = lit[0], lit[-1]
    # Bars come in equal pairs and end in a straight edge; a dark sky or a subject on black does neither.
    paired = abs(first - (lines - 1 - last)) <= 2 + lines / 50
    straight = all((grey[line] > 8).mean() > 0.7 for line in (first + 1, last - 1))
    return (first / lines, (last + 1) / lines) if paired and straight else (0, 1)
