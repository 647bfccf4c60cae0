"""Kernel ridge regression on several depths of a frozen backbone: the model that the search tries first."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from foldwise.dataset import Dataset
from foldwise.errors import UserError
from foldwise.images.transforms import PLAIN
from foldwise.models.base import Head, Model, Weights, register_model
from foldwise.models.features import PooledFeatures
from foldwise.models.heads import regression_targets
from foldwise.models.pooling import POOLINGS, contributions, pooled
from foldwise.models.ridge_solver import (
    LEAST_STRENGTH,
    Solved,
    discriminants,
    fit_scaling,
    in_chunks,
    similarity,
    solve_exactly,
    solve_on_landmarks,
)
from foldwise.models.self_training import FEWEST_IMAGES, Expected, self_trained, source_size
from foldwise.storage import DamagedFile, fingerprint, made_once, read_arrays
from foldwise.validation.folds import inner_folds

_MOST_SUPPORT = 5000  # the solve is cubic in them
_MOST_FOR_DISCRIMINANTS = 2000  # classes


@dataclass(frozen=True, eq=False)
class Support:
    """The examples that others are compared with. No label goes into it, so all folds share one."""

    key: str
    rows: np.ndarray
    vectors: np.ndarray
    mean: np.ndarray
    factor: np.ndarray

    def scale(self, vectors: np.ndarray) -> np.ndarray:
        return (vectors - self.mean) * self.factor

    @cached_property
    def scaled(self) -> np.ndarray:
        return self.scale(self.vectors.astype(np.float32))

    @cached_property
    def gram(self) -> np.ndarray:
        return similarity(self.scaled, self.scaled)


_latest: dict[str, Support] = {}  # the last two, since the search tries several strengths on each


@register_model("ridge")
class Ridge(Model):
    defaults: ClassVar[Mapping[str, Any]] = {
        "pooling": "depths",
        "strength": 0.03,
        "wide": False,  # whether the kernel is twice as wide, and so nearer to a linear one
        "tta": [],  # transforms to average the features over, beside the plain image
        "self_training": False,
        "refit": False,  # whether a fit on all folds predicts, instead of the mean of the folds
    }
    needs_backbone = explains = True
    soft_scaling = True
    held_out: tuple[np.ndarray, np.ndarray]  # of the last fit: positions, and their inner folds' predictions
    _prepared: Dataset | None = None
    _support: Support

    @property
    def cheap_to_refit(self) -> bool:  # type: ignore[override]
        return self.needs_backbone and self.backbone.backbone.light and not self._self_trains

    @property
    def _strength(self) -> float:
        if not isinstance(strength := self.params["strength"], int | float) or not strength >= LEAST_STRENGTH:
            raise UserError(f"--param strength takes a number of at least {LEAST_STRENGTH}, not {strength!r}.")
        return strength

    @property
    def _self_trains(self) -> bool:
        return bool(self.params.get("self_training")) and self.task.kind == "class"

    def vectors(self, data: Dataset) -> np.ndarray:
        if (pooling := self.params["pooling"]) not in POOLINGS:
            raise UserError(f"--param pooling takes {', '.join(POOLINGS)}, not {pooling!r}.")
        return self.pooled(data.source, data.source_rows, pooling, [PLAIN, *self.params["tta"]])

    def vectors_key(self) -> str:
        return fingerprint(self.pooled.levels.key, self.params["pooling"], self.params["tta"])

    @cached_property
    def pooled(self) -> PooledFeatures:
        return PooledFeatures(self.backbone, self.config.size, self.paths.cache)

    def prepare(self, data: Dataset) -> None:
        self._prepared = data

    def fit(self, train: Dataset) -> None:
        y, whole_set = train.y, self._prepared or train
        support = self._support = self._support_among(whole_set if whole_set.source is train.source else train)
        among = np.isin(train.source_rows, support.rows)
        landmarks, centre = np.searchsorted(support.rows, train.source_rows[among]), self._centre(y)
        self.weights = {"support": np.array(support.key), "landmarks": landmarks, "centre": centre}
        whole, *parts = self._solved(train, exact=bool(among.all()))
        self.weights |= self._head(whole, y) | {"coefficients": whole.coefficients}
        self.weights["mix"] = self._calibrate(parts, [part.scores for part in parts], y)
        if self._self_trains and parts:
            wrong = np.concatenate([(part.scores + centre).argmax(axis=1) != y[part.held] for part in parts])
            self.weights["expected"] = np.array([wrong.mean(), source_size(y, train.groups)])
            adapted = [self._self_trained(part.scores, train[part.held], part.trained[among]) for part in parts]
            self.weights["self_trained_mix"] = self._calibrate(parts, adapted, y)

    def predict(self, data: Dataset) -> np.ndarray:
        scores = np.vstack([self._scores(self.vectors(data[chunk])) for chunk in in_chunks(len(data))])
        logits = self._logits(scores, self.weights, self.weights["mix"])
        if "self_trained_mix" in self.weights and len(data) >= FEWEST_IMAGES:
            adapted = self._self_trained(scores, data, slice(None))
            changed = (adapted != scores).any(axis=1)
            logits[changed] = self._logits(adapted[changed], self.weights, self.weights["self_trained_mix"])
        return self.task.link(logits, self.weights["counts"])

    def predict_pixels(self, pixels: np.ndarray) -> np.ndarray:
        scores = self._scores(np.stack([pooled(each, self.params["pooling"]) for each in self.pooled.levels(pixels)]))
        return self.task.link(self._logits(scores, self.weights, self.weights["mix"]), self.weights["counts"])

    def save(self, folder: Path) -> None:
        arrays = {name: getattr(self._support, name) for name in ("rows", "vectors", "mean", "factor")}
        made_once(self._support_file(), lambda partial: np.savez(partial, **arrays))
        super().save(folder)

    def load(self, folder: Path) -> None:
        super().load(folder)
        key, path = str(self.weights["support"]), self._support_file()
        if not path.exists():
            raise DamagedFile(self.paths.shared, f"it lacks {path.name}")
        if not hasattr(self, "_support") or self._support.key != key:
            self._support = Support(key, **read_arrays(path))

    def maps_and_head(self, pixels: np.ndarray) -> tuple[np.ndarray, Head]:
        maps = np.stack([contributions(levels, self.params["pooling"]) for levels in self.pooled.levels(pixels)])
        return maps, lambda vectors: self._logits(self._scores(vectors), self.weights, self.weights["mix"])

    def work(self, count: float, test_count: float, folds: int) -> tuple[float, float]:
        support = min(count, _MOST_SUPPORT)
        solving = (1 + 3 * self._self_trains) * 3 * support**3 + 3 * (count - support) * support**2
        comparing = 10_000 * support * (count * (1 + folds * (count > support)) + test_count)
        passes = (1 + len(self.params.get("tta", ()))) * (count + test_count)
        return self.image_gflop * passes, ((folds + 1) * solving + comparing) / 1e9

    def _support_file(self) -> Path:
        return self.paths.shared / f"support-{self.weights['support']}.npz"

    def _support_among(self, data: Dataset) -> Support:
        rows, first = np.unique(data.source_rows, return_index=True)
        chosen = np.sort(np.random.default_rng(0).permutation(len(rows))[:_MOST_SUPPORT])
        width = 2 if self.params.get("wide") else 1
        key = fingerprint(self.vectors_key(), data.source.key, rows[chosen], width)
        if key not in _latest:
            for older in list(_latest)[:-1]:
                del _latest[older]
            vectors = self.vectors(data[first[chosen]])
            stored = vectors.astype(np.float16) if self.soft_scaling else vectors
            mean, factor = fit_scaling(vectors, self.soft_scaling)
            _latest[key] = Support(key, rows[chosen], stored, mean, factor / width)
        return _latest[key]

    def _centre(self, y: np.ndarray) -> np.ndarray:
        sums = [regression_targets(self.task, y[chunk]).sum(axis=0) for chunk in in_chunks(len(y))]
        return np.sum(sums, axis=0) / np.float32(len(y))

    def _solved(self, train: Dataset, exact: bool) -> list[Solved]:
        task, support, landmarks = self.task, self._support, self.weights["landmarks"]
        inner = inner_folds(task.strata(train.y), train.groups, train.folds, self.config.seed)
        scatter = task.kind == "class" and len(task.classes) <= _MOST_FOR_DISCRIMINANTS
        gram, strength = support.gram[landmarks][:, landmarks], self._strength

        def targets(rows: np.ndarray) -> np.ndarray:
            return regression_targets(task, train.y[rows]) - self.weights["centre"]

        if exact:
            return list(solve_exactly(gram, targets(np.arange(len(train))), strength, inner, scatter))
        scaled = support.scaled[landmarks]

        def columns(rows: np.ndarray) -> np.ndarray:
            return similarity(support.scale(self.vectors(train[rows])), scaled)

        return list(solve_on_landmarks(gram, columns, targets, strength, inner, scatter))

    def _head(self, solved: Solved, y: np.ndarray) -> Weights:
        counts = self.task.counts(y[solved.trained])
        head = {"counts": counts, "prior": self.task.logits(self.task.prior(y[solved.trained]))}
        if solved.scatter is not None:
            head["discriminants"], head["bias"] = discriminants(solved.scatter, counts)
        return head

    def _terms(self, scores: np.ndarray, head: Weights) -> list[np.ndarray]:
        """Ridge scores estimate probabilities, which suits noisy labels; discriminants suit clean ones."""
        terms = [scores]
        if self.task.kind != "number":
            width = 0.3 * np.sqrt(self.weights["centre"] + 1e-6)
            estimates = scores + self.weights["centre"]
            present, absent = (np.logaddexp(0, side / width) * width + 1e-9 for side in (estimates, 1 - estimates))
            terms.append(np.log(present / absent if self.task.kind == "tags" else present))
        if "discriminants" in head:
            terms.append(scores @ head["discriminants"] + head["bias"])
        terms.append(np.broadcast_to(head["prior"], scores.shape))
        if self.task.kind == "tags":  # no softmax sets their level, or makes them compete
            rivals = np.broadcast_to(scores.mean(axis=1, keepdims=True), scores.shape)
            terms += [np.ones_like(scores), rivals]
        return terms

    def _logits(self, scores: np.ndarray, head: Weights, mix: np.ndarray) -> np.ndarray:
        return np.tensordot(mix.astype(np.float32), np.stack(self._terms(scores, head)), 1)

    def _calibrate(self, parts: list[Solved], scores: list[np.ndarray], y: np.ndarray) -> np.ndarray:
        """The terms' weights, fitted on what each inner fold scores when it is held out."""
        heads, signed = [self._head(part, y) for part in parts], 1 + 2 * (self.task.kind == "tags")
        rows = np.concatenate([np.zeros(0, int), *(part.held for part in parts)])
        known = np.ones(len(rows), bool)
        if self.task.kind == "class" and parts:
            known = np.concatenate([head["counts"][y[part.held]] > 0 for head, part in zip(heads, parts, strict=True)])
        if not known.any():
            self.held_out = rows[:0], np.zeros((0, len(self.task.classes)), np.float32)
            count = len(self._terms(self.weights["centre"][None], self.weights))
            return np.eye(count)[1] + np.eye(count)[0] * (self.task.kind == "number")
        terms = [np.vstack(each) for each in zip(*map(self._terms, scores, heads), strict=True)]
        mix = self.task.fit_weights([term[known] for term in terms], y[rows[known]], signed)
        self.held_out = rows[known], self.task.link(np.tensordot(mix, np.stack(terms)[:, known], 1))
        return mix

    def _scores(self, vectors: np.ndarray) -> np.ndarray:
        similar = similarity(self._support.scale(vectors), self._support.scaled)
        return similar[:, self.weights["landmarks"]] @ self.weights["coefficients"]

    def _self_trained(self, scores: np.ndarray, data: Dataset, trained: np.ndarray | slice) -> np.ndarray:
        support, landmarks = self._support, self.weights["landmarks"][trained]
        return self_trained(
            scores,
            lambda rows: support.scale(self.vectors(data[rows])),
            (support.scaled[landmarks], support.gram[landmarks][:, landmarks]),
            Expected(self.weights["centre"], *self.weights["expected"]),
            self._strength,
        )
