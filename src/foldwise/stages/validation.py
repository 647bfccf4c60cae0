"""The figures of `summary.json`: what validation says about the ensemble and each model."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from foldwise.competition.metrics import METRICS, Metric
from foldwise.ensemble.evidence import Evidence
from foldwise.ensemble.selection import Ensemble, Rules, fit_ensemble, model_weights
from foldwise.models.locator.locator import Locator, recall
from foldwise.models.saved import SavedModel
from foldwise.stages.study import Study
from foldwise.validation.folds import inner_folds
from foldwise.validation.intervals import effective_groups, predictive_interval
from foldwise.validation.pooling import class_prior
from foldwise.validation.scenes import subdivided


@dataclass(frozen=True)
class Validation:
    study: Study
    models: list[SavedModel]

    @cached_property
    def rows(self) -> np.ndarray:
        return np.flatnonzero(self.study.data.folds >= 0)

    @property
    def truth(self) -> np.ndarray:
        return self.study.data.labels[self.rows]

    @property
    def metric(self) -> Metric:
        return METRICS[self.study.competition.metric]

    @cached_property
    def parts(self) -> np.ndarray:
        """What the ensemble's choices are nested in."""
        data = self.study.data
        return inner_folds(self.truth, data.groups[self.rows], data.folds[self.rows], self.study.request.settings.seed)

    @cached_property
    def evidence(self) -> Evidence:
        data = self.study.data
        opinions = {
            model.spec.name: model.out_of_fold().take(data.ids_at(self.rows), data.classes) for model in self.models
        }
        with_lookalikes = "lookalikes" not in self.study.request.settings.without
        neighbours = data.images.neighbours(self._companies(), self.study.resources.cache, with_lookalikes)
        links = Evidence({}, data.images.scenes, neighbours, data.empty)[self.rows]
        return Evidence(opinions, links.scenes, links.neighbours, data.empty).separated(data.folds[self.rows])

    @cached_property
    def ensemble(self) -> Ensemble:
        settings = self.study.request.settings
        rules = Rules(self.metric, settings.clip, settings.without)
        return fit_ensemble(self.evidence, self.truth, self.study.data.groups[self.rows], self.parts, rules)

    def figures(self) -> dict[str, Any]:
        weights, data = model_weights(self.ensemble.steps), self.study.data
        score = self.metric.score(self.truth, self.ensemble.nested)
        models = {
            model.spec.name: {
                "score": self.metric.score(self.truth, self.evidence.probabilities[model.spec.name]),
                "weight": weights.get(model.spec.name, 0.0),
                "seconds": round(sum(record["seconds"] for record in model.records()), 1),
                "image_size": model.spec.size,
            }
            for model in self.models
        }
        return {
            "metric": self.metric.name,
            "cv_score": score,
            "cv_interval": self._interval(score),
            "prior_score": self._prior_score(),
            **self._random_split(),
            "locator_recall": self._locator_recall(),
            "models": models,
            "steps": [learnt["step"] for learnt in self.ensemble.steps],
            "clip": next((learnt["floor"] for learnt in self.ensemble.steps if "floor" in learnt), None),
            "folds": data.fold_count,
            "groups": len(self.study.group_names),
            "test_share_in_training_scenes": float(self.study.familiar.mean()) if len(self.study.test) else None,
            "synthetic": self.study.request.workspace.demo,
        }

    def _companies(self) -> np.ndarray:
        """Whole groups in sets no larger than the test set, since a larger one holds more lookalikes for each image."""
        data, companies = self.study.data, np.full(len(self.study.data.folds), -1)
        apart = subdivided(data.folds[self.rows], self.parts)
        pieces = -(-np.bincount(apart).max() // (len(self.study.test) or len(apart)))
        companies[self.rows] = subdivided(apart, data.groups[self.rows] % pieces)
        return companies

    def _interval(self, score: float) -> list[float]:
        study, groups = self.study, self.study.data.groups[self.rows]
        test_images = len(study.test) or len(groups)
        # Groups that only a table reveals cannot be counted in the test set; they are taken to be as large as here.
        test_groups = effective_groups(groups) * test_images / len(groups)
        if len(study.test) and (study.data.images.footage or study.test_groups is not study.test.scenes):
            test_groups = effective_groups(study.test_groups)
        scorer = self.metric.scorer(self.truth, self.ensemble.nested)
        low, high = predictive_interval(scorer, groups, test_groups, test_images, study.request.settings.seed)
        return [min(low, score), max(high, score)]

    def _prior_score(self) -> float:
        """Like the models, the prior is fitted without the fold that it is scored on."""
        data = self.study.data
        priors = np.array(
            [class_prior(data.labels[data.folds != fold], len(data.classes)) for fold in range(data.fold_count)]
        )
        if self.metric.name == "auc":
            return 0.5  # one prior ranks nothing; the folds' slightly different ones would
        return self.metric.score(self.truth, priors.astype(np.float32)[data.folds[self.rows]])

    def _random_split(self) -> dict[str, Any]:
        """The boldest claim among the models that were also trained under a random split."""
        data, claims = self.study.data, {}
        label_of = dict(zip(data.images.ids, data.labels.tolist(), strict=True))
        for model in self.models:
            if claimed := model.random_split():
                truth = np.array([label_of[name] for name in claimed.ids])
                claims[model.spec.name] = self.metric.score(truth, claimed.take(claimed.ids, data.classes))
        name = (max if self.metric.higher_is_better else min)(claims, key=claims.__getitem__, default="")
        return {"random_split_score": claims.get(name), "random_split_model": name or None}

    def _locator_recall(self) -> float | None:
        data, locator = self.study.data, locator_among(self.models)
        return recall(locator.in_training(data).out_of_fold(data.folds), data.boxes) if locator else None


def locator_among(models: Iterable[SavedModel]) -> Locator | None:
    return next((Locator(model.spec, model.resources) for model in models if model.spec.recipe == "locator"), None)
