"""Equation 3: every match votes, pixel by pixel, for the labels of the patch that it points at."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skpmg._intrinsics import address_of, pointer_at, prefetch
from skpmg._jit import kernel
from skpmg._maps import shrink_labels
from skpmg._tiles import Window
from skpmg.graph import Catalog, MatchLevel
from skpmg.graph._library import Tabled
from skpmg.graph._packing import split_word

WEIGHTS = ("rank_squared", "rank", "uniform", "cost")
_RANK_POWERS = {"rank_squared": 2, "rank": 1, "uniform": 0, "cost": 0}


def level_labels(labels: np.ndarray, shapes: np.ndarray, detail: int) -> np.ndarray:
    """Resize a map of class indices to each level of its image, and join the results."""
    return np.concatenate([shrink_labels(labels, s).ravel() for s in (shapes * detail).tolist()])


@dataclass(frozen=True, eq=False)
class Voters(Tabled):
    """The labels of the library, and how their votes count."""

    catalog: Catalog
    labels: tuple[np.ndarray | None, ...]  # for each library image, from `level_labels`
    groups: np.ndarray  # the catalog's, merged with those given to the predictor
    n_classes: int
    detail: int  # labels to a side of a feature cell, which may span many pixels
    weights: str
    n_best: int | None

    @cached_property
    def table(self) -> np.ndarray:
        """For each plane, the address of its labels (0 if it has none) and their width."""
        starts = np.array([0 if part is None else part.ctypes.data for part in self.labels])
        images, shapes = self.catalog.plane_images[:-1], self.catalog.shapes * self.detail
        offsets = 2 * (shapes.prod(axis=1).cumsum() - shapes.prod(axis=1))
        offsets -= offsets[self.catalog.first_plane[images]]
        return np.column_stack(
            [np.where(starts[images], starts[images] + offsets, 0), shapes[:, 1]]
        )

    def labels_of(self, plane: int) -> np.ndarray:
        labels = self.labels[self.catalog.plane_images[plane]]
        assert labels is not None
        shape = self.catalog.shapes[plane] * self.detail
        start = (self.table[plane, 0] - labels.ctypes.data) // labels.itemsize
        return labels[start : start + shape.prod()].reshape(shape)

    def own_group(self, image_id: str) -> np.ndarray:
        """Mark the library images that may not vote on this one."""
        return np.isin(self.groups, self.groups[self.catalog.positions.get(image_id, [])])

    def shape_of(self, level: MatchLevel) -> tuple[int, int]:
        return level.pixels.shape[0] * self.detail, level.pixels.shape[1] * self.detail

    def vote_weights(
        self, level: MatchLevel, at: tuple[slice, slice], silent: np.ndarray
    ) -> np.ndarray:
        """Weigh some patches' matches. Those into `silent` or unlabelled images take no rank."""
        matches = level.matches
        words, costs = matches.words[at].astype(np.int64), matches.costs[at].astype(np.float32)
        weights = np.zeros(words.shape, np.float32)
        by_rank = np.arange(1, words.shape[2] + 1, dtype=np.float32) ** -_RANK_POWERS[self.weights]
        by_rank[self.n_best or len(by_rank) :] = 0
        bits = matches.row_bits, matches.col_bits
        library = self.table, self.catalog.plane_images, silent
        _weigh(words, costs, *bits, *library, by_rank, self.weights == "cost", weights)
        return weights

    def patches_over(self, level: MatchLevel, rows: slice, cols: slice) -> tuple[slice, slice]:
        """Return the patches that cover some pixels of `shape_of(level)`."""
        step, spans = level.stride * self.detail, []
        for span, side, count in zip(
            (rows, cols), self.catalog.patch_size, level.matches.words.shape, strict=False
        ):
            first = max(0, (span.start - side * self.detail) // step + 1)
            first = min(first, span.start // step)  # a patch stands for the gap after it
            spans.append(slice(min(first, count - 1), min((span.stop - 1) // step + 1, count)))
        return spans[0], spans[1]

    def votes(self, level: MatchLevel, window: Window, silent: np.ndarray) -> np.ndarray:
        """Return the ``(h, w, n_classes)`` votes of a level; they sum to 1 where none is void."""
        rows, cols = window.slices(self.shape_of(level))
        at = self.patches_over(level, rows, cols)
        weights = self.vote_weights(level, at, silent)
        words = level.matches.words[at].astype(np.int64)
        height, width = (side * self.detail for side in self.catalog.patch_size)
        # Patches that lie further apart than their size are laid side by side, and stretched.
        step = level.stride * self.detail
        steps = min(step, height), min(step, width)
        size = (len(words) - 1) * steps[0] + height, (words.shape[1] - 1) * steps[1] + width
        sums = np.zeros((*size, self.n_classes + 1), np.float32)
        bits = level.matches.row_bits, level.matches.col_bits
        _cast(words, weights, *bits, self.table, self.detail, height, width, *steps, sums)
        picks = []
        for span, patches, laid, side, limit in zip(
            (rows, cols), at, steps, (height, width), size, strict=True
        ):
            offsets = np.arange(span.start, span.stop) - patches.start * step
            if laid < step:
                offsets = offsets // step * laid + np.minimum(offsets % step, side - 1)
            picks.append(offsets.clip(0, limit - 1))
        shares = np.empty((len(picks[0]), len(picks[1]), self.n_classes), np.float32)
        _share(sums, *picks, shares)
        return shares


@kernel
def _weigh(
    words: np.ndarray,
    costs: np.ndarray,
    row_bits: int,
    col_bits: int,
    table: np.ndarray,
    plane_images: np.ndarray,
    silent: np.ndarray,
    by_rank: np.ndarray,
    by_cost: bool,
    weights: np.ndarray,
) -> None:
    for row in range(words.shape[0]):
        for col in range(words.shape[1]):
            rank, best = 0, np.float32(0)
            for index in range(words.shape[2]):
                plane = split_word(words[row, col, index], row_bits, col_bits)[0]
                if plane >= 0 and table[plane, 0] != 0 and not silent[plane_images[plane]]:
                    cost = costs[row, col, index] + 1
                    best = best if rank else cost
                    closeness = (best / cost) ** 8 if by_cost else 1
                    weights[row, col, index] = by_rank[rank] * closeness
                    rank += 1


@kernel
def _cast(
    words: np.ndarray,
    weights: np.ndarray,
    row_bits: int,
    col_bits: int,
    table: np.ndarray,
    detail: int,
    height: int,
    width: int,
    row_step: int,
    col_step: int,
    sums: np.ndarray,
) -> None:
    """Add each vote to `sums`, whose first channel takes those for void."""
    depth, n_cols, k = sums.shape[2], words.shape[1], words.shape[2]
    for row in range(words.shape[0]):
        for col in range(n_cols):
            corner = row * row_step * sums.strides[0] + col * col_step * sums.strides[1]
            corner += address_of(sums)
            for index in range(k):
                later = words[row, min(col + 1, n_cols - 1), index]
                plane, _, y, x = split_word(later, row_bits, col_bits)
                if plane >= 0:
                    start = table[plane, 0] + 2 * detail * (y * table[plane, 1] + x)
                    for line in range(height):
                        prefetch(start + 2 * line * table[plane, 1])
                weight = weights[row, col, index]
                if weight == 0:
                    continue
                plane, flip, y, x = split_word(words[row, col, index], row_bits, col_bits)
                pitch = table[plane, 1]
                first, across = ((width - 1) * depth + 1, -depth) if flip & 1 else (1, depth)
                for line in range(height):
                    source = y * detail + (height - 1 - line if flip & 2 else line)
                    labels = pointer_at(
                        table[plane, 0] + 2 * (source * pitch + x * detail), np.int16
                    )
                    target = pointer_at(corner + line * sums.strides[0], np.float32)
                    for pixel in range(width):
                        target[first + pixel * across + labels[pixel]] += weight


@kernel
def _share(sums: np.ndarray, rows: np.ndarray, cols: np.ndarray, shares: np.ndarray) -> None:
    for row in range(len(rows)):
        for col in range(len(cols)):
            total = np.float32(1e-20)
            for label in range(sums.shape[2]):
                total += sums[rows[row], cols[col], label]
            scale = np.float32(1) / total
            for label in range(shares.shape[2]):
                shares[row, col, label] = sums[rows[row], cols[col], label + 1] * scale
