"""A match as one integer, and the tables through which kernels read the library.

While an image is being searched, a match is an int64 *code*::

    pending flags (3 bits) | plane (24) | flip (2) | row + BIAS (16) | col + BIAS (16)

A *plane* is one pyramid level of one library image. The bias lets a move step over an edge with
one addition; scoring clamps the result back. `_packing` stores codes in fewer bits.
"""

from typing import Any

import numpy as np

from skpmg._jit import inlined

BIAS = 2048
ROW_SHIFT, FLIP_SHIFT, PLANE_SHIFT = 16, 32, 34
POSITION_BITS = (1 << FLIP_SHIFT) - 1
MATCH_BITS = (1 << 58) - 1
MAX_PLANES = 1 << 24

# Section 3.2: a move skips the matches that have not changed since it last saw them.
PENDING_FORWARD, PENDING_BACKWARD, PENDING_LOCAL = 1 << 58, 1 << 59, 1 << 60
PENDING_PROPAGATION = PENDING_FORWARD | PENDING_BACKWARD
PENDING = PENDING_PROPAGATION | PENDING_LOCAL

NO_MATCH = 0  # no real code is 0, thanks to the bias
NO_COST = np.iinfo(np.int32).max

# Columns of the plane table: one row of int64, one cache line, per plane.
ADDRESS, PITCH, MAX_ROW, MAX_COL, RAMP, IMAGE, GROUP, TARGETS = range(8)
PLANE_COLUMNS = 8

# Vector loads may run this many bytes past the end of a patch's row.
PADDING = 64


@inlined
def encode(plane: int, flip: int, row: int, col: int) -> int:
    return plane << PLANE_SHIFT | flip << FLIP_SHIFT | (row + BIAS) << ROW_SHIFT | (col + BIAS)


@inlined
def decode(code: int) -> tuple[int, int, int, int]:
    """Return ``(plane, flip, row, col)``."""
    return (
        code >> PLANE_SHIFT & (MAX_PLANES - 1),
        code >> FLIP_SHIFT & 3,
        (code >> ROW_SHIFT & 0xFFFF) - BIAS,
        (code & 0xFFFF) - BIAS,
    )


@inlined
def displacement(flip: int, down: int, right: int) -> int:
    """What to add to a code when the patch that owns the match moves: flips reverse the step."""
    return (down * (1 - (flip & 2)) << ROW_SHIFT) + right * (1 - 2 * (flip & 1))


@inlined
def next_random(state: Any) -> tuple[int, int]:
    """Advance a 64-bit linear congruential generator; return its state and 31 random bits."""
    state = np.int64(np.uint64(state) * np.uint64(6364136223846793005) + np.uint64(1))
    return state, state >> 33 & 0x7FFFFFFF


@inlined
def random_below(state: int, bound: int) -> tuple[int, int]:
    """Advance the generator; return its state and an integer in ``[0, bound)``."""
    state, bits = next_random(state)
    return state, bits * bound >> 31
