"""The recipes that put a closed-form head on frozen features: `frozen`, `kernel` and `augmented`."""

from functools import partial
from pathlib import Path

import numpy as np

from foldwise.images.pictures import Pictures
from foldwise.models.features import Features, Resources
from foldwise.models.head_search import KERNEL, LINEAR, HeadSearch, averaged
from foldwise.models.heads import head_logits
from foldwise.models.learner import Fitted, Head, Lesson, Weights, to_probabilities
from foldwise.models.second_look import SecondLook
from foldwise.models.spec import ModelSpec


class FrozenLearner:
    def __init__(self, spec: ModelSpec, resources: Resources) -> None:
        self.spec, self.features = spec, Features(spec, resources)
        self.second_look = SecondLook(spec, self.features, resources) if spec.second_look else None

    def fit(self, lesson: Lesson, watched: Lesson, checkpoint: Path) -> Fitted:
        vectors = self.features.of_rows(lesson.pictures, lesson.rows)
        gate: Weights = {}
        if self.second_look:
            self.second_look.prepare(lesson.joined(watched))
            gate, doubted = self.second_look.fit_gate(lesson)
            vectors = self.second_look.sharpened(lesson.pictures, lesson.rows, doubted)
        search = HeadSearch(KERNEL if self.spec.recipe == "kernel" else LINEAR, lesson, vectors, self.spec.seed)
        fitted = search.fit(self.spec.views, self.spec.extra_views, self.spec.weighting)
        return Fitted(fitted.weights | gate, fitted.notes)

    def probabilities(self, weights: Weights, pictures: Pictures, rows: np.ndarray) -> np.ndarray:
        vectors = self.features.of_rows(pictures, rows)
        if self.second_look:
            vectors = self.second_look.sharpened(pictures, rows, self.second_look.doubts(weights, pictures, rows))
        return to_probabilities(head_logits(weights, averaged(vectors, weights["views"].tolist())), weights["counts"])

    def maps_and_head(self, weights: Weights, pixels: np.ndarray) -> tuple[np.ndarray, Head]:
        return self.features.of("map", pixels), partial(head_logits, weights)
