"""Files that are either whole or absent, and the fingerprints that name them."""

import glob
import hashlib
import json
import shutil
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock


def fingerprint(*parts: object) -> str:
    """A short stable name for JSON-like values and arrays."""

    def describe(value: object) -> str:
        if not isinstance(value, np.ndarray):
            raise TypeError(f"cannot fingerprint a {type(value).__name__}")
        return f"{value.shape}{hashlib.sha256(np.ascontiguousarray(value).tobytes()).hexdigest()}"

    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=describe).encode()).hexdigest()[:16]


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary path for a file or a new folder; it becomes `path` only if the block finishes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        yield partial
        partial.replace(path)
    finally:
        _remove(partial)


@contextmanager
def exclusive(path: Path) -> Iterator[None]:
    """Let one process at a time make `path`. The lock dies with its holder, whose leftovers are cleared."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.lock")):
        for leftover in path.parent.glob(f".partial-????????-{glob.escape(path.name)}"):
            _remove(leftover)
        yield


def made_once(path: Path, write: Callable[[Path], object]) -> Path:
    """Unless `path` exists, one process calls `write` with a temporary path for it, and any others wait."""
    if not path.exists():
        with exclusive(path):
            if not path.exists():
                with atomic(path) as partial:
                    write(partial)
    return path


def write_text(path: Path, text: str) -> None:
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="")


def write_json(path: Path, content: object) -> None:
    write_text(path, json.dumps(content, indent=1, ensure_ascii=False) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    with atomic(path) as partial, partial.open("wb") as file:
        np.savez(file, **arrays)


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    with np.load(path, allow_pickle=False) as arrays:
        return dict(arrays)


def by_number(arrays: Sequence[np.ndarray], name: str) -> dict[str, np.ndarray]:
    """A list of arrays under names that `numbered` finds again."""
    return {f"{name}.{number}": array for number, array in enumerate(arrays)}


def numbered(arrays: Mapping[str, np.ndarray], name: str) -> list[np.ndarray]:
    return [arrays[f"{name}.{number}"] for number in range(sum(key.startswith(f"{name}.") for key in arrays))]


def cached_arrays(path: Path, make: Callable[[], Mapping[str, Any]]) -> dict[str, np.ndarray]:
    return read_arrays(made_once(path, lambda partial: np.savez(partial, **make())))


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
