"""The two routines that are compiled for each patch shape: scoring and local search.

The rest of the search reaches them through their addresses, once per batch of candidates, so it
is compiled once for all shapes. Flips are applied to the query patch, which spares the library
its mirrored copies.
"""

import functools
from typing import Any, NamedTuple

import numba
import numpy as np

from skpmg._intrinsics import pointer_at
from skpmg._jit import compile_cached, inlined
from skpmg.graph._codes import (
    ADDRESS,
    IMAGE,
    MAX_COL,
    MAX_ROW,
    NO_COST,
    PENDING,
    PENDING_LOCAL,
    PITCH,
    PLANE_COLUMNS,
    POSITION_BITS,
    RAMP,
    ROW_SHIFT,
    TARGETS,
    decode,
    encode,
)
from skpmg.graph._distance import distance, gather, gathered_bytes

# A *probe* is an int64 array that describes one level of the query: a header, then one record
# for each flip.
SCORE, DESCEND, PLANES, BUFFER, QUERY_PITCH, N_FLIPS, FIRST_FLIP = range(7)
FLIP, ORIGIN, ROW_STEP, COL_STEP, RAMP_ORIGIN, RAMP_STEP, FLIP_COLUMNS = range(7)

_UNROLLED_BYTES = 512


class PatchShape(NamedTuple):
    """All that the cost of a match depends on, besides the pixels."""

    height: int
    width: int
    channels: int  # stored per pixel
    power: int  # 1: SAD, 2: SSD
    ramp: bool  # one more channel is constant along rows, and stored once per row
    masked: bool  # some library positions may not be matched


class CostRoutines(NamedTuple):
    score: Any
    descend: Any
    buffer_bytes: int


@inlined
def is_target(plane: Any, row: int, col: int) -> bool:
    """Whether the patch at this corner may be matched; `plane` points to a plane's record."""
    if plane[TARGETS] == 0:
        return True
    bit = row * (plane[MAX_COL] + 1) + col
    return (pointer_at(plane[TARGETS], np.uint8)[bit >> 3] >> (bit & 7) & 1) != 0


