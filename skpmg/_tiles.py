"""Large images are handled in overlapping tiles, whose results fade into each other."""

from collections.abc import Iterable, Sequence
from math import ceil
from typing import NamedTuple

import numpy as np

from skpmg._maps import resize_map

_SLACK = 1.42  # a side that is this much longer than a tile's is left whole


class Window(NamedTuple):
    """A part of an image, as shares of its height and width."""

    top: float = 0.0
    bottom: float = 1.0
    left: float = 0.0
    right: float = 1.0

    def slices(self, shape: Sequence[int]) -> tuple[slice, slice]:
        """The nearest whole cells of a map that covers the image; at least one."""
        spans = (self.top, self.bottom, shape[0]), (self.left, self.right, shape[1])
        starts = [min(round(low * size), size - 1) for low, _, size in spans]
        rows, cols = (
            slice(start, max(start + 1, round(high * size)))
            for start, (_, high, size) in zip(starts, spans, strict=True)
        )
        return rows, cols


WHOLE = Window()


def cut_into_tiles(shape: Sequence[int], side: int, overlap: float) -> list[Window]:
    """Cover a map with tiles of about `side` cells, which share `overlap` of it."""
    spans = []
    for size in shape[:2]:
        if size <= _SLACK * side:
            spans.append([(0.0, 1.0)])
        else:
            starts = np.linspace(0, size - side, ceil((size - side) / (side * (1 - overlap))) + 1)
            spans.append([(start / size, (start + side) / size) for start in starts.round()])
    return [Window(*rows, *cols) for rows in spans[0] for cols in spans[1]]


def blend_tiles(tiles: Iterable[tuple[Window, np.ndarray]]) -> np.ndarray:
    """Join the probability maps of tiles into one at their resolution, with no seams."""
    total = None
    for window, values in tiles:
        if window == WHOLE:
            return values
        if total is None:
            height = round(values.shape[0] / (window.bottom - window.top))
            width = round(values.shape[1] / (window.right - window.left))
            total = np.zeros((height, width, values.shape[2]), np.float32)
        part = total[window.slices(total.shape)]
        down, across = (
            np.hanning(length + 2)[1:-1].astype(np.float32) for length in part.shape[:2]
        )
        part += resize_map(values, part.shape) * np.outer(down, across)[..., None]
    assert total is not None
    for line in total:
        line /= line.sum(axis=1, keepdims=True)
    return total
