"""How a network is trained unless the settings say otherwise: on what size, how much of it, how long and how fast."""

from dataclasses import dataclass, fields, replace

import numpy as np

from foldwise.models.backbones import Backbone
from foldwise.models.spec import Training
from foldwise.settings import TRAINING, Settings

SMALLEST_CPU_SIZE = 72  # below it the last map is smaller than a kernel, and its gradient ten times slower

_ENOUGH_FOR_ALL = 1000  # images
_SIZE_FOR_TOP, _SIZE_FOR_ALL, _LARGEST_FOR_ALL = 128, 80, 96  # on a CPU


@dataclass(frozen=True)
class Regimen:
    backbone: Backbone
    images: int
    settings: Settings
    gpu: bool

    def fine_tuning_size(self, own_size: float) -> int:
        """Small pictures gain more from training every layer than from being enlarged for the top alone."""
        if self.gpu:
            return self.backbone.size
        small = own_size <= _SIZE_FOR_TOP and self.backbone.light
        return _SIZE_FOR_ALL if small and self._unfreezes_all(_SIZE_FOR_ALL) else _SIZE_FOR_TOP

    def training(self, recipe: str, size: int) -> Training:
        names = {field.name for field in fields(Training)}
        given = {key: value for key, value in self.settings.section(TRAINING).items() if key in names}
        chosen = replace(self._usual(recipe, size), **given)
        if recipe == "dense":
            return replace(chosen, mix="none")
        fresh = recipe == "scratch" or self.gpu or chosen.unfreeze == "all" or chosen.mix != "none"
        return replace(chosen, cached=not fresh)

    def _usual(self, recipe: str, size: int) -> Training:
        rate = self.backbone.rate
        if recipe == "dense":
            return Training(epochs=self._epochs(40_000, 8, 40), learning_rate=1e-3, batch_size=64)
        if recipe == "scratch":
            return Training(epochs=20, learning_rate=3e-3, unfreeze="all")
        if not self._unfreezes_all(size):
            return Training(epochs=8 if self.gpu else 4, learning_rate=2 * rate)
        if self._all_on_a_cpu(size):
            return Training(epochs=self._epochs(6000, 2, 6), learning_rate=2 * rate, unfreeze="all")
        return Training(epochs=self._epochs(30_000, 4, 10), learning_rate=rate, unfreeze="all")

    def _unfreezes_all(self, size: int) -> bool:
        if self.settings.unfreeze:
            return self.settings.unfreeze == "all"
        return self.images >= _ENOUGH_FOR_ALL and (self.gpu or self._all_on_a_cpu(size))

    def _all_on_a_cpu(self, size: int) -> bool:
        return not self.gpu and self.backbone.light and size <= _LARGEST_FOR_ALL

    def _epochs(self, examples: int, fewest: int, most: int) -> int:
        return int(np.clip(examples // self.images, fewest, most))
