"""Which images were taken moments apart. Each function gives a few rows for each image, padded with -1."""

from collections.abc import Callable, Iterable

import numpy as np

from foldwise.validation.palettes import PictureAt, palette
from foldwise.validation.scenes import SMALLEST_SCENE, members_of
from foldwise.validation.signatures import Signatures, unit

_NEIGHBOURS = 4
_SAME_CHANGE = 0.25
_SAME_COLOURS = 0.95
_LARGEST_BLOCK = 4000


def burst_neighbours(signatures: Signatures, scenes: np.ndarray) -> np.ndarray:
    """Frames that depart from their scene's usual look in the same way."""

    def changes(rows: np.ndarray) -> np.ndarray:
        looks = unit(signatures.fine[rows])
        return unit(looks - looks.mean(axis=0)) if len(rows) >= SMALLEST_SCENE else looks

    return _nearest(members_of(scenes), len(scenes), changes, _SAME_CHANGE)


def lookalikes(picture_at: PictureAt, parts: np.ndarray) -> np.ndarray:
    """Images of one part with nearly the same colours, as have those cut from a video around one moving subject.

    Those of part -1 are left out.
    """

    def palettes(rows: np.ndarray) -> np.ndarray:
        return np.array([palette([picture_at(row)]) for row in rows])

    def in_order(rows: np.ndarray) -> np.ndarray:
        """By brightness where there will be several blocks, so that few lookalikes are parted."""
        if len(rows) <= _LARGEST_BLOCK:
            return rows
        return rows[np.argsort([picture_at(row)[::4, ::4].mean() for row in rows], kind="stable")]

    circles = (in_order(rows) for rows in members_of(parts) if parts[rows[0]] >= 0)
    return _nearest(circles, len(parts), palettes, _SAME_COLOURS)


def _nearest(
    circles: Iterable[np.ndarray], count: int, describe: Callable[[np.ndarray], np.ndarray], threshold: float
) -> np.ndarray:
    neighbours = np.full((count, _NEIGHBOURS), -1)
    for circle in circles:
        for rows in np.array_split(circle, -(-len(circle) // _LARGEST_BLOCK)) if len(circle) > 1 else ():
            vectors = describe(rows)
            similarity = vectors @ vectors.T
            np.fill_diagonal(similarity, -1)
            for place in range(_NEIGHBOURS):
                best = np.arange(len(rows)), similarity.argmax(axis=1)
                neighbours[rows, place] = np.where(similarity[best] > threshold, rows[best[1]], -1)
                similarity[best] = -1
    return neighbours
