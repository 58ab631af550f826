"""What a place and its surroundings look like: the features of the default model."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from skpmg._maps import resize_map, scaled_shape
from skpmg.features._filters import filter_bank, orientation_cells, to_bands
from skpmg.features._pooling import blur, colour_steps, pool_within_edges
from skpmg.features._words import KINDS, Codebook, describe_cells, histograms, steady_axes

# The reach in cells, the colour contrast that stops it, and the axes kept of the pooled words.
POOLS = ((3, 1.0, 64), (10, 1.5, 128))
_N_OCTAVES = 3
_N_DESCRIPTORS, _N_HISTOGRAMS = 12_000, 5_000
_SHIFT = 5  # cells to the context above and below


class Look:
    """The filter responses of one tile, on three grids: 1, 2 and 4 times `unit` pixels."""

    def __init__(self, pixels: np.ndarray, unit: int) -> None:
        self.bands, self.unit = to_bands(pixels), unit
        self.fine, self.coarse = (scaled_shape(pixels.shape, 1 / (n * unit)) for n in (1, 4))

    @cached_property
    def filters(self) -> np.ndarray:
        return filter_bank(self.bands, self.fine)

    @cached_property
    def orientations(self) -> list[np.ndarray]:
        grey, octaves = np.ascontiguousarray(self.bands[..., 0]), []
        for _ in range(_N_OCTAVES):
            octaves.append(orientation_cells(grey, scaled_shape(grey.shape, 1 / (2 * self.unit))))
            grey = cv2.pyrDown(grey)
        return octaves

    @cached_property
    def descriptors(self) -> list[np.ndarray]:
        return describe_cells(self.bands, self.orientations, 2 * self.unit)

    @cached_property
    def local(self) -> np.ndarray:
        """Colour and its spread, filters and oriented energy, on the coarse grid."""
        filters = resize_map(self.filters, self.coarse)
        squares = resize_map(np.square(self.bands), self.coarse)
        variances = np.maximum(squares - np.square(filters[..., : squares.shape[2]]), 0)
        energies = [resize_map(cells, self.coarse) for cells in self.orientations]
        return np.dstack([filters, np.sqrt(np.dstack([variances, *energies]))])

    @cached_property
    def steps(self) -> tuple[np.ndarray, np.ndarray]:
        return colour_steps(self.local[..., : self.bands.shape[2]])

    def pooled(self, values: np.ndarray) -> list[np.ndarray]:
        """Average a map on the coarse grid over each of `POOLS`."""
        return [
            pool_within_edges(values, self.steps, reach, contrast) for reach, contrast, _ in POOLS
        ]


def above_and_below(values: np.ndarray) -> np.ndarray:
    smooth, rows = blur(values, 2), np.arange(len(values))
    return np.dstack(
        [smooth.take(rows + shift, axis=0, mode="clip") for shift in (-_SHIFT, _SHIFT)]
    )


@dataclass(frozen=True, eq=False)
class Appearance:
    """The part of the features that is learnt, without labels."""

    unit: int
    codebooks: tuple[Codebook, ...]
    reductions: tuple[tuple[np.ndarray, np.ndarray], ...]  # axes and offset for each of POOLS

    @classmethod
    def fit(cls, tiles: Sequence[np.ndarray], unit: int, seed: int) -> "Appearance":
        random, looks = np.random.default_rng(seed), [Look(pixels, unit) for pixels in tiles]

        def sample(values: np.ndarray, total: int) -> np.ndarray:
            flat = values.reshape(-1, values.shape[2])
            size = min(len(flat), total // len(looks))
            return flat[random.choice(len(flat), size, replace=False)]

        codebooks = tuple(
            Codebook.fit(
                np.vstack([sample(look.descriptors[i], _N_DESCRIPTORS) for look in looks]),
                kind,
                random,
            )
            for i, kind in enumerate(KINDS.values())
        )
        unreduced, samples = cls(unit, codebooks, ()), []
        for look in looks:
            pools = look.pooled(unreduced._count(look)[0])
            samples.append([np.sqrt(sample(pool, _N_HISTOGRAMS)) for pool in pools])
        reductions = []
        for parts, (_, _, n_axes) in zip(zip(*samples, strict=True), POOLS, strict=True):
            mean, axes, variances = steady_axes(np.vstack(parts), n_axes)
            axes /= np.sqrt(variances + 1e-4)
            reductions.append((axes, mean @ axes))
        return cls(unit, codebooks, tuple(reductions))

    def describe(self, look: Look) -> tuple[list[np.ndarray], list[np.ndarray], list[np.ndarray]]:
        """Return maps on the coarse grid, finer maps of detail, and vectors for the whole tile."""
        counts, details = self._count(look)
        maps = [look.local, *look.pooled(look.local), above_and_below(look.local)]
        for pool, (axes, offset) in zip(look.pooled(counts), self.reductions, strict=True):
            reduced = np.sqrt(pool, out=pool).reshape(-1, len(axes)) @ axes - offset
            maps.append(reduced.reshape(*look.coarse, -1))
        flat = counts.reshape(-1, counts.shape[2])
        bag = np.sqrt(np.full(len(flat), 1 / len(flat), np.float32) @ flat)
        bags = np.split(bag, np.cumsum([len(book) for book in self.codebooks])[:-1])
        return maps, details, [*bags, resize_map(look.local, (4, 4)).ravel()]

    def _count(self, look: Look) -> tuple[np.ndarray, list[np.ndarray]]:
        pairs = zip(self.codebooks, look.descriptors, strict=True)
        words, points = zip(*(book.name(descriptors) for book, descriptors in pairs), strict=True)
        counts = histograms(words, [len(book) for book in self.codebooks], look.coarse)
        return counts, [points[0], points[3]]
