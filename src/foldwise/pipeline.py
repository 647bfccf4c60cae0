"""The commands that need the training images, as stages in their order."""

import math
from pathlib import Path
from typing import Any

from foldwise.errors import UserError
from foldwise.predict import FinishedRun, Solution
from foldwise.progress import OutOfTime, Stopwatch, say, working_until
from foldwise.run_config import RunConfig
from foldwise.search.budget import least_seconds, too_short
from foldwise.search.planned import plan
from foldwise.search.run import train_all
from foldwise.stages.closing import closing_lines
from foldwise.stages.context import Context, load_context
from foldwise.stages.destinations import check_destination
from foldwise.stages.ensemble import chosen_experiments, make_submission, write_summary
from foldwise.stages.exchange import add_predictions, export_predictions
from foldwise.stages.folds import save_folds
from foldwise.stages.history import note_public_score
from foldwise.stages.jobs import workers
from foldwise.stages.planning import check_flags
from foldwise.stages.report import make_report
from foldwise.storage import read_json
from foldwise.train import chosen_folds, train


def run_all(run: RunConfig, watch: Stopwatch) -> dict[str, Any]:
    limit = run.settings.time_limit
    if limit and limit < least_seconds():
        raise too_short(limit, 2 * least_seconds())
    try:
        with watch.part("folds"), working_until(watch.started + (0.6 * limit if limit else math.inf)):
            context = load_context(run)
    except OutOfTime:
        raise UserError(f"--time-limit {limit:g} is too short: reading the images alone takes most of it.") from None
    with watch.part("train"):
        train_all(context, watch)
    return conclude(context, watch)


def make_folds(run: RunConfig) -> Context:
    save_folds(context := load_context(run))
    return context


def train_folds(run: RunConfig, fold: int | None, watch: Stopwatch) -> None:
    limit = run.settings.time_limit
    context, until = load_context(run), watch.started + (0.95 * limit if limit else math.inf)
    folds = chosen_folds(context, fold)
    try:
        with workers(run.settings.scheduler) as pool:
            train(pool, context, plan(context, pool, until), folds, until)
    except OutOfTime:
        raise UserError(f"--time-limit {limit:g} is used up. The same command goes on from here.") from None


def ensemble(run: RunConfig, watch: Stopwatch) -> dict[str, Any]:
    return _conclude_as_trained(load_context(run), watch, only=run.settings.model)


def add(run: RunConfig, name: str, oof: Path, test: Path | None, watch: Stopwatch) -> dict[str, Any]:
    add_predictions(context := load_context(run), name, oof, test)
    return _conclude_as_trained(context, watch)


def export(run: RunConfig, name: str | None, oof: Path, test: Path | None) -> None:
    for flag, path, other in ("--oof", oof, test), ("--test", test, None):
        if path:
            check_destination(flag, path, ".csv", run.workspace, [run.input, other])
    context = load_context(run)
    export_predictions(context, None if name else _finished(context), name, oof, test)


def report(run: RunConfig) -> dict[str, Any]:
    context = load_context(run)
    finished = _finished(context)
    make_report(context, finished, summary := read_json(run.workspace.summary), force=True)
    return summary


def note(run: RunConfig, score: float, submission: str | None) -> None:
    say(f"Noted {score:g} for {note_public_score(run.workspace, score, submission).stem}")
    report(run)


def conclude(context: Context, watch: Stopwatch, only: tuple[str, ...] = ()) -> dict[str, Any]:
    """The ensemble, the report and the closing table."""
    with watch.part("ensemble"):
        summary = make_submission(context, watch, only)
    with watch.part("report"):
        make_report(context, _finished(context), summary)
    summary = write_summary(context.run.workspace, summary, watch)
    say("\n".join(closing_lines(context, summary)))
    return summary


def _conclude_as_trained(context: Context, watch: Stopwatch, only: tuple[str, ...] = ()) -> dict[str, Any]:
    """A command that trains checks its flags against its plan instead, of which a time limit may leave some out."""
    if chosen := chosen_experiments(context, only):
        check_flags(context.run, [each.config for each in chosen])
    return conclude(context, watch, only)


def _finished(context: Context) -> FinishedRun:
    run = context.run
    solution = Solution.load(run.workspace)
    current = solution.data_key == context.key and run.workspace.summary.exists() and run.workspace.out_of_fold.exists()
    if not current or "match" not in read_json(run.workspace.summary):
        raise UserError(f"There is no submission for this input yet. Run: {run.command('ensemble')}")
    return FinishedRun(run.workspace, solution, run.settings.weights)
