"""What the test set should score, and within what range."""

from dataclasses import dataclass, replace

import numpy as np

from foldwise.sampling import quantile_bins
from foldwise.task import Task
from foldwise.validation.intervals import effective_groups, predictive_interval
from foldwise.validation.matching import Match

_BINS = 8
_REACH = 1.25  # reweighting cannot go past the images that it has, so the interval goes further than it
_LEAST_DOUBT = 1e-4
_EDGE = 0.95  # the quantile of validation's distances beyond which it has seen too little


@dataclass(frozen=True)
class Estimate:
    score: float
    best: float
    worst: float

    @property
    def interval(self) -> list[float]:
        return [min(self.best, self.score, self.worst), max(self.best, self.score, self.worst)]


@dataclass(frozen=True)
class OutOfFold:
    """Validation's predictions and their answers."""

    task: Task
    truth: np.ndarray
    scores: np.ndarray
    groups: np.ndarray
    prior_score: float

    def __getitem__(self, rows: np.ndarray) -> "OutOfFold":
        return replace(self, truth=self.truth[rows], scores=self.scores[rows], groups=self.groups[rows])

    def estimate(self, test_images: int, test_groups: float | None, trained_share: float, doubt: float = 1) -> Estimate:
        """`trained_share` is how much of all that the folds saw between them one fold's model saw.

        `doubt` is as `relative_doubt` gives it.
        """
        metric, count = self.task.metric, len(self.truth)
        test_groups = test_groups or effective_groups(self.groups) * test_images / count
        score, scorer = metric.score(self.truth, self.scores), metric.scorer(self.truth, self.scores)
        best, worst = predictive_interval(
            lambda weights: metric.error(scorer(weights)), self.groups, test_groups, test_images, 0
        )
        # The mean of the folds' models has seen more images than each, and error falls about as the root of those.
        error = metric.error(score)
        skill = max(0, 1 - error / max(metric.error(self.prior_score), 1e-9))
        best -= max(best, 0) * min(skill, 1) * (1 - trained_share**0.5)
        if best >= 0:  # else a user's own metric has passed zero, and ratios mean nothing
            # Doubt can be misplaced on a new source, so a lack of it only partly reins in the bad end.
            worst = max(error + (worst - error) * min(doubt, 1) ** 0.5, error * doubt)
            best = max(best * min(doubt, 1) - metric.judges_labels / test_images, 0)  # mistakes come whole
        worst = min(max(worst, metric.error(self._with_one_mistake(test_images))), metric.largest_error)
        return Estimate(score, metric.error(best), metric.error(worst))

    def shifted(self, plain: Estimate, match: Match, confidence: np.ndarray, test_confidence: np.ndarray) -> Estimate:
        """For folds that do not match: validation is reweighted to look like the test set.

        `self` holds the images of `match.validation`. The confidences are those of `Task.confidence`.
        """
        metric, (ours, theirs) = self.task.metric, match.combined()
        unweighted = metric.score(self.truth, self.scores)
        weights = _importance(ours, theirs) + _importance(confidence, test_confidence)
        change = metric.error(metric.score(self.truth, self.scores, weights)) - metric.error(unweighted)
        score, best, worst = (metric.error(value) for value in (plain.score, plain.best, plain.worst))
        if match.shift < 0:
            if best < 0 or metric.error(unweighted) <= 0:  # an error that can pass zero moves by steps, not by ratios
                errors = score + min(change, 0), best + _REACH * min(change, 0), worst
            else:
                factor = max(0, 1 + min(change, 0) / metric.error(unweighted))
                errors = score * factor, best * factor**_REACH, worst
            return Estimate(*map(metric.error, errors))
        change, chance = max(change, 0), metric.error(self.prior_score)
        # Of images farther out than any that were validated, the models may know nothing.
        beyond = max(0, (theirs > np.quantile(ours, _EDGE)).mean() - (1 - _EDGE))
        worst += _REACH * change + beyond * max(0, chance - worst - change)
        return Estimate(*(metric.error(min(error, metric.largest_error)) for error in (score + change, best, worst)))

    def _with_one_mistake(self, test_images: int) -> float:
        """However clean the validation, it cannot rule that out. Numbers are never clean, and need none."""
        task = self.task
        if task.kind == "number":
            return task.score(self.truth, self.scores)
        typical = np.argsort(task.confidence(self.scores), kind="stable")[len(self.truth) // 2]
        wrong, right = self.scores[typical].copy(), task.targets(self.truth[[typical]])[0].argmax()
        if task.distributions:
            swapped = [right, wrong[task.distributions[0]].argmin()]
            wrong[swapped] = wrong[swapped[::-1]]
        else:
            wrong[right] = 1 - wrong[right]
        # A calibrated model errs this often only where it gives the truth about this much.
        wrong[right] = max(wrong[right], min(1 / test_images, 0.1))
        weights = np.append(np.full(len(self.truth), (test_images - 1) / len(self.truth)), 1)
        return task.score(np.concatenate([self.truth, self.truth[[typical]]]), np.vstack([self.scores, wrong]), weights)


def relative_doubt(confidence: np.ndarray, test_confidence: np.ndarray) -> float:
    """The test set's against validation's. A calibrated model errs in proportion, and this needs no answers."""
    return float(((1 - test_confidence).mean() + _LEAST_DOUBT) / ((1 - confidence).mean() + _LEAST_DOUBT))


def _importance(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """Weights under which `ours` falls into its own quantile bins as `theirs` does."""
    own, other = (quantile_bins(values, _BINS, ours) for values in (ours, theirs))
    return (np.bincount(other, minlength=_BINS)[own] + 0.1) / np.bincount(own)[own]
