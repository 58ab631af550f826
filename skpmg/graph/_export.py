"""The graph in other forms: a sparse matrix of patches, and a matrix of image similarities."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy.sparse import csr_array

from skpmg.graph._field import Catalog
from skpmg.graph._packing import PackedMatches


def sparse_graph(levels: Iterable[PackedMatches], catalog: Catalog, with_costs: bool) -> csr_array:
    """Give each patch a row, with an entry in the column of the patch nearest to each match."""
    values, columns, degrees = [], [], []
    first_patch = grids = None
    for level in levels:
        if grids is None or first_patch is None:
            grids = (catalog.shapes - catalog.patch_size) // level.spacing + 1
            first_patch = np.concatenate([[0], grids.prod(axis=1).cumsum()])
        is_match = level.words > 0
        planes, _, rows, cols = level.split(is_match)
        row, col = (
            np.minimum((corner + level.spacing // 2) // level.spacing, grids[planes, axis] - 1)
            for axis, corner in enumerate((rows, cols))
        )
        columns.append(first_patch[planes] + row * grids[planes, 1] + col)
        values.append(level.costs[is_match] if with_costs else np.ones(len(planes), np.uint8))
        degrees.append(is_match.sum(axis=2).ravel())
    assert first_patch is not None
    starts = np.concatenate([[0], np.concatenate(degrees).cumsum()])
    parts = np.concatenate(values, dtype=np.float64), np.concatenate(columns), starts
    return csr_array(parts, shape=(len(starts) - 1, first_patch[-1]))


def match_shares(levels: Sequence[PackedMatches], catalog: Catalog) -> np.ndarray:
    """Return the share of an image's matches, weighted by 1/r², that each library image holds."""
    totals = np.zeros(len(catalog))
    for level in levels:
        is_match = level.words > 0
        images = catalog.plane_images[level.split(is_match)[0]]
        totals += np.bincount(images, 1 / (is_match.nonzero()[2] + 1) ** 2, len(catalog))
    return (totals / (totals.sum() or 1)).astype(np.float32)
