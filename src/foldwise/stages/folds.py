"""The folds stage: load the study, say what was understood, and record it for the later stages."""

import numpy as np
import pandas as pd

from foldwise.competition.names import listing
from foldwise.competition.spreadsheets import write_spreadsheet
from foldwise.console import say
from foldwise.stages.request import Request
from foldwise.stages.study import Study, competition_of, studied
from foldwise.workspace import read_record, write_record


def make_folds(request: Request) -> Study:
    workspace = request.workspace
    if workspace.demo:
        say("There is no data in the input folder, so this is the demo: a generated, synthetic fishing fleet.")
    before = read_record(workspace.run_record)
    competition = competition_of(request)
    if request.afresh or not before:
        say("\n".join(competition.notes))
    study = studied(request, competition)
    changed = before.get("data") != study.data.key
    if before and changed:
        say("The input or the split changed, so the folds are made anew. Earlier training is kept, not mixed in.")
    if request.afresh or changed:
        say("\n".join(describe(study)))
    for path in (study.resources.files.folds_table, workspace.folds_table):
        if request.afresh or changed or not path.exists():
            write_spreadsheet(path, study.folds_table())
    if request.afresh or changed:
        write_record(workspace.run_record, request.to_remember() | {"data": study.data.key})
    return study


def describe(study: Study) -> list[str]:
    data = study.data
    sizes, per_fold = np.bincount(data.groups), np.bincount(data.folds[data.folds >= 0])
    lines = [f"Groups: {len(sizes):,}, {study.group_source}; the largest has {sizes.max():,} images"]
    if study.request.settings.holdout:
        lines.append(f"Holdout: {per_fold[0]:,} of {len(data.labels):,} images, as fold 0")
    else:
        fewer = ", one for each group" if len(per_fold) < study.request.settings.folds else ""
        lines.append(f"Folds: {len(per_fold)}{fewer}, of {listing(per_fold, 10)} images")
    spread = pd.Series(data.groups).groupby(data.labels).nunique()
    if lonely := [data.classes[label] for label in spread.index[spread == 1]]:
        lines.append(f"Seen in one group only, so that validation can only count them wrong: {listing(lonely)}")
    if data.empty is not None:
        lines.append(
            f"'{data.classes[data.empty]}' is taken to mean that nothing is there (--empty-class sets another)"
        )
    if study.skipped:
        lines.append(f"Skipped, as empty or damaged: {listing(study.skipped, 10)}")
    if study.unreadable_test:
        lines.append(f"Test images that cannot be read, and get the class prior: {listing(study.unreadable_test, 10)}")
    return [*lines, _familiarity(study)] if len(study.test) else lines


def _familiarity(study: Study) -> str:
    share = study.familiar.mean()
    if share > 0.1:
        return (
            f"{share:.0%} of the test images share a scene with the training images. "
            "Validation keeps scenes apart, so the test score will probably be better than it says."
        )
    if not study.data.grouped:
        return "The images are separate photos, so validation and test should score alike."
    return f"{1 - share:.0%} of the test images are from new scenes, which is what validation measures."
