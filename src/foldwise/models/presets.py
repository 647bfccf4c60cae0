"""The presets: how much work the search may do."""

from dataclasses import dataclass

from foldwise.models.names import parse_name
from foldwise.models.runtime.processor import has_bfloat16
from foldwise.settings import Settings


@dataclass(frozen=True)
class Preset:
    gflop: float  # for each training image, on a CPU
    gpu_seconds: float
    detector_pixels: int
    backbones: tuple[str, ...]
    least_epochs: int = 12  # of a network that the probes call for, even if that is more work than `gflop`
    least_promise: float = 0  # of the loss; work is left unspent rather than spent on less


_BACKBONES = "resnet18", "dinov2-small", "convnext-tiny", "dinov2-base"
PRESETS = {
    # A processor with bfloat16 runs these backbones over twice as fast.
    "quick": Preset(10 if has_bfloat16() else 6, 300, 52_000, _BACKBONES[:2], least_epochs=4, least_promise=0.05),
    "standard": Preset(23, 2400, 120_000, _BACKBONES),
    "best": Preset(250, 6 * 3600, 400_000, _BACKBONES),
}


def backbones_for(settings: Settings) -> set[str]:
    """All that a run might need, whatever the data, the device and the time left."""
    named = {parse_name(name).backbone for name in settings.model}
    return {"resnet18", *(named or PRESETS[settings.preset].backbones)} - {""}
