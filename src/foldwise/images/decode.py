"""The one decoder: any image to upright 8-bit RGB."""

import logging
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, PngImagePlugin, TiffImagePlugin

from foldwise.errors import UserError
from foldwise.images.rasters import (
    ARRAY_SUFFIXES,
    DICOM_SUFFIXES,
    MAX_PIXELS,
    STACK_ROW,
    Raster,
    UnreadableImage,
    read_raster,
)
from foldwise.images.scale import PER_IMAGE, Scale, to_bytes

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".bmp", ".gif", ".webp", ".avif", ".tif", ".tiff", ".jp2"}
    | {".ppm", ".pgm", ".pbm", *ARRAY_SUFFIXES, *DICOM_SUFFIXES}
)
MAX_PROFILE_BYTES = 64 * 2**20

# Pillow goes by content, not by name, and some of its other formats start outside programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "WEBP", "AVIF", "TIFF", "JPEG2000", "PPM")
_TO_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

# MAX_PIXELS takes the place of this warning, which starts a little lower.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
# Pillow would drop a PNG whose colour profile is over 1 MB, and complain of each TIFF that tifffile then reads.
PngImagePlugin.MAX_TEXT_CHUNK = MAX_PROFILE_BYTES
logging.getLogger("PIL.TiffImagePlugin").setLevel(logging.CRITICAL)


def decode(path: str | Path, longest: int | None = None, scale: Scale = PER_IMAGE) -> np.ndarray:
    """Upright uint8 RGB pixels, shrunk where needed so that neither side exceeds `longest`."""
    with _opened(path) as stored:
        if stored and not _is_grey_and_deep(stored) and (scale == PER_IMAGE or not _is_deep(stored)):
            size, orientation = _shrunk(stored.size, longest), _turn(stored)
            drafted = stored.draft(None, size)
            # A draft's last row and column cover only part of a block; its box keeps the geometry exact.
            return _finished(_as_rgb(stored), size, orientation, drafted[1] if drafted else None)
        raster = _raster(path, stored)
    image = Image.fromarray(to_bytes(raster.values, PER_IMAGE if raster.displayable else scale))
    return _finished(image, _shrunk(image.size, longest), raster.orientation)


def deep_values(path: str | Path) -> np.ndarray | None:
    """The values to which a scale applies; None for an image that needs none."""
    with _opened(path) as stored:
        raster = None if stored and not _is_deep(stored) else _raster(path, stored)
    return None if raster is None or raster.displayable else raster.values


def shrunk(pixels: np.ndarray, longest: int) -> np.ndarray:
    image = Image.fromarray(pixels)
    return _finished(image, _shrunk(image.size, longest), 1)


def ordinary_size(path: str | Path) -> tuple[int, int] | None:
    """The upright size of an image with 8 bits and at most four channels; None for any other."""
    with _opened(path) as image:
        if not image or _is_deep(image):
            return None
        return (image.height, image.width) if _turn(image) >= 5 else image.size


def upright_size(path: str | Path) -> tuple[int, int]:
    """Width and height as a viewer shows them; for ordinary images, from the header alone."""
    return size_and_orientation(path)[0]


def size_and_orientation(path: str | Path) -> tuple[tuple[int, int], int]:
    """The upright width and height, and the EXIF orientation (1 to 8) of the stored pixels."""
    with _opened(path) as image:
        if image and not _has_bands_as_pages(image):
            return ((image.height, image.width) if _turn(image) >= 5 else image.size), _orientation(image)
    values, orientation, _ = read_raster(path)
    height, width = values.shape[:2]
    return ((height, width) if orientation >= 5 else (width, height)), orientation


