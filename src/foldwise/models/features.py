"""One pass of a frozen backbone per picture and view, cached and shared by all folds and recipes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from foldwise.errors import UserError
from foldwise.images.pictures import Pictures
from foldwise.images.shelf import Shelf
from foldwise.models.backbones import backbone_named
from foldwise.models.extractor import Draw, Extractor
from foldwise.models.spec import ModelSpec
from foldwise.models.weights import Pretrained, pretrained
from foldwise.storage import exclusive, fingerprint, read_arrays, write_arrays
from foldwise.workspace import DataFiles


@dataclass(frozen=True)
class Resources:
    """Where a model finds what it needs."""

    files: DataFiles
    cache: Path
    weights: str | None

    def pretrained(self, spec: ModelSpec) -> Pretrained:
        source = pretrained(backbone_named(spec.backbone), self.weights)
        if source.digest != spec.digest:
            raise UserError(f"{spec.name} was trained on other pretrained weights than those in {source.folder}.")
        return source


class Features:
    def __init__(self, spec: ModelSpec, resources: Resources) -> None:
        self._name, self._cache = spec.backbone, resources.cache
        source = resources.pretrained(spec)
        self._parts = {
            part: Extractor(source, part, spec.size, spec.size, resources.cache) for part in ("map", "lower", "upper")
        }

    def vectors(self, pictures: Pictures, view: str) -> Shelf:
        return self._shelf("map", pictures, view, lambda row: pictures.draw(row, view), _mean)

    def of_rows(self, pictures: Pictures, rows: np.ndarray) -> Callable[[str], np.ndarray]:
        """From a view to these rows' vectors. A view that is never asked for costs nothing."""
        return cache(lambda view: self.vectors(pictures, view).whole()[rows])

    def some_vectors(self, pictures: Pictures, rows: np.ndarray) -> np.ndarray:
        """Only these rows, at the backbone's size. Each is computed once, whichever fold asks first."""
        extractor = self._parts["map"]
        path = self._cache / f"some-features-{fingerprint(extractor.key, pictures.key)}.npz"
        with exclusive(path):
            saved = read_arrays(path) if path.exists() else {"rows": rows[:0], "vectors": rows[:0]}
            known = dict(zip(saved["rows"].tolist(), saved["vectors"], strict=True))
            if missing := sorted(set(rows.tolist()) - set(known)):
                maps = extractor.run(
                    lambda at: pictures.source(missing[at], extractor.shape[0]), len(missing), self._name
                )
                known |= dict(zip(missing, map(_mean, maps), strict=True))
                write_arrays(path, {"rows": list(known), "vectors": list(known.values())})
        return np.array([known[row] for row in rows])

    def activations(self, pictures: Pictures, view: str) -> Shelf:
        """What enters the top of the backbone."""
        return self._shelf("lower", pictures, view, lambda row: pictures.draw(row, view), _halved)

    def vectors_from_activations(self, pictures: Pictures, view: str) -> Shelf:
        return self._shelf("upper", pictures, view, self.activations(pictures, view).__getitem__, _mean)

    def of(self, part: str, pixels: np.ndarray) -> np.ndarray:
        """The map or the activations of a few pictures, not cached."""
        return np.stack(list(self._parts[part].run(pixels.__getitem__, len(pixels), self._name)))

    def _shelf(
        self, part: str, pictures: Pictures, view: str, draw: Draw, reduce: Callable[[np.ndarray], np.ndarray]
    ) -> Shelf:
        extractor = self._parts[part]
        folder = self._cache / f"features-{view.partition(':')[0]}-{fingerprint(extractor.key, pictures.key, view)}"
        return Shelf.cached(folder, lambda: map(reduce, extractor.run(draw, pictures.count, f"{self._name}, {view}")))


def _mean(grid: np.ndarray) -> np.ndarray:
    return grid.mean(axis=(0, 1), dtype=np.float32)


def _halved(activations: np.ndarray) -> np.ndarray:
    return activations.clip(-6e4, 6e4).astype(np.float16)