@functools.cache
def cost_routines(shape: PatchShape) -> CostRoutines:
    """Compile, or load from numba's cache, the routines for one patch shape."""
    height, width, channels, power, ramp, masked = shape
    row_bytes = width * channels
    # Large patches are compared a block of rows at a time, to keep the code small.
    block_rows = max(
        rows
        for rows in range(1, height + 1)
        if height % rows == 0 and (rows == 1 or rows * row_bytes <= _UNROLLED_BYTES)
    )
    n_blocks = height // block_rows
    block_bytes = gathered_bytes(block_rows, row_bytes)
    ramp_offset = n_blocks * block_bytes
    slot_bytes = -(-(ramp_offset + gathered_bytes(1, height)) // 64) * 64

    def score(
        probe_at: int, row: int, col: int, codes_at: int, costs_at: int, count: int, limit: int
    ) -> int:
        """Clamp `count` codes into their planes and keep those that cost less than `limit`.

        Write ``cost << 32 | image`` for each of them, and return their number.
        """
        probe = pointer_at(probe_at, np.int64)
        codes, costs = pointer_at(codes_at, np.int64), pointer_at(costs_at, np.int64)
        planes, buffer, query_pitch = probe[PLANES], probe[BUFFER], probe[QUERY_PITCH]
        for index in range(probe[N_FLIPS]):
            view = pointer_at(probe_at + 8 * (FIRST_FLIP + index * FLIP_COLUMNS), np.int64)
            slot = buffer + view[FLIP] * slot_bytes
            corner = view[ORIGIN] + row * view[ROW_STEP] + col * view[COL_STEP]
            for block in range(n_blocks):
                source = corner + block * block_rows * query_pitch
                gather(slot + block * block_bytes, source, query_pitch, block_rows, row_bytes)
            if ramp:
                gather(slot + ramp_offset, view[RAMP_ORIGIN] + row * view[RAMP_STEP], 0, 1, height)

        kept = 0
        for index in range(count):
            number, flip, y, x = decode(codes[index])
            plane = pointer_at(planes + number * (8 * PLANE_COLUMNS), np.int64)
            y, x = min(max(y, 0), plane[MAX_ROW]), min(max(x, 0), plane[MAX_COL])
            slot, pitch = buffer + flip * slot_bytes, plane[PITCH]
            corner = plane[ADDRESS] + y * pitch + x * channels
            cost = 0
            for block in range(n_blocks):
                cost += distance(
                    slot + block * block_bytes, corner, pitch, block_rows, row_bytes, power
                )
                corner += block_rows * pitch
            if ramp:
                cost += width * distance(slot + ramp_offset, plane[RAMP] + y, 0, 1, height, power)
            if masked and not is_target(plane, y, x):
                cost = NO_COST
            costs[kept] = cost << 32 | plane[IMAGE]
            codes[kept] = codes[index] & ~POSITION_BITS | encode(0, 0, y, x) | PENDING
            kept += cost < limit
        return kept

    def descend(probe_at: int, codes_at: int, costs_at: int, work_at: int, count: int) -> int:
        """Local search: move each match listed in `work` to the best of its four neighbours.

        The query patch is the one that `score` saw last. The matches that moved stay in `work`,
        and their number is returned.
        """
        probe, work = pointer_at(probe_at, np.int64), pointer_at(work_at, np.int32)
        codes, costs = pointer_at(codes_at, np.int64), pointer_at(costs_at, np.int32)
        planes, buffer = probe[PLANES], probe[BUFFER]
        moved = 0
        for position in range(count):
            index = work[position]
            code = codes[index]
            number, flip, y, x = decode(code)
            plane = pointer_at(planes + number * (8 * PLANE_COLUMNS), np.int64)
            slot, pitch = buffer + flip * slot_bytes, plane[PITCH]
            corner = plane[ADDRESS] + y * pitch + x * channels
            # A step off the plane is a step of 0, which cannot lower the cost.
            up, down = np.int64(y > 0), np.int64(y < plane[MAX_ROW])
            left, right = np.int64(x > 0), np.int64(x < plane[MAX_COL])
            above = below = before = after = 0
            for block in range(n_blocks):
                query = slot + block * block_bytes
                above += distance(query, corner - up * pitch, pitch, block_rows, row_bytes, power)
                below += distance(query, corner + down * pitch, pitch, block_rows, row_bytes, power)
                before += distance(
                    query, corner - left * channels, pitch, block_rows, row_bytes, power
                )
                after += distance(
                    query, corner + right * channels, pitch, block_rows, row_bytes, power
                )
                corner += block_rows * pitch
            if ramp:
                query, rows = slot + ramp_offset, plane[RAMP] + y
                above += width * distance(query, rows - up, 0, 1, height, power)
                below += width * distance(query, rows + down, 0, 1, height, power)
                level = width * distance(query, rows, 0, 1, height, power)
                before, after = before + level, after + level
            if masked:
                above = above if is_target(plane, y - up, x) else NO_COST
                below = below if is_target(plane, y + down, x) else NO_COST
                before = before if is_target(plane, y, x - left) else NO_COST
                after = after if is_target(plane, y, x + right) else NO_COST
            # The low bits hold the step, (down + 1, right + 1), and staying wins ties.
            best: Any = min(
                min(above << 5 | 0b1_00_01, below << 5 | 0b1_10_01),
                min(before << 5 | 0b1_01_00, after << 5 | 0b1_01_10),
            )
            best = min(best, np.int64(costs[index]) << 5 | 0b0_01_01)
            improved = best >> 4 & 1
            code += (((best >> 2 & 3) - 1) << ROW_SHIFT) + (best & 3) - 1
            codes[index] = code & ~PENDING_LOCAL | improved * PENDING
            costs[index] = best >> 5
            work[moved] = index
            moved += improved
        return moved

    def compiled(routine: Any) -> Any:
        # A name for each shape keeps their cache files and symbols apart.
        routine.__qualname__ = "_".join([routine.__name__, *(str(int(part)) for part in shape)])
        signature = numba.int64(*[numba.int64] * routine.__code__.co_argcount)
        decorator = functools.partial(numba.cfunc, signature, error_model="numpy")
        return compile_cached(decorator, routine)

    return CostRoutines(compiled(score), compiled(descend), 4 * slot_bytes)
