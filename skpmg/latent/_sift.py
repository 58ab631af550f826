"""Upright SIFT descriptors on a grid, which share their cells' orientation histograms."""

import cv2
import numpy as np

from skpmg._jit import float_kernel

_FLAT = 1.0  # the gradient, in grey levels a pixel, below which a descriptor fades to zero


def dense_sift(grey: np.ndarray, step: int) -> np.ndarray:
    """Describe the 4×4 cells of ``step`` pixels around the centre of each cell of a grid.

    ``grey`` is (H, W) in 0–255. Returns uint8 of shape (ceil(H / step), ceil(W / step), 128).
    """
    smooth = cv2.GaussianBlur(grey.astype(np.float32), (0, 0), step / 6)
    right, down = (cv2.Sobel(smooth, cv2.CV_32F, dx, 1 - dx, ksize=1, scale=0.5) for dx in (1, 0))
    magnitude, angle = cv2.cartToPolar(right, down)
    rows, cols = (-(-side // step) for side in grey.shape)
    # Histograms sit at the grid's corners, with one empty ring outside the image.
    cells = np.zeros((rows + 3, cols + 3, 8), np.float32)
    _spread(magnitude, angle, step, cells)
    return _gather(cells.reshape(rows + 3, -1), _FLAT * step * step)


@float_kernel
def _spread(magnitude: np.ndarray, angle: np.ndarray, step: int, cells: np.ndarray) -> None:
    """Share each gradient among its two nearest rows, columns and orientations."""
    for row in range(magnitude.shape[0]):
        y = (row + 0.5) / step + 1
        top = int(y)
        for col in range(magnitude.shape[1]):
            x = (col + 0.5) / step + 1
            left = int(x)
            turn = angle[row, col] * (4 / np.pi)
            first = int(turn)
            for i in range(2):
                for j in range(2):
                    share = magnitude[row, col] * abs(y - top - 1 + i) * abs(x - left - 1 + j)
                    cells[top + i, left + j, first & 7] += share * (1 + first - turn)
                    cells[top + i, left + j, (first + 1) & 7] += share * (turn - first)


@float_kernel
def _gather(cells: np.ndarray, floor: float) -> np.ndarray:
    """Normalise, clip at 0.2 and normalise again, as Lowe does."""
    out = np.empty((cells.shape[0] - 3, cells.shape[1] // 8 - 3, 128), np.uint8)
    values = np.empty(128, np.float32)
    for row in range(out.shape[0]):
        for col in range(out.shape[1]):
            total = np.float32(1e-12)
            for i in range(4):
                source, target = cells[row + i, 8 * col :], values[32 * i :]
                for j in range(32):
                    target[j] = source[j]
                    total += source[j] * source[j]
            norm = np.sqrt(total)
            limit, total = np.float32(0.2) * norm, np.float32(1e-12)
            for j in range(128):
                values[j] = min(values[j], limit)
                total += values[j] * values[j]
            gain = np.float32(512 * min(1.0, norm / floor) / np.sqrt(total))
            for j in range(128):
                out[row, col, j] = np.int32(
                    min(values[j] * gain + np.float32(0.5), np.float32(255))
                )
    return out
