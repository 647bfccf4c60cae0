"""The figures of `summary.json`: what validation says about the ensemble and each experiment."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from foldwise.dataset import Dataset
from foldwise.ensemble.blend import EnsembleInput
from foldwise.ensemble.selection import Ensemble, Rules, fit_ensemble, model_weights
from foldwise.experiments import Experiment
from foldwise.metrics import OWN_METRICS
from foldwise.models.detector.detector import recall
from foldwise.predict import FinishedRun
from foldwise.stages.context import Context
from foldwise.stages.folds import match_note
from foldwise.stages.found_boxes import detector_among
from foldwise.stages.scoring import score_alone
from foldwise.validation.estimate import Estimate, OutOfFold, relative_doubt
from foldwise.validation.folds import inner_folds
from foldwise.validation.links import subdivided
from foldwise.validation.matching import FEWEST_TEST_IMAGES, UNCHECKED
from foldwise.validation.neighbours import thinned


@dataclass(frozen=True)
class Validation:
    context: Context
    experiments: list[Experiment]

    @cached_property
    def valid(self) -> Dataset:
        return self.context.data[self.context.data.folds >= 0]

    @cached_property
    def inner(self) -> np.ndarray:
        """The folds that the ensemble's choices are nested in."""
        return inner_folds(self.context.task.strata(self.valid.y), self.valid.groups, self.valid.folds, 0)

    @cached_property
    def inputs(self) -> EnsembleInput:
        task, scenes, valid = self.context.task, self.valid.scenes, self.valid
        neighbours = {"bursts": scenes.bursts}
        # The colours of footage are those of its scenes.
        if not scenes.footage and "lookalikes" not in self.context.run.settings.without:
            neighbours["lookalikes"] = self._lookalikes()
        links = EnsembleInput(task, {}, scenes.labels, neighbours)[valid.rows]
        members = {each.name: each.out_of_fold().take(valid.ids, task.classes) for each in self.experiments}
        return EnsembleInput(task, members, links.scenes, links.neighbours).separated(valid.folds)

    @cached_property
    def ensemble(self) -> Ensemble:
        settings, valid = self.context.run.settings, self.valid
        rules, learnable = Rules(settings.clip, settings.without), self.context.data.learnable[valid.rows]
        return fit_ensemble(self.inputs, valid.y, valid.groups, self.inner, rules, learnable)

    def figures(self, finished: FinishedRun) -> dict[str, Any]:
        context, task, weights = self.context, self.context.task, model_weights(self.ensemble.steps)
        estimate, familiar = self._estimate(finished), context.comparison.familiar
        models = {
            each.name: {
                "score": score_alone(task, self.valid, self.inputs.probabilities[each.name]),
                "weight": weights.get(each.name, 0.0),
                "seconds": round(sum(record["seconds"] for record in each.records()), 1),
                "image_size": None if "columns" in each.config.params else each.config.size or None,
            }
            for each in self.experiments
        }
        detector = detector_among(self.experiments, context.data)
        return {
            "metric": task.metric.name,
            "cv_score": estimate.score,
            "cv_interval": estimate.interval,
            "out_of_fold_score": task.score(self.valid.y, self.ensemble.nested),
            "match": self._match(),
            "prior_score": self._prior_score(),
            **self._random_split(),
            "locator_recall": recall(detector.regions(self.valid), self.valid.boxes) if detector else None,
            "models": models,
            "steps": [step["step"] for step in self.ensemble.steps],
            "clip": next((step["floor"] for step in self.ensemble.steps if "floor" in step), None),
            "folds": len(self.valid.fold_numbers),
            "groups": len(context.group_names),
            "test_share_in_training_scenes": float(familiar.mean()) if len(familiar) else None,
            "synthetic": context.run.workspace.demo,
            "data_key": context.key,
        }

    def _lookalikes(self) -> np.ndarray:
        """Sought in blocks of whole groups no larger than the test set, and no more of them than the test set has."""
        valid, test, blocks = self.valid, self.context.test, np.full(len(self.context.data), -1)
        apart = subdivided(valid.folds, self.inner)
        blocks[valid.rows] = subdivided(apart, valid.groups % -(-np.bincount(apart).max() // (len(test) or len(apart))))
        links, similarity = valid.scenes.lookalikes(blocks)
        if len(test) < FEWEST_TEST_IMAGES:
            return links
        return thinned(links, similarity, len(valid), test.scenes.lookalikes()[1])

    def _estimate(self, finished: FinishedRun) -> Estimate:
        context, valid, folds = self.context, self.valid, len(self.valid.fold_numbers)
        scored = OutOfFold(context.task, valid.y, self.ensemble.nested, valid.groups, self._prior_score())
        share = 1 - (folds > 1) * len(valid) / len(context.data) / folds
        # Placeholders stand for a hidden test set of unknown size, which is taken to be as large as the validation.
        if len(context.test) < FEWEST_TEST_IMAGES:
            return scored.estimate(len(valid), None, share)
        estimate = partial(scored.estimate, len(context.test), context.test_groups, share)
        tested = finished.scores(context.test, context.test.ids, decided=False)
        alike = self.ensemble.unclipped if context.task.metric.decide else self.ensemble.nested  # clipped, undecided
        ours, theirs = map(context.task.confidence, (alike, tested))
        if context.check and not context.check.match.holds:
            sample = np.searchsorted(valid.rows, context.check.match.rows)
            return scored[sample].shifted(estimate(), context.check.match, ours[sample], theirs)
        # Copies of training images as placeholders would make the models seem sure.
        judges = context.check and context.task.kind != "number"
        return estimate(relative_doubt(ours, theirs) if judges else 1)

    def _match(self) -> dict[str, Any]:
        check = self.context.check
        medians = {name: float(np.median(values)) for name, values in check.distances().items()} if check else None
        return {"status": check.status if check else UNCHECKED, "note": match_note(self.context), "distances": medians}

    def _prior_score(self) -> float:
        """Like the models, the prior is fitted without the fold that it is scored on."""
        data, task, valid = self.context.data, self.context.task, self.valid
        if task.metric.name == "auc":
            return 0.5  # one prior ranks nothing; the folds' slightly different ones would
        priors = np.array([task.prior(data.y[data.folds != fold]) for fold in valid.fold_numbers], np.float32)
        guesses = priors[np.searchsorted(valid.fold_numbers, valid.folds)]
        return score_alone(task, valid, task.jittered(guesses) if task.metric.name in OWN_METRICS else guesses)

    def _random_split(self) -> dict[str, Any]:
        """The boldest claim among the models that were also trained under a random split."""
        data, task, claims = self.context.data, self.context.task, {}
        row_of = {name: row for row, name in enumerate(data.ids)}
        for experiment in self.experiments:
            if claimed := experiment.random_split():
                scored = data[[row_of[name] for name in claimed.ids]]
                claims[experiment.name] = score_alone(task, scored, claimed.take(claimed.ids, task.classes))
        name = min(claims, key=lambda name: task.metric.error(claims[name]), default="")
        return {"random_split_score": claims.get(name), "random_split_model": name or None}
