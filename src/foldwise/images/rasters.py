"""Pixel values that Pillow cannot give: NumPy arrays, DICOM, TIFFs of many bands and 16-bit colour."""

import math
import re
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NamedTuple

import numpy as np

from foldwise.errors import UserError

if TYPE_CHECKING:
    from tifffile import TiffFile

ARRAY_SUFFIXES = frozenset({".npy", ".npz"})
DICOM_SUFFIXES = frozenset({".dcm", ".dicom"})
MAX_PIXELS = 100_000_000
MAX_BANDS = 512
MAX_VALUES = 400_000_000  # pixels times bands

# One image of a stack is addressed as `stack.npy#ROW/NAME`.
STACK_ROW = re.compile(r"(.*\.npy)#(\d+)/[^/]*", re.IGNORECASE | re.DOTALL)

_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


class UnreadableImage(Exception):
    """The file is absent, empty, cut short or no image."""


class Raster(NamedTuple):
    values: np.ndarray  # height, width, bands
    orientation: int = 1  # as in EXIF
    displayable: bool = False  # whether the file itself says how to show it, and `values` are those bytes


def read_raster(path: str | Path) -> Raster:
    try:
        if row := STACK_ROW.fullmatch(str(path)):
            return _from_array(np.load(row[1], mmap_mode="r")[int(row[2])], path)
        with Path(path).open("rb") as file:
            start = file.read(132)
        if start.endswith(b"DICM") or Path(path).suffix.lower() in DICOM_SUFFIXES:
            return _dicom(path)
        if start.startswith(b"\x93NUMPY"):
            return _from_array(np.load(path, mmap_mode="r"), path)
        if start.startswith(b"PK"):
            return _largest_array(path)
        if start.startswith(_TIFF_STARTS):
            return _tiff(path)
        if start.startswith(b"\x89PNG"):
            return _png(path)
    except (OSError, ValueError, EOFError, LookupError, zipfile.BadZipFile, zlib.error) as error:
        raise UnreadableImage(f"{path}: {error}") from error
    raise UnreadableImage(f"{path}: empty, or not an image")


def array_header(file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype]:
    """The shape and type of a .npy file, without reading its values."""
    major, _ = np.lib.format.read_magic(file)
    read = np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
    shape, _, dtype = read(file)
    return shape, dtype


def check_size(shape: Sequence[int], path: str | Path) -> None:
    *bands, height, width = sorted([1, 1, *shape])
    if height * width > MAX_PIXELS:
        raise UserError(
            f"{path} has more than {MAX_PIXELS:,} pixels, the limit for one image. Shrink it or cut it into tiles."
        )
    if math.prod(bands) > MAX_BANDS or math.prod(shape) > MAX_VALUES:
        raise UserError(
            f"{path} has the shape {tuple(shape)}. One image may have {MAX_BANDS} bands and {MAX_VALUES:,} values. "
            "Keep fewer bands, or cut it into tiles."
        )


def _from_array(array: np.ndarray, path: str | Path) -> Raster:
    """The bands are the shorter of the first and the last axis."""
    check_size(array.shape, path)
    values = np.squeeze(array) if array.ndim > 3 else array
    if values.ndim not in (2, 3) or values.dtype.kind not in "buif" or not values.size:
        raise ValueError(f"an array of {array.dtype} with the shape {array.shape} is not an image")
    values = np.atleast_3d(np.array(values))
    return Raster(np.moveaxis(values, 0, -1) if values.shape[0] < values.shape[2] else values)


def _largest_array(path: str | Path) -> Raster:
    with zipfile.ZipFile(path) as arrays:
        largest = max(arrays.infolist(), key=lambda member: member.file_size)
        with arrays.open(largest) as file:
            check_size(array_header(file)[0], path)
        with arrays.open(largest) as file:
            return _from_array(np.lib.format.read_array(file, allow_pickle=False), path)


