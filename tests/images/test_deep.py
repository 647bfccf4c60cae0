import hashlib
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from pydicom import Dataset
from pydicom.uid import SecondaryCaptureImageStorage, generate_uid

from foldwise.errors import UserError
from foldwise.images.cache import open_images
from foldwise.images.decode import decode, deep_values
from foldwise.images.rasters import UnreadableImage
from foldwise.images.scale import PER_IMAGE

RAMP = np.linspace(0, 1, 32 * 32).reshape(32, 32)


def write_dicom(path, stored, kind="MONOCHROME2", **tags):
    file = Dataset()
    file.SOPClassUID, file.SOPInstanceUID = SecondaryCaptureImageStorage, generate_uid()
    file.set_pixel_data(stored.astype(np.uint16), kind, 12)
    file.update(tags)
    file.save_as(path, enforce_file_format=True)


WRITERS = {
    "png": lambda path, values: Image.fromarray(values).save(path),
    "npy": np.save,
    "npz": np.savez,
    "dcm": write_dicom,
    "tif": lambda path, values: tifffile.imwrite(path, np.dstack([values] * 3), photometric="rgb"),
    "bands.tif": lambda path, values: tifffile.imwrite(
        path, np.dstack([values] * 13), photometric="minisblack", planarconfig="contig"
    ),
}


def opened(folder, images, suffix="png", scale=None):
    folder.mkdir(exist_ok=True)
    paths = [folder / f"{at}.{suffix}" for at in range(len(images))]
    for path, values in zip(paths, images, strict=True):
        WRITERS[suffix](path, values.astype(np.uint16))
    return open_images([path.name for path in paths], list(map(str, paths)), folder / "cache", scale)


@pytest.mark.parametrize("suffix", WRITERS)
def test_one_scale_keeps_brightness_and_serves_new_images(suffix, tmp_path):
    train = opened(tmp_path / "train", [RAMP * 200, RAMP * 4000], suffix)
    dim, bright = (train.thumbnail(row) for row in range(2))
    assert dim.max() < 20 < 240 < bright.max()
    assert np.array_equal(opened(tmp_path / "test", [RAMP * 200], suffix, train.scale).thumbnail(0), dim)


def test_narrow_band_fills_the_range(tmp_path):
    assert np.ptp(opened(tmp_path, [1000 + RAMP * 80] * 2).thumbnail(0)) > 240


def test_late_band_can_hold_the_class(tmp_path):
    for at in range(2):
        np.save(tmp_path / f"{at}.npy", np.dstack([RAMP] * 7 + [RAMP.T * 0.1 + at]))
    images = open_images(["0", "1"], [str(tmp_path / f"{at}.npy") for at in range(2)], tmp_path / "cache")
    assert np.abs(images.thumbnail(0).astype(int) - images.thumbnail(1)).mean() > 30


def test_digest_follows_the_scale_only_where_it_matters(tmp_path):
    fitted, each = (opened(tmp_path, [RAMP * 200, RAMP * 4000], scale=scale) for scale in (None, PER_IMAGE))
    Image.fromarray((RAMP * 255).astype(np.uint8)).save(tmp_path / "photo.png")
    photo = open_images(["photo"], [str(tmp_path / "photo.png")], tmp_path / "cache", fitted.scale)
    for images in (each, photo):
        content = Path(images.paths[0]).read_bytes()
        assert images.digests[0].decode() == hashlib.sha256(content).hexdigest()[:24]
    assert fitted.digests[0] != each.digests[0]
    assert each.thumbnail(0).max() == 200


@pytest.mark.parametrize(("kind", "expected"), [("MONOCHROME2", [0, 128, 255]), ("MONOCHROME1", [255, 127, 0])])
def test_dicom_is_rescaled_windowed_and_inverted(kind, expected, tmp_path):
    tags = {"RescaleSlope": 2, "RescaleIntercept": -1000, "WindowCenter": [40, 600], "WindowWidth": [400, 2000]}
    write_dicom(tmp_path / "a.dcm", np.array([[400, 520, 700]]), kind, **tags)
    assert decode(tmp_path / "a.dcm")[0, :, 0].tolist() == expected


def test_large_colour_profile(tmp_path):
    Image.new("RGB", (4, 4), "red").save(tmp_path / "a.png", icc_profile=bytes(2_000_000))
    assert decode(tmp_path / "a.png")[0, 0].tolist() == [255, 0, 0]


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("share", [0, 0.03, 0.2, 0.7])
def test_cut_file_is_unreadable(suffix, share, tmp_path):
    path = tmp_path / f"a.{suffix}"
    WRITERS[suffix](path, np.random.default_rng(0).integers(0, 4000, (32, 32), np.uint16))
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(UnreadableImage):
        decode(path, scale={})


@pytest.mark.parametrize("options", [{}, {"metadata": None}, {"compression": "zlib"}, {"bigtiff": True}])
def test_a_tiff_that_lost_pages_is_not_read_as_fewer_bands(options, tmp_path):
    bands, path = np.random.default_rng(0).integers(0, 4000, (6, 32, 32), np.uint16), tmp_path / "a.tif"
    tifffile.imwrite(path, bands, photometric="minisblack", **options)
    whole = path.read_bytes()
    assert deep_values(path).shape == (32, 32, 6)
    for share in (0.2, 0.5, 0.9, 0.97):
        path.write_bytes(whole[: int(len(whole) * share)])
        with pytest.raises(UnreadableImage):
            decode(path, scale={})


def test_a_tiffs_preview_page_is_no_band(tmp_path):
    page, preview = (Image.fromarray(np.full((side, side), 999, np.uint16)) for side in (32, 8))
    page.save(tmp_path / "a.tif", save_all=True, append_images=[preview], compression="tiff_lzw")
    assert deep_values(tmp_path / "a.tif").shape == (32, 32, 1)


def test_limits_are_judged_from_the_header(tmp_path):
    np.lib.format.open_memmap(tmp_path / "a.npy", "w+", np.uint8, (600, 600, 600))
    write_dicom(tmp_path / "a.dcm", RAMP, Rows=60_000, Columns=60_000)
    for name, message in ("a.npy", "512 bands"), ("a.dcm", "the limit"):
        with pytest.raises(UserError, match=message):
            decode(tmp_path / name)
