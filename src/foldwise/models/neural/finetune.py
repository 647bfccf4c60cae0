"""The model `finetune`, and its recipes for each device."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from functools import cache, cached_property, partial
from typing import Any, ClassVar

import numpy as np

from foldwise.config import ModelConfig
from foldwise.dataset import Dataset
from foldwise.errors import UserError
from foldwise.images.transforms import augmented_copies, centred, transformed
from foldwise.models.backbones import TIMM, backbone_named
from foldwise.models.base import register_model
from foldwise.models.loader import DataLoader, Fetch
from foldwise.models.network import Network, Tuning
from foldwise.models.neural.base import NetworkModel, Probe, epochs_between

_SMALLEST_CPU_SIZE = 72  # below it the last map is smaller than a kernel, and its gradient ten times slower
_ENOUGH_FOR_ALL = 1000  # images, to fine-tune every layer
_SIZE_FOR_TOP, _SIZE_FOR_ALL, _LARGEST_FOR_ALL = 128, 80, 96  # on a CPU
_FEW_EPOCHS = 6  # up to here, work gains more as training than as views
_NEED_PIXELS = ("mix", "centre", "stages", "frozen_stages")  # cached activations cannot serve these


@register_model("finetune")
class FineTune(NetworkModel):
    """A linear head first, then the top of the backbone or all of it."""

    defaults: ClassVar[Mapping[str, Any]] = {
        **NetworkModel.defaults,
        **asdict(Tuning()),
        "augment": "medium",
        "mix": "none",
        "centre": 1.0,  # the share of each side that it looks at
        "symmetry": "none",  # flips and turns that are taken to be harmless, without the test that `tta` gets
        "test_views": None,  # at most this many of the transforms are averaged in a prediction
        "layer_decay": 1.0,
    }

    @classmethod
    def default_size(cls, config: ModelConfig, own_size: float, count: int, gpu: bool) -> int:
        """Small images gain more from training every layer than from being enlarged for the top alone."""
        if gpu:
            return backbone_named(config.backbone).size
        small = own_size <= _SIZE_FOR_TOP and backbone_named(config.backbone).light
        return (
            _SIZE_FOR_ALL
            if small and _unfrozen(replace(config, size=_SIZE_FOR_ALL), count, gpu) == "all"
            else _SIZE_FOR_TOP
        )

    @classmethod
    def adapted(cls, config: ModelConfig, count: int, gpu: bool) -> ModelConfig:
        backbone = backbone_named(config.backbone)
        if not gpu and not config.params.get("stages"):
            config = replace(config, size=backbone.nearest_size(max(config.size, _SMALLEST_CPU_SIZE)))
        unfreeze = _unfrozen(config, count, gpu)
        if unfreeze == "top":
            epochs, rate = 8 if gpu else 4, 2 * backbone.rate
        elif not gpu and backbone.light and config.size <= _LARGEST_FOR_ALL:
            epochs, rate = epochs_between(6000 / count, 2, 6), 2 * backbone.rate
        else:
            epochs, rate = epochs_between(30_000 / count, 4, 10), backbone.rate
        cached = not gpu and unfreeze == "top" and not cls._needs_pixels(config)
        usual = {"epochs": epochs, "learning_rate": rate, "unfreeze": unfreeze, "cached": cached}
        return replace(config, params={**usual, **config.params})

    @cached_property
    def tuning(self) -> Tuning:
        if self.params["cached"] and self._needs_pixels(self.config):
            raise UserError(f"{self.config.name}: cached cannot go with timm, or with {', '.join(_NEED_PIXELS)}.")
        return Tuning(**{name: self.params[name] for name in Tuning.__dataclass_fields__})

    def build(self) -> Network:
        arguments = self.backbone, self.config.size, len(self.task.classes), self.config.seed, self.tuning
        if self.backbone.backbone.loader == TIMM:
            from foldwise.models.networks.timm_network import TimmNetwork

            return TimmNetwork(*arguments)
        from foldwise.models.networks.assembly import pretrained_network

        return pretrained_network(*arguments)

    def inputs(self, data: Dataset, training: bool = False) -> Fetch:
        if not self.tuning.cached:
            return super().inputs(data, training)
        store = cache(partial(self.features.activations, data.source))
        return lambda at, transform: store(transform)[data.source_rows[at]]

    def probe_vectors(self, data: Dataset, transform: str) -> np.ndarray:
        return (self.features.from_activations if self.tuning.cached else super().probe_vectors)(data, transform)

    def loader(self, train: Dataset, transforms: list[str]) -> DataLoader:
        if not self.tuning.cached:
            return super().loader(train, transforms)
        copies = augmented_copies(self.params["augment"], self.config.seed)
        return replace(super().loader(train, transforms + copies), augment="none")

    def start(self, probe: Probe, loader: DataLoader) -> None:
        """A random head's gradients would undo the pretrained weights, so it starts fitted, or else at the prior."""
        if self._starts_fitted:
            head = probe().fit()[0]
            kernel, bias = head["kernel"], np.where(head["counts"], head["bias"], -30)
        else:
            kernel, bias = np.zeros(()), self.task.logits(self.task.prior(loader.y))
        self.network.start_head_at(kernel, bias - loader.correction)

    def work(self, count: float, test_count: float, folds: int) -> tuple[float, float]:
        """A trained stage costs its forward pass three times: once more for each of its two gradients."""
        kept = self.image_gflop * np.array(backbone_named(self.config.backbone).stage_shares)[: self.tuning.stages]
        top = kept[self.tuning.frozen(len(kept), max(1, len(kept) // 6)) :].sum()
        forward = top if self.tuning.cached else kept.sum()
        trained, predicted = self.image_counts(count, test_count, folds)
        looks = 1 + len(self.params["tta"])
        frozen_passes = looks * count if self._starts_fitted or looks > 1 else 0
        frozen_passes += 2 * count + looks * test_count if self.tuning.cached else 0
        gflop = self.image_gflop * frozen_passes + (forward + 2 * top) * trained + forward * predicted
        return float(gflop), looks * (count + test_count)

    @property
    def _starts_fitted(self) -> bool:
        """The frozen features are those of the whole backbone, under its own batch statistics."""
        return self.tuning.stages is None and not self.tuning.batch_norm

    @classmethod
    def _needs_pixels(cls, config: ModelConfig) -> bool:
        changed = cls.without_defaults(config).params
        return backbone_named(config.backbone).loader == TIMM or any(name in changed for name in _NEED_PIXELS)

    def _maps(self, pixels: np.ndarray) -> np.ndarray:
        if self.tuning.cached:
            return self.network.maps(self.features.lower(pixels))
        return self.network.maps(np.stack([transformed(image, centred(self.params["centre"])) for image in pixels]))


def small_network(centre: float, symmetry: str, epochs: int, size: int = 64) -> ModelConfig:
    """The lower three quarters of ResNet-18, which a CPU can train where frozen features fall short."""
    tuning = Tuning("all", stages=3, frozen_stages=1, batch_norm=True, bfloat16=True)
    params = {"centre": centre, "symmetry": symmetry, "epochs": epochs, "learning_rate": 7e-3}
    views = 4 if epochs > _FEW_EPOCHS else 2
    params |= {"augment": "spin", "test_views": views} if symmetry == "dihedral" else {"augment": "jitter"}
    return FineTune.without_defaults(ModelConfig("finetune", "resnet18", size, params=asdict(tuning) | params))


def _unfrozen(config: ModelConfig, count: int, gpu: bool) -> str:
    affordable = gpu or (backbone_named(config.backbone).light and config.size <= _LARGEST_FOR_ALL)
    return str(config.params.get("unfreeze") or ("all" if affordable and count >= _ENOUGH_FOR_ALL else "top"))
