"""The ensemble stage: from finished experiments to the submission and its summary."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from foldwise.competition.model import Competition
from foldwise.errors import UserError
from foldwise.experiments import IMPORTED, Experiment
from foldwise.images.decode import IMAGE_SUFFIXES
from foldwise.kaggle import current_kernel
from foldwise.metrics import OWN_METRICS
from foldwise.names import listing
from foldwise.predict import FinishedRun, MemberPredictions, Solution
from foldwise.predictions import Predictions
from foldwise.progress import Stopwatch, say
from foldwise.registry import code_digest
from foldwise.stages.context import Context
from foldwise.stages.folds import match_note, save_folds
from foldwise.stages.found_boxes import write_boxes
from foldwise.stages.history import keep_submission
from foldwise.stages.planning import still_to_run
from foldwise.stages.summary import Validation
from foldwise.storage import cached_arrays, exclusive, fingerprint, write_json, write_text
from foldwise.submission import write_submission
from foldwise.workspace import Workspace, read_record, write_record


def make_submission(context: Context, watch: Stopwatch, only: Sequence[str] = ()) -> dict[str, Any]:
    """Writes the submission from the experiments named in `only`, or from all, and returns the summary."""
    workspace, settings, competition = context.run.workspace, context.run.settings, context.competition
    experiments = _usable(context, only)
    save_folds(context)
    metric = competition.metric, competition.positive, code_digest(OWN_METRICS.sources(competition.metric))
    choices = metric, competition.form.to_json(), settings.clip, settings.without
    trained = [(each.name, each.config.key, each.out_of_fold().probabilities) for each in experiments]
    test = context.test.key, context.test.table.sort_index().to_csv(), context.test_groups
    key = fingerprint(context.key, test, match_note(context), trained, choices)
    with exclusive(workspace.ensemble_record):
        record, predictions = read_record(workspace.ensemble_record), MemberPredictions()
        if record.get("key") != key or not workspace.out_of_fold.exists():
            record = _fit(context, experiments, key, predictions)
        finished = FinishedRun(workspace, Solution.load(workspace), settings.weights, predictions)
        summary = record["figures"] | {"fingerprint": key}
        if len(competition.test):
            ids = competition.test.id.tolist()
            # Cached, so that a rerun need not look for the test images' neighbours.
            path = workspace.cache / f"scores-{fingerprint(key, finished.solution.steps, ids)}.npz"
            scores = cached_arrays(path, lambda: {"scores": finished.scores(context.test, ids)})["scores"]
            write_submission(workspace.submission, competition.form, ids, context.task.classes, scores)
            keep_submission(workspace, summary)
            if kernel := current_kernel():
                write_text(kernel.working / "submission.csv", workspace.submission.read_bytes().decode())
        else:
            workspace.submission.unlink(missing_ok=True)  # it answers another test set, and is kept in the history
        write_boxes(context, experiments)
        return write_summary(workspace, summary, watch)


def write_summary(workspace: Workspace, summary: dict[str, Any], watch: Stopwatch) -> dict[str, Any]:
    parts = {name: round(seconds, 1) for name, seconds in watch.parts.items()}
    summary = summary | {"seconds": round(watch.elapsed, 1), "stage_seconds": parts}
    write_json(workspace.summary, summary)
    return summary


def chosen_experiments(context: Context, only: Sequence[str]) -> list[Experiment]:
    every = context.experiments.all()
    return list({each.name: each for name in only for each in _called(name, every)}.values()) or every


def _usable(context: Context, only: Sequence[str]) -> list[Experiment]:
    chosen = chosen_experiments(context, only)
    unfinished = [each for each in chosen if each.missing_folds()]
    names, finished = listing(each.name for each in unfinished), [each for each in chosen if each not in unfinished]
    if not finished or (only and unfinished):
        save_folds(context)
        lacking = f"{names} lacks some folds" if only else "No model has all its folds yet"
        raise UserError(f"{lacking}. Still to run:\n{still_to_run(context, unfinished)}")
    if unfinished:
        say(f"Left out, with folds missing: {names}. Still to run:\n{still_to_run(context, unfinished)}")
    reasons = {
        each.name: "it has no predictions for these test images, or they lack its table"
        for each in finished
        if not each.can_predict(context.test)
    }
    if not only:
        reasons |= {
            each.name: "its code has changed since; --model can name it" for each in finished if each.code_has_changed()
        }
    notes = [f"Left out: {name}, as {reason}." for name, reason in reasons.items()]
    if len(reasons) == len(finished) or (only and reasons):
        raise UserError(" ".join(notes))
    for note in notes:
        say(note)
    usable = [each for each in finished if each.name not in reasons]
    for each in usable:
        _predict_new_test_stage(context, each)
    return usable


def _called(name: str, every: Sequence[Experiment]) -> list[Experiment]:
    found = [each for each in every if each.name.casefold() == name.casefold()]
    if found := found or [each for each in every if each.config.name == name]:
        return found
    raise UserError(
        f"There is no experiment {name} on these folds. There are: {listing((e.name for e in every), 20) or 'none'}."
    )


def _predict_new_test_stage(context: Context, experiment: Experiment) -> None:
    test = context.test
    for fold in () if experiment.config.model == IMPORTED else experiment.store.folds:
        if not experiment.is_done(fold, test):
            predictions = experiment.checked(experiment.model_of(fold).predict(test), test)
            Predictions(test.ids, context.task.classes, predictions).save(experiment.fold(fold).test(test.key))


def _fit(context: Context, experiments: list[Experiment], key: str, predictions: MemberPredictions) -> dict[str, Any]:
    data, task, workspace = context.data, context.task, context.run.workspace
    validation, own = Validation(context, experiments), [each for each in experiments if each.needs_only_pixels]
    imports = set(validation.ensemble.steps[0]["models"]) - {each.name for each in own}
    solution = Solution(
        data_key=context.key,
        folds=data.fold_numbers,
        classes=list(task.classes),
        metric=task.metric.name,
        prior=task.prior(data.y).tolist(),
        empty=task.empty,
        footage=data.scenes.footage,
        form=context.competition.form,
        bare_ids=_has_bare_ids(context.competition),
        experiments={each.name: each.folder.relative_to(each.store.folder).as_posix() for each in experiments},
        steps=validation.ensemble.steps,
        own_steps=Validation(context, own).ensemble.steps if imports and own else None,
        kind=task.kind,
        blocks=list(context.competition.blocks),
        scaling=task.scaling,
        pixel_scale=data.images.scale,
    )
    figures = validation.figures(FinishedRun(workspace, solution, context.run.settings.weights, predictions))
    # Until the new record is whole, the old one must not vouch for the new predictions.
    if old := read_record(workspace.ensemble_record):
        write_record(workspace.ensemble_record, old | {"key": None})
    Predictions(validation.valid.ids, task.classes, validation.ensemble.unclipped).save(workspace.out_of_fold)
    write_record(workspace.ensemble_record, record := {"key": key, "figures": figures, "solution": solution.to_json()})
    return record


def _has_bare_ids(competition: Competition) -> bool:
    table = competition.test if len(competition.test) else competition.train
    return not any(Path(name).suffix.lower() in IMAGE_SUFFIXES for name in table.id[:20])
