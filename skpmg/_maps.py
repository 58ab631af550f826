"""Resizing of images, of maps with any number of channels, and of label maps."""

from collections.abc import Callable
from functools import lru_cache

import cv2
import numpy as np

from skpmg._intrinsics import address_of, pointer_at
from skpmg._jit import float_kernel, inlined, kernel_input

Shape = tuple[int, ...]
_MOST_CHANNELS = 128  # that OpenCV takes
_FEW_CHANNELS = 4  # beyond which OpenCV is slow, and averages only areas of whole pixels


def by_channels(function: Callable[[np.ndarray], np.ndarray], values: np.ndarray) -> np.ndarray:
    """Apply an OpenCV function to an ``(h, w, c)`` array of any depth; keep the last axis."""
    parts = [
        np.atleast_3d(function(np.ascontiguousarray(values[..., first : first + _MOST_CHANNELS])))
        for first in range(0, values.shape[2], _MOST_CHANNELS)
    ]
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=2)


def scaled_shape(shape: Shape, factor: float) -> tuple[int, int]:
    return max(1, round(shape[0] * factor)), max(1, round(shape[1] * factor))


def resize_map(values: np.ndarray, shape: Shape) -> np.ndarray:
    """Resize ``(h, w, c)`` uint8 or float32 values: by area when shrinking, else linearly."""
    height, width = shape[:2]
    if values.shape[:2] == (height, width):
        return values
    grows = height > values.shape[0] or width > values.shape[1]
    is_deep = values.shape[2] > _FEW_CHANNELS
    if is_deep and values.dtype == np.float32:
        rows, cols = (_blending(values.shape[axis], shape[axis], grows) for axis in (0, 1))
        result = np.empty((height, width, values.shape[2]), np.float32)
        _blend(kernel_input(values), *rows, *cols, np.empty(values.shape[1:], np.float32), result)
        return result
    if is_deep and not grows:
        whole = (round(old / new) * new for old, new in zip(values.shape, shape[:2], strict=False))
        values = _resized(values, *whole, method=cv2.INTER_LINEAR)
    return _resized(values, height, width, method=cv2.INTER_LINEAR if grows else cv2.INTER_AREA)


def _resized(values: np.ndarray, *shape: int, method: int) -> np.ndarray:
    return by_channels(lambda part: cv2.resize(part, shape[::-1], interpolation=method), values)


@lru_cache(maxsize=256)
def _blending(old: int, new: int, grows: bool) -> tuple[np.ndarray, np.ndarray]:
    """For each new cell along an axis: the first old cell that it blends, and the weights.

    A cell that shrinks is the mean of evenly spaced linear samples.
    """
    n_samples = 1 if grows else round(old / new)
    before, after, share = (t.reshape(new, -1) for t in interpolation_taps(old, new * n_samples))
    n_taps = int((after[:, -1] - before[:, 0]).max()) + 1
    first = np.minimum(before[:, :1], old - n_taps)
    weights = np.zeros((new, n_taps), np.float32)
    for cells, shares in ((before, 1 - share), (after, share)):
        np.add.at(weights, (np.arange(new)[:, None], cells - first), shares / n_samples)
    return first.ravel(), weights


@inlined
def _mix(source: int, size: int, weights: np.ndarray, index: int, target: int) -> None:
    """Sum consecutive runs of `size` floats at `source`, by one row of weights, into `target`."""
    out, first = pointer_at(target, np.float32), pointer_at(source, np.float32)
    last = weights.shape[1] - 1
    second = pointer_at(source + 4 * size * last, np.float32)
    near, far = weights[index, 0], weights[index, last] if last else np.float32(0)
    for position in range(size):
        out[position] = near * first[position] + far * second[position]
    for tap in range(1, last):
        run, weight = pointer_at(source + 4 * size * tap, np.float32), weights[index, tap]
        for position in range(size):
            out[position] += weight * run[position]


@float_kernel
def _blend(
    values: np.ndarray,
    first_rows: np.ndarray,
    row_weights: np.ndarray,
    first_cols: np.ndarray,
    col_weights: np.ndarray,
    line: np.ndarray,
    result: np.ndarray,
) -> None:
    depth, target = values.shape[2], address_of(result)
    for row in range(len(first_rows)):
        source = address_of(values) + 4 * line.size * first_rows[row]
        _mix(source, line.size, row_weights, row, address_of(line))
        for col in range(len(first_cols)):
            _mix(address_of(line) + 4 * depth * first_cols[col], depth, col_weights, col, target)
            target += 4 * depth


