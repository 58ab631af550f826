"""Inverse enrichment (figure 1f): if u matches T(v), offer T(u) to v. Flips undo themselves."""

from typing import Any

import numpy as np

from skpmg._intrinsics import address_of, choose, pointer_at
from skpmg._jit import inlined, kernel
from skpmg.graph._codes import displacement, encode
from skpmg.graph._packing import split_word
from skpmg.graph.moves._stored import (
    COL_BITS,
    COLS,
    COST_BYTES,
    COSTS,
    DEGREE,
    GRAPH_COLUMNS,
    ROW_BITS,
    ROWS,
    SPACING,
    WORD_BYTES,
    WORDS,
    nearest_patch,
    word_at,
)

# An inbox holds one match for each patch. The images are dealt out among the inboxes.
N_INBOXES = 4


@inlined
def _cost_at(stored: Any, index: int) -> Any:
    if stored[COST_BYTES] == 2:
        return np.int64(pointer_at(stored[COSTS], np.uint16)[index])
    return np.int64(pointer_at(stored[COSTS], np.uint32)[index])


@kernel
def send_inverse(
    source: int, graph: np.ndarray, first_patch: np.ndarray, inbox: np.ndarray, merits: np.ndarray
) -> None:
    """Send the matches of plane `source` back to the patches that they point at.

    Each patch keeps the cheapest match sent to it, in `inbox`. `first_patch` gives each plane's
    start there.
    """
    own = pointer_at(address_of(graph) + 8 * GRAPH_COLUMNS * source, np.int64)
    size, index = own[WORD_BYTES], -1
    for row in range(own[ROWS]):
        for col in range(own[COLS]):
            for _ in range(own[DEGREE]):
                index += 1
                word = word_at(own[WORDS] + index * size, size)
                if word == 0:
                    continue
                plane, flip, y, x = split_word(word, own[ROW_BITS], own[COL_BITS])
                stored = pointer_at(address_of(graph) + 8 * GRAPH_COLUMNS * plane, np.int64)
                nearest, down, right = nearest_patch(stored, y, x)
                target = np.uint64(first_patch[plane] + nearest)
                code = encode(source, flip, row * own[SPACING], col * own[SPACING])
                code += displacement(flip, down, right)
                # Negated, so that the zeros of a new array lose to every match.
                merit = (1 << 31) - 1 - _cost_at(own, index)
                inbox[target] = choose(merit > merits[target], code, inbox[target])
                merits[target] = max(merit, merits[target])
