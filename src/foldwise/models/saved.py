"""Models on disk: training a fold into its folder, and reading back what is there."""

import time
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from foldwise.dataset import ImageSet, TrainingSet
from foldwise.models.classifier import Model, build_model
from foldwise.models.features import Resources
from foldwise.models.spec import ModelSpec
from foldwise.predictions import Predictions
from foldwise.storage import exclusive, read_arrays, write_arrays
from foldwise.validation.folds import random_folds
from foldwise.workspace import FoldFiles, ModelFiles, read_record, write_record


@dataclass(frozen=True)
class SavedModel:
    spec: ModelSpec
    resources: Resources
    folds: int

    @cached_property
    def files(self) -> ModelFiles:
        return self.resources.files.model(self.spec.name, self.spec.key)

    @cached_property
    def model(self) -> Model:
        return build_model(self.spec, self.resources)

    @classmethod
    def in_use(cls, resources: Resources, folds: int) -> list["SavedModel"]:
        specs = [ModelSpec.from_json(read_record(path)["spec"]) for path in resources.files.choices()]
        return [cls(spec, resources, folds) for spec in specs]

    def put_in_use(self) -> None:
        """Under its name the ensemble now takes these settings. What was trained under others stays on disk."""
        for path in (self.files.record, self.resources.files.choice(self.spec.name)):
            write_record(path, {"spec": asdict(self.spec)})

    def missing_folds(self) -> list[int]:
        return [fold for fold in range(self.folds) if not self.files.fold(fold).trained]

    def is_done(self, fold: int, test: ImageSet) -> bool:
        files = self.files.fold(fold)
        return files.trained and (not len(test) or files.test(test.key).exists())

    def finish_fold(self, fold: int, data: TrainingSet, test: ImageSet) -> None:
        """Train the fold and predict the test images, doing only what is not done yet."""
        files = self.files.fold(fold)
        with exclusive(files.record):
            started, record = time.time(), read_record(files.record)
            if not files.trained:
                record = self._train(files, fold, data)
                write_record(files.record, record | {"seconds": time.time() - started})
                files.checkpoint.unlink(missing_ok=True)
            if not self.is_done(fold, test):
                probabilities = self.model.predict(read_arrays(files.weights), test)
                Predictions(test.ids, data.classes, probabilities).save(files.test(test.key))
                write_record(files.record, record | {"seconds": record.get("seconds", 0) + time.time() - started})

    def records(self) -> list[dict[str, Any]]:
        return [read_record(self.files.fold(fold).record) for fold in range(self.folds)]

    def out_of_fold(self) -> Predictions:
        return Predictions.load(*(self.files.fold(fold).out_of_fold for fold in range(self.folds)))

    def random_split(self) -> Predictions | None:
        paths = [self.files.fold(fold).random_split for fold in range(self.folds)]
        return Predictions.load(*paths) if all(path.exists() for path in paths) else None

    def predict(self, images: ImageSet, classes: tuple[str, ...]) -> np.ndarray:
        """The mean over the folds, by how much each trained on. Saved predictions for these images are reused."""
        total = np.zeros((len(images), len(classes)), np.float32)
        sizes = [record["training_images"] for record in self.records()]
        for fold, size in enumerate(sizes):
            files = self.files.fold(fold)
            if files.test(images.key).exists():
                total += size * Predictions.load(files.test(images.key)).take(images.ids, classes)
            else:
                total += size * self.model.predict(read_arrays(files.weights), images).astype(np.float32)
        return total / sum(sizes)

    def _train(self, files: FoldFiles, fold: int, data: TrainingSet) -> dict[str, Any]:
        fitted, probabilities = self.model.fit(data, fold, files.checkpoint)
        write_arrays(files.weights, fitted.weights)
        Predictions(data.ids_at(np.flatnonzero(data.folds == fold)), data.classes, probabilities).save(
            files.out_of_fold
        )
        if data.grouped and self.spec.recipe == "frozen" and not self.spec.locator:
            # The same cheap head under a split that ignores the groups, to show what that would have claimed.
            folds = random_folds(data.labels, min(max(data.fold_count, 3), len(data.labels)), self.spec.seed)
            careless = replace(data, groups=np.arange(len(folds)), folds=folds)
            probabilities = self.model.fit(careless, fold, files.checkpoint)[1]
            Predictions(data.ids_at(np.flatnonzero(folds == fold)), data.classes, probabilities).save(
                files.random_split
            )
        return fitted.notes | {"training_images": int((data.folds != fold).sum())}