@contextmanager
def _opened(path: str | Path) -> Iterator[Image.Image | None]:
    """None for what Pillow does not know."""
    if STACK_ROW.fullmatch(str(path)) or Path(path).suffix.lower() in DICOM_SUFFIXES:
        yield None
        return
    too_large = f"{path} has more than {MAX_PIXELS:,} pixels, the limit for one image. Shrink it or cut it into tiles."
    Image.init()
    try:
        # From an open file Pillow does not memory-map, which scrambles sideways uncompressed TIFFs.
        with Path(path).open("rb") as file:
            try:
                image = Image.open(file, formats=[name for name in _FORMATS if name in Image.OPEN])
            except Image.UnidentifiedImageError:
                image = None
            if image and image.width * image.height > MAX_PIXELS:
                raise UserError(too_large)
            yield image
    except Image.DecompressionBombError:
        raise UserError(too_large) from None
    except (OSError, ValueError, SyntaxError, EOFError, struct.error) as error:
        raise UnreadableImage(f"{path}: {error}") from error


def _is_grey_and_deep(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F")) and not _has_bands_as_pages(image)


def _is_deep(image: Image.Image) -> bool:
    """Pillow gives only the top byte of deep colour, and only some bands of many."""
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        bits = image.tag_v2.get(ExifTags.Base.BitsPerSample, (1,))
        return max(bits) > 8 or len(bits) > 4 or _has_bands_as_pages(image)
    is_deep_png = isinstance(image, PngImagePlugin.PngImageFile) and any(";16" in str(tile[3]) for tile in image.tile)
    return is_deep_png or _is_grey_and_deep(image)


def _has_bands_as_pages(image: Image.Image) -> bool:
    """As tifffile and ImageJ write an array, or deep pages of one size. Other pages are previews, or a document's."""
    if not isinstance(image, TiffImagePlugin.TiffImageFile) or not image.is_animated:
        return False
    if str(image.tag_v2.get(ExifTags.Base.ImageDescription)).startswith(('{"shape"', "ImageJ=")):
        return True
    return image.mode.startswith(("I", "F")) and _second_page_size(image) == image.size


def _second_page_size(image: Image.Image) -> tuple[int, int]:
    try:
        image.seek(1)
    except TypeError as error:  # how Pillow says that a page has no size
        raise EOFError("the file is cut short") from error
    size = image.size
    image.seek(0)
    return size


def _raster(path: str | Path, stored: Image.Image | None) -> Raster:
    if stored and _is_grey_and_deep(stored):
        orientation = _turn(stored)
        return Raster(np.asarray(stored)[..., None], orientation)
    raster = read_raster(path)
    return raster._replace(orientation=_orientation(stored)) if stored and stored.format == "PNG" else raster


def _finished(
    image: Image.Image, size: tuple[int, int], orientation: int, box: tuple[float, float, float, float] | None = None
) -> np.ndarray:
    if image.size != size:
        image = image.resize(size, Image.Resampling.BICUBIC, box=box, reducing_gap=3)
    return np.array(image.transpose(_TO_UPRIGHT[orientation]) if orientation in _TO_UPRIGHT else image)


def _turn(image: Image.Image) -> int:
    """Pillow turns a TIFF itself as it loads it."""
    return 1 if image.format == "TIFF" else _orientation(image)


def _orientation(image: Image.Image) -> int:
    try:
        # PNG's own getexif decodes every pixel to look behind them.
        orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation)
    except (SyntaxError, ValueError, struct.error):
        return 1  # broken metadata does not spoil the pixels
    return int(orientation) if orientation in _TO_UPRIGHT else 1


def _shrunk(size: tuple[int, int], longest: int | None) -> tuple[int, int]:
    if longest is None or max(size) <= longest:
        return size
    scale = longest / max(size)
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def _as_rgb(image: Image.Image) -> Image.Image:
    image.load()
    if image.has_transparency_data:
        image = image.convert("RGBA")
        # An alpha channel that is zero everywhere is padding, not a blank picture.
        if image.getchannel("A").getbbox():
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    return image if image.mode == "RGB" else image.convert("RGB")
