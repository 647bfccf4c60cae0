"""What a classifier learns from and is judged on: whole images, or the regions that the locator proposes."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from foldwise.dataset import ImageSet, TrainingSet
from foldwise.images.pictures import Pictures, crop_pictures, whole_pictures
from foldwise.images.regions import Regions
from foldwise.models.features import Resources
from foldwise.models.learner import Lesson
from foldwise.models.locator.boxes import snapped
from foldwise.models.locator.locator import Locator
from foldwise.models.spec import ModelSpec
from foldwise.sampling import places_in_groups

_BOXES_PER_IMAGE = 2


@dataclass(frozen=True)
class Shown:
    """Pictures, each with the image that it comes from and its share in that image's probabilities."""

    pictures: Pictures
    rows: np.ndarray
    images: np.ndarray
    shares: np.ndarray

    def combined(self, probabilities: np.ndarray) -> np.ndarray:
        """A row for each image, in the order of the images."""
        images, owner = np.unique(self.images, return_inverse=True)
        total = np.zeros((len(images), probabilities.shape[1]), np.float32)
        np.add.at(total, owner, self.shares[:, None] * probabilities)
        return total

    def as_lesson(self, data: TrainingSet) -> Lesson:
        marks = data.labels[self.images], data.groups[self.images], data.folds[self.images]
        return Lesson(self.pictures, self.rows, *marks, len(data.classes))


class Subjects(Protocol):
    def split(self, data: TrainingSet, fold: int) -> tuple[Shown, Shown]:
        """What the fold trains on, and what it is validated on."""

    def new(self, images: ImageSet) -> Shown: ...


class WholeImages:
    def __init__(self, side: int) -> None:
        self.side = side

    def split(self, data: TrainingSet, fold: int) -> tuple[Shown, Shown]:
        return self._shown(data.images, data.folds != fold), self._shown(data.images, data.folds == fold)

    def new(self, images: ImageSet) -> Shown:
        return self._shown(images, np.ones(len(images), bool))

    def _shown(self, images: ImageSet, chosen: np.ndarray) -> Shown:
        rows = np.flatnonzero(chosen)
        return Shown(whole_pictures(images.album, self.side), rows, rows, np.ones(len(rows)))


class Crops:
    """A validation image is cropped by the head of its own fold, which never saw its group, and never by its true box.

    A training image is cropped by its true boxes, or else by the head of the fold being trained.
    """

    def __init__(self, side: int, locator: ModelSpec, resources: Resources) -> None:
        self.side, self.cache = side, resources.cache
        self.locator = Locator(locator, resources)

    def split(self, data: TrainingSet, fold: int) -> tuple[Shown, Shown]:
        sightings, sizes = self.locator.in_training(data), data.images.album.content_sizes
        given = _largest(data.boxes, sizes)
        found = [snapped(seen.best(), sizes) for seen in sightings.by_fold]
        found = [seen[~np.isin(seen.rows, given.rows)] for seen in found]
        lessons = [Regions.joined([given, seen]) for seen in found]
        lessons = [lesson[data.folds[lesson.rows] != other] for other, lesson in enumerate(lessons)]
        exams = sightings.out_of_fold(data.folds)
        # The crops of all folds make one set of pictures, so that each passes through the backbone once.
        shown = self._shown(data.images, [lessons[fold], exams[data.folds[exams.rows] == fold], *lessons, exams])
        return shown[0], shown[1]

    def new(self, images: ImageSet) -> Shown:
        return self._shown(images, [self.locator.in_new(images).agreed])[0]

    def _shown(self, images: ImageSet, sets: list[Regions]) -> list[Shown]:
        every = Regions.joined(sets)
        distinct, rows = np.unique(np.column_stack([every.rows, every.boxes]), axis=0, return_inverse=True)
        pictures = crop_pictures(images.album, Regions.certain(distinct[:, 0], distinct[:, 1:]), self.side, self.cache)
        parts = np.split(rows.ravel(), np.cumsum([len(regions) for regions in sets])[:-1])
        return [
            Shown(pictures, part, regions.rows, regions.shares()) for part, regions in zip(parts, sets, strict=True)
        ]


def _largest(boxes: Regions, sizes: np.ndarray) -> Regions:
    """A few boxes of each image: a shoal would otherwise outweigh many images, and cost as much."""
    order = np.lexsort((-boxes.sizes(sizes).prod(axis=1), boxes.rows))
    return boxes[order[places_in_groups(boxes.rows[order]) < _BOXES_PER_IMAGE]]
