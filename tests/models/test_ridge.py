import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.kernel_ridge import KernelRidge

from foldwise import api
from foldwise.dataset import Dataset
from foldwise.images.cache import open_images
from foldwise.models.pooling import GRID, POOLINGS, contributions, pooled
from foldwise.models.ridge_solver import LEAST_STRENGTH, discriminants, similarity, solve_exactly, solve_on_landmarks
from foldwise.models.self_training import Expected, self_trained, source_size
from runs import context_for, experiment_in, fitted

RIDGE = {"model": "resnet18-ridge", "image_size": 48, "folds": 3}
THIRDS = np.full(3, 1 / 3)


def blobs(seed, count=90, classes=3, width=6, noise=0.3):
    random = np.random.default_rng(seed)
    y = np.arange(count) % classes
    x = (np.eye(classes, width)[y] + random.normal(0, noise, (count, width))).astype(np.float32)
    return x, y, (np.eye(classes)[y] - 1 / classes).astype(np.float32), random.permutation(count) % 3


@given(st.integers(0, 1000), st.sampled_from([0.03, 1.0]))
def test_held_out_scores_are_those_of_a_fit_without_the_fold(seed, strength):
    x, _, targets, inner = blobs(seed)
    gram = similarity(x, x)
    exact = list(solve_exactly(gram, targets, strength, inner, True))
    by_landmarks = list(solve_on_landmarks(gram, gram.__getitem__, targets.__getitem__, strength, inner, True))
    for part, other in zip(exact[1:], by_landmarks[1:], strict=True):
        fit = KernelRidge(strength, kernel="rbf", gamma=0.5).fit(x[part.trained], targets[part.trained])
        assert np.allclose(part.scores, fit.predict(x[part.held]), atol=2e-3)
        assert np.allclose(other.scores, part.scores, atol=2e-2) and np.allclose(other.scatter, part.scatter, atol=0.1)


def test_ridge_scores_map_to_those_of_discriminant_analysis():
    x, y, targets, inner = blobs(0, noise=0.8)
    x, targets = (x - x.mean(axis=0)).astype(float), targets.astype(float)
    whole = next(solve_exactly(x @ x.T, targets, 1e-4, inner, True))
    matrix, bias = discriminants(whole.scatter, np.bincount(y))
    ours = x @ x.T @ whole.coefficients @ matrix + bias
    theirs = LinearDiscriminantAnalysis(solver="lsqr").fit(x, y).decision_function(x)
    assert np.allclose(ours - ours[:, :1], theirs - theirs[:, :1], atol=1e-2)


def test_self_training_follows_a_shifted_source():
    (x, _, targets, inner), (new, y, _, _) = blobs(0, noise=0.1), blobs(1, noise=0.15)
    new = new + np.array([0.8, 0, 0, 0.5, 0, 0], np.float32)
    gram = similarity(x, x)
    scores = similarity(new, x) @ next(solve_exactly(gram, targets, 0.1, inner, False)).coefficients
    adapted = self_trained(scores, new.__getitem__, (x, gram), Expected(THIRDS, 0.3, np.inf), 0.1)
    assert (scores.argmax(axis=1) == y).mean() < 0.95 < (adapted.argmax(axis=1) == y).mean()


def adapted_to(new, expected):
    x, _, targets, inner = blobs(0, width=8, noise=0.1)
    gram = similarity(x, x)
    scores = similarity(new, x) @ next(solve_exactly(gram, targets, 0.1, inner, False)).coefficients
    return scores, self_trained(scores, new.__getitem__, (x, gram), expected, 0.1)


def test_sources_that_are_predicted_together_are_self_trained_as_if_alone():
    sources = [blobs(seed, width=8, noise=0.12)[0] for seed in (1, 2)]
    sources[0][:, [0, 3]] += 0.7, 1
    sources[1][:, 5] += 1
    alone = np.vstack([adapted_to(each, Expected(THIRDS, 0.3, 90))[1] for each in sources])
    apart, pooled_together = (adapted_to(np.vstack(sources), Expected(THIRDS, 0.3, size))[1] for size in (90, np.inf))
    assert np.allclose(apart, alone, atol=1e-3)
    assert not np.allclose(pooled_together, alone, atol=0.05)


def test_a_few_images_that_lie_apart_from_the_rest_are_not_self_trained_alone(monkeypatch):
    new = blobs(1, count=300, width=8, noise=0.2)[0]
    monkeypatch.setattr("foldwise.models.self_training._sources", lambda *_: (np.arange(300) < 12).astype(int))
    scores, adapted = adapted_to(new, Expected(THIRDS, 0.3, 150))
    assert np.array_equal(scores[:12], adapted[:12]) and not np.array_equal(scores[12:], adapted[12:])


