"""The models of each preset, the most valuable first."""

from dataclasses import dataclass

from foldwise.images.views import PLAIN
from foldwise.models.spec import parse_name
from foldwise.settings import Settings

FLIP, _TURNS = (PLAIN, "flip"), (PLAIN, "flip", "turn")


@dataclass(frozen=True)
class Entry:
    name: str
    size: int  # the most; small images and small subjects stay smaller
    views: tuple[str, ...] = (PLAIN,)
    night: bool = False
    second_look: int = 0


@dataclass(frozen=True)
class Preset:
    photos: tuple[Entry, ...]  # where the subject fills the image
    crops: tuple[Entry, ...]  # where it has to be found
    whole: tuple[Entry, ...]  # beside the crops
    locator_pixels: int


FIRST_AID = Entry("resnet18-frozen", 96)
_QUICK = Preset(
    photos=(Entry("dinov2-small-kernel", 112, second_look=168), Entry("dinov2-small-frozen", 112, second_look=168)),
    crops=(Entry("resnet18-kernel-crops", 64),),
    whole=(FIRST_AID,),
    locator_pixels=52_000,
)
_STANDARD = Preset(
    photos=(
        Entry("dinov2-small-kernel", 224),
        Entry("dinov2-small-frozen", 224),
        Entry("convnext-tiny-kernel", 128, FLIP),
        Entry("convnext-tiny-frozen", 128, FLIP),
    ),
    crops=(
        Entry("dinov2-small-kernel-crops", 140),
        Entry("convnext-tiny-kernel-crops", 96, FLIP, night=True),
    ),
    whole=(FIRST_AID,),
    locator_pixels=120_000,
)
_STANDARD_GPU = Preset(
    photos=(
        Entry("dinov2-base-kernel", 224, FLIP),
        Entry("dinov2-base-frozen", 224, FLIP),
        Entry("convnext-tiny-finetune", 224, FLIP),
    ),
    crops=(
        Entry("dinov2-base-kernel-crops", 224, _TURNS, night=True),
        Entry("convnext-tiny-finetune-crops", 160, _TURNS),
    ),
    whole=(Entry("dinov2-base-frozen", 224),),
    locator_pixels=400_000,
)
_BEST = Preset(
    photos=(*_STANDARD_GPU.photos, Entry("dinov2-small-finetune", 224, FLIP), Entry("resnet50-finetune", 224, FLIP)),
    crops=(*_STANDARD_GPU.crops, Entry("dinov2-small-finetune-crops", 168, _TURNS)),
    whole=_STANDARD_GPU.whole,
    locator_pixels=400_000,
)


def backbones_for(settings: Settings) -> set[str]:
    """All that a run might need, whatever the data, the device and the time left."""
    presets = {"quick": [_QUICK], "standard": [_QUICK, _STANDARD, _STANDARD_GPU]}.get(settings.preset)
    entries = [(*preset.photos, *preset.crops, *preset.whole) for preset in presets or [_QUICK, _STANDARD, _BEST]]
    names = settings.model or [entry.name for listed in entries for entry in listed]
    return {"resnet18", *(parse_name(name)[0] for name in names)}


def preset_named(name: str, gpu: bool) -> Preset:
    return {"quick": _QUICK, "standard": _STANDARD_GPU if gpu else _STANDARD, "best": _BEST}[name]
