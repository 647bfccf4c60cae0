"""Applies a finished run to new images."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from foldwise.competition.inventory import list_images
from foldwise.competition.model import Overrides, SubmissionForm
from foldwise.competition.names import listing
from foldwise.competition.reader import read_competition
from foldwise.competition.submission import write_submission
from foldwise.console import say
from foldwise.dataset import ImageSet, open_images
from foldwise.errors import UserError
from foldwise.models.saved import SavedModel
from foldwise.predictions import Predictions
from foldwise.stages.solution import Solution
from foldwise.workspace import Workspace, read_record


@dataclass(frozen=True)
class FinishedRun:
    workspace: Workspace
    solution: Solution
    models: dict[str, SavedModel]

    @classmethod
    def open(cls, out: Path, weights: Path | None) -> "FinishedRun":
        workspace, demo = Workspace(out.resolve()), Workspace(out.resolve(), demo=True)
        if (
            not workspace.run_record.exists()
            and not workspace.ensemble_record.exists()
            and demo.ensemble_record.exists()
        ):
            say("The only finished run here is the demo's, which knows nothing but synthetic fish.")
            workspace = demo
        solution = Solution.load(workspace)
        remembered = read_record(workspace.run_record).get("settings", {}).get("weights")
        local = str(weights.resolve()) if weights else remembered if remembered and Path(remembered).is_dir() else None
        return cls(workspace, solution, solution.models(workspace, local))

    def images(self, ids: Sequence[str], paths: Sequence[str]) -> ImageSet:
        images = open_images(ids, paths, self.workspace.cache, self.solution.footage)
        unreadable = sorted(set(ids) - set(images.ids))
        if not len(images):
            raise UserError(f"No image could be read: {listing(unreadable)}.")
        if unreadable:
            say(f"These cannot be read, and get the class prior: {listing(unreadable, 10)}")
        return images

    def probabilities(self, given: Sequence[Path]) -> pd.DataFrame:
        ids, paths = self._named(given)
        scores = self.solution.scores(self.models, self.images(ids, paths), ids, decided=False)
        return Predictions(tuple(ids), self.solution.classes, scores).to_frame()

    def write_for_images(self, given: Sequence[Path], to: Path) -> None:
        self._write(*self._named(given), self.solution.form, to)

    def write_for_competition(self, folder: Path, to: Path) -> None:
        """The test set of a competition, whatever it now holds, in the order of its sample submission."""
        overrides = Overrides.among(read_record(self.workspace.run_record).get("settings", {}))
        competition = read_competition(folder, replace(overrides, boxes="none", groups=None), self.workspace.unpacked)
        if not len(competition.test):
            raise UserError(f"There are no test images in {folder}.")
        self._write(competition.test.id.tolist(), competition.test.path.tolist(), competition.form, to)

    def _write(self, ids: list[str], paths: list[str], form: SubmissionForm, to: Path) -> None:
        scores = self.solution.scores(self.models, self.images(ids, paths), ids)
        write_submission(to, form, ids, self.solution.classes, scores)

    def _named(self, given: Sequence[Path]) -> tuple[list[str], list[str]]:
        """Ids and paths. An id is the file's name as the submission spells it, or its path where names repeat."""
        paths = list_images(given)
        names = [path.stem if self.solution.bare_ids else path.name for path in paths]
        repeats = Counter(names)
        ids = [name if repeats[name] == 1 else str(path) for name, path in zip(names, paths, strict=True)]
        return ids, [str(path.absolute()) for path in paths]
