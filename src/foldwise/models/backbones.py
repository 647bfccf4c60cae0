"""The backbones, one row each, and their pretrained weights. There is no falling back to random ones."""

import hashlib
import importlib.util
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from foldwise.config import ModelConfig
from foldwise.errors import UserError
from foldwise.kaggle import current_kernel
from foldwise.registry import BACKBONES, code_digest
from foldwise.storage import cached, fingerprint, read_json, write_json

HUB_PREFIX = "hf://"
TIMM = "timm"  # the loader of the models named timm/NAME
_DAY = 86_400  # seconds
_WEIGHT_FILES = ["model.safetensors", "model.weights.h5"]
IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
CENTRED = (0.5, 0.5, 0.5), (0.5, 0.5, 0.5)


@dataclass(frozen=True)
class Backbone:
    name: str
    repo: str  # on huggingface.co
    gflops: float  # for one image of 224 px
    size: int = 224
    sizes: range = range(32, 1025)
    scaling: tuple[tuple[float, ...], tuple[float, ...]] = IMAGENET  # mean and deviation of pixels in 0..1
    loader: str = "keras-hub"
    runtime: str = "openvino"  # the fastest on a CPU: openvino, or graph for the framework itself
    half: bool = False  # whether 16-bit floats are known to be safe for it
    rate: float = 5e-5  # for fine-tuning; the top alone, or a CPU's few epochs, take twice this
    light: bool = False  # whether a CPU can train all of it on small images
    build: Callable[[int], Any] | None = None  # a user's own, from the input's side to a Keras model

    @property
    def stage_shares(self) -> list[float]:
        """Of its GFLOP. Where they are not known, four equal stages are assumed."""
        costs = _STAGE_COSTS.get(self.name, (1, 1, 1, 1))
        return [cost / sum(costs) for cost in costs]

    def nearest_size(self, wanted: float) -> int:
        return min(self.sizes, key=lambda size: abs(size - wanted))


_PATCHES_OF_14 = range(28, 1025, 14)
_WHOLE_CELLS = range(32, 1025, 32)  # ConvNeXt does not pad, so it would drop the rest of the picture
PRETRAINED = (
    Backbone("vgg16", "timm/vgg16.tv_in1k", 30.7, rate=1e-5),
    Backbone("inception-v3", "timm/inception_v3.tv_in1k", 5.7, 299, range(75, 1025), CENTRED, "inception"),
    # Their recipe leaves large weights, which the usual rate barely moves.
    Backbone("resnet18", "timm/resnet18.a1_in1k", 3.6, half=True, rate=1e-3, light=True),
    Backbone("resnet50", "timm/resnet50.a1_in1k", 8.2, half=True, rate=5e-4),
    Backbone("efficientnet-b0", "timm/efficientnet_b0.ra_in1k", 0.8),
    Backbone("convnext-tiny", "timm/convnext_tiny.fb_in22k", 9.0, sizes=_WHOLE_CELLS, loader="convnext"),
    Backbone("vit-b16", "google/vit-base-patch16-224", 35.1, sizes=range(224, 225), scaling=CENTRED, rate=1e-5),
    Backbone("dinov2-small", "facebook/dinov2-small", 12.2, sizes=_PATCHES_OF_14, half=True, rate=5e-6),
    Backbone("dinov2-base", "facebook/dinov2-base", 46.3, sizes=_PATCHES_OF_14, rate=5e-6),
)
_STAGE_COSTS = {  # relative to each other
    "vgg16": (3.9, 5.5, 9.2, 9.2, 2.8),
    "resnet18": (1.16, 0.82, 0.82, 0.82),
    "resnet50": (1.57, 2.06, 2.93, 1.62),
    "convnext-tiny": (3, 3, 9, 3),
    **dict.fromkeys(("vit-b16", "dinov2-small", "dinov2-base"), (0.1, *[1] * 12)),
}
SCRATCH = Backbone("cnn", "", 0.25, size=128, loader="scratch", half=True)
for _backbone in (*PRETRAINED, SCRATCH):
    BACKBONES.add(_backbone.name, _backbone)


@dataclass(frozen=True)
class Pretrained:
    backbone: Backbone
    folder: Path
    digest: str
    revision: str = field(default="", compare=False)  # the hub's commit, unless they come from a folder


def register_backbone[Registered](name: str) -> Callable[[Registered], Registered]:
    """For a function from a side in pixels to a Keras model, which takes RGB from 0 to 255 and gives features."""
    BACKBONES.register(name)

    def added(build: Any) -> Any:
        BACKBONES.add(name, Backbone(name, "", gflops=4, loader="own", runtime="graph", rate=1e-4, build=build), build)
        return build

    return added


def backbone_named(name: str) -> Backbone:
    """A row of the table, `timm/name` for one of timm's, or `hf://owner/name` for a preset that keras-hub loads."""
    if name.startswith(f"{TIMM}/"):
        return _of_timm(name)
    if name.startswith(HUB_PREFIX):
        repo = name.removeprefix(HUB_PREFIX)
        known = next((backbone for backbone in PRETRAINED if backbone.repo == repo), None)
        return known or Backbone(name, repo, gflops=15, runtime="graph", rate=1e-5)
    return BACKBONES[name]


