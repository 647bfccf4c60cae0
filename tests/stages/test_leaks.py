import shutil
from dataclasses import replace

import numpy as np
import pytest

from foldwise.images.regions import Regions
from foldwise.models.extractor import Extractor
from foldwise.models.plan import Planner
from foldwise.models.presets import Entry
from foldwise.models.saved import SavedModel
from foldwise.predictions import Predictions
from foldwise.stages.request import resolve
from foldwise.stages.study import load_study
from foldwise.stages.validation import Validation
from foldwise.storage import read_arrays
from runs import add_test_stage


def out_of_fold(study, data, spec, fold):
    resources = replace(study, data=data).resources
    model = SavedModel(spec, resources, data.fold_count)
    model.finish_fold(fold, data, study.test)
    return Predictions.load(model.files.fold(fold).out_of_fold).probabilities


def with_fold_changed(data, fold):
    """Other labels and other boxes."""
    labels = np.where(data.folds == fold, (data.labels + 1) % len(data.classes), data.labels)
    moved = np.where((data.folds[data.boxes.rows] == fold)[:, None], data.boxes.boxes / 2, data.boxes.boxes)
    return replace(data, labels=labels, boxes=Regions.certain(data.boxes.rows, moved))


@pytest.mark.parametrize(
    "settings",
    [
        {"model": "resnet18-frozen"},
        {"model": "resnet18-kernel"},
        {"model": "resnet18-dense", "patience": 1, "epochs": 3},
    ],
    ids=lambda settings: settings["model"],
)
def test_a_folds_labels_do_not_reach_its_predictions(settings, competition, out):
    study = load_study(resolve(out, competition, out, settings | {"image_size": 48, "folds": 4}, afresh=True))
    spec, changed = Planner(study.data, study.request.settings, gpu=False).specs()[-1], with_fold_changed(study.data, 0)
    assert np.array_equal(out_of_fold(study, study.data, spec, 0), out_of_fold(study, changed, spec, 0))
    assert not np.array_equal(out_of_fold(study, study.data, spec, 1), out_of_fold(study, changed, spec, 1))


def test_a_second_look_is_taken_at_the_doubtful_few_and_does_not_leak(competition, out, cache):
    study = load_study(resolve(out, competition, out, {"folds": 4}, afresh=True))
    spec = Planner(study.data, study.request.settings, gpu=False).spec(Entry("resnet18-frozen", 48, second_look=96))
    first = out_of_fold(study, study.data, spec, 0)
    seen_again = sum(len(read_arrays(path)["rows"]) for path in cache.glob("some-features-*"))
    assert 0 < seen_again < len(study.data.labels)
    assert {0 < read_arrays(path)["doubted"].mean() <= 0.25 for path in cache.glob("gate-*")} == {True}
    assert np.array_equal(first, out_of_fold(study, with_fold_changed(study.data, 0), spec, 0))


def test_after_one_fold_the_others_take_no_second_look_at_training_images(competition, out, monkeypatch):
    study = load_study(resolve(out, competition, out, {"folds": 4, "seed": 1}, afresh=True))
    spec = Planner(study.data, study.request.settings, gpu=False).spec(Entry("resnet18-kernel", 48, second_look=64))
    model = SavedModel(spec, study.resources, 4).model
    model.fit(study.data, 2, out / "checkpoint.npz")
    monkeypatch.setattr(Extractor, "run", lambda *_: pytest.fail("a further pass of the backbone"))
    for fold in (0, 1, 3):
        assert len(model.fit(study.data, fold, out / "checkpoint.npz")[1]) == (study.data.folds == fold).sum()


def test_a_folds_labels_and_boxes_do_not_reach_its_crops(fleet, fleet_run):
    out = fleet_run.workspace.root
    study = load_study(resolve(out, fleet[0], out, {}, afresh=False))
    spec, changed = Planner(study.data, study.request.settings, gpu=False).specs()[-1], with_fold_changed(study.data, 0)
    assert spec.locator
    assert np.array_equal(out_of_fold(study, study.data, spec, 0), out_of_fold(study, changed, spec, 0))
    assert not np.array_equal(out_of_fold(study, study.data, spec, 1), out_of_fold(study, changed, spec, 1))


def test_validation_finds_no_more_lookalikes_than_a_small_test_set_would(competition, out):
    def links():
        study = load_study(resolve(out, competition, out, {"folds": 3}, afresh=True))
        return (Validation(study, []).evidence.neighbours["lookalikes"] >= 0).sum()

    add_test_stage(competition, 15)
    with_a_large_one = links()
    shutil.rmtree(competition / "test")
    add_test_stage(competition, 3)
    assert links() < with_a_large_one
