"""Writes the folder for `kaggle kernels push`, and the dataset that it depends on. Nothing is pushed."""

import re
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from foldwise.errors import UserError
from foldwise.kaggle import BUNDLE_MARK
from foldwise.kernel.notebook import notebook
from foldwise.kernel.wheels import download_wheels
from foldwise.models.backbones import backbone_named
from foldwise.models.presets import backbones_for
from foldwise.models.weights import local_name, pretrained
from foldwise.settings import Settings
from foldwise.stages.predict import FinishedRun
from foldwise.storage import atomic, write_json
from foldwise.workspace import Workspace

NO_USER = "YOUR-USER-NAME"
_SLUG = r"[A-Za-z0-9][A-Za-z0-9_-]*"
_LONGEST_TITLE = 50
_SESSION_SECONDS = 8 * 3600  # code competitions commonly allow nine hours


@dataclass(frozen=True)
class Order:
    competition: str
    user: str | None
    continue_from: str | None
    settings: dict[str, Any]
    finished: FinishedRun | None  # set for a kernel that only predicts


def write_kernel(order: Order, folder: Path) -> str:
    """Returns what the user should do next."""
    _check(order, folder)
    user, kind = order.user or NO_USER, "predict" if order.finished else "train"
    stem = f"foldwise-{order.competition.lower().replace('_', '-')}"[: _LONGEST_TITLE - len("-predict-files")].rstrip(
        "-"
    )
    name, dataset = f"{stem}-{kind}" + "-more" * bool(order.continue_from), f"{stem}-{kind}-files"
    if order.continue_from == f"{user}/{name}":
        name = f"{stem}-{kind}"  # a kernel cannot attach itself
    settings = {"time_limit": _SESSION_SECONDS} | {
        key: value for key, value in order.settings.items() if key != "weights"
    }
    metadata = {
        "id": f"{user}/{name}",
        "title": name,
        "code_file": "notebook.ipynb",
        "language": "python",
        "kernel_type": "notebook",
        "is_private": True,
        "enable_gpu": True,
        "enable_internet": False,
        "competition_sources": [order.competition],
        "dataset_sources": [f"{user}/{dataset}"],
        "kernel_sources": [order.continue_from] if order.continue_from else [],
    }
    with atomic(folder) as partial:
        _write_dataset(order, partial / "dataset", f"{user}/{dataset}")
        write_json(
            partial / "notebook.ipynb", notebook(order.competition, dataset, None if order.finished else settings)
        )
        write_json(partial / "kernel-metadata.json", metadata)
    naming = "" if order.user else f"Replace {NO_USER} in its two metadata files, or pass --user. "
    return (
        f"Wrote {folder}. {naming}Then:\n"
        f"  kaggle datasets create --dir-mode zip -p {shlex.quote(str(folder / 'dataset'))}\n"
        f"  kaggle kernels push -p {shlex.quote(str(folder))}"
    )


def _check(order: Order, folder: Path) -> None:
    named = {
        "--competition": (order.competition, _SLUG, "the last part of the competition's address"),
        "--user": (order.user, _SLUG, "your Kaggle user name"),
        "--continue-from": (order.continue_from, f"{_SLUG}/{_SLUG}", "USER/KERNEL"),
    }
    for flag, (value, pattern, wanted) in named.items():
        if value is not None and not re.fullmatch(pattern, value):
            raise UserError(f"{flag} takes {wanted}, not {value!r}.")
    if folder.exists():
        raise UserError(f"{folder} exists, and may hold your edits. Delete it, or name another with --to.")


def _write_dataset(order: Order, folder: Path, identity: str) -> None:
    package, finished = Path(__file__).parents[1], order.finished
    shutil.copytree(package, folder / "package" / package.name, ignore=shutil.ignore_patterns("__pycache__"))
    local = order.settings.get("weights")
    if finished:
        used = [finished.models[name] for name in finished.solution.steps[0]["models"]]
        specs = {needed for model in used for needed in (model.spec, model.spec.locator) if needed}
        backbones, local = {spec.backbone for spec in specs}, used[0].resources.weights
        source, copy = finished.workspace, Workspace(folder / "run")
        for spec in specs:
            trained, shipped = (
                place.data(finished.solution.data_key).model(spec.name, spec.key) for place in (source, copy)
            )
            shutil.copytree(trained.folder, shipped.folder, ignore=shutil.ignore_patterns(".*", "test-*"))
        shutil.copyfile(source.ensemble_record, copy.ensemble_record)
        shutil.copyfile(source.run_record, copy.run_record)
    else:
        backbones = backbones_for(Settings(**order.settings))
    (folder / "weights").mkdir()
    for backbone in filter(lambda backbone: backbone.repo, map(backbone_named, backbones)):
        unused = shutil.ignore_patterns(".*", "*.bin", "*.msgpack", "tf_model.h5")
        shutil.copytree(pretrained(backbone, local).folder, folder / "weights" / local_name(backbone), ignore=unused)
    download_wheels(folder / "wheels")
    write_json(folder / BUNDLE_MARK, {"competition": order.competition})
    title = identity.partition("/")[2]
    write_json(folder / "dataset-metadata.json", {"id": identity, "title": title, "licenses": [{"name": "other"}]})
