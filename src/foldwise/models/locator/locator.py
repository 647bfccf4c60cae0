"""One proposal head per fold, and what the heads see in training and test frames."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np
from scipy.special import expit

from foldwise.dataset import ImageSet, TrainingSet
from foldwise.images.regions import Regions, centres, contains
from foldwise.models.features import Resources
from foldwise.models.learner import Fitted, Weights
from foldwise.models.locator.boxes import proposals
from foldwise.models.locator.cells import STRIDE, Frame, frames_of
from foldwise.models.locator.head import Layers, apply_heads
from foldwise.models.locator.samples import draw_samples
from foldwise.models.spec import ModelSpec
from foldwise.storage import by_number, cached_arrays, fingerprint, numbered, read_arrays
from foldwise.validation.pooling import class_prior, fit_pool

_QUIET = -5  # the score of a cell that is plainly background
_LARGEST_DISCOUNT = 7  # beyond it, what never moves may well be a subject


@dataclass(frozen=True)
class Sightings:
    by_fold: list[Regions]  # what each fold's head proposes in every image
    agreed: Regions  # from the mean of all heads, for images that none was trained on
    discounts: np.ndarray  # by fold and image: how far the scene lowered the best score; NaN without a scene

    def out_of_fold(self, folds: np.ndarray) -> Regions:
        return Regions.joined([seen[folds[seen.rows] == fold] for fold, seen in enumerate(self.by_fold)])


class Locator:
    """As a model of its own it says only whether a frame is empty; the other classes share the rest by their prior."""

    def __init__(self, spec: ModelSpec, resources: Resources) -> None:
        self.spec, self.resources = spec, resources
        self.files = resources.files.model(spec.name, spec.key)

    def fit(self, data: TrainingSet, fold: int, checkpoint: Path) -> tuple[Fitted, np.ndarray]:
        sightings, training = self.in_training(data), data.folds != fold
        discounts = sightings.discounts[fold, training]
        weights = {
            "fold": np.array(fold),
            "prior": class_prior(data.labels[training], len(data.classes)),
            "usual_discount": np.nansum(discounts) / max(np.isfinite(discounts).sum(), 1),
        }
        peaks = _peaks(weights, sightings)
        if data.empty is not None:
            terms = [np.column_stack([0 * peaks, peaks])[training], np.array([0, 1])]
            present = (data.labels[training] != data.empty).astype(int)
            weights |= {"empty": np.array(data.empty), "presence": fit_pool(terms, present, signed=1)}
        return Fitted(weights), _probabilities(weights, peaks[~training])

    def predict(self, weights: Weights, images: ImageSet) -> np.ndarray:
        return _probabilities(weights, _peaks(weights, self.in_new(images)))

    def in_training(self, data: TrainingSet) -> Sightings:
        """All folds' heads are trained together, since test crops come from their mean."""
        cached_arrays(self.files.locator_heads, lambda: self._trained(data))
        return self._sightings(data.images, self.files.locator_sightings)

    def in_new(self, images: ImageSet) -> Sightings:
        key = fingerprint(self.resources.files.folder.name, self.spec.key, images.key)
        return self._sightings(images, self.resources.cache / f"sightings-{key}.npz")

    def _trained(self, data: TrainingSet) -> Weights:
        from foldwise.models.networks.proposal_head import HeadTrainer

        samples = draw_samples(frames_of(data.images, self.spec, self.resources), data, self.spec.seed)
        trainer = HeadTrainer(self.spec, samples)
        heads = [trainer.fit(data.folds[samples.rows] != fold) for fold in range(data.fold_count)]
        return by_number([np.stack(layer) for layer in zip(*heads, strict=True)], "layer")

    def _sightings(self, images: ImageSet, path: Path) -> Sightings:
        def look() -> Weights:
            heads = list(zip(*numbered(read_arrays(self.files.locator_heads), "layer"), strict=True))
            found, discounts = self._search(images, heads)
            arrays = {name: values for at, seen in enumerate(found) for name, values in seen.to_arrays(str(at)).items()}
            return arrays | {"discounts": discounts}

        saved = cached_arrays(path, look)
        *by_fold, agreed = (Regions.from_arrays(saved, str(at)) for at in range(len(saved["discounts"]) + 1))
        return Sightings(by_fold, agreed, saved["discounts"])

    def _search(self, images: ImageSet, heads: Sequence[Layers]) -> tuple[list[Regions], np.ndarray]:
        found: list[list[Regions]] = [[] for _ in range(len(heads) + 1)]
        discounts, grid = (
            np.full((len(heads), len(images)), np.nan),
            (self.spec.height // STRIDE, self.spec.size // STRIDE),
        )
        for (shared, _), frames in groupby(frames_of(images, self.spec, self.resources), _company):
            outputs = {frame.row: apply_heads(heads, frame.cells) for frame in frames}
            usual = _usual_scores(np.stack([output[..., 0] for output in outputs.values()])) if shared else 0
            for row, by_head in outputs.items():
                peaks = by_head[..., 0].max(axis=1)
                by_head[..., 0] -= usual
                if shared:
                    discounts[:, row] = peaks - by_head[..., 0].max(axis=1)
                for regions, output in zip(found, [*by_head, by_head.mean(axis=0)], strict=True):
                    regions.append(proposals(row, output, grid))
        return [Regions.joined(regions) for regions in found], discounts


def _company(frame: Frame) -> tuple[bool, int]:
    return (False, frame.row) if frame.background is None else (True, frame.background)


def _usual_scores(scores: np.ndarray) -> np.ndarray:
    """A rock that looks like a fish does so in every frame of its scene, so this is taken off each cell's score."""
    return (np.quantile(scores, 0.25, axis=0) - _QUIET).clip(0, _LARGEST_DISCOUNT)


def _peaks(weights: Weights, sightings: Sightings) -> np.ndarray:
    """A frame without a scene to compare it with gets the usual discount, so that one calibration serves all."""
    fold = int(weights["fold"])
    return sightings.by_fold[fold].best().scores - np.isnan(sightings.discounts[fold]) * weights["usual_discount"]


def _probabilities(weights: Weights, peaks: np.ndarray) -> np.ndarray:
    probabilities = np.tile(weights["prior"], (len(peaks), 1))
    if "empty" in weights:
        slope, offset = weights["presence"]
        present = expit((slope * peaks + offset).clip(-12, 12))
        probabilities *= (present / (1 - weights["prior"][weights["empty"]]))[:, None]
        probabilities[:, weights["empty"]] = 1 - present
    return probabilities


def recall(proposed: Regions, truth: Regions) -> float | None:
    """The share of boxed images in which the centre of a proposal lies in a true box."""
    boxed = np.intersect1d(truth.rows, proposed.rows)
    hits = [
        contains(truth.boxes[truth.rows == row], centres(proposed.boxes[proposed.rows == row])[:, None]).any()
        for row in boxed
    ]
    return float(np.mean(hits)) if hits else None
