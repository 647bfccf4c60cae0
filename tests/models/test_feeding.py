import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from foldwise.config import ModelConfig
from foldwise.dataset import Dataset
from foldwise.images import cache as image_cache
from foldwise.metrics import METRICS
from foldwise.models import loader
from foldwise.models.base import Paths
from foldwise.models.loader import DataLoader, prefetched
from foldwise.models.neural import FineTune
from foldwise.task import Task

TASK = Task(("a", "b"), METRICS["log_loss"])


@pytest.fixture
def photos(tmp_path):
    """Larger than the thumbnails, and a model that wants them so."""
    files = [str(tmp_path / f"{at}.jpg") for at in range(3)]
    for at, file in enumerate(files):
        Image.fromarray(np.random.default_rng(at).integers(0, 255, (300, 400, 3), np.uint8)).save(file)
    data = Dataset.unlabelled(image_cache.open_images(files, files, tmp_path), tmp_path)
    return FineTune(ModelConfig("finetune", "resnet18", 256), TASK, Paths(tmp_path, None, tmp_path)), data


def test_a_large_image_is_decoded_once_for_all_epochs_and_folds(photos, monkeypatch):
    model, data = photos
    expected = data.pixels(256)
    model.loader(data[[0, 1]], ["plain"])
    monkeypatch.setattr(image_cache, "decode", lambda *_: pytest.fail("decoded again"))
    fetch = model.loader(data[[2, 1]], ["plain"]).fetch
    assert np.array_equal([fetch(0, "plain"), fetch(1, "plain")], expected[[2, 1]])


def test_no_copies_are_kept_for_predicting_or_on_a_full_disk(photos, monkeypatch, tmp_path):
    model, data = photos
    predicting = model.inputs(data)(2, "plain")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**6))
    assert np.array_equal(model.inputs(data, training=True)(2, "plain"), predicting)
    assert not list(tmp_path.glob("resized-*"))


@pytest.mark.parametrize("batches_allowed", [1, 3, 8])
def test_prefetching_is_bounded_in_bytes_however_many_cores_there_are(batches_allowed, monkeypatch):
    monkeypatch.setattr(loader, "_PREFETCHED_BYTES", batches_allowed * 1000)
    asked = []

    class Jobs(list):
        def __getitem__(self, at):
            found = super().__getitem__(at)
            return (asked.append(job) or job for job in found) if isinstance(at, slice) else found

    for at, (batch,) in enumerate(prefetched(lambda job: (np.full(1000, job, np.uint8),), Jobs(range(50)), 64)):
        assert batch[0] == at and len(asked) - at < batches_allowed
    assert at == 49


@pytest.mark.parametrize("mix", ["mixup", "cutmix"])
def test_mixing_repeats_without_seeding_tensorflow_and_labels_follow_the_pixels(mix, monkeypatch):
    import tensorflow

    monkeypatch.setattr(tensorflow.random, "set_seed", lambda _: pytest.fail("it clears the kernel cache"))
    labels = np.arange(16) % 2
    mixing = DataLoader(
        TASK, labels, lambda at, _: np.full((20, 20, 3), 255 * labels[at], np.uint8), ["plain"], mix=mix
    )
    first, again, later = (mixing.batch(np.arange(16), epoch) for epoch in (0, 0, 1))
    assert np.array_equal(first[0], again[0]) and not np.array_equal(first[0], later[0])
    tolerance = 0.51 / 255 if mix == "mixup" else 1e-4  # a blend is rounded to whole bytes
    assert np.allclose(first[0].mean(axis=(1, 2, 3)) / 255, first[1][:, 1], atol=tolerance)
    assert first[1].min(axis=1).max() > 0.05
