"""Which of a preset's models suit this data, and each one's settings."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from foldwise.dataset import TrainingSet
from foldwise.images.views import PLAIN
from foldwise.models.backbones import backbone_named
from foldwise.models.locator.cells import STRIDE
from foldwise.models.locator.samples import FEWEST_BOXES
from foldwise.models.presets import FLIP, Entry, Preset, preset_named
from foldwise.models.regimen import SMALLEST_CPU_SIZE, Regimen
from foldwise.models.spec import CLOSED_FORM, ModelSpec, Training, parse_name
from foldwise.models.weights import pretrained
from foldwise.settings import Settings

_LARGE_SUBJECT = 0.6  # of the frame's side: cropping to it gains nothing
_SUBJECT_PIXELS = 26  # how long a small subject should be for the locator


@dataclass(frozen=True)
class Planner:
    data: TrainingSet
    settings: Settings
    gpu: bool

    def specs(self) -> list[ModelSpec]:
        if self.settings.model:
            return self._with_locator([self.spec(self._entry_named(name)) for name in self.settings.model])
        return self._with_locator([self.spec(entry) for entry in self._entries()])

    def spec(self, entry: Entry) -> ModelSpec:
        name, recipe, crops = parse_name(entry.name)
        if recipe == "locator":
            return self._locator
        backbone, without = backbone_named(name), self.settings.without
        wanted = self.settings.image_size or min(entry.size, self._useful_size(crops, recipe))
        size = backbone.nearest_size(
            max(wanted, SMALLEST_CPU_SIZE) if recipe == "finetune" and not self.gpu else wanted
        )
        training = None if recipe in CLOSED_FORM else self._regimen(name).training(recipe, size)
        return ModelSpec(
            backbone=name,
            recipe=recipe,
            size=size,
            digest=pretrained(backbone, self.settings.weights).digest,
            seed=self.settings.seed,
            views=(PLAIN,) if "tta" in without else entry.views,
            extra_views=self._extra_views(entry, recipe, training),
            weighting="weighting" not in without,
            second_look=self._second_look(entry, recipe),
            training=training,
            locator=self._locator if crops else None,
        )

    @property
    def preset(self) -> Preset:
        return preset_named(self.settings.preset, self.gpu)

    def _entries(self) -> tuple[Entry, ...]:
        preset = self.preset
        if "crops" in self.settings.without:
            return preset.photos
        if self._has_boxes:
            sides = self.data.boxes.boxes[:, 2:] - self.data.boxes.boxes[:, :2]
            small = np.median(np.sqrt(sides.prod(axis=1))) < _LARGE_SUBJECT
            return (*preset.whole, *preset.crops) if small else preset.photos
        if self.data.images.footage and np.median(self.data.images.album.content_sizes.max(axis=1)) > 256:
            # Nothing says how large the subject is, so validation chooses between whole frames and guessed crops.
            return (*preset.whole, *preset.crops, preset.photos[0])
        return preset.photos

    def _entry_named(self, name: str) -> Entry:
        """A model of the preset keeps the preset's settings, so that `--model` can finish what a run began."""
        backbone, recipe, crops = parse_name(name)
        planned = [entry for entry in self._entries() if parse_name(entry.name) == (backbone, recipe, crops)]
        size = backbone_named(backbone).size
        if recipe == "finetune":
            size = self._regimen(backbone).fine_tuning_size(self._own_size(crops))
        return planned[0] if planned else Entry(name, size, FLIP)

    def _with_locator(self, specs: list[ModelSpec]) -> list[ModelSpec]:
        return list(dict.fromkeys(needed for spec in specs for needed in (spec.locator, spec) if needed))

    def _useful_size(self, crops: bool, recipe: str) -> float:
        """Pretrained networks gain from some enlarging, since they expect details of a certain size."""
        return max(48, self._own_size(crops) * (1 if recipe == "scratch" else 3))

    def _own_size(self, crops: bool) -> float:
        sizes = self.data.images.album.content_sizes
        if crops and self._has_boxes:
            sizes = self.data.boxes.sizes(sizes)
        elif crops:
            sizes = sizes / 8
        return float(np.median(sizes.max(axis=1)))

    def _second_look(self, entry: Entry, recipe: str) -> int:
        useful = self._useful_size(crops=False, recipe=recipe) > entry.size and not self.settings.image_size
        return entry.second_look if useful and "second-look" not in self.settings.without else 0

    def _extra_views(self, entry: Entry, recipe: str, training: Training | None) -> tuple[str, ...]:
        strength = self.settings.augment or "medium"
        if recipe == "augmented" or (recipe == "finetune" and training and training.cached):
            return tuple(f"{strength}:{self.settings.seed}.{copy}" for copy in range(2)) if strength != "none" else ()
        return ("night:0",) if entry.night and self.data.images.footage and "night" not in self.settings.without else ()

    def _regimen(self, backbone: str) -> Regimen:
        return Regimen(backbone_named(backbone), len(self.data.labels), self.settings, self.gpu)

    @property
    def _has_boxes(self) -> bool:
        return len(self.data.boxes) >= FEWEST_BOXES

    @cached_property
    def _locator(self) -> ModelSpec:
        """As small as the small subjects allow, within the preset's budget."""
        sizes = self.data.images.album.content_sizes
        frame = np.median(sizes, axis=0)
        scale = min(1.5, (self.preset.locator_pixels / frame.prod()) ** 0.5)
        if self._has_boxes:
            lengths = self.data.boxes.sizes(np.broadcast_to(frame, sizes.shape)).max(axis=1)
            scale = min(scale, max(_SUBJECT_PIXELS / np.quantile(lengths, 0.2), 192 / frame.max()))
        width, height = (np.maximum(np.rint(frame * scale / STRIDE), 2).astype(int) * STRIDE).tolist()
        digest = pretrained(backbone_named("resnet18"), self.settings.weights).digest
        background = "background" not in self.settings.without
        return ModelSpec("resnet18", "locator", width, digest, self.settings.seed, height=height, background=background)
