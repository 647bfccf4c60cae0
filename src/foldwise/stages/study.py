"""A competition with its images surveyed and dealt into folds. Every stage starts from one."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from foldwise.competition.empty_class import empty_class
from foldwise.competition.limits import too_many
from foldwise.competition.model import Competition, Overrides
from foldwise.competition.names import listing
from foldwise.competition.reader import read_competition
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


def load_study(request: Request) -> Study:
    return studied(request, competition_of(request))


def competition_of(request: Request) -> Competition:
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


def studied(request: Request, competition: Competition) -> Study:
    empty = empty_class(competition, request.settings.empty_class)
    images = _opened(competition.train, request, "training", None)
    test = _opened(competition.test, request, "test", images.footage)
    labels = pd.Index(competition.classes).get_indexer(competition.train.set_index("id").label[list(images.ids)])
    given = _given_groups(competition.train, images)
    groups, names, source = choose_groups(given, images.duplicates, images.scenes, images.bursts)
    in_no_fold = np.full(len(labels), -1)
    undealt = TrainingSet(images, competition.classes, labels, groups, in_no_fold, _boxes(competition, images), empty)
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
