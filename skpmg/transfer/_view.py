"""All that a unary may look at: one tile of one image, with its matches."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from skpmg._jit import kernel_input
from skpmg._maps import resize_map, scaled_shape
from skpmg._tiles import WHOLE, Window, cut_into_tiles
from skpmg.graph import MatchField, MatchLevel
from skpmg.transfer._votes import Voters

_LEAST_SIDE = 320
_PIXEL_BUDGET = 4_000_000  # a small set keeps this many pixels, whatever its labels are like
_REGION_WIDTH = 100  # pixels across a typical region beyond which more add nothing
_TILE_SIDES = 128, 640


@dataclass(frozen=True)
class Resolution:
    """The size at which a predictor looks at pixels, as a rule finer than the graph's."""

    factor: float  # from the scale of the library's images
    tile: int
    region_width: float  # the mean distance between borders in the masks, in working pixels

    @classmethod
    def fit(cls, sample: Sequence[tuple[np.ndarray, float, float]], n_images: int) -> "Resolution":
        """Choose from some images' labels, zooms and factors to their finest levels."""
        zoom, finest = np.median([rest for _, *rest in sample], axis=0)
        sizes = np.array([labels.shape for labels, _, _ in sample])
        sizes = sizes * np.array([own / zoom for _, own, _ in sample])[:, None]
        side, area = np.median(sizes.max(axis=1)), sizes.prod(axis=1).mean()
        pairs, borders = np.sum([_count_borders(labels) for labels, _, _ in sample], axis=0)
        width = pairs / max(borders, 1)
        needs = _LEAST_SIDE / side, np.sqrt(_PIXEL_BUDGET / (n_images * area))
        native = max(min(1, max(*needs, _REGION_WIDTH / width if borders else 0)), finest)
        tile = int(np.clip(side * native, *_TILE_SIDES))
        return cls(float(native / zoom), tile, float(width * native) if borders else _REGION_WIDTH)

    def shape(self, image_shape: Sequence[int], zoom: float) -> tuple[int, int]:
        return scaled_shape(tuple(image_shape), zoom * self.factor)


def _count_borders(labels: np.ndarray) -> np.ndarray:
    """Count the pairs of adjacent labelled pixels, and those that differ."""
    counts = np.zeros(2)
    for first, second in ((labels[::4, 1:], labels[::4, :-1]), (labels[1:, ::4], labels[:-1, ::4])):
        both = (first >= 0) & (second >= 0)
        counts += np.count_nonzero(both), np.count_nonzero(both & (first != second))
    return counts


@dataclass(frozen=True, eq=False)
class View:
    field: MatchField
    voters: Voters
    silent: np.ndarray  # the library images whose votes do not count
    whole_shape: tuple[int, int]  # of the image, at the working resolution
    window: Window = WHOLE
    flip: int = 0  # everything is shown mirrored, as by `MatchLevel.flip`

    @cached_property
    def known_votes(self) -> dict[tuple[MatchLevel, tuple[int, int]], np.ndarray]:
        """The unmirrored votes of each level and shape, which mirror images share."""
        return {}

    @cached_property
    def notes(self) -> dict[Any, Any]:
        """What a unary has worked out of this view, should it be asked again for another fold."""
        return {}

    def mirror_image(self, flip: int) -> "View":
        view = replace(self, flip=flip)
        vars(view)["known_votes"] = self.known_votes
        return view

    def tiles(self, side: int, overlap: float) -> list["View"]:
        views = [replace(self, window=w) for w in cut_into_tiles(self.whole_shape, side, overlap)]
        return views if len(views) > 1 else [self]

    @property
    def shape(self) -> tuple[int, int]:
        rows, cols = self.window.slices(self.whole_shape)
        return rows.stop - rows.start, cols.stop - cols.start

    def grid(self, cell: float) -> tuple[int, int]:
        """The shape of a map that has one entry for `cell` working pixels each way."""
        return scaled_shape(self.shape, 1 / cell)

    def crop(self, values: np.ndarray) -> np.ndarray:
        """This tile's part of a map of the whole image."""
        return self._mirrored(values[self.window.slices(values.shape)])

    def _mirrored(self, values: np.ndarray) -> np.ndarray:
        return values[:: -1 if self.flip & 2 else 1, :: -1 if self.flip & 1 else 1]

    def embedding(self, shape: Sequence[int]) -> np.ndarray | None:
        """Return this tile's part of a feature transformer's map, on a grid of `shape`."""
        values, unit = self.field.embedding, np.float32(1 / 16)
        if values is None:
            return None
        if self.window == WHOLE or len(self.crop(values)) >= shape[0]:
            return resize_map(self.crop(values) * unit, tuple(shape))
        # A tile's edge may cut through large cells, which `crop` would shift.
        for axis, (low, high) in enumerate((self.window[:2], self.window[2:])):
            centres = low + (high - low) * (np.arange(shape[axis]) + 0.5) / shape[axis]
            at = (centres * values.shape[axis] - 0.5).clip(0)
            pair = [values.take(at.astype(int) + step, axis, mode="clip") for step in (0, 1)]
            share = np.expand_dims(at % 1, (1 - axis, 2)).astype(np.float32)
            values = pair[0] * (1 - share) + pair[1] * share
        return self._mirrored(values) * unit

    @cached_property
    def pixels(self) -> np.ndarray:
        return kernel_input(resize_map(self.crop(self.field.image), self.shape))

    def votes(self, levels: slice = slice(None), shape: Sequence[int] | None = None) -> np.ndarray:
        """Return the mean votes of some levels, or of the coarsest if the image lacks them."""
        chosen = self.field.levels[levels] or self.field.levels[-1:]
        if shape is None:
            maps = (self.voters.votes(level, self.window, self.silent) for level in chosen)
        else:
            maps = (self._resized_votes(level, (shape[0], shape[1])) for level in chosen)
        first = next(maps)
        total = sum((resize_map(votes, first.shape) for votes in maps), first)
        return self._mirrored(total) * np.float32(1 / len(chosen))

    def _resized_votes(self, level: MatchLevel, shape: tuple[int, int]) -> np.ndarray:
        if (level, shape) not in self.known_votes:
            votes = self.voters.votes(level, self.window, self.silent)
            self.known_votes[level, shape] = resize_map(votes, shape)
        return self.known_votes[level, shape]

    def position(self, shape: Sequence[int]) -> np.ndarray:
        """Return each cell's row and column, from -1 to 1 over the whole mirrored image."""
        top, bottom, left, right = self.window
        top, bottom = (1 - bottom, 1 - top) if self.flip & 2 else (top, bottom)
        left, right = (1 - right, 1 - left) if self.flip & 1 else (left, right)
        rows = top + (bottom - top) * (np.arange(shape[0]) + 0.5) / shape[0]
        cols = left + (right - left) * (np.arange(shape[1]) + 0.5) / shape[1]
        return (2 * np.dstack(np.meshgrid(rows, cols, indexing="ij")) - 1).astype(np.float32)
