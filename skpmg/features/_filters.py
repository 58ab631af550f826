"""Small filters on the pixels, for the learnt unaries."""

from collections.abc import Sequence

import cv2
import numpy as np

from skpmg._jit import float_kernel
from skpmg._maps import resize_map
from skpmg.features._pixels import to_lab

_MOST_BANDS = 12
_LAB_TO_UNIT = np.array([[1 / 64, 0, 0, -2], [0, 1 / 16, 0, -8], [0, 0, 1 / 16, -8]], np.float32)
_SIGMAS = (0.7, 1.5, 3.0)
N_ORIENTATIONS = 8


def to_bands(pixels: np.ndarray) -> np.ndarray:
    """Return float32 bands of about unit spread, the first of which is lightness."""
    if pixels.shape[2] == 3:
        return cv2.transform(to_lab(pixels).astype(np.float32), _LAB_TO_UNIT)
    bands = pixels * np.float32(1 / 64) - np.float32(2)
    if pixels.shape[2] == 1:
        return bands
    # Neighbouring bands of a long spectrum are alike, so runs of them are averaged.
    runs = np.array_split(np.arange(bands.shape[2]), min(bands.shape[2], _MOST_BANDS))
    lightness = bands.mean(axis=2)
    return np.dstack([lightness, *(2 * (bands[..., run].mean(axis=2) - lightness) for run in runs)])


def filter_bank(bands: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """Return colour, and lightness, gradient and curvature at three scales, on a grid."""
    grey, parts = np.ascontiguousarray(bands[..., 0]), [resize_map(bands, tuple(shape))]
    for sigma in _SIGMAS:
        responses = np.empty((*grey.shape, 4), np.float32)
        smooth = cv2.copyMakeBorder(
            cv2.GaussianBlur(grey, (0, 0), sigma), 1, 1, 1, 1, cv2.BORDER_REFLECT
        )
        _derivatives(smooth, np.float32(sigma), responses)
        parts.append(resize_map(responses, tuple(shape)))
    return np.concatenate(parts, axis=2)


@float_kernel
def _derivatives(padded: np.ndarray, sigma: float, out: np.ndarray) -> None:
    """Write the value, then the gradient's length and the Hessian's eigenvalues, damped."""
    half, quarter, one = np.float32(0.5), np.float32(0.25), np.float32(1)
    for row in range(out.shape[0]):
        above, level, below = padded[row], padded[row + 1], padded[row + 2]
        line = out[row].reshape(-1)
        for col in range(out.shape[1]):
            here = level[col + 1]
            across, down = level[col + 2] - level[col], below[col + 1] - above[col + 1]
            xx = level[col] + level[col + 2] - here - here
            yy = above[col + 1] + below[col + 1] - here - here
            xy = quarter * (below[col + 2] - below[col] - above[col + 2] + above[col])
            spread = np.sqrt(quarter * (xx - yy) * (xx - yy) + xy * xy)
            gain = np.float32(8) * sigma * sigma
            high, low = gain * (half * (xx + yy) + spread), gain * (half * (xx + yy) - spread)
            line[4 * col] = here
            line[4 * col + 1] = np.sqrt(sigma * np.sqrt(across * across + down * down))
            line[4 * col + 2] = high / np.sqrt(one + abs(high))
            line[4 * col + 3] = low / np.sqrt(one + abs(low))


def orientation_cells(grey: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """Return the mean gradient in each of eight directions, in each cell of a grid of `shape`."""
    padded = cv2.copyMakeBorder(grey, 1, 1, 1, 1, cv2.BORDER_REPLICATE)
    energies = np.empty((*grey.shape, N_ORIENTATIONS), np.float32)
    _split_gradients(padded, energies)
    return resize_map(energies, tuple(shape))


@float_kernel
def _split_gradients(padded: np.ndarray, out: np.ndarray) -> None:
    """Write each gradient as the sum of its two nearest directions, which needs no arctangent."""
    zero, root = np.float32(0), np.float32(2**0.5)
    for row in range(out.shape[0]):
        above, level, below = padded[row], padded[row + 1], padded[row + 2]
        line = out[row].reshape(-1)
        for col in range(out.shape[1]):
            x, y = level[col + 2] - level[col], below[col + 1] - above[col + 1]
            line[8 * col] = max(x - abs(y), zero)
            line[8 * col + 1] = root * max(min(x, y), zero)
            line[8 * col + 2] = max(y - abs(x), zero)
            line[8 * col + 3] = root * max(min(-x, y), zero)
            line[8 * col + 4] = max(-x - abs(y), zero)
            line[8 * col + 5] = root * max(min(-x, -y), zero)
            line[8 * col + 6] = max(-y - abs(x), zero)
            line[8 * col + 7] = root * max(min(x, -y), zero)
