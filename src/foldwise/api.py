"""The commands as functions, for notebooks. Keyword `settings` are the command-line flags: `preset="quick"`."""

import html
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from foldwise.competition.spreadsheets import unescaped
from foldwise.console import Stopwatch
from foldwise.predictions import Predictions
from foldwise.stages import folds, pipeline
from foldwise.stages.explain import draw_explanation
from foldwise.stages.predict import FinishedRun
from foldwise.stages.request import Request, default_out, resolve
from foldwise.stages.solution import Solution
from foldwise.workspace import Workspace

Place = str | Path


@dataclass(frozen=True)
class Result:
    """A finished run. As the last value of a notebook cell, it shows the report."""

    workspace: Workspace
    summary: dict[str, Any]

    @property
    def models(self) -> pd.DataFrame:
        return pd.DataFrame.from_dict(self.summary["models"], orient="index")

    @property
    def submission(self) -> pd.DataFrame:
        form = Solution.load(self.workspace).form
        text = dict.fromkeys([form.id_column] if form.holds_probabilities else form.header, str)
        return pd.read_csv(self.workspace.submission, dtype=text, keep_default_na=False)

    @property
    def out_of_fold(self) -> pd.DataFrame:
        return Predictions.load(self.workspace.out_of_fold).to_frame()

    @property
    def suspects(self) -> pd.DataFrame:
        table = pd.read_csv(
            self.workspace.suspects, dtype=dict.fromkeys(("id", "label", "suggested"), str), keep_default_na=False
        )
        return table.map(lambda cell: unescaped(cell) if isinstance(cell, str) else cell)

    def _repr_html_(self) -> str:
        page = html.escape(self.workspace.report.read_text(encoding="utf-8"))
        return f'<iframe sandbox srcdoc="{page}" style="width:100%;height:800px;border:0"></iframe>'


def run(input: Place | None = None, out: Place | None = None, **settings: Any) -> Result:
    watch, request = Stopwatch(), _request(input, out, settings, afresh=True)
    return Result(request.workspace, pipeline.run_all(request, watch))


def make_folds(input: Place | None = None, out: Place | None = None, **settings: Any) -> pd.DataFrame:
    """`id`, `label`, `group` and `fold` of each usable training image."""
    return folds.make_folds(_request(input, out, settings, afresh=True)).folds_table()


def train(fold: int | None = None, input: Place | None = None, out: Place | None = None, **settings: Any) -> None:
    """One fold, or all."""
    pipeline.train_folds(_request(input, out, settings, afresh=False), fold, Stopwatch())


def make_submission(input: Place | None = None, out: Place | None = None, **settings: Any) -> Result:
    """What `ensemble.py` does."""
    watch, request = Stopwatch(), _request(input, out, settings, afresh=False)
    return Result(request.workspace, pipeline.conclude(folds.make_folds(request), watch))


def predict(images: Place | Sequence[Place], out: Place | None = None, weights: Place | None = None) -> pd.DataFrame:
    """A probability for each class, by image. `images` are files or folders."""
    given = [images] if isinstance(images, str | Path) else images
    return _finished(out, weights).probabilities([Path(place) for place in given])


def explain(
    image: Place,
    to: Place,
    class_name: str | None = None,
    model: str | None = None,
    out: Place | None = None,
    weights: Place | None = None,
) -> str:
    """Draws the activation map and the feature maps into a PNG file, and returns its caption."""
    return draw_explanation(_finished(out, weights), Path(image), class_name, model, Path(to))


def _request(input: Place | None, out: Place | None, settings: dict[str, Any], afresh: bool) -> Request:
    return resolve(Path.cwd(), Path(input) if input else None, Path(out) if out else None, settings, afresh)


def _finished(out: Place | None, weights: Place | None) -> FinishedRun:
    return FinishedRun.open(Path(out) if out else default_out(Path.cwd()), Path(weights) if weights else None)
