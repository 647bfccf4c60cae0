from dataclasses import replace

import numpy as np
import pytest

from foldwise.metrics import METRICS, metric_for, register_metric
from foldwise.task import Task
from foldwise.validation.estimate import OutOfFold, relative_doubt
from foldwise.validation.matching import Match
from kinds import problem

COUNT = 400
TRUTH, ROWS = np.arange(COUNT) % 2, np.arange(COUNT)


def said(right):
    return np.where(np.eye(2, dtype=bool)[TRUTH], np.reshape(right, (-1, 1)), 1 - np.reshape(right, (-1, 1)))


@pytest.mark.parametrize("name", ["accuracy", "log_loss", "auc", "f1"])
def test_a_validation_without_errors_does_not_rule_out_one(name):
    metric, clean = METRICS[name], said(np.full(COUNT, 0.999))
    estimate = OutOfFold(Task(("a", "b"), metric), TRUTH, clean, ROWS, 0.5).estimate(20, None, 0.8, doubt=0.1)
    one_wrong = metric.score(TRUTH[:20], said(np.where(ROWS, 0.999, 1 / 20))[:20])
    assert estimate.interval[0] - 0.003 <= one_wrong <= estimate.interval[1] + 0.003


@pytest.mark.parametrize("shift", [-0.5, 0.5])
def test_the_estimate_follows_the_test_set_to_where_validation_does_better_or_worse(shift):
    distance = np.linspace(0, 1, COUNT)
    right = 0.99 - 0.6 * distance
    scored = OutOfFold(Task(("a", "b"), METRICS["log_loss"]), TRUTH, said(right), ROWS, 0.69)
    plain, tested = scored.estimate(COUNT, None, 0.8), distance + shift
    match = Match(distance[:, None], tested[:, None], ROWS, ROWS, COUNT)
    shifted = scored.shifted(plain, match, right, np.clip(0.99 - 0.6 * tested, 0.39, 0.99))
    real = -np.log(np.clip(0.99 - 0.6 * tested, 0.39, 0.99)).mean()
    assert abs(shifted.score - real) < 0.3 * abs(plain.score - real)
    assert shifted.best <= real <= shifted.worst


@pytest.mark.parametrize("doubt", [0.01, 0.3])
def test_the_interval_reaches_towards_a_test_set_that_the_models_are_more_or_less_sure_of(doubt):
    right = np.where(ROWS % 10, 0.9, 0.1)
    scored = OutOfFold(Task(("a", "b"), METRICS["accuracy"]), TRUTH, said(right), ROWS, 0.5)
    plain = scored.estimate(COUNT, None, 0.8)
    ratio = relative_doubt(np.full(COUNT, 0.9), np.full(COUNT, 1 - doubt))
    low, high = scored.estimate(COUNT, None, 0.8, ratio).interval
    assert low - 0.001 <= 1 - doubt <= high and not plain.worst <= 1 - doubt <= plain.best
    assert low < 0.9 < high


def noisy(kind, count, seed):
    task, y, _ = problem(kind, count, seed)
    clear = task.logits(0.7 * task.targets(y) + 0.3 * task.prior(y))
    return task, y, task.link(clear + np.random.default_rng(seed).normal(size=clear.shape))


@pytest.mark.parametrize("kind", ["tags", "several", "number"])
def test_the_interval_of_every_kind_covers_about_nine_test_sets_in_ten(kind):
    task, y, scores = noisy(kind, 12_000, 0)
    tested = np.array([task.score(y[rows], scores[rows]) for rows in np.arange(2000, 12_000).reshape(-1, 50)])
    low, high = OutOfFold(task, y[:2000], scores[:2000], np.arange(2000), 0).estimate(50, None, 1).interval
    assert 0.82 < ((low <= tested) & (tested <= high)).mean() < 0.98


@pytest.mark.parametrize("kind", ["tags", "several"])
def test_clean_tags_and_targets_do_not_rule_out_a_mistake(kind):
    task, y, _ = problem(kind)
    estimate = OutOfFold(task, y, task.targets(y).clip(0.01, 0.99), ROWS, 0.5).estimate(20, None, 0.8)
    assert 0.9 < estimate.interval[0] < estimate.score == 1


@pytest.mark.parametrize("higher", [True, False])
@pytest.mark.parametrize("shift", [-0.5, 0.5])
def test_an_own_metric_may_have_any_range(higher, shift, own_code):
    offset = 100 if higher else -100
    register_metric("mine", higher_is_better=higher)(
        lambda y, said: offset - np.sign(offset) * np.abs(y - said).mean() / 1e4
    )
    task, y, scores = noisy("number", COUNT, 0)
    scored = OutOfFold(replace(task, metric=metric_for("mine", "number")), y, scores, ROWS, 0.9 * offset)
    plain, distance = scored.estimate(50, None, 0.8), np.abs(y - scores)[:, :1] / 1e4
    shifted = scored.shifted(plain, Match(distance, distance + shift, ROWS, ROWS, COUNT), ROWS, ROWS)
    assert plain.score - 1 < plain.interval[0] < plain.score < plain.interval[1] < plain.score + 1
    assert 0 < (shifted.score - plain.score) * np.sign(-offset * shift) < 1
