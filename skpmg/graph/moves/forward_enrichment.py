"""Forward enrichment (figure 1d): if u matches T(v) and v matches S(w), offer T(S(w)) to u."""

from typing import Any

import numpy as np

from skpmg._intrinsics import address_of, choose, pointer_at, prefetch, unchecked
from skpmg._jit import inlined, kernel
from skpmg.graph._codes import (
    GROUP,
    NO_MATCH,
    PLANE_COLUMNS,
    decode,
    displacement,
    encode,
    random_below,
)
from skpmg.graph._packing import split_word
from skpmg.graph.moves._stored import (
    COL_BITS,
    DEGREE,
    GRAPH_COLUMNS,
    ROW_BITS,
    WORD_BYTES,
    WORDS,
    nearest_patch,
    word_at,
)

_LOOK_AHEAD = 3


@inlined
def _follow(code: int, graph: np.ndarray) -> tuple[Any, int, int, int, int]:
    """Find the list nearest to a match: its plane's record, its address, the flip and the step."""
    plane, flip, row, col = decode(code)
    stored = pointer_at(address_of(graph) + 8 * GRAPH_COLUMNS * plane, np.int64)
    nearest, down, right = nearest_patch(stored, row, col)
    return stored, stored[WORDS] + nearest * stored[DEGREE] * stored[WORD_BYTES], flip, down, right


@kernel
def offer_forward(
    offers: np.ndarray,
    patches: np.ndarray,
    codes: np.ndarray,
    n_first: int,
    reach: int,
    graph: np.ndarray,
    planes: np.ndarray,
    group: int,
    seed: int,
) -> None:
    """Offer some `patches` the lists of `n_first` of their `reach` best matches.

    All k² paths would make the time quadratic in k, so each call follows a random few of them.
    The offers fill the first ``n_first * k`` columns.
    """
    table, state, n_second = unchecked(planes), seed, codes.shape[1]
    for position in range(len(patches) + _LOOK_AHEAD):
        if position < len(patches):
            # The lists lie all over the library, so they are looked up a few patches early, and
            # the hop waits in the slot that will hold its first offer.
            patch = patches[position]
            state, start = random_below(state, reach - n_first + 1)
            for first in range(n_first):
                code = offers[patch, first * n_second] = codes[patch, start + first]
                if code != NO_MATCH:
                    prefetch(_follow(code, graph)[1])
        if position < _LOOK_AHEAD:
            continue

        slots = pointer_at(
            address_of(offers) + patches[position - _LOOK_AHEAD] * offers.strides[0], np.int64
        )
        for first in range(0, n_first * n_second, n_second):
            if slots[first] == NO_MATCH:
                continue
            stored, words, flip, down, right = _follow(slots[first], graph)
            size, row_bits, col_bits = stored[WORD_BYTES], stored[ROW_BITS], stored[COL_BITS]
            for second in range(n_second):
                word = word_at(words + second * size, size)
                target, turn, y, x = split_word(word, row_bits, col_bits)
                code = encode(target, flip ^ turn, y, x) + displacement(turn, -down, -right)
                allowed = word != 0 and table[target * PLANE_COLUMNS + GROUP] != group
                slots[first + second] = choose(allowed, code, NO_MATCH)
