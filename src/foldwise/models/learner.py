"""What every recipe is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from foldwise.images.pictures import Pictures
from foldwise.validation.pooling import softmax

Weights = dict[str, np.ndarray]
Head = Callable[[np.ndarray], np.ndarray]  # from feature vectors to logits

_PER_ROW = ("rows", "labels", "groups", "folds")


@dataclass(frozen=True)
class Lesson:
    """Some of `pictures`, with a label, a group and a fold for each."""

    pictures: Pictures
    rows: np.ndarray
    labels: np.ndarray
    groups: np.ndarray
    folds: np.ndarray
    classes: int

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: np.ndarray) -> "Lesson":
        return replace(self, **{name: getattr(self, name)[chosen] for name in _PER_ROW})

    def joined(self, other: "Lesson") -> "Lesson":
        """In the order of the pictures."""
        columns: dict[str, Any] = {name: np.hstack([getattr(self, name), getattr(other, name)]) for name in _PER_ROW}
        return replace(self, **columns)[np.argsort(columns["rows"], kind="stable")]

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.labels, minlength=self.classes)


@dataclass(frozen=True)
class Fitted:
    weights: Weights
    notes: dict[str, Any] = field(default_factory=dict)  # what was chosen, and the training history


class Learner(Protocol):
    def fit(self, lesson: Lesson, watched: Lesson, checkpoint: Path) -> Fitted:
        """`watched` is the validation fold. It may be scored for the curves, and must decide nothing."""

    def probabilities(self, weights: Weights, pictures: Pictures, rows: np.ndarray) -> np.ndarray: ...

    def maps_and_head(self, weights: Weights, pixels: np.ndarray) -> tuple[np.ndarray, Head]:
        """The feature map of each picture, and the head that turns a map's mean into logits."""


def to_probabilities(logits: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """A class without training images gets a share that says only "too rare to have been seen"."""
    unseen = counts == 0
    share = 0.5 / (counts.sum() + len(counts))
    seen = softmax(np.where(unseen, -np.inf, logits))
    return np.where(unseen, share, seen * (1 - share * unseen.sum())).astype(np.float32)
