import hashlib
import shutil
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import huggingface_hub
import numpy as np
import pytest

from foldwise.config import ModelConfig
from foldwise.errors import UserError
from foldwise.models import backbones
from foldwise.models.backbones import PRETRAINED, backbone_named, local_name, pinned, pretrained, pretrained_for
from foldwise.models.extractor import Extractor
from runs import REPO

SMALL = ("resnet18", "efficientnet-b0", "dinov2-small")
REFERENCE = REPO / "tests" / "saved" / "pytorch-features.npz"  # from benchmarks/backbones.py --save


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.slow] * (name not in SMALL))
        for name in (backbone.name for backbone in PRETRAINED)
    ],
)
def test_a_backbone_matches_its_pytorch_original(name, cache):
    with np.load(REFERENCE) as saved:
        pixels, reference = saved["pixels"], saved[name]
    extractor = Extractor(pretrained(backbone_named(name), None, cache), "map", *pixels.shape[:2], cache)
    last_stage = next(extractor.run(lambda _: pixels, 1, name)).mean(axis=(0, 1))[-len(reference) :]
    assert last_stage @ reference / np.linalg.norm(last_stage) / np.linalg.norm(reference) > 0.999


def test_a_failed_download_is_an_error(monkeypatch, tmp_path):
    def offline(*_, **__):
        raise ConnectionError("no route")

    monkeypatch.setattr(huggingface_hub, "snapshot_download", offline)
    with pytest.raises(UserError, match=r"could not be downloaded.*no route.*--weights"):
        pretrained(backbone_named("hf://nobody/nothing"), None, tmp_path)


def test_a_mirror_is_reached_under_a_timeout_of_decades(monkeypatch, tmp_path):
    class Mirror(BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append(self.path)
            self.send_error(404)

    def download(repo, **_):
        huggingface_hub.hf_hub_download(repo, "config.json", endpoint=f"http://127.0.0.1:{server.server_port}")

    asked = []
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_ETAG_TIMEOUT", 1_500_000_000)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    with HTTPServer(("127.0.0.1", 0), Mirror) as server, pytest.raises(UserError):
        Thread(target=server.handle_request, daemon=True).start()
        pretrained(backbone_named("hf://nobody/mirrored"), None, tmp_path)
    assert asked == ["/nobody/mirrored/resolve/main/config.json"]


def test_damaged_local_weights_are_an_error(tmp_path):
    backbone = backbone_named("resnet18")
    (folder := tmp_path / local_name(backbone)).mkdir()
    (folder / "config.json").write_bytes((pretrained(backbone, None, tmp_path).folder / "config.json").read_bytes())
    (folder / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(UserError, match="could not be loaded"):
        next(Extractor(pretrained(backbone, str(tmp_path), tmp_path), "map", 48, 48, tmp_path).run(np.zeros, 1, ""))


def test_any_hub_preset_is_scaled_as_it_says_and_runs_without_openvino(tmp_path, cache):
    (tmp_path / "other").symlink_to(pretrained(backbone_named("resnet18"), None, cache).folder)
    pixels = np.random.default_rng(0).integers(0, 255, (48, 48, 3), np.uint8)
    sources = (
        pretrained(backbone_named("hf://someone/other"), str(tmp_path), tmp_path),
        pretrained(backbone_named("resnet18"), None, cache),
    )
    other, known = (next(Extractor(source, "map", 48, 48, cache).run(lambda _: pixels, 1, "")) for source in sources)
    assert np.allclose(other, known, atol=0.02)


def test_weights_that_differ_anywhere_are_other_weights_and_are_hashed_once(tmp_path, cache, monkeypatch):
    backbone = backbone_named("resnet18")
    original = pretrained(backbone, None, cache)
    file = shutil.copytree(original.folder, tmp_path / local_name(backbone)) / "model.safetensors"
    assert pretrained(backbone, str(tmp_path), cache).digest == original.digest
    file.chmod(0o644)
    with file.open("r+b") as weights:
        weights.seek(100_000)
        weights.write(b"other")
    changed = pretrained(backbone, str(tmp_path), cache).digest
    assert changed != original.digest
    monkeypatch.setattr(hashlib, "file_digest", lambda *_: pytest.fail("hashed again"))
    assert pretrained(backbone, str(tmp_path), cache).digest == changed


def test_a_trained_model_gets_its_own_revision_after_the_hub_has_changed(tmp_path, monkeypatch):
    hub = {"main": "a" * 40}

    def download(repo, revision, **_):
        (folder := tmp_path / (revision or hub["main"])).mkdir(exist_ok=True)
        (folder / "config.json").write_text("{}")
        (folder / "model.safetensors").write_text(folder.name)
        return folder

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    monkeypatch.setattr(backbones, "_downloaded", backbones._downloaded.__wrapped__)
    trained = pinned(ModelConfig("frozen", "hf://someone/changing"), None, tmp_path)
    hub["main"] = "b" * 40
    assert pretrained_for(ModelConfig.from_json(trained.to_json()), None, tmp_path).folder.name == "a" * 40
    unrecorded = replace(trained, revision="")
    assert replace(trained, detector=trained).key == replace(unrecorded, detector=unrecorded).key
    with pytest.raises(UserError, match="other pretrained weights"):
        pretrained_for(unrecorded, None, tmp_path)
