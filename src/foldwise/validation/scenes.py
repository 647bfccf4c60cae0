"""Find cameras and near-duplicates from pixels alone.

A link is only as believable as its decoys are poor. A decoy is a mirrored image: it has the layout, horizon and
borders of a real one and is the scene of none, so its best match shows what chance can reach in this data.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from foldwise.sampling import evenly, places_in_groups
from foldwise.validation.signatures import Signatures, agreement, correlation, sketch

Measure = Callable[[np.ndarray, np.ndarray], np.ndarray]

SMALLEST_SCENE = 8
_DUPLICATE = 0.95
_FOOTAGE_SHARE = 0.3  # of images that lie in verified scenes
_BLANK = 0.5  # grey levels: finer detail is rounding noise
_CANDIDATES = 4
_DECOYS = 1000
_SPOKESMEN = 24  # frames that stand for a group once it is large
_BLOCK = 2**24


@dataclass(frozen=True)
class Scenes:
    duplicates: np.ndarray  # a label from 0 for each image
    scenes: np.ndarray  # the same, coarser
    blank: np.ndarray  # the frames with nothing to match, which make one scene
    footage: bool  # frames from fixed cameras rather than separate photos


def find_scenes(signatures: Signatures, known: np.ndarray | None = None, footage: bool | None = None) -> Scenes:
    """`known` gives the scenes of the first images, which then only gain members."""
    count = len(signatures)
    start = np.arange(count)
    fresh = start if known is None else start[len(known) :]
    if known is not None:
        start = np.concatenate([known, fresh])
    blank = np.zeros(count, bool)
    if count < 2:
        return Scenes(start, start, blank, footage=False)

    fine, sketches = signatures.fine, sketch(signatures.fine)
    pairs = _candidates(sketches, fresh, np.arange(count), np.arange(count))
    duplicates = merged(np.arange(count), pairs[_measured(correlation, fine, fine, pairs) > _DUPLICATE])
    scenes = joined(start, duplicates)

    verified = max(0.2, 1.5 * _chance(_beyond_symmetry, fine, sketches, 0.99))
    scenes = merged(scenes, pairs[_measured(_beyond_symmetry, fine, fine, pairs) > verified])
    scenes = _grown(scenes, fine, _beyond_symmetry, verified, np.bincount(scenes)[scenes] > 1)

    if footage is None:
        footage = bool(in_scenes(scenes).mean() >= _FOOTAGE_SHARE)
    if footage:
        # Among frames known to be footage, a looser match is far more often the same camera than a coincidence.
        likely = max(0.3, 1.1 * _chance(correlation, signatures.coarse, sketch(signatures.coarse), 0.99))
        scenes = _grown(scenes, signatures.coarse, correlation, likely, np.ones(count, bool))
        blank = _featureless(scenes, signatures.detail)
        scenes = joined(scenes, np.where(blank, -1, scenes))
    return Scenes(duplicates, scenes, blank, footage)


def in_scenes(scenes: np.ndarray) -> np.ndarray:
    return np.bincount(scenes)[scenes] >= SMALLEST_SCENE


def members_of(groups: np.ndarray) -> list[np.ndarray]:
    """The rows of each group, in the order of the groups' labels."""
    order = np.argsort(groups, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(groups[order])) + 1) if len(groups) else []


def subdivided(groups: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """A label that two images share only if they share both their group and their part."""
    return groups * (parts.max() + 1) + parts


def merged(groups: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """The groups after linking each pair of images."""
    size = groups.max() + 1
    links = sparse.coo_array((np.ones(len(pairs)), tuple(groups[pairs.T])), shape=(size, size))
    return np.unique(connected_components(links, directed=False)[1][groups], return_inverse=True)[1]


def joined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The finest grouping that splits no group of either."""
    _, leaders, group_of = np.unique(second, return_index=True, return_inverse=True)
    return merged(np.unique(first, return_inverse=True)[1], np.column_stack([np.arange(len(first)), leaders[group_of]]))


def _featureless(scenes: np.ndarray, detail: np.ndarray) -> np.ndarray:
    """Scenes of open water, fog or darkness."""
    limit = min(_BLANK, 0.6 * float(np.median(detail)))
    return np.array([np.median(detail[rows]) < limit for rows in members_of(scenes)])[scenes]


def _beyond_symmetry(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Agreement that mirroring destroys. Round frames and centred objects agree either way."""
    return agreement(first, second) - np.maximum(agreement(first, second[:, :, ::-1]), 0)


def _chance(measure: Measure, maps: np.ndarray, sketches: np.ndarray, quantile: float) -> float:
    rows = evenly(np.arange(len(maps)), _DECOYS)
    decoys = maps[rows, :, ::-1]
    similarity = sketch(decoys) @ sketches.T
    similarity[np.arange(len(rows)), rows] = -1
    pairs = np.column_stack([np.arange(len(rows)), similarity.argmax(axis=1)])
    return float(np.quantile(_measured(measure, decoys, maps, pairs), quantile))


def _grown(groups: np.ndarray, maps: np.ndarray, measure: Measure, threshold: float, asking: np.ndarray) -> np.ndarray:
    """Link groups through their best matches outside themselves, until none is left.

    A frame's nearest neighbours all lie in its own burst, so one round would leave a camera in pieces.
    """
    sketches = sketch(maps)
    order = np.random.default_rng(0).permutation(len(groups))
    while asking.any():
        ranked = order[np.argsort(groups[order], kind="stable")]
        speaking = ranked[(places_in_groups(groups[ranked]) < _SPOKESMEN) | (len(groups) < 20_000)]
        pairs = _candidates(sketches, speaking[asking[speaking]], np.sort(speaking), groups)
        grown = merged(groups, pairs[_measured(measure, maps, maps, pairs) > threshold])
        asking = np.bincount(grown)[grown] > np.bincount(groups)[groups]
        groups = grown
    return groups


def _candidates(sketches: np.ndarray, queries: np.ndarray, pool: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Pairs of a query and its best match outside its group in each slice of the pool, a block at a time."""
    found = [np.zeros((0, 2), int)]
    for members in (pool[start::_CANDIDATES] for start in range(min(_CANDIDATES, len(pool)))):
        columns, step = sketches[members].T, max(1, _BLOCK // len(members))
        for rows in (queries[start : start + step] for start in range(0, len(queries), step)):
            similarity = sketches[rows] @ columns
            np.putmask(similarity, groups[rows, None] == groups[members], -1)
            found.append(np.column_stack([rows, members[similarity.argmax(axis=1)]]))
    pairs = np.concatenate(found)
    return pairs[groups[pairs[:, 0]] != groups[pairs[:, 1]]]


def _measured(measure: Measure, first: np.ndarray, second: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    blocks = (pairs[start : start + 128] for start in range(0, len(pairs), 128))
    return np.concatenate([np.zeros(0), *(measure(first[block[:, 0]], second[block[:, 1]]) for block in blocks)])
