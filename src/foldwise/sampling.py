"""Taking some rows to stand for many, the same ones every time."""

import numpy as np


def evenly(rows: np.ndarray, most: int) -> np.ndarray:
    """From the first row to the last."""
    return rows[np.unique(np.linspace(0, len(rows) - 1, min(most, len(rows))).astype(int))]


def places_in_groups(sorted_groups: np.ndarray) -> np.ndarray:
    """0 for the first row of each group, 1 for its second, and so on."""
    return np.arange(len(sorted_groups)) - np.searchsorted(sorted_groups, sorted_groups)