def _of_timm(name: str) -> Backbone:
    """Only its name is known before any download, and timm's names give a fixed size and a patch's side."""
    architecture = name.partition("/")[2].partition(".")[0]
    patch, size = re.search(r"patch(\d\d|8)", architecture), re.search(r"_([2-5]\d\d)$", architecture)
    step = int(patch[1]) if patch else 32
    usual, sizes, rate = int(size[1]) if size else 224, range(2 * step, 1025, step), 2e-5 if patch else 1e-4
    return Backbone(name, name, 10, usual, sizes, loader=TIMM, runtime="graph", half=True, rate=rate)


def local_name(backbone: Backbone) -> str:
    """The backbone's folder inside `--weights`."""
    return backbone.repo.rpartition("/")[2]


def pinned(config: ModelConfig, local: str | None, cache: Path) -> ModelConfig:
    """The config with a record of the pretrained weights that are at hand now."""
    if not config.backbone:
        return config
    found = pretrained(backbone_named(config.backbone), local, cache)
    return replace(config, weights=found.digest, revision=found.revision)


def pretrained_for(config: ModelConfig, local: str | None, cache: Path) -> Pretrained:
    """The weights that the config records, from their own revision if the hub's have changed since."""
    for revision in dict.fromkeys(("", config.revision)):
        found = pretrained(backbone_named(config.backbone), local, cache, revision)
        if found.digest.startswith(config.weights):  # format 1 kept only the first half of the digest
            return found
    where = f" They are at https://huggingface.co/{found.backbone.repo}/tree/{config.revision}" * bool(config.revision)
    raise UserError(f"{config.name} was trained on other pretrained weights than those in {found.folder}.{where}")


def pretrained(backbone: Backbone, local: str | None, cache: Path, revision: str = "") -> Pretrained:
    if not backbone.repo:
        return Pretrained(backbone, Path(), code_digest(BACKBONES.sources(backbone.name)))
    if backbone.loader == TIMM and not all(map(importlib.util.find_spec, ("timm", "torch"))):
        raise UserError(f'{backbone.name} needs PyTorch and timm. Install the timm extra: pip install ".[timm]"')
    folder = weights_folder(backbone, local, revision)
    files = _weight_file(folder) or folder, folder / "config.json"
    stamps = [(str(each), (status := each.stat()).st_size, status.st_mtime_ns, status.st_ctime_ns) for each in files]
    path = cache / f"digest-{fingerprint(stamps)}.json"
    digest = cached(path, lambda partial: write_json(partial, _digest(*files)), read_json)
    return Pretrained(backbone, folder, digest, folder.name if re.fullmatch("[0-9a-f]{40}", folder.name) else "")


def local_weights(given: str | None) -> Path | None:
    """The folder that stands in for the hub, if there is one."""
    kernel = current_kernel()
    return Path(given) if given else kernel.weights() if kernel else None


def weights_folder(backbone: Backbone, local: str | None, revision: str = "") -> Path:
    home = local_weights(local)
    folder = home / local_name(backbone) if home else _downloaded(backbone, revision or None)
    if _weight_file(folder) is None:
        raise UserError(
            f"{folder} lacks config.json or model.safetensors, the weights of {backbone.name}. "
            f"They are at https://huggingface.co/{backbone.repo}"
        )
    return folder


def _digest(weights: Path, config: Path) -> str:
    """Its second half covers both files. Its first, of the weights' last megabyte, is all that format 1 recorded."""
    with weights.open("rb") as file:
        whole = hashlib.file_digest(file, lambda: hashlib.sha256(config.read_bytes()))
        file.seek(max(0, file.tell() - 2**20))
        return hashlib.sha256(file.read()).hexdigest()[:16] + whole.hexdigest()[:16]


def _weight_file(folder: Path) -> Path | None:
    files = [folder / name for name in _WEIGHT_FILES if (folder / name).is_file()]
    return files[0] if files and (folder / "config.json").is_file() else None


@cache
def _downloaded(backbone: Backbone, revision: str | None) -> Path:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    import huggingface_hub
    from huggingface_hub import constants

    # Users of a mirror may set this to decades, which overflows when the client connects.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _DAY)
    try:
        known = huggingface_hub.try_to_load_from_cache(backbone.repo, "config.json", revision=revision)
        if isinstance(known, str) and _weight_file(Path(known).parent):
            return Path(known).parent
        wanted = ["*.json", *_WEIGHT_FILES]
        return Path(huggingface_hub.snapshot_download(backbone.repo, revision=revision, allow_patterns=wanted))
    except Exception as error:  # the client's failures share no base class
        raise UserError(
            f"The weights of {backbone.name} could not be downloaded from huggingface.co/{backbone.repo} "
            f"({str(error).strip().partition(chr(10))[0]}). "
            f"Without a network, put them in DIR/{local_name(backbone)} and pass --weights DIR."
        ) from error
