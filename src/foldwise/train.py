"""Load, split, fit, predict and save. Start reading here."""

import math
import time
from concurrent.futures import Executor
from dataclasses import replace

import numpy as np

from foldwise.config import ModelConfig
from foldwise.dataset import Dataset
from foldwise.errors import UserError
from foldwise.experiments import Experiment
from foldwise.models.base import Monitor
from foldwise.predictions import Predictions
from foldwise.progress import say
from foldwise.stages.context import Context
from foldwise.stages.folds import save_folds
from foldwise.stages.jobs import run_jobs
from foldwise.stages.naming import code_version
from foldwise.stages.planning import started
from foldwise.stages.scoring import score_alone
from foldwise.storage import exclusive, remove
from foldwise.validation.folds import random_folds
from foldwise.workspace import read_record, write_record


def train(
    pool: Executor | None, context: Context, configs: list[ModelConfig], folds: list[int], until: float = math.inf
) -> None:
    """`context` is the competition, loaded and split. `configs` are named by the user or found by the search."""
    experiments = [started(context, config, configs, folds) for config in configs]
    save_folds(context)
    for experiment in experiments:
        train_experiment(pool, context, experiment, folds, until)


def cross_validate(experiment: Experiment, data: Dataset, test: Dataset, folds: list[int]) -> None:
    """Fits each fold and predicts its validation images and the test images, doing only what is not done yet."""
    model, classes = experiment.model, experiment.store.task.classes

    def predicted(images: Dataset) -> Predictions:
        return Predictions(images.ids, classes, experiment.checked(model.predict(images), images))

    for fold in folds:
        files = experiment.fold(fold)
        with exclusive(files.record):
            began, record = time.time(), read_record(files.record)
            if not files.trained:
                files.forget()
                if fold == experiment.store.folds[0]:
                    remove(experiment.refit.folder)
                train, valid = data[data.folds != fold], data[data.folds == fold]
                model.prepare(data)
                model.monitor = Monitor(files.checkpoint, valid)
                model.fit(train)
                model.save(files.folder)
                predicted(valid.without_labels()).save(files.out_of_fold)
                record = model.notes | {
                    "training_images": len(train),
                    "version": code_version(),
                    "files": files.model_files(),
                }
                if model.cheap_to_refit and data.grouped and not experiment.config.extra:
                    # The same model under a split that ignores the groups, to show what that would have claimed.
                    blind, at = _split_at_random(data, experiment), data.fold_numbers.index(fold)
                    model.prepare(blind)
                    model.fit(blind[blind.folds != at])
                    predicted(blind[blind.folds == at]).save(files.random_split)
                write_record(files.record, record | {"seconds": time.time() - began})
                files.checkpoint.unlink(missing_ok=True)
            began, record = time.time(), read_record(files.record)
            if experiment.refits and fold == experiment.store.folds[0] and not experiment.refit.trained:
                model.prepare(data)
                model.monitor = Monitor()
                model.fit(data)
                model.save(experiment.refit.folder)
                write_record(experiment.refit.record, {"files": experiment.refit.model_files()})
                write_record(files.record, record | {"seconds": record.get("seconds", 0) + time.time() - began})
            if not experiment.is_done(fold, test):
                model.load(files.folder)
                predicted(test).save(files.test(test.key))
                write_record(files.record, record | {"seconds": record.get("seconds", 0) + time.time() - began})


def train_experiment(
    pool: Executor | None, context: Context, experiment: Experiment, folds: list[int], until: float
) -> None:
    waiting = [fold for fold in folds if not experiment.is_done(fold, context.test)]
    versions = {record.get("version", experiment.version) for record in experiment.records() if record}
    if others := versions - {code_version()}:
        say(f"{experiment.name}: has folds from other code ({', '.join(sorted(others))}); --force trains them again")
    elif folds and not waiting:
        say(f"{experiment.name}: already trained")
    if waiting:
        began = time.time()
        run_jobs(pool, cross_validate, context, experiment, waiting, until)
        numbers = ", ".join(map(str, waiting))
        size = f" at {experiment.config.size} px" * ("columns" not in experiment.config.params)
        score = _score_of(experiment, context, waiting)
        say(f"{experiment.name}{size}: fold {numbers} in {time.time() - began:.0f} s, {score}")


def chosen_folds(context: Context, fold: int | None) -> list[int]:
    numbers, settings = context.data.fold_numbers, context.run.settings
    if fold is None or fold in numbers:
        return numbers if fold is None else [fold]
    if 0 <= fold < settings.folds and not (settings.holdout or settings.folds_from):
        say(f"The groups make only {len(numbers)} folds, so there is nothing to train for fold {fold}.")
        return []
    raise UserError(f"There is no fold {fold}. This split has {', '.join(map(str, numbers))}.")


def _score_of(experiment: Experiment, context: Context, folds: list[int]) -> str:
    task, valid = context.task, context.data[np.isin(context.data.folds, folds)]
    found = Predictions.load(*(experiment.fold(fold).out_of_fold for fold in folds))
    return f"{task.metric.title} {task.metric.shown(score_alone(task, valid, found.take(valid.ids, task.classes)))}"


def _split_at_random(data: Dataset, experiment: Experiment) -> Dataset:
    count = min(max(len(data.fold_numbers), 3), len(data))
    folds = random_folds(experiment.store.task.strata(data.y), count, experiment.config.seed)
    return replace(data, groups=np.arange(len(data)), folds=folds)
