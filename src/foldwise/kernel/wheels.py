"""Wheels for what Kaggle's image lacks or may drop. Only some runs need each, so none is a reason to stop."""

import importlib
import importlib.metadata
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from foldwise.progress import say
from foldwise.storage import exclusive

PYTHONS = ("3.12", "3.13")
WHEELS = {  # by what they are for; pyarrow is large, and much else in the image needs it
    "fast predictions without a GPU": ("openvino==2026.5.1",),
    "DINOv2": ("sentencepiece",),  # keras-hub asks for it
    "--mix": ("keras-cv==0.9.0",),
    ".7z archives": (
        "py7zr==1.1.4",
        *("backports.zstd", "brotli", "inflate64", "multivolumefile", "pybcj", "pycryptodomex", "pyppmd", "texttable"),
    ),
    "Excel tables": ("openpyxl", "et-xmlfile"),
    "DICOM images": ("pydicom",),
    "TIFF images with many bands": ("tifffile==2026.3.3",),  # later ones want a newer NumPy than the image's
}
_PLATFORMS = ("manylinux_2_28_x86_64", "manylinux_2_17_x86_64", "manylinux2014_x86_64")


def download_wheels(folder: Path) -> None:
    """Into one folder for all the Pythons, from which pip takes those that fit."""
    for python in PYTHONS:
        target = ["--dest", str(folder), "--python-version", python, *(f"--platform={name}" for name in _PLATFORMS)]
        if _pip("download", *target, *(name for names in WHEELS.values() for name in names)):
            for purpose, names in WHEELS.items():  # pip keeps nothing of a download that fails in part
                if failure := _pip("download", *target, *names):
                    say(f"On Python {python} the kernel has only Kaggle's own packages for {purpose}: {failure}")


def install_missing(folders: Sequence[Path], target: Path, online: bool = False) -> None:
    """Installs into `target`, and puts that on the path. The image's own packages are left as they are."""
    sources = [*(f"--find-links={folder}" for folder in folders), "--retries=0" if online else "--no-index"]
    sys.path.append(str(target))
    with exclusive(target):
        for purpose, names in WHEELS.items():
            missing = [name for name in names if not _is_present(name.split("=")[0])]
            if missing and (failure := _pip("install", "--target", str(target), *sources, *missing)):
                say(f"Going on without the packages for {purpose}: {failure}")
    importlib.invalidate_caches()


def _is_present(name: str) -> bool:
    in_the_standard_library = name == "backports.zstd" and sys.version_info >= (3, 14)
    return in_the_standard_library or any(importlib.metadata.distributions(name=name))


def _pip(*arguments: str) -> str:
    """Why it failed, or nothing."""
    options = ["--quiet", "--no-deps", "--only-binary=:all:", "--disable-pip-version-check", "--no-color"]
    command = [sys.executable, "-m", "pip", *arguments, *options]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    return (done.stderr.strip() or "pip failed").splitlines()[-1] if done.returncode else ""
