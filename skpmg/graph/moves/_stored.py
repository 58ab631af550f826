"""How the enrichment moves read the stored graph: through a table with one row for each plane."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from skpmg._intrinsics import pointer_at
from skpmg._jit import inlined
from skpmg.graph._packing import PackedMatches

WORDS, WORD_BYTES, ROWS, COLS, DEGREE, SPACING, ROW_BITS, COL_BITS, COSTS, COST_BYTES = range(10)
GRAPH_COLUMNS = 10


def graph_table(levels: Sequence[PackedMatches]) -> np.ndarray:
    """Describe each plane's matches. The table holds addresses: keep `levels` alive beside it."""
    rows = [
        (
            *(level.words.ctypes.data, level.words.itemsize, *level.words.shape),
            *(level.spacing, level.row_bits, level.col_bits),
            *(level.costs.ctypes.data, level.costs.itemsize),
        )
        for level in levels
    ]
    return np.array(rows, np.int64).reshape(-1, GRAPH_COLUMNS)


@inlined
def nearest_patch(stored: Any, row: int, col: int) -> tuple[int, int, int]:
    """Matches point anywhere, but only a grid of patches has lists.

    Return the index of the grid's patch nearest to a corner, and the step from the corner to it.
    """
    spacing = np.uint32(stored[SPACING])
    y = min(np.int64(np.uint32(row + (stored[SPACING] >> 1)) // spacing), stored[ROWS] - 1)
    x = min(np.int64(np.uint32(col + (stored[SPACING] >> 1)) // spacing), stored[COLS] - 1)
    return y * stored[COLS] + x, y * stored[SPACING] - row, x * stored[SPACING] - col


@inlined
def word_at(address: int, size: int) -> Any:
    if size == 4:
        return np.int64(pointer_at(address, np.uint32)[0])
    return pointer_at(address, np.int64)[0]
