"""A few steps of real training on generated photos, through the same loader and trainer as a run."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image

from foldwise.config import ModelConfig
from foldwise.dataset import Dataset
from foldwise.doctor.finding import Finding
from foldwise.errors import UserError
from foldwise.hardware import cores
from foldwise.images.cache import open_images
from foldwise.images.transforms import PLAIN
from foldwise.metrics import METRICS
from foldwise.models.backbones import backbone_named
from foldwise.models.base import Paths
from foldwise.models.fitting import FitArguments, is_out_of_memory
from foldwise.models.loader import Batch, DataLoader, prefetched
from foldwise.models.neural.base import NetworkModel
from foldwise.registry import LOSSES, MODELS, load_code
from foldwise.settings import Settings
from foldwise.task import Task

_TASK = Task(("red", "blue"), METRICS["log_loss"], None)
_PHOTOS, _PHOTO_SIZE, _LOADED = 32, (640, 480), 256
_GPU_STEPS, _CPU_STEPS = 20, 6
_MOST_ERROR = 0.05  # of the 16-bit features, relative to the 32-bit ones
_LEAST_GAIN = 0.5  # of the fall in the loss that 32 bits reach


@dataclass(frozen=True)
class Steps:
    features: np.ndarray  # before any training
    losses: list[float]
    images_per_second: float

    @property
    def gain(self) -> float:
        """NaN if any loss is."""
        return self.losses[0] - float(np.min(self.losses[1:]))


@dataclass(frozen=True)
class Trial:
    config: ModelConfig
    settings: Settings
    folder: Path  # for the photos and their cache

    def write_photos(self) -> None:
        random = np.random.default_rng(0)
        for at, path in enumerate(self._photos):
            pixels = random.integers(0, 160, (30, 40, 3), np.uint8)
            pixels[..., 2 * (at % 2)] += 90
            Image.fromarray(pixels).resize(_PHOTO_SIZE, Image.Resampling.BICUBIC).save(path)

    def loading(self) -> list[Finding]:
        return self._explained("Loader", self._loading())

    def training(self, device: str) -> list[Finding]:
        """On whatever device this process sees."""
        return self._explained(device, self._training(device))

    def _explained(self, check: str, checks: Iterator[Finding]) -> list[Finding]:
        """The findings, with any error as the last of them."""
        findings: list[Finding] = []
        try:
            load_code(self.settings.code)
            findings.extend(checks)
        except UserError as error:
            findings.append(Finding(check, f"{self.config.name} cannot be trained.", str(error)))
        except Exception as error:  # a broken install fails in any way at all
            cure = "Install into a new environment, with the versions in requirements.txt."
            if is_out_of_memory(error):
                cure = "Lower --batch-size or --image-size, or end the other programs that use the card."
            findings.append(Finding(check, f"{type(error).__name__}: {str(error).strip()[-600:]}", cure))
        return findings

    def _loading(self) -> Iterator[Finding]:
        loader, size = self._loader(self._model()), self.config.params["batch_size"]
        loader.batch(np.arange(1), 0)  # the first fills caches and imports
        batches = np.resize(loader.order(0), (-(-_LOADED // size), size))
        rate = loading_rate(loader, [(examples, 0) for examples in batches])
        yield Finding("Loader", f"{rate:.0f} augmented images a second at {self.config.size} px, on {cores()} cores")

    def _training(self, device: str) -> Iterator[Finding]:
        from foldwise.models.networks.framework import checked_gpu, keras

        gpu, config = checked_gpu(), self.config
        half, steps = gpu and backbone_named(config.backbone).half, _GPU_STEPS if gpu else _CPU_STEPS
        yield Finding(
            device, f"Keras {keras.__version__} on {keras.backend.backend()}, {16 if half else 32}-bit floats"
        )
        trained = self._steps(half, steps)
        yield Finding(
            device,
            f"{config.name} at {config.size} px trains {trained.images_per_second:.0f} images a second; "
            f"in {steps} steps its loss goes from {trained.losses[0]:.3f} to {trained.losses[-1]:.3f}",
            "" if trained.gain > 0 else "It does not learn. Update the driver, or try another backend or device.",
        )
        if half:
            yield compared(device, trained, self._steps(False, steps))

    def _steps(self, half: bool, count: int) -> Steps:
        """One batch again and again, so that the loss must fall and the loader costs nothing."""
        model = self._model()
        model.backbone = replace(model.backbone, backbone=replace(model.backbone.backbone, half=half))
        batch: Batch = self._loader(model).batch(np.arange(self.config.params["batch_size"]) % _PHOTOS, 0)
        rate = backbone_named(self.config.backbone).rate
        trainer = model.network.trainer(LOSSES[_TASK.loss], FitArguments(1, rate, len(batch[0])))
        features = model.network.maps(batch[0][:4]).mean(axis=(1, 2), dtype=np.float32)
        losses, moments = [], []
        for _ in range(count):
            losses.append(trainer.step(batch, rate))
            moments.append(time.perf_counter())
        return Steps(features, losses, len(batch[0]) / float(np.median(np.diff(moments))))

    def _model(self) -> NetworkModel:
        paths = Paths(self.folder / "cache", self.settings.weights, self.folder)
        return MODELS[self.config.model](self.config, _TASK, paths)

    def _loader(self, model: NetworkModel) -> DataLoader:
        paths = list(map(str, self._photos))
        data = Dataset.unlabelled(open_images(paths, paths, model.paths.cache), model.paths.cache)
        return model.loader(replace(data, y=np.arange(_PHOTOS) % 2), [PLAIN])

    @property
    def _photos(self) -> list[Path]:
        return [self.folder / f"{at:02}.jpg" for at in range(_PHOTOS)]


def compared(device: str, half: Steps, full: Steps) -> Finding:
    error = float(np.linalg.norm(half.features - full.features) / np.linalg.norm(full.features))
    agree = error < _MOST_ERROR and half.gain > _LEAST_GAIN * full.gain
    return Finding(
        device,
        f"16 bits against 32: the features differ by {error:.2%}, the loss falls by {half.gain:.3f} against "
        f"{full.gain:.3f}, and the speed is {half.images_per_second / full.images_per_second:.1f} times",
        ""
        if agree
        else "16 bits are not safe here. Update the driver and the CUDA libraries, or choose another --model.",
    )


def loading_rate(loader: DataLoader, jobs: list[tuple[np.ndarray, int]]) -> float:
    """Images a second on all cores. A job is a batch's examples and its epoch."""
    began = time.perf_counter()
    count = sum(len(batch[0]) for batch in prefetched(lambda job: loader.batch(*job), jobs, cores()))
    return count / (time.perf_counter() - began)
