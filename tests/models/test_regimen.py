import pytest

from foldwise.models.backbones import BACKBONES
from foldwise.models.regimen import Regimen
from foldwise.settings import Settings


@pytest.mark.parametrize(
    ("backbone", "images", "own_size", "gpu", "given", "expected"),
    [
        ("resnet18", 3000, 100, False, {}, (80, "all", False)),
        ("resnet18", 3000, 100, False, {"unfreeze": "top"}, (128, "top", True)),
        ("resnet18", 3000, 500, False, {}, (128, "top", True)),
        ("resnet18", 300, 100, False, {}, (128, "top", True)),
        ("resnet50", 3000, 100, False, {}, (128, "top", True)),
        ("resnet50", 3000, 100, False, {"unfreeze": "all"}, (128, "all", False)),
        ("resnet50", 3000, 500, True, {}, (224, "all", False)),
        ("resnet50", 300, 500, True, {}, (224, "top", False)),
    ],
)
def test_how_much_is_fine_tuned_follows_the_data_and_the_device(backbone, images, own_size, gpu, given, expected):
    regimen = Regimen(BACKBONES[backbone], images, Settings(**given), gpu)
    size = regimen.fine_tuning_size(own_size)
    training = regimen.training("finetune", size)
    assert (size, training.unfreeze, training.cached) == expected
