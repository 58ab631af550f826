"""Decaying random search (figure 1c): sample around each match, in windows that halve."""

import numpy as np

from skpmg._jit import kernel
from skpmg.graph._codes import (
    MAX_COL,
    MAX_ROW,
    NO_MATCH,
    PLANE_COLUMNS,
    decode,
    encode,
    random_below,
)


@kernel
def offer_nearby(
    offers: np.ndarray, codes: np.ndarray, planes: np.ndarray, flips: np.ndarray, seed: int
) -> None:
    """Offer each patch, for each of its matches, a random patch within 1, 2, 4, ... of it."""
    state, n_windows = seed, offers.shape[1] // codes.shape[1]
    for patch in range(len(codes)):
        for rank in range(codes.shape[1]):
            if codes[patch, rank] == NO_MATCH:
                continue
            plane, _, row, col = decode(codes[patch, rank])
            last_row = planes[plane * PLANE_COLUMNS + MAX_ROW]
            last_col = planes[plane * PLANE_COLUMNS + MAX_COL]
            for window in range(n_windows):
                radius = 1 << window
                top, left = max(row - radius, 0), max(col - radius, 0)
                state, down = random_below(state, min(row + radius, last_row) - top + 1)
                state, right = random_below(state, min(col + radius, last_col) - left + 1)
                state, flip = random_below(state, len(flips))
                code = encode(plane, flips[flip], top + down, left + right)
                offers[patch, rank * n_windows + window] = code
