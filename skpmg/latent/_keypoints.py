"""Key-points on a grid: their positions, descriptors and neighbours."""

from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from scipy.spatial import KDTree

from skpmg.features._maps import compute_feature_map
from skpmg.latent._sift import dense_sift


def grid_positions(shape: tuple[int, ...], step: int) -> np.ndarray:
    """Return the (row, column) of each cell's centre, row by row, as (n_keypoints, 2)."""
    axes = [np.minimum(np.arange(0, side, step) + step // 2, side - 1) for side in shape[:2]]
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, 2)


def describe_keypoints(pixels: np.ndarray, descriptor: Any, step: int) -> np.ndarray:
    """Return float32 descriptors (n_keypoints, n_features) of a uint8 image (H, W, C)."""
    if isinstance(descriptor, str):
        is_rgb = pixels.shape[2] == 3
        grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) if is_rgb else pixels.mean(axis=2)
        # Euclidean distance between roots is Hellinger's, which suits histograms (RootSIFT).
        return np.sqrt(dense_sift(grey, step).reshape(-1, 128), dtype=np.float32)
    features = compute_feature_map(descriptor, pixels, "an image, from descriptor,")
    cells = (grid_positions(pixels.shape, step) + 0.5) / pixels.shape[:2] * features.shape[:2]
    return features[*cells.astype(np.intp).T]


@lru_cache(maxsize=16)
def nearest_links(shape: tuple[int, int], step: int, n_neighbors: int) -> np.ndarray:
    """Link each key-point to its nearest ones: the edges of equation 16, as (n_links, 2)."""
    cells = grid_positions(shape, step) // step
    n = min(n_neighbors, len(cells) - 1)
    if n == 0:
        return np.empty((0, 2), np.int32)
    _, nearest = KDTree(cells).query(cells, range(2, n + 2))
    return np.stack([np.arange(len(cells)).repeat(n), nearest.ravel()], axis=1).astype(np.int32)