def nearest_indices(old: int, new: int) -> np.ndarray:
    """For each of `new` cells along an axis, the one of `old` cells that holds its centre."""
    return (2 * np.arange(new) + 1) * old // (2 * new)


def resize_labels(labels: np.ndarray, shape: Shape) -> np.ndarray:
    """Resize ``(h, w, ...)`` values that must not be blended."""
    if labels.shape[:2] == tuple(shape[:2]):
        return labels
    rows = labels.take(nearest_indices(labels.shape[0], shape[0]), axis=0)
    return rows.take(nearest_indices(labels.shape[1], shape[1]), axis=1)


def shrink_labels(labels: np.ndarray, shape: Shape) -> np.ndarray:
    """Resize class indices, -1 for void, so that thin strokes on a void ground are not lost."""
    result = resize_labels(labels, shape)
    if result.size < labels.size and 2 * np.count_nonzero(result < 0) > result.size:
        rows, cols = np.nonzero(labels >= 0)
        strokes = np.full_like(result, -1)
        cells = rows * shape[0] // labels.shape[0], cols * shape[1] // labels.shape[1]
        strokes[cells] = labels[rows, cols]
        result = np.where(result < 0, strokes, result)
    return result


def upsampled_best(scores: np.ndarray, shape: Shape) -> tuple[np.ndarray, np.ndarray]:
    """Return the argmax and the max of ``resize_map(scores, shape)``, without building it."""
    if shape[0] <= scores.shape[0] and shape[1] <= scores.shape[1]:
        scores = resize_map(scores, shape)
    labels, best = np.empty(shape[:2], np.int16), np.empty(shape[:2], np.float32)
    rows, cols = (interpolation_taps(scores.shape[axis], shape[axis]) for axis in (0, 1))
    line = np.empty(scores.shape[1:], np.float32)
    _best_of_blends(kernel_input(scores, np.float32), *rows, *cols, line, labels, best)
    return labels, best


def upsample_labels(labels: np.ndarray, shape: Shape) -> np.ndarray:
    """Resize a map of int16 class indices, with smooth borders where it grows."""
    if shape[0] <= labels.shape[0] and shape[1] <= labels.shape[1]:
        return resize_labels(labels, shape)
    result = np.empty(shape[:2], np.int16)
    rows, cols = (interpolation_taps(labels.shape[axis], shape[axis]) for axis in (0, 1))
    _poll_corners(kernel_input(labels, np.int16), *rows, *cols, result)
    return result


@float_kernel
def _poll_corners(
    labels: np.ndarray,
    above: np.ndarray,
    below: np.ndarray,
    down: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    across: np.ndarray,
    result: np.ndarray,
) -> None:
    """Give each new pixel the label that weighs most among the four old ones around it."""
    for row in range(len(above)):
        for col in range(len(left)):
            a, b = labels[above[row], left[col]], labels[above[row], right[col]]
            c, d = labels[below[row], left[col]], labels[below[row], right[col]]
            y, x, highest = down[row], across[col], -1.0
            for label in (a, b, c, d):
                upper = (label == a) * (1 - x) + (label == b) * x
                weight = upper * (1 - y) + ((label == c) * (1 - x) + (label == d) * x) * y
                if weight > highest:
                    result[row, col], highest = label, weight


def interpolation_taps(old: int, new: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each new cell along an axis: the old cells on both sides, and the second one's share."""
    position = ((np.arange(new) + 0.5) * (old / new) - 0.5).clip(0, old - 1)
    before = position.astype(np.int64)
    return before, np.minimum(before + 1, old - 1), (position - before).astype(np.float32)


@float_kernel
def _best_of_blends(
    scores: np.ndarray,
    above: np.ndarray,
    below: np.ndarray,
    down: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    across: np.ndarray,
    line: np.ndarray,
    labels: np.ndarray,
    best: np.ndarray,
) -> None:
    for row in range(len(above)):
        for col in range(scores.shape[1]):
            for label in range(scores.shape[2]):
                first, second = scores[above[row], col, label], scores[below[row], col, label]
                line[col, label] = first + down[row] * (second - first)
        for col in range(len(left)):
            winner, highest = 0, np.float32(-np.inf)
            for label in range(scores.shape[2]):
                first, second = line[left[col], label], line[right[col], label]
                value = first + across[col] * (second - first)
                if value > highest:
                    winner, highest = label, value
            labels[row, col], best[row, col] = winner, highest
