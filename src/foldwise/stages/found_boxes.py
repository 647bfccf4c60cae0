"""`boxes.csv`: what the locator found in the validation and test images."""

import numpy as np
import pandas as pd
from scipy.special import expit

from foldwise.competition.spreadsheets import write_spreadsheet
from foldwise.dataset import ImageSet
from foldwise.images.geometry import without
from foldwise.images.regions import Regions
from foldwise.models.saved import SavedModel
from foldwise.stages.study import Study
from foldwise.stages.validation import locator_among


def write_boxes(study: Study, models: list[SavedModel]) -> None:
    path, data, locator = study.request.workspace.boxes, study.data, locator_among(models)
    if locator is None:
        path.unlink(missing_ok=True)
        return
    tables = [_table(data.images, locator.in_training(data).out_of_fold(data.folds)).assign(set="validation")]
    if len(study.test):
        tables.append(_table(study.test, locator.in_new(study.test).agreed).assign(set="test"))
    write_spreadsheet(path, pd.concat(tables))


def _table(images: ImageSet, regions: Regions) -> pd.DataFrame:
    """In pixels of the upright image."""
    album = images.album
    corners = without(regions.boxes.clip(0, 1), album.contents[regions.rows]) * np.tile(album.sizes[regions.rows], 2)
    table = pd.DataFrame(corners.round(1), columns=["x0", "y0", "x1", "y1"])
    table.insert(0, "id", [images.ids[row] for row in regions.rows])
    table["score"] = expit(regions.scores).round(4)
    return table.sort_values(["id", "score"], ascending=[True, False])
