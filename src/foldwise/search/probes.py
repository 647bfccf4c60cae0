"""Probes: a head's held-out predictions from one solve, without training an experiment."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property

import numpy as np

from foldwise.config import ModelConfig
from foldwise.images.transforms import PLAIN, transformed
from foldwise.models.base import Model, Paths
from foldwise.models.centring import in_large_scenes
from foldwise.models.plan import Planner
from foldwise.models.pooling import POOLINGS
from foldwise.models.ridge import Ridge
from foldwise.models.ridge_solver import LEAST_STRENGTH
from foldwise.models.self_training import FEWEST_IMAGES
from foldwise.progress import check_deadline
from foldwise.registry import MODELS
from foldwise.search.trials import Trial, trial_of
from foldwise.stages.context import Context
from foldwise.stages.naming import code_version
from foldwise.storage import cached_arrays, fingerprint

_POSITIONAL = ("rows", "peaks", "grid")
_MOST_IMAGES = 3000
_STRENGTHS = (LEAST_STRENGTH, 0.03, 0.2, 1.0, 4.0)
_MOST_TO_TURN = 240
_HARM = 0.06  # of the class prior's loss
_WORTH_A_CHANGE = 0.99  # of the loss
_CLEARLY = 0.95  # of the loss, for the risk of leaning on the test images
_CENTRAL = 0.95  # of the whole image's loss
_BY_POSITION = 0.7  # of the loss without positions
_MOST_FRAMES = 0.8
_CLOSE = 1.2  # times the best loss; a pooling by position that is further off once is not tried again
_MOST_CLASSES_FOR_TREES = 30  # each class has trees of its own


class Prober:
    def __init__(self, context: Context, planner: Planner) -> None:
        self.context, self.planner, data = context, planner, context.data
        self.rows = np.sort(np.random.default_rng(0).permutation(len(data))[:_MOST_IMAGES])
        self._poolings, self._strength = list(POOLINGS), _STRENGTHS[1]
        self._adaptations: list[Callable[[ModelConfig], ModelConfig]] = []
        # Images from the training set's own sources teach next to nothing new.
        if data.grouped and len(context.test) >= FEWEST_IMAGES and "self-training" not in planner.settings.without:
            if all(in_large_scenes(images).mean() > _MOST_FRAMES for images in (data, context.test)):
                self._adaptations.append(lambda config: replace(config, model="centred"))
            if context.task.kind == "class":
                self._adaptations.append(lambda config: config.with_params(self_training=True))

    def of_pass(self, config: ModelConfig) -> list[Trial]:
        """The heads on one pass of a backbone."""
        model = self.model(config)
        assert isinstance(model, Ridge)
        for images in (self.context.data, self.context.test):
            model.vectors(images[np.arange(min(len(images), 1))])
        given = [config.params["pooling"]] if "pooling" in config.params else self._poolings
        found: dict[str, Trial] = {}
        for name in given:
            if name != "peaks" or "rows" not in found or _is_close(found["rows"], found.values()):
                found[name] = self._probe(config.with_params(pooling=name, strength=self._strength))
        best, *others = sorted(found.values(), key=lambda trial: trial.loss)
        lost = [name for name in _POSITIONAL if name not in found or not _is_close(found[name], [best])]
        self._poolings = [name for name in self._poolings if name not in lost]
        rivals = [trial for trial in others[:1] if _is_close(trial, [best])]
        best = self._tuned(best)
        self._strength = best.config.params.get("strength", _STRENGTHS[1])
        if (wide := self._probe(best.config.with_params(wide=True))).loss < _WORTH_A_CHANGE * best.loss:
            best = wide
        if adapted := self._with_unlabelled(best):
            # Poolings that are level before it can differ severalfold after it.
            won = adapted[-1].config
            adapted += [self._probe(won.with_params(pooling=_pooling(each.config))) for each in rivals]
        return [best, *others, *adapted]

    def _with_unlabelled(self, best: Trial) -> list[Trial]:
        """Each way to learn from the images that are being predicted, on top of those that have won."""
        found = [best]
        for change in self._adaptations:
            if (trial := self._probe(change(found[-1].config))).loss < _CLEARLY * found[-1].loss:
                found.append(trial)
        return found[1:]

    def of_table(self) -> list[Trial]:
        trees = len(self.context.task.classes) <= _MOST_CLASSES_FOR_TREES
        return [self._tuned(self._probe(ModelConfig("table"))), *([self._probe(ModelConfig("trees"))] if trees else [])]

    def use(self, config: ModelConfig) -> None:
        """Names the cheap head by which the kind of data is judged."""
        self._judge = config

    @property
    def prefers_centre(self) -> bool:
        return _pooling(self._judge) == "centre"

    @cached_property
    def is_central(self) -> bool:
        """Whether the middle of the image says clearly more than the whole of it."""
        return self._loss_of("centre") < _CENTRAL * self._loss_of("depths")

    @cached_property
    def is_positional(self) -> bool:
        """Whether where things lie says clearly more than what they are, which is all that larger backbones add."""
        pooling = _pooling(self._judge)
        return pooling in _POSITIONAL and self._loss_of(pooling) < _BY_POSITION * self._loss_of("depths")

    @property
    def is_upright(self) -> bool:
        """Whether these are photos of things that have a top and a bottom."""
        return self.symmetry != "dihedral" and _pooling(self._judge) not in ("rows", "peaks")

    @cached_property
    def prior_loss(self) -> float:
        task, y = self.context.task, self.context.data.y[self.rows]
        return float(task.losses(y, np.tile(task.prior(y), (len(y), 1))).mean())

    @cached_property
    def symmetry(self) -> str:
        """The flips and turns under which a head that learnt from plain images still knows them."""
        model, sample = self.model(self._judge), self.context.data[self.rows]
        held = np.random.default_rng(0).permutation(len(sample)) < min(_MOST_TO_TURN, len(sample) / 3)
        assert isinstance(model, Ridge)
        model.fit(sample[~held])
        pixels, y = sample[held].pixels(model.config.size), sample.y[held]

        def losses(transform: str) -> np.ndarray:
            images = np.stack([transformed(image, transform) for image in pixels])
            return self.context.task.losses(y, model.predict_pixels(images), 1e-3)

        plain = losses(PLAIN)

        def harmless(transform: str) -> bool:
            return bool((losses(transform) - plain).mean() < _HARM * self.prior_loss)

        return "none" if not harmless("flip") else "dihedral" if harmless("turn") else "flip"

    def model(self, config: ModelConfig) -> Model:
        store = self.context.experiments
        return MODELS[config.model](config, store.task, Paths(store.cache, store.weights, store.folder))

    def _loss_of(self, pooling: str) -> float:
        return self._probe(replace(self._judge, model="ridge", params={"pooling": pooling})).loss

    def _tuned(self, best: Trial) -> Trial:
        """Steps through the strengths for as long as that helps."""
        start = best.config.params.get("strength", _STRENGTHS[1])
        for further in ([s for s in _STRENGTHS if s > start], [s for s in _STRENGTHS[::-1] if s < start]):
            before = best
            for strength in further:
                trial = self._probe(best.config.with_params(strength=strength))
                if trial.loss > _WORTH_A_CHANGE * best.loss:
                    break
                best = trial
            if best is not before:
                break
        return best

    def _probe(self, config: ModelConfig) -> Trial:
        check_deadline()
        context, config = self.context, self.planner.completed(config.with_params(refit=True))
        path = context.experiments.cache / f"probe-{fingerprint(context.key, config.key, code_version())}.npz"
        found = cached_arrays(path, lambda: self._held_out(config))
        return trial_of(context.task, context.data.y, config, **found)

    def _held_out(self, config: ModelConfig) -> dict[str, np.ndarray]:
        model, sample = self.model(config), self.context.data[self.rows]
        if isinstance(model, Ridge):
            model.fit(sample)
            return {"rows": self.rows[model.held_out[0]], "predictions": model.held_out[1]}
        parts = []
        for fold in sample.fold_numbers:
            model.fit(sample[sample.folds != fold])
            parts.append((self.rows[sample.folds == fold], model.predict(sample[sample.folds == fold])))
        return dict(zip(("rows", "predictions"), map(np.concatenate, zip(*parts, strict=True)), strict=True))


def _pooling(config: ModelConfig) -> str:
    return str(config.params.get("pooling", Ridge.defaults["pooling"]))


def _is_close(trial: Trial, others: Iterable[Trial]) -> bool:
    return all(trial.loss <= _CLOSE * other.loss for other in others)
