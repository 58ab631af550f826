"""First matches: at random (figure 1a), or from the tree that stands in for the paper's hashing."""

from typing import Any

import numpy as np

from skpmg._intrinsics import address_of, pointer_at, prefetch, unchecked
from skpmg._jit import inlined, kernel
from skpmg.graph._codes import (
    FLIP_SHIFT,
    GROUP,
    MATCH_BITS,
    MAX_COL,
    MAX_ROW,
    NO_MATCH,
    PLANE_COLUMNS,
    PLANE_SHIFT,
    TARGETS,
    decode,
    encode,
    random_below,
)
from skpmg.graph._distance import distance
from skpmg.graph._tree import DESCRIPTOR_BYTES

# Columns of the forest table: one row for each segment's tree.
DESCRIPTORS, CODES, SPLITS, SIZE, DEPTH, FIRST_PLANE, TREE_COLUMNS = range(7)
_LOOK_AHEAD = 2


@inlined
def _next_target(plane: Any, row: int, col: int) -> tuple[int, int]:
    """The first corner from this one on, in raster order and round again, that may be matched."""
    if plane[TARGETS] == 0:
        return row, col
    bits, cols = pointer_at(plane[TARGETS], np.uint8), plane[MAX_COL] + 1
    bit, size = row * cols + col, (plane[MAX_ROW] + 1) * cols
    for _ in range(size):
        rest = bits[bit >> 3] >> (bit & 7)
        if rest & 1:
            break
        bit = bit + 1 if rest else (bit | 7) + 1
        bit = bit if bit < size else 0
    return bit // cols, bit % cols


@kernel
def offer_random(
    offers: np.ndarray,
    patches: np.ndarray,
    images: np.ndarray,
    first_plane: np.ndarray,
    planes: np.ndarray,
    flips: np.ndarray,
    seed: int,
) -> None:
    """Offer some `patches` a random patch from each of as many different `images`."""
    state, count = seed, min(offers.shape[1], len(images))
    for patch in patches:
        # One image from each of `count` equal runs of the list, so that no two are the same.
        state, start = random_below(state, len(images))
        for slot in range(count):
            low, high = slot * len(images) // count, (slot + 1) * len(images) // count
            state, pick = random_below(state, high - low)
            image = images[(start + low + pick) % len(images)]
            state, level = random_below(state, first_plane[image + 1] - first_plane[image])
            plane = first_plane[image] + level
            record = pointer_at(address_of(planes) + 8 * PLANE_COLUMNS * plane, np.int64)
            state, row = random_below(state, record[MAX_ROW] + 1)
            state, col = random_below(state, record[MAX_COL] + 1)
            row, col = _next_target(record, row, col)
            state, flip = random_below(state, len(flips))
            offers[patch, slot] = encode(plane, flips[flip], row, col)


@inlined
def _find_leaf(tree: np.ndarray, descriptor: int, noise: int, state: int) -> tuple[int, int, int]:
    """Descend with `noise` on each comparison; return the leaf's bounds and the random state."""
    values, splits = pointer_at(descriptor, np.uint8), pointer_at(tree[SPLITS], np.uint8)
    node = 1
    for _ in range(tree[DEPTH]):
        state, jitter = random_below(state, 2 * noise + 2)
        value = np.int64(values[splits[2 * node]]) + jitter - noise
        node = 2 * node + (value > splits[2 * node + 1])
    leaf = node - (1 << tree[DEPTH])
    return leaf * tree[SIZE] >> tree[DEPTH], (leaf + 1) * tree[SIZE] >> tree[DEPTH], state


@kernel
def offer_from_tree(
    offers: np.ndarray,
    descriptors: np.ndarray,
    flips: np.ndarray,
    forest: np.ndarray,
    trees: np.ndarray,
    planes: np.ndarray,
    group: int,
    noise: int,
    seed: int,
    leaves: np.ndarray,
) -> None:
    """Offer each patch the nearest descriptor from each run of one leaf of the tree `trees[patch]`.

    `descriptors[patch]` describes the patch under `flips[patch]`. A leaf is in library order, so
    its runs come from different images.
    """
    n_patches, n_runs = offers.shape
    table, state = unchecked(planes), seed
    for patch in range(n_patches):
        tree = pointer_at(address_of(forest) + 8 * TREE_COLUMNS * trees[patch], np.int64)
        own = address_of(descriptors) + patch * DESCRIPTOR_BYTES
        leaves[patch, 0], leaves[patch, 1], state = _find_leaf(tree, own, noise, state)

    for patch in range(n_patches):
        later = min(patch + _LOOK_AHEAD, n_patches - 1)
        for index in range(leaves[later, 0], leaves[later, 1], 8):
            prefetch(forest[trees[later], DESCRIPTORS] + index * DESCRIPTOR_BYTES)
            prefetch(forest[trees[later], DESCRIPTORS] + index * DESCRIPTOR_BYTES + 64)
            prefetch(forest[trees[later], CODES] + index * 8)

        tree = pointer_at(address_of(forest) + 8 * TREE_COLUMNS * trees[patch], np.int64)
        own, entries = address_of(descriptors) + patch * DESCRIPTOR_BYTES, tree[DESCRIPTORS]
        shift = tree[FIRST_PLANE] << PLANE_SHIFT | np.int64(flips[patch]) << FLIP_SHIFT
        start, stop = leaves[patch, 0], leaves[patch, 1]
        run = (stop - start + n_runs - 1) // n_runs
        for slot in range(n_runs):
            best = MATCH_BITS
            for index in range(start + slot * run, min(start + (slot + 1) * run, stop)):
                gap = distance(own, entries + index * DESCRIPTOR_BYTES, 0, 1, DESCRIPTOR_BYTES, 1)
                best = min(best, gap << 32 | index)
            if best != MATCH_BITS:
                code = pointer_at(tree[CODES], np.int64)[best & 0xFFFFFFFF] + shift
                allowed = table[decode(code)[0] * PLANE_COLUMNS + GROUP] != group
                offers[patch, slot] = code if allowed else NO_MATCH