def _tiff(path: str | Path) -> Raster:
    import tifffile

    with tifffile.TiffFile(path) as file:
        series = file.series[0]
        page = series.keyframe
        check_size(series.shape, path)
        if _is_cut_short(file):
            raise EOFError("the file is cut short")
        if page.compression in tifffile.TIFF.DECOMPRESSORS and page.predictor in tifffile.TIFF.UNPREDICTORS:
            values = _from_array(series.asarray(), path).values
        elif page.samplesperpixel in (3, 4):
            return Raster(_by_opencv(path))
        else:
            raise UserError(f"{path} is compressed in a way that needs another package: pip install imagecodecs")
        return Raster(values, int(page.tags.valueof("Orientation", 1)))


def _is_cut_short(file: "TiffFile") -> bool:
    """tifffile would fill missing values with zeros, and pass over missing pages."""
    handle = file.filehandle
    if any(max(np.add(page.dataoffsets, page.databytecounts), default=math.inf) > handle.size for page in file.pages):
        return True
    handle.seek(file.pages.next_page_offset or 0)
    return handle.read(file.tiff.offsetsize) != bytes(file.tiff.offsetsize)  # zeros end the chain of pages


def _by_opencv(path: str | Path) -> np.ndarray:
    import cv2

    values = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if values is None or values.ndim < 3:
        raise ValueError("damaged")
    return values[..., [2, 1, 0, 3][: values.shape[2]]]


def _png(path: str | Path) -> Raster:
    values = _by_opencv(path)
    colour, opacity = values[..., :3], values[..., 3:] / np.float32(65535)
    return Raster(colour * opacity + colour.max() * (1 - opacity) if opacity.any() else colour)


def _dicom(path: str | Path) -> Raster:
    import pydicom
    from pydicom.pixels import apply_color_lut, pixel_array

    try:
        header = pydicom.dcmread(path, stop_before_pixels=True)
        check_size((header.Rows, header.Columns), path)
        stored = pixel_array(path, index=int(header.get("NumberOfFrames") or 1) // 2)
        if header.PhotometricInterpretation == "PALETTE COLOR":
            stored = apply_color_lut(stored, header)
        return Raster(stored, displayable=stored.dtype == np.uint8) if stored.ndim == 3 else _grey(stored, header)
    except (pydicom.errors.InvalidDicomError, AttributeError, TypeError, RuntimeError, StopIteration) as error:
        if "missing dependencies" in str(error):
            raise UserError(
                f"{path} is compressed in a way that needs more packages: pip install pylibjpeg pylibjpeg-libjpeg"
            ) from error
        raise ValueError(error) from error


def _grey(stored: np.ndarray, header: Any) -> Raster:
    """The rescale, then the first window, then the inversion, as a viewer applies them."""
    from pydicom.pixels import apply_modality_lut, apply_voi

    values = apply_modality_lut(stored, header)
    inverted = header.PhotometricInterpretation == "MONOCHROME1"
    centre, width = (np.ravel(header.get(name) or 0)[0].item() for name in ("WindowCenter", "WindowWidth"))
    if width > 1 and header.get("VOILUTFunction") == "SIGMOID":
        shown = 0.5 + np.tanh(2 * (values - centre) / width) / 2
    elif width > 1:
        shown = ((values - (centre - 0.5)) / (width - 1) + 0.5).clip(0, 1)
    elif header.get("VOILUTSequence"):
        shown = apply_voi(values.astype(int), header) / (2 ** header.VOILUTSequence[0].LUTDescriptor[2] - 1)
    elif stored.dtype == np.uint8:
        shown = stored / 255
    else:
        if inverted:  # within the stored range, so that the values fit those of files that are not inverted
            ends = np.array([0, 2**header.BitsStored - 1]) - header.PixelRepresentation * 2 ** (header.BitsStored - 1)
            values = apply_modality_lut(ends, header).sum() - values
        return Raster(values[..., None].astype(np.float32))
    return Raster(np.rint(255 * (1 - shown if inverted else shown)).astype(np.uint8)[..., None], displayable=True)
