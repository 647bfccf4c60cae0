"""Training under `--time-limit`: a valid submission early, then the best models that still fit."""

import time
from concurrent.futures import Executor
from dataclasses import replace

from foldwise.console import Stopwatch, say
from foldwise.deadline import OutOfTime
from foldwise.errors import UserError
from foldwise.hardware import cpu_gflops
from foldwise.models.costs import seconds_for
from foldwise.models.plan import Planner
from foldwise.models.presets import FIRST_AID
from foldwise.models.saved import SavedModel
from foldwise.models.spec import ModelSpec
from foldwise.stages.ensemble import make_submission
from foldwise.stages.jobs import workers
from foldwise.stages.study import Study
from foldwise.stages.train import planner_for, train_model

_PRESETS = ("quick", "standard", "best")
_FRAMEWORK_GFLOP = 1500  # importing it, as work so that it scales with the machine
_CLOSING_GFLOP = 1800  # the last ensemble and the report


def least_seconds() -> float:
    """What any run needs, whatever the data."""
    return (_FRAMEWORK_GFLOP + _CLOSING_GFLOP) / cpu_gflops()


def too_short(limit: float, needed: float) -> UserError:
    return UserError(f"--time-limit {limit:g} is too short for any model here. Allow at least {needed:.0f} seconds.")


class Race:
    def __init__(self, study: Study, limit: float, watch: Stopwatch) -> None:
        self.study, self.limit, self.watch = study, limit, watch
        self.planner = planner_for(study)
        data = study.data
        self.closing = (_CLOSING_GFLOP + len(data.labels) * (0.1 + len(data.classes) / 250)) / cpu_gflops()
        self.until = watch.started + 0.98 * limit - self.closing
        self.done: list[ModelSpec] = []

    def run(self) -> None:
        first = self.planner.specs()[0] if self.study.request.settings.model else self.planner.spec(FIRST_AID)
        needed = self._cost([first]) + _FRAMEWORK_GFLOP / cpu_gflops()
        if self._cost([first]) and needed > self._left():
            raise too_short(self.limit, 1.1 * (self.watch.elapsed + needed + self.closing))
        with workers(self.study.request.settings.scheduler) as pool:
            try:
                self._train(pool, first)
                submitted = 0
                for spec in self._wanted():
                    # What is finished is put to use before each long model, in case the machine is taken away.
                    long = not submitted or self._cost([spec]) > 5 * self.closing
                    if self._fits(spec) and long and submitted < len(self.done):
                        with self.watch.part("ensemble"):
                            make_submission(self.study, self.watch)
                        submitted = len(self.done)
                    if self._fits(spec):
                        self._train(pool, spec)
            except OutOfTime:
                say("Out of time. The unfinished model's folds are kept for a later run, and not used.")
        if not self.done:
            raise too_short(self.limit, 1.5 * self.limit)

    def _train(self, pool: Executor | None, spec: ModelSpec) -> None:
        with self.watch.part("train"):
            train_model(pool, self.study, spec, list(range(self.study.data.fold_count)), self.until).put_in_use()
        self.done.append(spec)

    def _wanted(self) -> list[ModelSpec]:
        """The richest preset whose leading model fits, and then what the richer ones would add to it."""
        settings = self.study.request.settings
        presets = [settings.preset] if settings.model else _PRESETS[: _PRESETS.index(settings.preset) + 1]
        plans = [Planner(self.study.data, replace(settings, preset=name), self.planner.gpu).specs() for name in presets]
        base = max(at for at, plan in enumerate(plans) if at == 0 or 1.1 * self._cost(_leading(plan)) < self._left())
        wanted = {spec.name: spec for spec in plans[base]}
        locator = next((spec for spec in plans[base] if spec.recipe == "locator"), None)
        for spec in (spec for plan in plans[base + 1 :] for spec in plan):
            wanted.setdefault(spec.name, replace(spec, locator=locator) if spec.locator else spec)
        return [spec for spec in wanted.values() if spec not in self.done]

    def _fits(self, spec: ModelSpec) -> bool:
        return spec.locator in (None, *self.done) and self._cost([spec]) <= self._left()

    def _cost(self, specs: list[ModelSpec]) -> float:
        study, total = self.study, 0.0
        for spec in specs:
            model = SavedModel(spec, study.resources, study.data.fold_count)
            if not all(model.is_done(fold, study.test) for fold in range(model.folds)):
                total += seconds_for(spec, self.done, study.data, len(study.test), self.planner.gpu)
        return total

    def _left(self) -> float:
        return self.until - time.time()


def _leading(plan: list[ModelSpec]) -> list[ModelSpec]:
    """The model that a plan stands or falls with, and its locator."""
    return next(([spec.locator, spec] for spec in plan if spec.locator), plan[:1])
