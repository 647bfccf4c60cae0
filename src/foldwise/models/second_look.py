"""A linear head, the gate, picks out the doubtful pictures, and only those are seen again, larger."""

from dataclasses import replace

import numpy as np

from foldwise.images.pictures import Pictures
from foldwise.images.views import PLAIN
from foldwise.models.features import Features, Resources
from foldwise.models.head_search import LINEAR, HeadSearch, Vectors
from foldwise.models.learner import Lesson, Weights
from foldwise.models.spec import ModelSpec
from foldwise.storage import cached_arrays, fingerprint
from foldwise.validation.pooling import softmax

_MOST_DOUBTED = 0.22  # of the pictures
_SURE = 0.98
_SECOND_LOOKS_SAY = 0.6


class SecondLook:
    def __init__(self, spec: ModelSpec, first: Features, resources: Resources) -> None:
        self._spec, self._first, self._cache = spec, first, resources.cache
        self._closer = Features(replace(spec, size=spec.second_look), resources)

    def prepare(self, everything: Lesson) -> None:
        """Looks at what any fold will doubt, so that the further folds need no pass. It fills only the cache."""
        wanted = np.zeros(len(everything), bool)
        for fold in range(everything.folds.max() + 1):
            held = everything.folds == fold
            gate, doubted = self.fit_gate(everything[~held])
            wanted[~held] |= doubted
            wanted[held] |= self.doubts(gate, everything.pictures, everything.rows[held])
        self._closer.some_vectors(everything.pictures, everything.rows[wanted])

    def fit_gate(self, lesson: Lesson) -> tuple[Weights, np.ndarray]:
        """The gate, and which of the lesson's pictures it doubts when it has not seen their group."""

        def fit() -> Weights:
            search = HeadSearch(LINEAR, lesson, self._first.of_rows(lesson.pictures, lesson.rows), self._spec.seed)
            head = search.fit([PLAIN], [], weighting=False)
            confidence = search.held_out_confidence(head.notes["chosen"]["strength"], head.notes["temperature"])
            limit = np.minimum(np.quantile(confidence, _MOST_DOUBTED), _SURE)
            gate = {"gate_kernel": head.weights["kernel"], "gate_bias": head.weights["bias"], "gate_limit": limit}
            return gate | {"doubted": confidence < limit}

        marks = lesson.rows, lesson.labels, lesson.groups, lesson.folds, lesson.classes
        key = fingerprint(self._spec.backbone, self._spec.digest, self._spec.seed, lesson.pictures.key, *marks)
        gate = cached_arrays(self._cache / f"gate-{key}.npz", fit)
        doubted = gate.pop("doubted")
        return gate, doubted

    def doubts(self, gate: Weights, pictures: Pictures, rows: np.ndarray) -> np.ndarray:
        logits = self._first.of_rows(pictures, rows)(PLAIN) @ gate["gate_kernel"] + gate["gate_bias"]
        return softmax(logits).max(axis=1) < gate["gate_limit"]

    def sharpened(self, pictures: Pictures, rows: np.ndarray, doubted: np.ndarray) -> Vectors:
        vectors = self._first.of_rows(pictures, rows)
        plain = vectors(PLAIN).copy()
        if doubted.any():
            plain[doubted] += _SECOND_LOOKS_SAY * (self._closer.some_vectors(pictures, rows[doubted]) - plain[doubted])
        return lambda view: plain if view == PLAIN else vectors(view)
