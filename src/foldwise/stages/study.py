"""The folds stage: read the competition, look at its images, and deal the folds. Every later stage starts here."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from foldwise.competition.empty_class import empty_class
from foldwise.competition.limits import too_many
from foldwise.competition.model import Competition, Overrides
from foldwise.competition.names import listing
from foldwise.competition.reader import read_competition
from foldwise.competition.tables import write_spreadsheet
from foldwise.console import say
from foldwise.dataset import ImageSet, TrainingSet, album_signatures, open_images
from foldwise.errors import UserError
from foldwise.images.geometry import within
from foldwise.images.regions import Regions
from foldwise.models.features import Resources
from foldwise.stages.dealing import with_folds
from foldwise.stages.request import Request
from foldwise.storage import cached_arrays, fingerprint
from foldwise.validation.grouping import choose_groups
from foldwise.validation.scenes import find_scenes
from foldwise.workspace import read_record, write_record


@dataclass(frozen=True)
class Study:
    request: Request
    competition: Competition
    data: TrainingSet
    test: ImageSet
    group_names: list[str]
    group_source: str

    @property
    def resources(self) -> Resources:
        workspace = self.request.workspace
        return Resources(workspace.data(self.data.key), workspace.cache, self.request.settings.weights)

    @cached_property
    def skipped(self) -> list[str]:
        return sorted(set(self.competition.train.id) - set(self.data.images.ids))

    @cached_property
    def unreadable_test(self) -> list[str]:
        return sorted(set(self.competition.test.id) - set(self.test.ids))

    @cached_property
    def test_groups(self) -> np.ndarray:
        given = _given_groups(self.competition.test, self.test)
        return np.unique(given, return_inverse=True)[1] if all(given) and given else self.test.scenes

    @cached_property
    def familiar(self) -> np.ndarray:
        """Which test images come from a group or scene that training has seen."""
        training, given = self.data.images, _given_groups(self.competition.test, self.test)
        if not len(self.test) or all(given):
            return np.isin(given, self.group_names)
        cache = self.request.workspace.cache

        def match() -> dict[str, np.ndarray]:
            signatures = album_signatures(training.album, cache).joined(album_signatures(self.test.album, cache))
            scenes = find_scenes(signatures, known=training.scenes, footage=training.footage).scenes
            return {"familiar": np.isin(scenes[len(training) :], scenes[: len(training)])}

        return cached_arrays(cache / f"familiar-{fingerprint(training.key, self.test.key)}.npz", match)["familiar"]

    def folds_table(self) -> pd.DataFrame:
        data = self.data
        columns = {
            "id": data.images.ids,
            "label": np.array(data.classes)[data.labels],
            "group": np.array(self.group_names)[data.groups],
            "fold": data.folds,
        }
        return pd.DataFrame(columns).sort_values("id", ignore_index=True)


def make_folds(request: Request) -> Study:
    """Load the study, say what was understood, and record it for the later stages."""
    workspace = request.workspace
    if workspace.demo:
        say("There is no data in the input folder, so this is the demo: a generated, synthetic fishing fleet.")
    before = read_record(workspace.run_record)
    competition = _read(request)
    if request.afresh or not before:
        say("\n".join(competition.notes))
    study = _studied(request, competition)
    changed = before.get("data") != study.data.key
    if before and changed:
        say("The input or the split changed, so the folds are made anew. Earlier training is kept, not mixed in.")
    if request.afresh or changed:
        say("\n".join(describe(study)))
    for path in (study.resources.files.folds_table, workspace.folds_table):
        if request.afresh or changed or not path.exists():
            write_spreadsheet(path, study.folds_table())
    if request.afresh or changed:
        write_record(workspace.run_record, request.to_remember() | {"data": study.data.key})
    return study


def load_study(request: Request) -> Study:
    return _studied(request, _read(request))


def describe(study: Study) -> list[str]:
    data = study.data
    sizes, per_fold = np.bincount(data.groups), np.bincount(data.folds[data.folds >= 0])
    lines = [f"Groups: {len(sizes):,}, {study.group_source}; the largest has {sizes.max():,} images"]
    if study.request.settings.holdout:
        lines.append(f"Holdout: {per_fold[0]:,} of {len(data.labels):,} images, as fold 0")
    else:
        fewer = ", one for each group" if len(per_fold) < study.request.settings.folds else ""
        lines.append(f"Folds: {len(per_fold)}{fewer}, of {listing(per_fold, 10)} images")
    spread = pd.Series(data.groups).groupby(data.labels).nunique()
    if lonely := [data.classes[label] for label in spread.index[spread == 1]]:
        lines.append(f"Seen in one group only, so that validation can only count them wrong: {listing(lonely)}")
    if data.empty is not None:
        lines.append(
            f"'{data.classes[data.empty]}' is taken to mean that nothing is there (--empty-class sets another)"
        )
    if study.skipped:
        lines.append(f"Skipped, as empty or damaged: {listing(study.skipped, 10)}")
    if study.unreadable_test:
        lines.append(f"Test images that cannot be read, and get the class prior: {listing(study.unreadable_test, 10)}")
    return [*lines, familiarity(study)] if len(study.test) else lines


def familiarity(study: Study) -> str:
    share = study.familiar.mean()
    if share > 0.1:
        return (
            f"{share:.0%} of the test images share a scene with the training images. "
            "Validation keeps scenes apart, so the test score will probably be better than it says."
        )
    if not study.data.grouped:
        return "The images are separate photos, so validation and test should score alike."
    return f"{1 - share:.0%} of the test images are from new scenes, which is what validation measures."


def _read(request: Request) -> Competition:
    if request.workspace.demo:
        from foldwise.demo import ensure_demo

        ensure_demo(request.input)
    competition = read_competition(request.input, Overrides.among(vars(request.settings)), request.workspace.unpacked)
    clip, classes = request.settings.clip, len(competition.classes)
    if clip is not None and clip * classes >= 1:
        raise UserError(
            f"--clip {clip:g} leaves nothing to predict with {classes} classes. Keep it below {1 / classes:.3g}."
        )
    return competition


def _studied(request: Request, competition: Competition) -> Study:
    empty = empty_class(competition, request.settings.empty_class)
    images = _opened(competition.train, request, "training", None)
    test = _opened(competition.test, request, "test", images.footage)
    labels = pd.Index(competition.classes).get_indexer(competition.train.set_index("id").label[list(images.ids)])
    given = _given_groups(competition.train, images)
    groups, names, source = choose_groups(given, images.duplicates, images.scenes, images.bursts)
    undealt = TrainingSet(images, competition.classes, labels, groups, groups, _boxes(competition, images), empty)
    return Study(request, competition, with_folds(undealt, request), test, names, source)


def _opened(table: pd.DataFrame, request: Request, kind: str, footage: bool | None) -> ImageSet:
    images = open_images(table.id.tolist(), table.path.tolist(), request.workspace.cache, footage)
    lost = sorted(set(table.id[table.path != ""]) - set(images.ids))
    if too_many(len(lost), len(table)) or (kind == "training" and len(images) < 2):
        raise UserError(
            f"{len(lost):,} of {len(table):,} {kind} images are empty or damaged: {listing(lost)}. "
            "The download or the unpacking was probably cut short."
        )
    return images


def _given_groups(table: pd.DataFrame, images: ImageSet) -> list[str]:
    by_id = dict(zip(table.id, table.group, strict=True))
    return [by_id[name] for name in images.ids]


def _boxes(competition: Competition, images: ImageSet) -> Regions:
    rows = pd.Index(images.ids).get_indexer(competition.boxes.id)
    corners = competition.boxes[["x0", "y0", "x1", "y1"]].to_numpy(float)[rows >= 0]
    boxes = Regions.certain(rows[rows >= 0], within(corners, images.album.contents[rows[rows >= 0]]).clip(0, 1))
    boxes = boxes[(boxes.boxes[:, 2:] - boxes.boxes[:, :2]).min(axis=1) > 0]
    return boxes[np.lexsort((*boxes.boxes.T, boxes.rows))]
