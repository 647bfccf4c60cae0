"""The search, on ResNet-18 alone so that it is quick."""

import math
import shutil
import time
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from foldwise import api
from foldwise.config import ModelConfig
from foldwise.metrics import METRICS
from foldwise.models import backbones
from foldwise.models.backbones import backbone_named, local_name, weights_folder
from foldwise.models.presets import PRESETS
from foldwise.progress import OutOfTime
from foldwise.search import candidates
from foldwise.search.budget import Budget
from foldwise.search.loop import Search
from foldwise.search.probes import Prober
from foldwise.search.trials import Blend, blend_of, trial_of
from foldwise.stages.planning import planner_for, saved_plan
from foldwise.task import Task
from runs import command, context_for, shapes, with_columns

SMALL = {"image_size": 48, "folds": 3}


@pytest.fixture(autouse=True)
def one_backbone(monkeypatch):
    for name, preset in PRESETS.items():
        monkeypatch.setitem(PRESETS, name, replace(preset, backbones=("resnet18",)))


def bars(root, per_class=30):
    """The class is how high a bar lies, on noise. Mirroring keeps that, and a quarter turn does not."""
    random = np.random.default_rng(0)
    for folder, count in ("train", 3 * per_class), ("test", 9):
        for at in range(count):
            pixels = random.integers(0, 120, (96, 96, 3), dtype=np.uint8)
            pixels[30 + 14 * (at % 3) : 38 + 14 * (at % 3), (left := random.integers(8, 50)) : left + 36] += 100
            (path := root / folder / (f"c{at % 3}" if folder == "train" else "") / f"{at}.png").parent.mkdir(
                parents=True, exist_ok=True
            )
            Image.fromarray(pixels).save(path)
    return root


def test_position_is_kept_where_it_is_the_label(tmp_path, out):
    context = context_for(bars(tmp_path / "input"), out, **SMALL)
    prober = Prober(context, planner_for(context))
    trials = {each.config.params.get("pooling"): each for each in prober.of_pass(ModelConfig("ridge", "resnet18"))}
    assert trials["rows"].loss < trials["top"].loss / 2
    prober.use(trials["rows"].config)
    assert prober.symmetry == "flip" and prober.is_positional


def test_a_subject_that_only_the_centre_shows_puts_the_small_network_first(tmp_path, out, monkeypatch):
    monkeypatch.setattr(candidates, "_FEWEST_TO_TRAIN", 0)
    random = np.random.default_rng(0)
    for at in range(240):
        cells = random.integers(0, 255, (8, 8, 1), dtype=np.uint8).repeat(3, axis=2)
        cells[3:5, 3:5] = np.clip(random.normal(90 + 70 * (at % 2), 35), 0, 255)
        (path := tmp_path / f"input/train/c{at % 2}/{at}.png").parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(cells).resize((96, 96), Image.Resampling.NEAREST).save(path)
    context = context_for(tmp_path / "input", out, folds=3, image_size=96)
    search = Search(context, planner_for(context), Budget(context, 2, math.inf, gpu=False), None, None)
    search._start()
    chosen = search._next()
    assert chosen.urgent and chosen.config.model == "finetune" and chosen.config.params["centre"] < 1
    assert chosen.config.params["epochs"] == PRESETS["standard"].least_epochs and not search.prober.is_positional
    search.budget.until = time.time()
    assert search._next() is None, "it may overrun a budget of work, but not the clock"


def test_the_last_of_the_loss_is_left_to_a_larger_budget(competition, out, monkeypatch):
    monkeypatch.setattr(Prober, "symmetry", "flip")
    context = context_for(competition, out, **SMALL)

    def goes_on(preset, share_of_prior):
        budget = Budget(context, PRESETS[preset].gflop, math.inf, gpu=False)
        search = Search(context, planner_for(context), budget, None, None)
        search._start()
        search.blend = Blend(share_of_prior * search.prober.prior_loss, search.blend.shares)
        return search._next() is not None

    assert goes_on("standard", 0.05) and not goes_on("standard", 0.01) and goes_on("best", 0.01)


