"""Chooses the groups that folds keep apart: given ones, scenes, copies or clusters, by the match with the test set."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from foldwise.errors import UserError
from foldwise.validation.clusters import Clustering
from foldwise.validation.folds import rough_folds
from foldwise.validation.links import class_counts, joined, renumbered
from foldwise.validation.matching import Distances, Match

_OVERWHELMING = 0.9  # of the images in one group
_LARGEST_CLUSTER = 0.6
_NEARLY_ALL, _MOST_STRANDED = 0.75, 0.05
_WORTH_CHANGING = 0.8  # of the mismatch
_NEARLY = 1.5  # times the least mismatch

GIVEN, SCENES, COPIES, CLUSTERS = "given", "scenes", "copies", "clusters"


@dataclass(frozen=True)
class Grouping:
    kind: str
    groups: np.ndarray
    test_groups: float | None = None  # where the test set's own can be counted, as `effective_groups` does


def given_groups(names: np.ndarray, scenes: np.ndarray, copies: np.ndarray) -> np.ndarray | None:
    """Images without a name go by their scene, and copies join their groups. None unless two groups remain."""
    known, unique = names != "", np.arange(len(names)) + len(names)
    groups = joined(joined(np.where(known, renumbered(names), unique), np.where(known, unique, scenes)), copies)
    return groups if known.any() and groups.max() > 0 else None


def evident_groupings(given: Grouping | None, scenes: Grouping, copies: np.ndarray) -> list[Grouping]:
    """Those that need no clustering, the most trusted first and the finest last."""
    if copies.max() == 0:
        raise UserError("All the training images are copies of one picture, so nothing is left to validate on.")
    several_scenes = np.bincount(scenes.groups).max() <= _OVERWHELMING * len(copies)
    return [*([given] if given else []), *([scenes] if several_scenes else []), Grouping(COPIES, copies)]


def matched_grouping(
    evident: Sequence[Grouping],
    cluster: Callable[[np.ndarray], list[Clustering]],
    labels: np.ndarray,
    distances: Distances,
    folds: int,
) -> Grouping:
    """The first of `evident` unless the test set speaks against it; else what matches best, coarser or finer."""

    def match(grouping: Grouping) -> Match:
        return distances.match(grouping.groups, rough_folds(grouping.groups, folds), grouping.test_groups)

    first = match(evident[0])
    if first.holds:
        return evident[0]
    finer = evident[1:] if first.shift < 0 else []
    if holding := next((grouping for grouping in finer if match(grouping).holds), None):
        return holding
    within = (finer or evident[:1])[-1].groups
    clusters = _usable(cluster(within), labels, within)
    options = [*finer, *(Grouping(CLUSTERS, clustering.groups) for clustering in clusters)]
    mismatches = [match(grouping).mismatch for grouping in options]
    least = min(mismatches, default=np.inf)
    if least > _WORTH_CHANGING * first.mismatch:
        return evident[0]
    # Clusters that are really apart are probably the sources, and a test set of a few sources is a noisy judge.
    judged = zip(clusters, mismatches[len(finer) :], strict=True)
    if apart := [clustering for clustering, mismatch in judged if clustering.apart and mismatch <= _NEARLY * least]:
        return Grouping(CLUSTERS, max(apart, key=lambda clustering: clustering.gap).groups)
    return options[mismatches.index(least)]


def cautious_grouping(finest: Grouping, clusters: list[Clustering], labels: np.ndarray) -> Grouping:
    """With no test set to ask: clusters that are clearly apart, else as many as the root of the number of images."""
    usable = _usable(clusters, labels, finest.groups)
    fine_enough = [clustering for clustering in usable if clustering.groups.max() + 1 >= len(labels) ** 0.5]
    apart = [clustering for clustering in usable if clustering.apart]
    chosen = max(apart, key=lambda clustering: clustering.gap) if apart else fine_enough[-1] if fine_enough else None
    return Grouping(CLUSTERS, chosen.groups) if chosen else finest


def group_names(grouping: Grouping, given: Sequence[str]) -> list[str]:
    """A given name where a group has one, else a number by size."""
    groups, word = grouping.groups, "cluster" if grouping.kind == CLUSTERS else "scene"
    rank, taken = np.argsort(np.argsort(-np.bincount(groups), kind="stable")), set(given)
    names = [f"{word}-{place + 1}" for place in rank]
    names = [f"{name}-found" if name in taken else name for name in names]
    if grouping.kind == GIVEN:
        for group, name in sorted(zip(groups.tolist(), given, strict=True), reverse=True):
            names[group] = name or names[group]
    return names


def _usable(clusters: list[Clustering], labels: np.ndarray, within: np.ndarray) -> list[Clustering]:
    """A cluster that swallows a class, or most of the images, leaves its fold nothing to learn from."""
    most = _stranded(labels, within) + _MOST_STRANDED
    return [
        clustering
        for clustering in clusters
        if _stranded(labels, clustering.groups) <= most
        and np.bincount(clustering.groups).max() <= _LARGEST_CLUSTER * len(labels)
        and clustering.may_be_sources
    ]


def _stranded(labels: np.ndarray, groups: np.ndarray) -> float:
    """The share of images whose class lies nearly all in one group."""
    counts = class_counts(labels, groups)
    sizes = counts.sum(axis=0)
    return float(sizes[counts.max(axis=0).toarray().ravel() > _NEARLY_ALL * sizes].sum() / sizes.sum())
