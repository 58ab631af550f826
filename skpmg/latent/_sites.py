"""The sites and edges of the CRF: superpixels and their shared boundaries."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from skpmg._jit import kernel


class Sites(NamedTuple):
    """An image's superpixels."""

    segments: np.ndarray  # (H, W), the site of each pixel
    areas: np.ndarray  # (n_sites,) in pixels
    edges: np.ndarray  # (n_edges, 2)
    affinities: np.ndarray  # (n_edges,): boundary length over one plus the colour distance

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Average a map of shape (H, W, C) over each site."""
        return _site_means(self.segments, self.areas, values)

    def label_counts(self, labels: np.ndarray, n_classes: int) -> np.ndarray:
        """Count each site's pixels per class in an (H, W) map, where negative labels are void."""
        known = labels >= 0
        cells = self.segments[known].astype(np.intp) * n_classes + labels[known]
        return np.bincount(cells, minlength=len(self.areas) * n_classes).reshape(-1, n_classes)


def build_sites(segments: np.ndarray, colors: np.ndarray) -> Sites:
    """Find the neighbours and the pairwise potential of segments numbered from 0 without gaps."""
    areas = np.bincount(segments.ravel())
    n_sites = len(areas)
    first, second = _boundary_pairs(segments)
    counts = np.ones(len(first), np.float32)
    lengths = sparse.csr_array((counts, (first, second)), (n_sites, n_sites)).tocoo()
    means = _site_means(segments, areas, colors)
    distances = np.linalg.norm(means[lengths.row] - means[lengths.col], axis=1)
    edges = np.stack([lengths.row, lengths.col], axis=1).astype(np.int32)
    return Sites(segments, areas, edges, lengths.data / (1 + distances))


def group_sums(groups: np.ndarray, weights: np.ndarray, rows: np.ndarray, n: int) -> np.ndarray:
    """Sum the weighted rows of each of ``n`` groups."""
    starts = np.arange(len(groups) + 1, dtype=groups.dtype)
    return sparse.csc_array((weights, groups, starts), (n, len(groups))) @ rows


def _site_means(segments: np.ndarray, areas: np.ndarray, values: np.ndarray) -> np.ndarray:
    rows = values.reshape(segments.size, -1)
    sums = group_sums(segments.ravel(), np.ones(len(rows), np.float32), rows, len(areas))
    return sums / areas[:, None].astype(np.float32)


@kernel
def _boundary_pairs(segments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """List the lower and the higher segment at each pixel side where two meet."""
    height, width = segments.shape
    low, high = np.empty(2 * segments.size, np.int32), np.empty(2 * segments.size, np.int32)
    n = 0
    for row in range(height):
        for col in range(width):
            here = segments[row, col]
            below = segments[min(row + 1, height - 1), col]
            beside = segments[row, min(col + 1, width - 1)]
            for other in (below, beside):
                low[n], high[n] = min(here, other), max(here, other)
                n += here != other
    return low[:n], high[:n]
