"""A balanced kd-tree over short patch descriptors, which gives the search its first matches."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from joblib import Parallel, delayed

from skpmg._intrinsics import unchecked
from skpmg._jit import kernel
from skpmg.features._axes import principal_axes

DESCRIPTOR_BYTES = 16
LEAF_SIZE = 128
_SPREAD_SAMPLE = 64
_SERIAL_LEVELS = 1


@dataclass(frozen=True)
class Projection:
    """The leading principal components of patches, scaled to fill a byte."""

    axes: np.ndarray  # (patch values, DESCRIPTOR_BYTES) float32
    offset: np.ndarray

    @classmethod
    def fit(cls, patches: np.ndarray, counts: np.ndarray) -> "Projection":
        """Fit to flattened patches, in which each value stands for `counts` equal ones."""
        weights, mean = np.sqrt(counts, dtype=np.float32), patches.mean(axis=0)
        samples = (patches - mean) * weights
        vectors = principal_axes(samples, DESCRIPTOR_BYTES)[1]
        axes = np.zeros((samples.shape[1], DESCRIPTOR_BYTES), np.float32)
        axes[:, : vectors.shape[1]] = vectors
        axes *= weights[:, None] * np.float32(120 / max(np.abs(samples @ axes).max(), 1))
        return cls(axes, 128.5 - mean @ axes)

    def apply(self, patches: np.ndarray, descriptors: np.ndarray) -> None:
        _to_bytes(patches @ self.axes, self.offset, descriptors)


@kernel
def _to_bytes(values: np.ndarray, offset: np.ndarray, descriptors: np.ndarray) -> None:
    for patch in range(len(values)):
        for axis in range(DESCRIPTOR_BYTES):
            descriptors[patch, axis] = min(
                max(np.int32(values[patch, axis] + offset[axis]), 0), 255
            )


@dataclass(frozen=True)
class Tree:
    """Node i has children 2i and 2i + 1; leaf j of 2**depth holds an equal share of the entries."""

    descriptors: np.ndarray  # (n, DESCRIPTOR_BYTES) uint8, leaf by leaf
    codes: np.ndarray  # (n,) int64, with planes counted within the segment
    splits: np.ndarray  # (2**depth, 2) uint8: dimension and threshold

    @classmethod
    def build(cls, descriptors: np.ndarray, codes: np.ndarray, n_jobs: int | None) -> "Tree":
        """Build the tree, reordering both arrays in place."""
        depth = (max(len(codes) - 1, 0) // LEAF_SIZE).bit_length()
        tree = cls(descriptors, codes, np.zeros((1 << depth, 2), np.uint8))
        top = min(depth, _SERIAL_LEVELS)
        tree._split(0, 0, top)
        # The branches are disjoint parts of the same arrays.
        branches = (delayed(tree._split)(top, node, depth) for node in range(1 << top))
        Parallel(n_jobs if depth > 8 else 1, require="sharedmem")(branches)
        return tree

    def _split(self, first_level: int, node: int, stop_level: int) -> None:
        """Split a node, then its children, down to `stop_level`."""
        flat = self.descriptors.reshape(-1)
        spare = np.empty(3 * (len(self.codes) >> (first_level + 1)) + 12, np.int64)
        arrays = flat, flat.view(np.int64), self.codes, self.splits, spare, np.empty(256, np.int64)
        for level in range(first_level, stop_level):
            below = level - first_level
            _split_nodes(*arrays, level, node << below, (node + 1) << below)


@kernel
def _split_nodes(
    descriptors: np.ndarray,
    descriptor_words: np.ndarray,
    entry_codes: np.ndarray,
    splits: np.ndarray,
    spare_words: np.ndarray,
    counts: np.ndarray,
    level: int,
    first_node: int,
    stop_node: int,
) -> None:
    """Halve some nodes of a level at the median of their widest dimension, keeping the order."""
    values, words = unchecked(descriptors), unchecked(descriptor_words)
    codes, spare = unchecked(entry_codes), unchecked(spare_words)
    total = len(entry_codes)
    for node in range(first_node, stop_node):
        start, stop = node * total >> level, (node + 1) * total >> level
        middle = (2 * node + 1) * total >> (level + 1)

        step, widest, dimension = max(1, (stop - start) // _SPREAD_SAMPLE), -1, 0
        for axis in range(DESCRIPTOR_BYTES):
            n = linear = squares = 0
            for index in range(start, stop, step):
                value: Any = np.int64(values[index * DESCRIPTOR_BYTES + axis])
                n, linear, squares = n + 1, linear + value, squares + value * value
            if n * squares - linear * linear > widest:
                widest, dimension = n * squares - linear * linear, axis

        for value in range(256):
            counts[value] = 0
        for index in range(start, stop):
            counts[values[index * DESCRIPTOR_BYTES + dimension]] += 1
        median, ties_to_left = 0, middle - start
        while counts[median] < ties_to_left:
            ties_to_left -= counts[median]
            median += 1
        splits[(1 << level) + node, 0], splits[(1 << level) + node, 1] = dimension, median

        left, right = start, 0
        for index in range(start, stop):
            value = values[index * DESCRIPTOR_BYTES + dimension]
            ties_to_left -= value == median
            goes_left: Any = np.int64((value < median) | ((value == median) & (ties_to_left >= 0)))
            low, high, code = words[2 * index], words[2 * index + 1], codes[index]
            # Writing to both sides and advancing one avoids an unpredictable branch.
            words[2 * left], words[2 * left + 1], codes[left] = low, high, code
            spare[right], spare[right + 1], spare[right + 2] = low, high, code
            left, right = left + goes_left, right + 3 - 3 * goes_left
        for index in range(middle, stop):
            source = 3 * (index - middle)
            words[2 * index], words[2 * index + 1] = spare[source], spare[source + 1]
            codes[index] = spare[source + 2]
