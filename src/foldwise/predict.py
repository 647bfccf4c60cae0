"""A finished run: all that is needed to predict new images, without the training images."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from foldwise import migration
from foldwise.competition.inventory import list_images
from foldwise.competition.model import Overrides
from foldwise.competition.reader import read_test_set
from foldwise.dataset import Dataset
from foldwise.ensemble.blend import EnsembleInput
from foldwise.ensemble.steps import FittedStep, apply_steps
from foldwise.errors import UserError
from foldwise.experiments import Experiment, ExperimentStore
from foldwise.images.cache import open_images
from foldwise.images.scale import PER_IMAGE, Scale
from foldwise.metrics import Kind, saved_metric
from foldwise.names import listing
from foldwise.progress import say
from foldwise.registry import load_code
from foldwise.submission import SubmissionForm, write_submission
from foldwise.task import Task, task_for
from foldwise.workspace import Workspace, read_record

MemberPredictions = dict[tuple[str, Dataset], np.ndarray]  # by the experiment's name and the images


@dataclass(frozen=True)
class Solution:
    """As `ensemble.json` holds it."""

    data_key: str
    folds: list[int]
    classes: list[str]
    metric: str
    prior: list[float]
    empty: int | None
    footage: bool
    form: SubmissionForm
    bare_ids: bool  # whether the submission names images without their extension
    experiments: dict[str, str]  # the folder of each by its name; the blend names those that count
    steps: list[FittedStep]
    own_steps: list[FittedStep] | None  # of the models that need only pixels, if `steps` has others
    kind: Kind = "class"
    blocks: list[int] = field(default_factory=list)
    scaling: dict[str, Any] = field(default_factory=dict)  # as `Task.scaling` gives it
    pixel_scale: Scale = PER_IMAGE

    @cached_property
    def task(self) -> Task:
        metric = saved_metric(self.metric, self.kind, self.blocks)
        task = task_for(self.kind, self.classes, metric, self.empty, self.blocks)
        return replace(task, **self.scaling)

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"form": self.form.to_json()}

    @classmethod
    def load(cls, workspace: Workspace) -> "Solution":
        record = read_record(workspace.ensemble_record)
        if not (saved := record.get("solution")):
            raise UserError(f"There is no finished run in {workspace.root}. Run one, or point --out at one.")
        saved = migration.solution_record(saved, record["figures"]["metric"]) if "specs" in saved else saved
        return cls(**saved | {"form": SubmissionForm.from_json(saved["form"])})


@dataclass(frozen=True)
class FinishedRun:
    workspace: Workspace
    solution: Solution
    weights: str | None
    predictions: MemberPredictions = field(default_factory=dict)  # the estimate and the submission need the same

    @classmethod
    def open(cls, out: Path, weights: Path | None = None, code: Sequence[Path] = ()) -> "FinishedRun":
        workspace, demo = Workspace(out.resolve()), Workspace(out.resolve(), demo=True)
        if not (workspace.run_record.exists() or workspace.ensemble_record.exists()) and demo.ensemble_record.exists():
            say("The only finished run here is the demo's, which knows nothing but synthetic fish.")
            workspace = demo
        load_code(str(file.resolve()) for file in code)
        remembered = workspace.last_run().get("settings", {}).get("weights")
        local = str(weights.resolve()) if weights else remembered if remembered and Path(remembered).is_dir() else None
        return cls(workspace, Solution.load(workspace), local)

    @property
    def task(self) -> Task:
        return self.solution.task

    @cached_property
    def experiments(self) -> dict[str, Experiment]:
        solution, folder = self.solution, self.workspace.data(self.solution.data_key)
        store = ExperimentStore(folder, self.task, solution.folds, self.workspace.cache, self.weights)
        return {name: store.open(folder / at) for name, at in solution.experiments.items() if (folder / at).exists()}

    def scores(self, data: Dataset, ids: Sequence[str], decided: bool = True) -> np.ndarray:
        """A row for each id; one that is not among the readable images gets the prior."""
        steps = [step for step in self._steps_for(data) if decided or step["step"] != "decision"]
        prior = EnsembleInput(self.task, {"prior": np.array([self.solution.prior])}, np.zeros(1, int), {})
        for_prior = ("clip", "decision") if self.task.kind == "tags" else ("clip",)  # it may have to name a tag
        rows = [apply_steps([step for step in steps if step["step"] in for_prior], prior)]
        if len(data):
            members = {name: self._predicted(name, data) for name in steps[0]["models"]}
            used = {step["step"] for step in steps}
            neighbours = {"bursts": data.scenes.bursts} if "bursts" in used else {}
            neighbours |= {"lookalikes": data.scenes.lookalikes()[0]} if "lookalikes" in used else {}
            scenes = data.scenes.labels if "scene-mix" in used else data.rows
            rows.append(apply_steps(steps, EnsembleInput(self.task, members, scenes, neighbours)))
        row_of = {name: row for row, name in enumerate(data.ids, start=1)}
        return np.vstack(rows)[[row_of.get(name, 0) for name in ids]]

    def _predicted(self, name: str, data: Dataset) -> np.ndarray:
        if (name, data) not in self.predictions:
            self.predictions[name, data] = self.experiments[name].predict(data)
        return self.predictions[name, data]

    def dataset(self, ids: Sequence[str], paths: Sequence[str]) -> Dataset:
        cache, prior = self.workspace.cache, self.task.prior_title
        data = Dataset.unlabelled(
            open_images(ids, paths, cache, self.solution.pixel_scale), cache, self.solution.footage
        )
        unreadable = sorted(set(ids) - set(data.ids))
        if not len(data):
            raise UserError(f"No image could be read: {listing(unreadable)}.")
        if unreadable:
            say(f"These cannot be read, and get the {prior}: {listing(unreadable, 10)}")
        return data

    def probabilities(self, given: Sequence[Path]) -> pd.DataFrame:
        ids, paths = self._named(given)
        scores = self.scores(self.dataset(ids, paths), ids, decided=False)
        return pd.DataFrame(scores, pd.Index(ids, name="id"), self.solution.classes)

    def write_for_images(self, given: Sequence[Path], to: Path) -> None:
        self._write(*self._named(given), self.solution.form, to)

    def write_for_competition(self, folder: Path, to: Path) -> None:
        """The test set of a competition, whatever it now holds, in the order of its sample submission."""
        overrides = Overrides.among(self.workspace.last_run().get("settings", {}))
        competition = read_test_set(folder, overrides, self.workspace.unpacked, self.solution.form)
        if not len(competition.test):
            raise UserError(f"There are no test images in {folder}.")
        test = competition.test
        self._write(test.id.tolist(), test.path.tolist(), competition.form, to, competition.test_metadata)

    def _steps_for(self, data: Dataset) -> list[FittedStep]:
        names = self.solution.steps[0]["models"]
        lacking = [
            name for name in names if name not in self.experiments or not self.experiments[name].can_predict(data)
        ]
        if not lacking:
            return self.solution.steps
        if not self.solution.own_steps or not set(self.solution.own_steps[0]["models"]) <= set(self.experiments):
            raise UserError(f"The blend needs {listing(lacking)}, which this run cannot apply to these images.")
        say(f"These images come without what {listing(lacking)} needs, so a blend of the other models is used.")
        return self.solution.own_steps

    def _write(
        self, ids: list[str], paths: list[str], form: SubmissionForm, to: Path, table: pd.DataFrame | None = None
    ) -> None:
        data = replace(self.dataset(ids, paths), table=pd.DataFrame() if table is None else table)
        write_submission(to, form, ids, self.solution.classes, self.scores(data, ids))

    def _named(self, given: Sequence[Path]) -> tuple[list[str], list[str]]:
        """Ids and paths. An id is the file's name as the submission spells it, or its path where names repeat."""
        paths = list_images(given, self.workspace.unpacked)
        names = [path.stem if self.solution.bare_ids else path.name for path in paths]
        repeats = Counter(names)
        ids = [name if repeats[name] == 1 else str(path) for name, path in zip(names, paths, strict=True)]
        return ids, [str(path.absolute()) for path in paths]
