"""The pretrained backbones, one row each."""

from dataclasses import dataclass

from foldwise.errors import UserError

HUB_PREFIX = "hf://"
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
    runtime: str = "openvino"  # the fastest on a CPU: openvino, or graph for Keras itself
    half: bool = False  # whether 16-bit floats are known to be safe for it
    rate: float = 5e-5  # for fine-tuning; the top alone, or a CPU's few epochs, take twice this
    light: bool = False  # whether a CPU can train all of it on small pictures

    def nearest_size(self, wanted: float) -> int:
        return min(self.sizes, key=lambda size: abs(size - wanted))


_PATCHES_OF_14 = range(28, 1025, 14)
_WHOLE_CELLS = range(32, 1025, 32)  # ConvNeXt does not pad, so it would drop the rest of the picture
BACKBONES = {
    backbone.name: backbone
    for backbone in (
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
}
SCRATCH = Backbone("cnn", "", 0.25, size=128, loader="scratch", half=True)


def backbone_named(name: str) -> Backbone:
    """A row of the table, or `hf://owner/name` for any other preset that keras-hub loads."""
    if name.startswith(HUB_PREFIX):
        repo = name.removeprefix(HUB_PREFIX)
        known = next((backbone for backbone in BACKBONES.values() if backbone.repo == repo), None)
        return known or Backbone(name, repo, gflops=15, runtime="graph", rate=1e-5)
    if name == SCRATCH.name:
        return SCRATCH
    if name not in BACKBONES:
        raise UserError(f"There is no backbone '{name}'. Choose from {', '.join(BACKBONES)}, or hf://OWNER/NAME.")
    return BACKBONES[name]
