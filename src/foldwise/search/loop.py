"""The search: probe, choose the most promising candidate that the budget allows, and again."""

import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Executor

import numpy as np
import pandas as pd

from foldwise.config import ModelConfig
from foldwise.models.plan import Planner
from foldwise.models.presets import PRESETS
from foldwise.names import listing
from foldwise.predictions import Predictions
from foldwise.progress import OutOfTime, say, working_until
from foldwise.search.budget import USUAL_IMAGES, Budget
from foldwise.search.candidates import Candidate, Candidates, described
from foldwise.search.probes import Prober
from foldwise.search.trials import Blend, Trial, blend_of, trial_of
from foldwise.stages.context import Context
from foldwise.stages.naming import experiment_for
from foldwise.stages.plans import Plan
from foldwise.storage import remove
from foldwise.train import train_experiment

_FIXED_GFLOP = 1500  # of any step, or a small set would try every small thing
# In the loss, for each GFLOP. With a large budget, smaller gains are worth having.
_LEAST_GAIN, _LEAST_WITH_TIME, _LEAST_ON_A_GPU = 1.5e-7, 1.5e-9, 1.5e-11
# Below this share of the class prior's loss, a usual budget goes only to steps that promise this much.
_NEARLY_SOLVED, _LARGE_PROMISE = 0.02, 0.3
_TO_KEEP_TRAINING = 0.015  # of the loss, which a network must remove on its first fold