def test_a_killed_search_has_a_submission_and_resumes_to_the_same_one(competition, out, tmp_path, monkeypatch):
    whole = api.run(competition, tmp_path / "whole", **SMALL).workspace.submission.read_bytes()
    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(Search, "_next", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        api.run(competition, out, **SMALL)
    assert (out / "submissions/submission.csv").exists()
    assert api.run(competition, out, **SMALL).workspace.submission.read_bytes() == whole


def test_each_fold_follows_the_first_ones_plan(competition, out, tmp_path, capsys):
    whole = api.run(competition, tmp_path / "whole", **SMALL).workspace.submission.read_bytes()
    capsys.readouterr()
    for fold in (2, 0, 1):
        flags = "--input", competition, "--out", out, "--folds", 3, "--image-size", 48
        assert command("train", "--fold", fold, *flags) == 0
    assert capsys.readouterr().out.count("Searching") == 1
    assert command("ensemble", "--out", out) == 0
    assert (out / "submissions/submission.csv").read_bytes() == whole


def test_the_table_is_used_and_named_unless_forbidden(competition, out, tmp_path):
    with_columns(shapes(competition, per_class=30))
    for path in competition.rglob("*.png"):
        noise = np.random.default_rng(int(path.stem.strip("t"))).integers(0, 255, (48, 48, 3), dtype=np.uint8)
        Image.fromarray(noise).save(path)
    result = api.run(competition, out, **SMALL)
    assert result.summary["cv_score"] < 0.2
    assert "Columns used: length, site." in saved_plan(context_for(competition, out, **SMALL)).notes
    assert api.run(competition, tmp_path / "without", **SMALL, without="table").summary["cv_score"] > 0.8


def test_many_probes_find_nothing_in_shuffled_labels(competition, out):
    shapes(competition, per_class=60)
    table = pd.read_csv(competition / "train.csv", dtype=str)
    table.assign(label=np.random.default_rng(0).permutation(table.label)).to_csv(competition / "train.csv", index=False)
    summary = api.run(competition, out, **SMALL).summary
    assert summary["cv_score"] > 0.99 * summary["prior_score"]


def test_a_search_that_runs_out_of_time_keeps_what_it_has(competition, out, monkeypatch):
    first_pass = Prober.of_pass

    def of_pass(self, config):
        if config.params.get("tta"):
            raise OutOfTime
        return first_pass(self, config)

    monkeypatch.setattr(Prober, "of_pass", of_pass)
    monkeypatch.setattr(Prober, "symmetry", "flip")
    result = api.run(competition, out, **SMALL, time_limit=9000, without="fine-tuning")
    assert result.summary["cv_score"] < result.summary["prior_score"] and len(result.submission) == 9
    assert "More time would buy resnet18-ridge at 48 px, 2 views" in result.workspace.report.read_text()


def test_work_decides_without_a_limit_and_the_clock_with_one(competition, out):
    context = context_for(competition, out, **SMALL)
    small, large = (ModelConfig("ridge", "dinov2-small", size) for size in (112, 224))
    by_work = Budget(context, 5, math.inf, gpu=False)
    assert by_work.share(small) < 1 < by_work.share(large)
    with by_work.spending(small):
        pass
    assert by_work.share(small) > 1
    assert Budget(context, math.inf, 0, gpu=False).share(small) > 1


def test_start_up_is_counted_once_however_quick_the_first_pass(competition, out, monkeypatch):
    monkeypatch.setattr("foldwise.search.budget.cpu_gflops", lambda: 100)
    budget = Budget(context_for(competition, out, **SMALL), math.inf, math.inf, gpu=False)
    plain = ModelConfig("ridge", "resnet18", 64)
    cold = budget.seconds(flipped := plain.with_params(tta=["flip"]))
    with budget.spending(plain):
        pass
    assert budget.seconds(flipped) < cold / 10


def test_a_blend_keeps_what_adds_and_drops_noise():
    task, random = Task(("a", "b", "c"), METRICS["log_loss"]), np.random.default_rng(0)
    y = np.arange(900) % 3

    def trial(signal):
        predictions = task.link(signal * task.targets(y) + random.normal(size=(len(y), 3)))
        return trial_of(task, y, ModelConfig("ridge"), np.arange(len(y)), predictions)

    one, other, noise = trial(1.5), trial(1.5), trial(0)
    blend = blend_of(task, y, [one, noise, other])
    assert set(blend.shares) == {one, other} and blend.loss < min(one.loss, other.loss)


def test_only_what_is_tried_needs_weights_and_a_folder_may_lack_the_rest(competition, out, tmp_path, monkeypatch):
    monkeypatch.setitem(PRESETS, "standard", replace(PRESETS["standard"], backbones=("resnet18", "dinov2-base")))
    resnet = backbone_named("resnet18")
    shutil.copytree(weights_folder(resnet, None), tmp_path / "weights" / local_name(resnet))
    api.run(competition, out, **SMALL, weights=tmp_path / "weights")
    notes = saved_plan(context_for(competition, out, **SMALL, weights=tmp_path / "weights")).notes
    assert "Not considered, since the folder of weights lacks them: dinov2-base." in notes


def test_a_gpu_goes_on_to_larger_backbones_more_pixels_an_average_and_seeds(competition, out, monkeypatch):
    monkeypatch.undo()
    context = context_for(competition, out, folds=3, preset="best")
    planner = replace(planner_for(context), gpu=True)
    search = Search(context, planner, Budget(context, math.inf, time.time() + 3600, gpu=True), None, None)
    search._start()
    first, tried = next(iter(search.blend.shares)), []
    fetched, download = set(), backbones._downloaded
    monkeypatch.setattr(backbones, "_downloaded", lambda each, *more: fetched.add(each.name) or download(each, *more))
    while len(tried) < 60 and (candidate := search._next()):
        tried.append(candidate.config)
        search.candidates.note(candidate, candidate.promise)
        search.blend = Blend(0.5, {replace(first, config=candidate.config): 1})
    networks = [config for config in tried if config.model == "finetune"]
    assert fetched == {"resnet18"}, "a candidate needs no weights until it is tried"
    assert len({config.key for config in tried}) == len(tried)
    assert {"convnext-tiny", "dinov2-base"} <= {config.backbone for config in networks}
    assert any(config.params.get("ema") and config.params.get("layer_decay") for config in networks)
    assert any(config.seed for config in networks)
    assert max(config.size for config in tried) > first.config.size
