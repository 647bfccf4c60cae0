"""Which fold each training image is in. Folds that a workspace already has are kept, since its models rest on them."""

from dataclasses import replace

import numpy as np
import pandas as pd

from foldwise.dataset import TrainingSet
from foldwise.stages.request import Request
from foldwise.validation.folds import assign_folds, assign_holdout
from foldwise.validation.strays import with_likely_homes
from foldwise.workspace import read_record

_SPLIT_SETTINGS = ("folds", "holdout", "seed")


def with_folds(data: TrainingSet, request: Request) -> TrainingSet:
    return _with_saved_folds(data, request) or replace(data, folds=_dealt(data, request))


def _with_saved_folds(data: TrainingSet, request: Request) -> TrainingSet | None:
    record = read_record(request.workspace.run_record)
    if not record or any(record["settings"].get(name) != getattr(request.settings, name) for name in _SPLIT_SETTINGS):
        return None
    try:
        by_id = pd.read_csv(request.workspace.data(record["data"]).folds_table, usecols=["fold"], dtype=int).fold
    except (OSError, ValueError):
        return None
    if len(by_id) != len(data.labels):
        return None
    saved = replace(data, folds=by_id.to_numpy()[np.argsort(np.argsort(data.images.ids))])
    return saved if saved.key == record["data"] else None


def _dealt(data: TrainingSet, request: Request) -> np.ndarray:
    settings, images, bundles = request.settings, data.images, data.groups
    if np.array_equal(bundles, images.scenes):
        bundles = with_likely_homes(bundles, images.blank, data.labels, images.album.copies.__getitem__, settings.folds)
    if settings.holdout:
        return assign_holdout(data.labels, bundles, settings.holdout, settings.seed)
    return assign_folds(data.labels, bundles, settings.folds, settings.seed)
