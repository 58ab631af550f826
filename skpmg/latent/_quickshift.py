"""Quick shift superpixels (Vedaldi and Soatto 2008), with bounds on their size."""

import numpy as np

from skpmg._jit import float_kernel, kernel


def quickshift(
    colors: np.ndarray, kernel_size: float, max_dist: float, min_size: int, max_size: int
) -> np.ndarray:
    """Link each pixel to the nearest one of higher density, and cut the long links.

    Distances are Euclidean in position and ``colors``, of shape (H, W, C). A long link is kept
    while fewer than ``min_size`` pixels hang on it, and any link is cut once ``max_size`` do.
    Returns (H, W) segment numbers from 0.
    """
    planes = np.array(colors.transpose(2, 0, 1), np.float32, order="C")
    radius = int(np.ceil(2 * kernel_size))
    # The noise breaks the ties of flat areas.
    density = np.random.default_rng(0).random(planes.shape[1:], np.float32) * np.float32(1e-2)
    _add_density(planes, radius, kernel_size, density)
    parent, distance = _link(planes, radius, density)
    segments = _cut(parent.ravel(), (distance > max_dist**2).ravel(), min_size, max_size)
    return segments.reshape(density.shape)


@float_kernel
def _row_distances(
    planes: np.ndarray, row: int, down: int, right: int, out: np.ndarray
) -> tuple[int, int]:
    """Write a row's squared distances to the pixels at an offset; return the columns with one."""
    first = max(0, -right)
    n = max(0, planes.shape[2] - abs(right))
    for j in range(n):
        out[j] = down * down + right * right
    for channel in range(len(planes)):
        here, there = planes[channel, row, first:], planes[channel, row + down, first + right :]
        for j in range(n):
            out[j] += (here[j] - there[j]) * (here[j] - there[j])
    return first, n


@float_kernel
def _add_density(planes: np.ndarray, radius: int, kernel_size: float, density: np.ndarray) -> None:
    """Add a Parzen estimate, visiting each pair of pixels once."""
    height, width = density.shape
    values = np.empty(width, np.float32)
    rate = np.float32(1 / (16 * kernel_size * kernel_size))
    for row in range(height):
        for down in range(min(radius + 1, height - row)):
            for right in range(1 if down == 0 else -radius, radius + 1):
                first, n = _row_distances(planes, row, down, right, values)
                for j in range(n):
                    # (1 + x / 8) ** -8 stands for exp(-x), which does not vectorise.
                    value = np.float32(1) / (np.float32(1) + rate * values[j])
                    value = max(value, np.float32(1e-3))  # denormal numbers are slow
                    value *= value
                    value *= value
                    values[j] = value * value
                here, there = density[row, first:], density[row + down, first + right :]
                for j in range(n):
                    here[j] += values[j]
                for j in range(n):
                    there[j] += values[j]


@float_kernel
def _link(planes: np.ndarray, radius: int, density: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the flat step to each pixel's parent, 0 for none, and its squared distance."""
    height, width = density.shape
    step = np.zeros((height, width), np.int32)
    nearest = np.empty((height, width), np.float32)
    values = np.empty(width, np.float32)
    for row in range(height):
        for j in range(width):
            nearest[row, j] = 1e30
        for down in range(max(-radius, -row), min(radius + 1, height - row)):
            for right in range(-radius, radius + 1):
                first, n = _row_distances(planes, row, down, right, values)
                here, there = density[row, first:], density[row + down, first + right :]
                best, chosen = nearest[row, first:], step[row, first:]
                offset = np.int32(down * width + right)
                for j in range(n):
                    value, old, kept = values[j], best[j], chosen[j]
                    is_better = (there[j] > here[j]) & (value < old)
                    best[j] = value if is_better else old
                    chosen[j] = offset if is_better else kept
    return step, nearest


@kernel
def _cut(step: np.ndarray, is_long: np.ndarray, min_size: int, max_size: int) -> np.ndarray:
    """Walk the forest from the leaves up to cut links, and back down to number the trees."""
    n = len(step)
    waiting, size = np.zeros(n, np.int32), np.zeros(n, np.int32)
    order, segments = np.empty(n, np.int32), np.empty(n, np.int32)
    for p in range(n):
        if step[p]:
            waiting[p + step[p]] += 1
    n_ready = 0
    for p in range(n):
        if waiting[p] == 0:
            order[n_ready] = p
            n_ready += 1
    n_segments = 0
    for position in range(n):
        p = order[position]
        parent = p + step[p]
        size[p] += 1
        if parent == p or size[p] >= (min_size if is_long[p] else max_size):
            segments[p] = n_segments
            n_segments += 1
        else:
            segments[p] = -1
            size[parent] += size[p]
        if parent != p:
            waiting[parent] -= 1
            if waiting[parent] == 0:
                order[n_ready] = parent
                n_ready += 1
    for position in range(n - 1, -1, -1):
        p = order[position]
        if segments[p] < 0:
            segments[p] = segments[p + step[p]]
    return segments
