"""How many augmented images a second each core gives the network, from camera-sized JPEG files.

python benchmarks/loader.py [--size 384]
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from measuring import show

from foldwise.config import ModelConfig
from foldwise.dataset import Dataset
from foldwise.doctor.trial import loading_rate
from foldwise.hardware import cores
from foldwise.images.cache import open_images
from foldwise.images.transforms import PLAIN, resize
from foldwise.metrics import METRICS
from foldwise.models.base import Paths
from foldwise.models.loader import DataLoader
from foldwise.models.neural import FineTune
from foldwise.task import Task

COUNT, BATCH, EPOCHS = 64, 32, 16
RECIPES = [{"augment": name, "mix": "none"} for name in ("none", "jitter", "light", "medium", "strong")]
RECIPES += [{"augment": "medium", "mix": mix} for mix in ("mixup", "cutmix")]


def photos(folder: Path) -> Dataset:
    random, files = np.random.default_rng(0), [str(folder / f"{at}.jpg") for at in range(COUNT)]
    for file in files:
        cv2.imwrite(file, resize(random.integers(0, 255, (150, 200, 3), np.uint8), 1600, 1200))
    return replace(Dataset.unlabelled(open_images(files, files, folder), folder), y=np.arange(COUNT) % 2)


def images_per_second(loader: DataLoader) -> float:
    """For each core, with the threads that feed a training."""
    jobs = [(examples, epoch) for epoch in range(EPOCHS) for examples in loader.order(epoch).reshape(-1, BATCH)]
    loader.batch(*jobs[0])
    return loading_rate(loader, jobs) / cores()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=384)
    size, task = parser.parse_args().size, Task(("a", "b"), METRICS["log_loss"])
    with tempfile.TemporaryDirectory() as name:
        data, paths, rows = photos(Path(name)), Paths(Path(name), None, Path(name)), []
        for recipe in RECIPES:
            model = FineTune(ModelConfig("finetune", "resnet18", size, params=recipe), task, paths)
            rate = images_per_second(model.loader(data, [PLAIN, "flip"]))
            rows.append({**recipe, "images_per_second": round(rate)})
    show(rows)
