"""Slow, obvious references for the search, and small images to try it on."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import gaussian_filter

FLIPS = {None: [0], "horizontal": [0, 1], "vertical": [0, 2], "both": [0, 1, 2, 3]}


def textures(n, shape=(24, 30), channels=3, seed=0):
    """Smooth random images of slightly different sizes."""
    random = np.random.default_rng(seed)
    sizes = [(*(shape + random.integers(0, 5, 2)), channels) for _ in range(n)]
    noise = [gaussian_filter(random.normal(size=size), (1.5, 1.5, 0)) for size in sizes]
    return [(128 + 250 * values).clip(1, 254).astype(np.uint8) for values in noise]


def flipped(patch, flip):
    return patch[:: -1 if flip & 2 else 1, :: -1 if flip & 1 else 1]


def cost(first, second, metric):
    return int((np.abs(first.astype(int) - second) ** (2 if metric == "ssd" else 1)).sum())


def matches_of(level):
    """Yield ``(corner, rank, cost, image, level, row, col, flip)`` for each match."""
    arrays = [
        getattr(level, name) for name in ("cost", "image_index", "level", "row", "col", "flip")
    ]
    for r, c, rank in np.argwhere(arrays[1] >= 0):
        yield (r * level.stride, c * level.stride), rank, *(int(a[r, c, rank]) for a in arrays)


def exact_costs(patch, library, flips, metric):
    """Return the least cost of a patch in each image, given as a list of its levels' features."""
    best = []
    for levels in library:
        windows = [
            sliding_window_view(level, patch.shape).reshape(-1, patch.size) for level in levels
        ]
        views = [flipped(patch, flip).ravel().astype(int) for flip in FLIPS[flips]]
        power = 2 if metric == "ssd" else 1
        best.append(min((np.abs(w - v) ** power).sum(axis=1).min() for w in windows for v in views))
    return np.array(best)