def test_images_with_other_class_shares_are_not_pulled_to_the_training_sets():
    new, y, _, _ = blobs(1, count=300, width=8, noise=0.2)
    assert np.array_equal(*adapted_to(new[y > 0], Expected(THIRDS, 0.03, np.inf)))
    assert not np.array_equal(*adapted_to(new, Expected(THIRDS, 0.03, np.inf)))


def test_only_large_groups_with_the_usual_class_shares_count_as_sources():
    rows = np.arange(600)
    assert source_size(rows % 3, rows // 200) == 200
    assert source_size(rows // 200, rows // 100) == source_size(rows % 3, rows // 6) == np.inf
    assert source_size((rows < 100).astype(int), rows // 300) == np.inf  # a rare class, all in one group


def test_self_training_stands_near_copies_at_the_least_strength():
    x, _, targets, inner = blobs(0, count=2400, width=200, noise=1e-4)
    gram = similarity(x, x)
    whole = next(solve_exactly(gram, targets, LEAST_STRENGTH, inner, False))
    scores = gram[:600] @ whole.coefficients
    adapted = self_trained(scores, x.__getitem__, (x, gram), Expected(THIRDS, 0, np.inf), LEAST_STRENGTH)
    assert np.allclose(adapted, targets[:600], atol=0.05)


def test_self_training_is_skipped_on_a_few_images(competition, out):
    plain = context_for(competition, out, **RIDGE)
    adapting = context_for(competition, out, **RIDGE, param={"self_training": True})
    assert np.array_equal(*(fitted(experiment_in(each).model, each.data, 0) for each in (plain, adapting)))


def test_more_images_than_landmarks_are_all_learnt_from(competition, out, monkeypatch):
    monkeypatch.setattr("foldwise.models.ridge._MOST_SUPPORT", 21)
    context = context_for(competition, out, **RIDGE)
    model, data = experiment_in(context).model, context.data
    assert (fitted(model, data, 0).argmax(axis=1) == data.y[data.folds == 0]).mean() > 0.8
    assert len(model.weights["landmarks"]) < 21 < model.weights["counts"].sum()


def test_a_refit_on_all_folds_predicts_and_is_made_again_if_lost(competition, out):
    api.run(competition, out, **RIDGE, param={"refit": True})
    context = context_for(competition, out, **RIDGE, param={"refit": True})
    experiment = experiment_in(context)
    submitted = experiment.predict(context.test)
    experiment.model.fit(context.data)
    assert np.allclose(experiment.model.predict(context.test), submitted, atol=1e-4)
    experiment.refit.record.unlink()
    assert experiment.missing_folds() == [0]
    api.run(competition, out, **RIDGE, param={"refit": True})
    assert np.allclose(experiment.predict(context.test), submitted, atol=1e-4)


def test_centring_takes_off_each_scenes_mean_and_leaves_a_lone_frame_to_the_plain_head(fleet, out):
    context = context_for(fleet[0], out, **RIDGE | {"model": "resnet18-centred"})
    model, data = experiment_in(context).model, context.data
    fitted(model, data, 0)
    scene = data[data.scenes.labels == np.bincount(data.scenes.labels).argmax()]
    assert np.allclose(model.vectors(scene).mean(axis=0), 0, atol=1e-3)
    assert not np.allclose(model.predict(scene), model.plain.predict(scene), atol=0.01)
    cache = context.run.workspace.cache
    alone = Dataset.unlabelled(open_images(["one"], [context.test.images.paths[0]], cache), cache, footage=True)
    assert np.array_equal(model.predict(alone), model.plain.predict(alone))


def levels_of(cells, depths=4):
    flat = np.tile(cells.reshape(GRID**2, -1), depths).astype(np.float32)
    depth = np.repeat(np.arange(depths), cells.shape[-1])
    return np.vstack([depth, flat.mean(axis=0), flat.mean(axis=0), flat.std(axis=0), flat], dtype=np.float32)


def test_only_poolings_by_position_tell_where_something_is():
    high, low = np.zeros((2, GRID, GRID, 2))
    high[1, 2], low[6, 2] = 1, 1
    differ = {name for name in POOLINGS if not np.allclose(*(pooled(levels_of(each), name) for each in (high, low)))}
    assert differ == {"rows", "peaks", "grid"}


@pytest.mark.parametrize("depths", [1, 3, 4])
@pytest.mark.parametrize("pooling", POOLINGS)
def test_a_map_of_contributions_averages_to_the_vector(pooling, depths):
    levels = levels_of(np.random.default_rng(0).random((GRID, GRID, 3)), depths)
    assert len(vector := pooled(levels, pooling))
    assert np.allclose(contributions(levels, pooling).mean(axis=(0, 1)), vector, atol=1e-4)