class Search:
    """`submit` trains some models and writes a submission from them. Without it, only what decides is trained."""

    def __init__(
        self,
        context: Context,
        planner: Planner,
        budget: Budget,
        pool: Executor | None,
        submit: Callable[[list[ModelConfig]], None] | None,
    ) -> None:
        self.context, self.planner, self.budget, self.pool, self.submit = context, planner, budget, pool, submit
        self.prober = Prober(context, planner)
        self.candidates = Candidates(planner, self.prober, budget)
        self.blend = Blend(math.inf, {})
        self.kept: list[ModelConfig] = []  # trained in part or whole, and so in the plan whatever follows
        self.steps: list[dict[str, object]] = []
        self._usual = budget.gflop <= PRESETS["standard"].gflop
        self._least_gain = _LEAST_GAIN if self._usual else _LEAST_ON_A_GPU if budget.gpu else _LEAST_WITH_TIME
        self._owed: dict[str, float] = {}  # the seconds that a network's other folds will take

    def run(self) -> Plan:
        self._start()
        try:
            if self.planner.columns:
                began = time.time()
                self._record("the table's columns", self._joined(self.prober.of_table()), began)
            while candidate := self._next():
                if self.submit and self.budget.until < math.inf and self.budget.is_long(candidate.config):
                    self._submit()
                if self._affords(candidate):
                    with working_until(self.budget.until - self.budget.reserved):
                        self._try(candidate)
        except OutOfTime:
            say("Search: out of time for what it was trying.")
        notes = self._notes()
        say("\n".join(notes))
        return Plan(self._configs(), self.steps, notes)

    def _start(self) -> None:
        config = self.candidates.first()
        with working_until(self.budget.until):
            first = self._try(Candidate(config, "first", 1))[0]
        self.prober.use(first.config)
        self.kept.append(first.config)
        if self.submit:
            self.submit([first.config])

    def _worthwhile(self) -> list[Candidate]:
        """The best for its cost first."""

        def gain(candidate: Candidate) -> float:
            gflop = self.budget.cost(candidate.config) * min(len(self.context.data), USUAL_IMAGES) + _FIXED_GFLOP
            return candidate.promise * min(self.blend.loss, self.prober.prior_loss) / gflop

        found = self.candidates.all(self.blend)
        worthwhile = (each for each in found if gain(each) > self._least_gain)
        return sorted(worthwhile, key=lambda each: (each.urgent, gain(each)), reverse=True)

    def _next(self) -> Candidate | None:
        least = self.planner.preset.least_promise if self.budget.gflop < math.inf else 0
        if self._usual and self.blend.loss < _NEARLY_SOLVED * self.prober.prior_loss:
            least = _LARGE_PROMISE
        promising = (each for each in self._worthwhile() if each.promise >= least)
        return next(filter(self._affords, promising), None)

    def _affords(self, candidate: Candidate) -> bool:
        return (self.budget.share_of_time if candidate.urgent else self.budget.share)(candidate.config) <= 1

    def _try(self, candidate: Candidate) -> list[Trial]:
        config, before, began = self.planner.with_weights(candidate.config), self.blend.loss, time.time()
        if config.detector and config.detector not in self.kept:
            with self.budget.spending(config.detector):
                self._trained(config.detector, self.context.experiments.folds)
            self.kept.append(config.detector)
        if config.model == "finetune":
            trials, gain = self._try_network(config)
        else:
            with self.budget.spending(config):
                if config.detector:
                    trials = [self._trained(config, self.context.experiments.folds)]
                    self.kept.append(config)
                else:
                    trials = self.prober.of_pass(config)
            gain = 1 - self._loss_with(trials) / self._loss_with([], trials[0].rows) if before < math.inf else 1
            self._joined(trials)
        self.candidates.note(candidate, gain)
        self._record(described(min(trials, key=lambda trial: trial.loss).config), trials, began)
        return trials

    def _try_network(self, config: ModelConfig) -> tuple[list[Trial], float]:
        """Only its first fold is trained, unless that fold's blend is clearly better with it."""
        folds, began = self.context.experiments.folds, time.time()
        with self.budget.spending(config, 1 / len(folds)):
            trial = self._trained(config, folds[:1])
        gain = 1 - self._loss_with([trial]) / self._loss_with([], trial.rows)
        if gain > _TO_KEEP_TRAINING * (config.seed == self.planner.settings.seed):
            self.budget.gflop -= (1 - 1 / len(folds)) * self.budget.cost(config)
            self._owed[config.key] = 1.05 * (len(folds) - 1) * (time.time() - began)
            self.kept.append(config)
            self._joined([trial])
        elif (experiment := self.context.experiments.with_config(config)) and experiment.missing_folds() == folds[1:]:
            remove(experiment.folder)
        return [trial], gain

    def _trained(self, config: ModelConfig, folds: Sequence[int]) -> Trial:
        context = self.context
        experiment = experiment_for(context.experiments, config, extra=self.planner.settings.extra)
        train_experiment(self.pool, context, experiment, list(folds), self.budget.until - self.budget.reserved)
        found = Predictions.load(*(experiment.fold(fold).out_of_fold for fold in folds))
        rows = pd.Index(context.data.ids).get_indexer(list(found.ids))
        known = context.data.learnable[rows] | (not context.data.learnable[rows].any())
        return trial_of(context.task, context.data.y, config, rows[known], found.probabilities[known])

    def _loss_with(self, trials: Sequence[Trial], rows: np.ndarray | None = None) -> float:
        return max(blend_of(self.context.task, self.context.data.y, [*self.blend.shares, *trials], rows).loss, 1e-9)

    def _joined(self, trials: list[Trial]) -> list[Trial]:
        self.blend = blend_of(self.context.task, self.context.data.y, [*self.blend.shares, *trials])
        self._reserve()
        return trials

    def _reserve(self) -> None:
        heads = sum(self.budget.head_seconds(each) for each in self._configs() if each not in self.kept)
        self.budget.reserved = heads + sum(self._owed.values())

    def _configs(self) -> list[ModelConfig]:
        """Networks last, since a time limit that runs out should cost only them."""
        every = {config.key: config for config in [*self.kept, *(trial.config for trial in self.blend.shares)]}
        return sorted(every.values(), key=lambda config: config.model == "finetune")

    def _submit(self) -> None:
        """What is chosen is put to use before a long step, in case the machine is taken away."""
        assert self.submit
        if self.budget.reserved:
            self.submit(configs := self._configs())
            self.kept, self._owed = configs, {}
            self._reserve()

    def _record(self, tried: str, trials: Sequence[Trial], began: float) -> None:
        loss, seconds = min(trial.loss for trial in trials), time.time() - began
        figures = {"loss": loss, "blend_loss": self.blend.loss}
        finite = {name: value if math.isfinite(value) else None for name, value in figures.items()}
        self.steps.append({"tried": tried, **finite, "seconds": round(seconds, 1)})
        say(f"Search: {tried}: loss {loss:.3f}, in the blend {self.blend.loss:.3f} ({seconds:.0f} s)")

    def _notes(self) -> list[str]:
        winners = sorted(self.blend.shares, key=lambda trial: -self.blend.shares[trial])
        notes = [f"The search chose: {'; '.join(described(trial.config) for trial in winners)}."]
        if any("columns" in trial.config.params for trial in winners):
            notes.append(f"Columns used: {listing(self.planner.columns, 12)}.")
        elif self.planner.columns:
            notes.append(f"These columns added nothing to the images: {listing(self.planner.columns, 12)}.")
        if left_out := self.planner.columns_left_out:
            notes.append(f"Columns left out: {listing((f'{name} ({why})' for name, why in left_out.items()), 8)}.")
        if lacking := [name for name in self.planner.preset.backbones if name not in self.planner.backbones]:
            notes.append(f"Not considered, since the folder of weights lacks them: {listing(lacking)}.")
        self._least_gain = min(self._least_gain, _LEAST_WITH_TIME)
        if not (further := self._worthwhile()):
            return [*notes, "Nothing else that it knows promises a gain."]
        config, promise = further[0].config, min(further[0].promise, 0.5)
        return [
            *notes,
            f"More time would buy {described(config)}: roughly {self.budget.seconds(config):,.0f} s more, for perhaps "
            f"{max(promise, 0.01):.0%} less loss. --time-limit or a larger --preset allows it.",
        ]
