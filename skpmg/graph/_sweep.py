"""One raster scan over a level: propagation, the other moves' offers, local search, algorithm 1.

Each patch gathers its candidates, scores them as one batch and merges them into its list. No
step branches on the data, because a mispredicted branch costs as much as comparing two patches.
"""

from typing import Any, NamedTuple

import numpy as np

from skpmg._intrinsics import RANK_LANES, address_of, call, choose, rank_block, unchecked
from skpmg._jit import inlined, kernel
from skpmg.graph._codes import (
    FLIP_SHIFT,
    IMAGE,
    MATCH_BITS,
    NO_MATCH,
    PENDING_BACKWARD,
    PENDING_FORWARD,
    PENDING_LOCAL,
    PLANE_COLUMNS,
    decode,
    displacement,
)
from skpmg.graph._cost import DESCEND, SCORE

_SEEN_BITS = 10
_UNSET = np.iinfo(np.int64).max


class Lists(NamedTuple):
    """The matches of one level's patches, best first, flattened from ``(rows, cols, k)``."""

    codes: np.ndarray  # int64
    costs: np.ndarray  # int32
    degrees: np.ndarray  # int16, k_u for each patch
    rows: int
    cols: int
    k: int
    spacing: int  # between the patches' corners


class Scan(NamedTuple):
    """What one call of `sweep` does."""

    first_row: int
    stop_row: int
    direction: int  # 1: raster order, -1: its reverse
    n_neighbors: int  # to propagate from: none, the 2 behind, or also the 2 ahead
    local_steps: int
    local_floor: int  # cheaper matches have too little to gain from local search
    is_thorough: bool  # visit even the patches that get no new match


class Scratch(NamedTuple):
    codes: np.ndarray  # candidates
    scores: np.ndarray
    pool_codes: np.ndarray  # the best candidate of each image
    pool_costs: np.ndarray
    work: np.ndarray
    seen: np.ndarray  # hash table of the candidates that this patch has met
    best_of_image: np.ndarray
    steps: np.ndarray

    @classmethod
    def allocate(cls, k: int, n_offers: int, n_images: int) -> "Scratch":
        size = 5 * k + n_offers + RANK_LANES
        codes, scores, pool_codes = np.zeros((3, size), np.int64)
        pool_costs, work = np.zeros((2, size), np.int32)
        seen, steps = np.zeros(1 << _SEEN_BITS, np.int64), np.zeros(16, np.int64)
        return cls(
            codes, scores, pool_codes, pool_costs, work, seen, np.full(n_images, _UNSET), steps
        )


@inlined
def _propagate(lists: Any, source: int, side: int, flag: int, scratch: Any, count: int) -> int:
    """Figure 1b: add a neighbouring patch's new matches, moved by one step, to the candidates."""
    codes, steps, out = unchecked(lists.codes), unchecked(scratch.steps), unchecked(scratch.codes)
    for rank in range(lists.k):
        code = codes[source * lists.k + rank]
        out[count] = (code & MATCH_BITS) + steps[4 * side + (code >> FLIP_SHIFT & 3)]
        count += code & flag != 0
    return count


@inlined
def _slot(code: int) -> Any:
    return np.uint64(code) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(64 - _SEEN_BITS)


@inlined
def _drop_repeats(lists: Any, patch: int, scratch: Any, count: int) -> int:
    """Drop the candidates that are in the patch's list already, or that come twice."""
    own, seen, codes = unchecked(lists.codes), unchecked(scratch.seen), unchecked(scratch.codes)
    stamp = (patch + 1) * 0x2545F4914F6CDD1  # makes the other patches' entries differ
    if own[patch * lists.k] != NO_MATCH:
        for rank in range(lists.k):
            code = own[patch * lists.k + rank] & MATCH_BITS
            seen[_slot(code)] = code ^ stamp
    kept = 0
    for index in range(count):
        code = codes[kept] = codes[index]
        kept += seen[_slot(code)] != code ^ stamp
        seen[_slot(code)] = code ^ stamp
    return kept


