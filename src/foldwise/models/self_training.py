"""Self-training in closed form: unlabelled images teach each other the labels that a ridge head is surest of."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import softmax

from foldwise.models.ridge_solver import Rows, cholesky, in_chunks, inverse, similarity
from foldwise.sampling import places_in_groups
from foldwise.validation.clusters import clusterings
from foldwise.validation.embedding import embed
from foldwise.validation.intervals import effective_groups
from foldwise.validation.links import class_counts, renumbered

FEWEST_IMAGES = 50  # fewer say too little about their source, and are predicted without it
_MOST_TOGETHER = 3000
_ROUNDS = 5
_KEPT = 0.8  # of each class, in the last round
_SHARPNESS = 15  # ridge scores lie between 0 and 1
_ALIKE = 0.2  # how uneven the groups' class shares may be, where 1 means a single class in each
_HARD_SOURCE = 3  # times the usual error
_OTHER_COUNT = 1.5  # by this factor the number of sources may differ from what their usual size suggests


@dataclass(frozen=True)
class Expected:
    """What the training images say of new ones."""

    shares: np.ndarray  # of the classes
    error: float  # of the head, on held-out groups
    source_size: float  # infinite unless the groups are large and each has about those shares

    def explains(self, labels: np.ndarray) -> bool:
        """Whether mistakes alone could give these guesses their class shares.

        If not, the shares really differ, and pulling them to the training set's would relabel right answers.
        """
        found = np.bincount(labels, minlength=len(self.shares)) / len(labels)
        allowed = self.error * (_HARD_SOURCE if self.source_size < np.inf else 1)
        by_chance = np.sqrt(self.shares / len(labels)).sum() / 2
        return bool(np.abs(found - self.shares).sum() / 2 <= allowed + by_chance)


def source_size(labels: np.ndarray, groups: np.ndarray) -> float:
    size = len(groups) / effective_groups(groups := renumbered(groups))
    if size < FEWEST_IMAGES:
        return np.inf
    counts = class_counts(labels, groups).toarray()
    shares = counts.sum(axis=0) / len(labels)
    uneven = np.abs(counts - np.outer(counts.sum(axis=1), shares)).sum() / (2 * len(labels))
    return size if uneven < _ALIKE * (1 - shares @ shares) else np.inf


def self_trained(
    scores: np.ndarray, vectors: Rows, trained: tuple[np.ndarray, np.ndarray], expected: Expected, strength: float
) -> np.ndarray:
    """The scores of a head that has also learnt from these images. A source with other class shares keeps its own.

    `trained` holds the training examples' vectors and their similarities.
    A ridge head is a Gaussian process, so further examples need only a solve among themselves.
    """
    guesses, adapted = (scores + expected.shares).argmax(axis=1), scores.copy()
    sources = _sources(vectors, guesses, expected.source_size)
    shuffled, fewest = np.random.default_rng(0).permutation(len(scores)), min(FEWEST_IMAGES, len(scores))
    # Together, an easy source would fill each class's quota and leave a hard one to its mistakes.
    apart = (shuffled[sources[shuffled] == source] for source in np.unique(sources))
    usable = [members for members in apart if len(members) >= fewest and expected.explains(guesses[members])]
    if not usable:
        return adapted
    known, factor = trained[0], cholesky(trained[1], strength)
    for members in usable:
        for rows in map(np.sort, np.array_split(members, -(-len(members) // _MOST_TOGETHER))):
            new = vectors(rows)
            explained = solve_triangular(factor, similarity(new, known).T, lower=True, check_finite=False)
            covariance = similarity(new, new) - explained.T @ explained
            adapted[rows] = _rounds(scores[rows], covariance, expected.shares, strength)
    return adapted


def _sources(vectors: Rows, guesses: np.ndarray, size: float) -> np.ndarray:
    """The clearest clusters that are about as large as the training set's groups."""
    count, together = len(guesses) / size, np.zeros(len(guesses), int)
    if count < _OTHER_COUNT:
        return together
    space = embed({"": np.vstack([vectors(rows).astype(np.float16) for rows in in_chunks(len(guesses))])}, None)[0]
    found = clusterings(space, guesses, np.arange(len(guesses)), max(2, int(np.ceil(count / _OTHER_COUNT))))
    usable = [each for each in found if each.groups.max() < _OTHER_COUNT * count and each.may_be_sources]
    return max(usable, key=lambda each: each.gap).groups if usable else together


def _rounds(scores: np.ndarray, covariance: np.ndarray, shares: np.ndarray, strength: float) -> np.ndarray:
    current = scores
    for done in range(1, _ROUNDS + 1):
        probabilities = _towards(shares, softmax(_SHARPNESS * (current + shares), axis=1))
        labels = probabilities.argmax(axis=1)
        order = np.lexsort((-probabilities.max(axis=1), labels))
        kept = order[places_in_groups(labels[order]) < _KEPT * done / _ROUNDS * np.bincount(labels)[labels[order]]]
        targets = (labels[kept, None] == np.arange(len(shares))) - shares
        precision = inverse(covariance[kept][:, kept], strength)
        coefficients = precision @ (targets - scores[kept])
        current = scores + covariance[:, kept] @ coefficients
        # An image is scored without its own guessed label, or no mistake could ever be undone.
        current[kept] = targets - coefficients / precision.diagonal()[:, None]
    return current


def _towards(shares: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """With the class shares pulled halfway to those of the training images."""
    wanted = (shares + probabilities.mean(axis=0)) / 2
    for _ in range(20):
        probabilities = probabilities * (wanted / (probabilities.mean(axis=0) + 1e-12))
        probabilities /= probabilities.sum(axis=1, keepdims=True)
    return probabilities
