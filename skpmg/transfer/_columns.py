"""A pixel's features are a column through maps of several resolutions, each read bilinearly."""

from collections.abc import Sequence

import numpy as np

from skpmg._jit import float_kernel, kernel_input
from skpmg._maps import interpolation_taps, resize_map


def halve(values: np.ndarray) -> np.ndarray:
    """Round float32 to its upper 16 bits, which converts back faster than float16 does."""
    return ((values.view(np.uint32) + 0x8000) >> 16).astype(np.uint16)


def restore(halves: np.ndarray) -> np.ndarray:
    return (halves.astype(np.uint32) << 16).view(np.float32)


def sample_columns(
    maps: Sequence[np.ndarray], rows: np.ndarray, cols: np.ndarray, shape: Sequence[int]
) -> np.ndarray:
    """Return the float32 columns at some pixels of a grid of `shape`."""
    values = np.empty((len(rows), sum(part.shape[2] for part in maps)), np.float32)
    first, taps = 0, {}
    for part in maps:
        if part.shape[:2] not in taps:
            down, across = (interpolation_taps(part.shape[axis], shape[axis]) for axis in (0, 1))
            taps[part.shape[:2]] = [tap[rows] for tap in down] + [tap[cols] for tap in across]
        _read(kernel_input(part, np.float32), *taps[part.shape[:2]], values, first)
        first += part.shape[2]
    return values


def dense_columns(maps: Sequence[np.ndarray], shape: Sequence[int]) -> np.ndarray:
    """Return the columns at every cell of a grid, one to a row."""
    stacked = np.concatenate([resize_map(part, tuple(shape)) for part in maps], axis=2)
    return stacked.reshape(-1, stacked.shape[2])


@float_kernel
def _read(
    part: np.ndarray,
    above: np.ndarray,
    below: np.ndarray,
    down: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    across: np.ndarray,
    values: np.ndarray,
    first: int,
) -> None:
    for index in range(len(above)):
        a, b = part[above[index], left[index]], part[above[index], right[index]]
        c, d = part[below[index], left[index]], part[below[index], right[index]]
        column = values[index, first:]
        for channel in range(len(a)):
            upper = a[channel] + across[index] * (b[channel] - a[channel])
            lower = c[channel] + across[index] * (d[channel] - c[channel])
            column[channel] = upper + down[index] * (lower - upper)