@inlined
def _pool(lists: Any, patch: int, planes: Any, scratch: Any, count: int) -> int:
    """Algorithm 1: a candidate competes with the match from its own image, which wins a tie."""
    codes, scores = unchecked(scratch.codes), unchecked(scratch.scores)
    best, images = unchecked(scratch.best_of_image), unchecked(scratch.work)
    own_codes, own_costs = unchecked(lists.codes), unchecked(lists.costs)
    # A key is ``cost << 32 | is new << 31 | index into codes``.
    size = 0
    while size < lists.k and own_codes[patch * lists.k + size] != NO_MATCH:
        code = codes[count + size] = own_codes[patch * lists.k + size]
        image = images[size] = unchecked(planes)[decode(code)[0] * PLANE_COLUMNS + IMAGE]
        best[image] = np.int64(own_costs[patch * lists.k + size]) << 32 | (count + size)
        size += 1
    for index in range(count):
        image = images[size] = scores[index] & 0xFFFFFFFF
        key, previous = scores[index] - image | 1 << 31 | index, best[image]
        best[image] = choose(key < previous, key, previous)
        size += previous == _UNSET

    pool_codes, pool_costs = unchecked(scratch.pool_codes), unchecked(scratch.pool_costs)
    for index in range(size):
        key, best[images[index]] = best[images[index]], _UNSET
        pool_codes[index], pool_costs[index] = codes[key & 0x7FFFFFFF], key >> 32
    return size


@inlined
def _search_locally(probe: Any, scratch: Any, size: int, scan: Any) -> None:
    codes, costs = unchecked(scratch.pool_codes), unchecked(scratch.pool_costs)
    work, count = unchecked(scratch.work), 0
    for index in range(size):
        work[count] = index
        count += (codes[index] & PENDING_LOCAL != 0) & (costs[index] > scan.local_floor)
    pool = address_of(scratch.pool_codes), address_of(scratch.pool_costs)
    for _ in range(scan.local_steps):
        if count == 0:
            break
        count = call(probe[DESCEND], (address_of(probe), *pool, address_of(scratch.work), count))


@inlined
def _keep_best(lists: Any, patch: int, degree: int, scratch: Any, size: int) -> None:
    """Write the k_u cheapest matches of the pool to the patch's list, in order."""
    for first in range(0, size, RANK_LANES):
        rank_block(address_of(scratch.pool_costs), size, first, address_of(scratch.work))
    pool_codes, pool_costs = unchecked(scratch.pool_codes), unchecked(scratch.pool_costs)
    ranks, order = unchecked(scratch.work), unchecked(scratch.scores)
    for index in range(size):
        order[ranks[index]] = index
    codes, costs = unchecked(lists.codes), unchecked(lists.costs)
    for rank in range(min(size, degree)):
        codes[patch * lists.k + rank] = pool_codes[order[rank]]
        costs[patch * lists.k + rank] = pool_costs[order[rank]]


@kernel
def sweep(
    lists: Lists,
    scan: Scan,
    offers: np.ndarray,
    probe: np.ndarray,
    planes: np.ndarray,
    scratch: Scratch,
) -> None:
    """Improve the lists of a band of rows. `offers` holds as many codes for each of its patches."""
    k, cols, direction = lists.k, lists.cols, scan.direction
    candidates, offered = unchecked(scratch.codes), unchecked(offers)
    n_rows = scan.stop_row - scan.first_row
    n_offers = len(offers) // (n_rows * cols)
    flag = PENDING_FORWARD if direction > 0 else PENDING_BACKWARD
    for slot in range(1 << _SEEN_BITS):
        scratch.seen[slot] = 0
    for side in range(4):
        step = lists.spacing * direction * (1 - (side & 2))
        for flip in range(4):
            scratch.steps[4 * side + flip] = displacement(
                flip, step * (side & 1), step * (~side & 1)
            )

    for row_count in range(n_rows):
        row = scan.first_row + row_count if direction > 0 else scan.stop_row - 1 - row_count
        for col_count in range(cols):
            col = col_count if direction > 0 else cols - 1 - col_count
            patch, count = row * cols + col, 0
            for side in range(scan.n_neighbors):
                step = direction * (1 - (side & 2))
                y, x = row - step * (side & 1), col - step * (~side & 1)
                inside = 0 <= y < lists.rows and 0 <= x < cols
                if inside and unchecked(lists.codes)[(y * cols + x) * k] != NO_MATCH:
                    count = _propagate(lists, y * cols + x, side, flag, scratch, count)
            first_offer = (patch - scan.first_row * cols) * n_offers
            for index in range(first_offer, first_offer + n_offers):
                candidates[count] = offered[index]
                count += offered[index] != NO_MATCH
            if count == 0 and not scan.is_thorough:
                continue

            count = _drop_repeats(lists, patch, scratch, count)
            degree = unchecked(lists.degrees)[patch]
            worst = np.int64(unchecked(lists.costs)[patch * k + degree - 1])
            corner = row * lists.spacing, col * lists.spacing
            batch = address_of(scratch.codes), address_of(scratch.scores), count
            count = call(probe[SCORE], (address_of(probe), *corner, *batch, worst))
            if count == 0 and not scan.is_thorough:
                continue

            size = _pool(lists, patch, planes, scratch, count)
            _search_locally(probe, scratch, size, scan)
            _keep_best(lists, patch, degree, scratch, size)
