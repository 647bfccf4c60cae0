"""What each command does with its flags."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from foldwise.competition.spreadsheets import write_spreadsheet
from foldwise.console import Stopwatch, say
from foldwise.errors import UserError
from foldwise.kaggle import current_kernel
from foldwise.kernel.bundle import Order, write_kernel
from foldwise.settings import RULES, checked, read_settings_file
from foldwise.stages import pipeline
from foldwise.stages.explain import draw_explanation
from foldwise.stages.folds import make_folds
from foldwise.stages.predict import FinishedRun
from foldwise.stages.report import make_report
from foldwise.stages.request import Request, default_out, resolve


def run(options: Namespace, home: Path) -> None:
    pipeline.run_all(_request(options, home, afresh=True), Stopwatch(options.started))


def folds(options: Namespace, home: Path) -> None:
    say(f"Folds: {make_folds(_request(options, home, afresh=True)).request.workspace.folds_table}")


def train(options: Namespace, home: Path) -> None:
    pipeline.train_folds(_request(options, home), options.fold, Stopwatch(options.started))


def ensemble(options: Namespace, home: Path) -> None:
    pipeline.conclude(make_folds(_request(options, home)), Stopwatch(options.started))


def report(options: Namespace, home: Path) -> None:
    study = make_folds(_request(options, home))
    make_report(study, pipeline.latest_summary(study), force=True)
    say(f"Report: {study.request.workspace.report}")


def predict(options: Namespace, home: Path) -> None:
    if options.to.is_dir():
        raise UserError(f"--to {options.to} is a folder. Name the file to write.")
    finished, kernel = _finished(options, home), current_kernel()
    if options.probabilities and not options.images:
        raise UserError("--probabilities needs the images named: files or folders.")
    if options.probabilities:
        write_spreadsheet(options.to, finished.probabilities(options.images).reset_index(allow_duplicates=True))
    elif options.images:
        finished.write_for_images(options.images, options.to)
    else:
        finished.write_for_competition(
            options.input or (kernel.competition() if kernel else home / "input"), options.to
        )
    say(f"Predictions: {options.to}")


def explain(options: Namespace, home: Path) -> None:
    finished = _finished(options, home)
    to = options.to or finished.workspace.explanation(options.image.stem)
    say(f"{draw_explanation(finished, options.image, options.class_name, options.model, to)}\nPicture: {to}")


def kernel(options: Namespace, home: Path) -> None:
    finished = _finished(options, home) if options.predict_only else None
    order = Order(options.competition, options.user, options.continue_from, _given(options), finished)
    say(write_kernel(order, options.to or Path(f"kernel-{options.competition}")))


def _given(options: Namespace) -> dict[str, Any]:
    from_file = read_settings_file(options.settings) if options.settings else {}
    return from_file | checked({key: getattr(options, key) for key in RULES})


def _request(options: Namespace, home: Path, afresh: bool = False) -> Request:
    return resolve(home, options.input, options.out, _given(options), afresh)


def _finished(options: Namespace, home: Path) -> FinishedRun:
    return FinishedRun.open(options.out or default_out(home), options.weights)
