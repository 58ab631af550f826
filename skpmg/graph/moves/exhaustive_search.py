"""Exhaustive search (figure 1g): compare one patch with every patch of the library."""

import numpy as np

from skpmg._intrinsics import address_of, call
from skpmg._jit import kernel
from skpmg.graph._codes import MATCH_BITS, MAX_COL, MAX_ROW, NO_COST, PLANE_COLUMNS, encode
from skpmg.graph._cost import SCORE
from skpmg.graph._library import Library

_IMAGES_PER_CALL = 64  # so that Ctrl-C is seen


def best_matches(
    library: Library, probe: np.ndarray, row: int, col: int, images: np.ndarray, flips: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the code and cost of the best match in each of the `images`, cheapest first."""
    codes, costs = np.zeros(len(images), np.int64), np.full(len(images), NO_COST, np.int64)
    scratch = np.empty((2, 1 << library.bits[2]), np.int64)
    for first in range(0, len(images), _IMAGES_PER_CALL):
        part = slice(first, first + _IMAGES_PER_CALL)
        tables = library.first_plane, library.planes
        _scan(probe, row, col, images[part], flips, *tables, codes[part], costs[part], scratch)
    order = np.argsort(costs, kind="stable")
    return codes[order], costs[order]


@kernel
def _scan(
    probe: np.ndarray,
    row: int,
    col: int,
    images: np.ndarray,
    flips: np.ndarray,
    first_plane: np.ndarray,
    planes: np.ndarray,
    codes: np.ndarray,
    costs: np.ndarray,
    scratch: np.ndarray,
) -> None:
    line, scores = address_of(scratch), address_of(scratch) + scratch.strides[0]
    for index in range(len(images)):
        for plane in range(first_plane[images[index]], first_plane[images[index] + 1]):
            width = planes[plane * PLANE_COLUMNS + MAX_COL] + 1
            for y in range(planes[plane * PLANE_COLUMNS + MAX_ROW] + 1):
                for flip in flips:
                    for x in range(width):
                        scratch[0, x] = encode(plane, flip, y, x)
                    arguments = address_of(probe), row, col, line, scores, width, costs[index]
                    for kept in range(call(probe[SCORE], arguments)):
                        if scratch[1, kept] >> 32 < costs[index]:
                            codes[index] = scratch[0, kept] & MATCH_BITS
                            costs[index] = scratch[1, kept] >> 32
