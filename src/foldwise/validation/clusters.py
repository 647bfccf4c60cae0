"""Clusters that may be the images' sources (speakers, patients, specimens, boats), at every grain."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from foldwise.validation.embedding import Spaces, sample_of, squared_distances
from foldwise.validation.links import means_of, renumbered

_LARGEST_TREE = 4000  # Ward's method holds every pair
_FEW = 12  # up to here every count of clusters is tried, since one more or fewer changes the folds
_FINER = 1.6
_PAIRS, _SHRINKAGE = 2000, 0.1  # of neighbours, and of the covariance of their differences
_ALWAYS_RARE, _NEVER_RARE, _RARE_SHARE = 5, 40, 0.2  # images in a class; of all images
_FEWEST_BLURRED = 8  # fewer clusters than this must be clearly apart to pass for sources
_CLEAR_GAP = 1.2


@dataclass(frozen=True)
class Clustering:
    groups: np.ndarray
    gap: float  # the next merge's cost over the last one's: well above 1 where clusters are really apart

    @property
    def apart(self) -> bool:
        return self.gap >= _CLEAR_GAP

    @property
    def may_be_sources(self) -> bool:
        return self.apart or self.groups.max() + 1 >= _FEWEST_BLURRED


def clusterings(spaces: Spaces, labels: np.ndarray, within: np.ndarray, fewest: int) -> list[Clustering]:
    """From fine to coarse. Each is a union of the groups `within`."""
    points, groups, found = _unit(means_of(_source_vectors(spaces, labels), within)), within, []
    while len(points) > _LARGEST_TREE:
        halved = np.zeros(len(points), int)
        for rows in _blocks(points, np.arange(len(points))):
            halved[rows] = halved.max() + fcluster(_ward(points[rows]), len(rows) // 2, "maxclust")
        halved = renumbered(halved)
        points, groups = means_of(points, halved), halved[groups]
        found.append(Clustering(groups, 1))
    if len(points) <= fewest:
        return found
    tree, counts = _ward(points), set(range(fewest, min(_FEW + 1, len(points))))
    counts |= {
        int(len(points) / _FINER**power) for power in range(1, int(np.log(len(points) / _FEW) / np.log(_FINER)) + 1)
    }
    for count in sorted((count for count in counts if count >= fewest), reverse=True):
        gap = tree[1 - count, 2] / max(tree[-count, 2], 1e-9)
        found.append(Clustering(renumbered(fcluster(tree, count, "maxclust"))[groups], float(gap)))
    return found


def _source_vectors(spaces: Spaces, labels: np.ndarray) -> np.ndarray:
    """What tells sources apart: not the class, and not what changes from an image to its nearest neighbour."""
    vectors = np.hstack(list(spaces.values()))
    vectors -= _explained_by(labels, vectors)  # coarse clusters would otherwise be the classes
    queries, directions, nearest = sample_of(len(vectors), _PAIRS), _unit(vectors), []
    for rows in np.array_split(queries, -(-len(vectors) // 10_000)):
        similarity = directions[rows] @ directions.T
        similarity[np.arange(len(rows)), rows] = -2
        nearest.append(similarity.argmax(axis=1))
    changes = (vectors[queries] - vectors[np.concatenate(nearest)]).astype(float)
    within = changes.T @ changes / (2 * len(changes))
    within += (_SHRINKAGE * within.diagonal().mean() + 1e-6) * np.eye(len(within))
    ratios, axes = linalg.eigh(vectors.T @ vectors / len(vectors), within)
    return _unit(vectors @ (axes * np.sqrt(1 - 1 / np.maximum(ratios, 1))).astype(np.float32))


def _explained_by(labels: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Each class's mean, or the sum of the tags' parts, but for the rare ones."""
    if labels.ndim == 1:
        labels = renumbered(labels)
        return (means_of(vectors, labels) * _common(np.bincount(labels))[:, None])[labels]
    marks = sparse.csr_array(labels[:, _common(labels.sum(axis=0, dtype=int))], dtype=np.float32)
    return marks @ np.linalg.solve(
        (marks.T @ marks).toarray() + np.eye(marks.shape[1], dtype=np.float32), marks.T @ vectors
    )


def _common(sizes: np.ndarray) -> np.ndarray:
    """A rare class may have a single source, which taking off its mean would scatter over the clusters."""
    smallest = np.quantile(np.repeat(sizes, sizes), _RARE_SHARE) if sizes.any() else 0
    return sizes >= np.clip(smallest, _ALWAYS_RARE, _NEVER_RARE)


def _ward(points: np.ndarray) -> np.ndarray:
    return linkage(np.sqrt(squareform(squared_distances(points, points), checks=False)), "ward")


def _blocks(points: np.ndarray, rows: np.ndarray) -> Iterator[np.ndarray]:
    """Halves along the widest direction, until each is small enough for a tree."""
    if len(rows) <= _LARGEST_TREE:
        yield rows
        return
    widest = np.linalg.eigh(np.cov(points[rows], rowvar=False))[1][:, -1]
    for half in np.array_split(rows[np.argsort(points[rows] @ widest, kind="stable")], 2):
        yield from _blocks(points, half)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-6)
