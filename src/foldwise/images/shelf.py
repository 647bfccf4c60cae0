"""Many arrays in one cached file, made once and read a row at a time so that memory stays small."""

from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from foldwise.storage import made_once, read_arrays, write_arrays


class Shelf:
    """Arrays of one type and rank but any shape: resized images, crops, feature maps."""

    def __init__(self, folder: Path) -> None:
        index = read_arrays(folder / "index.npz")
        self.shapes = index["shapes"]
        self._dtype = np.dtype(str(index["dtype"]))
        self._starts = np.concatenate([[0], np.cumsum(self.shapes.prod(axis=1))])
        self._file = folder / "rows.bin"

    def __len__(self) -> int:
        return len(self.shapes)

    def __getitem__(self, row: int) -> np.ndarray:
        start, stop = self._starts[row : row + 2]
        values = np.fromfile(self._file, self._dtype, stop - start, offset=start * self._dtype.itemsize)
        return values.reshape(self.shapes[row])

    def stack(self, rows: Iterable[int]) -> np.ndarray:
        return np.stack([self[row] for row in rows])

    def whole(self) -> np.ndarray:
        """Every row at once, for small rows of one shape."""
        return np.fromfile(self._file, self._dtype).reshape(len(self), *self.shapes[0])

    @classmethod
    def cached(cls, folder: Path, make: Callable[[], Iterable[np.ndarray]]) -> "Shelf":
        return cls(made_once(folder, lambda partial: cls.write(partial, make())))

    @staticmethod
    def write(folder: Path, arrays: Iterable[np.ndarray]) -> None:
        folder.mkdir(exist_ok=True)
        shapes, dtype = [], "uint8"
        with (folder / "rows.bin").open("wb") as file:
            for array in arrays:
                file.write(array.tobytes())
                shapes.append(array.shape)
                dtype = array.dtype.name
        write_arrays(folder / "index.npz", {"shapes": np.array(shapes or np.zeros((0, 1)), int), "dtype": dtype})
