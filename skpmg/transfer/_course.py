"""The training images as a unary meets them: tiles with leave-one-out votes, samples and folds."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from skpmg._cache import random_seed
from skpmg._parallel import Shipped, parallel_map
from skpmg._tiles import cut_into_tiles
from skpmg.graph import MatchField
from skpmg.graph._duplicates import number_groups
from skpmg.graph._index import Index
from skpmg.inputs import Picture
from skpmg.transfer._columns import halve, sample_columns
from skpmg.transfer._view import Resolution, View
from skpmg.transfer._votes import Voters

N_FOLDS = 4
_BLOCKS_PER_SIDE = 4
_ROWS_MOVED = 4096
_RARITY_POWER = 0.5
_IMAGES_PER_CLASS, _SAMPLE_TILES = 6, 64


@dataclass(frozen=True, eq=False)
class Example:
    """A training image at the working resolution."""

    id: str
    group: str | None
    position: int  # among all the images that the user has passed for training
    pixels: np.ndarray | None  # None where the image came as a field, or will not be needed
    labels: np.ndarray  # class indices: int8 if they fit, else int16
    ballot: np.ndarray | None  # int16, from `level_labels`, if the image is in the library
    counts: np.ndarray  # of each class
    digest: str  # of the labels


class Mirroring(NamedTuple):
    """Each image is shown as it is, then under other flips, which the images take in turn."""

    flips: tuple[int, ...]
    n_copies: int

    def of(self, index: int) -> list[int]:
        others = self.flips[1:]
        return [0, *(others[(index + copy) % len(others)] for copy in range(self.n_copies - 1))]


AS_THEY_ARE = Mirroring((0,), 1)


class Rows(NamedTuple):
    """Sampled pixels, and the tiles that they come from."""

    values: np.ndarray  # (n, n_features) float32, or halved
    labels: np.ndarray
    folds: np.ndarray
    tiles: np.ndarray
    blocks: np.ndarray  # where each map's columns start, and the last one's end
    rates: np.ndarray  # for each class, the share of its pixels in the whole course that was drawn
    tile_images: np.ndarray
    notes: list[Any]  # what the describer said of each tile

    def with_tile_columns(self, columns: np.ndarray) -> "Rows":
        """Widen the values in place, since there may be no room for a copy."""
        values, (n, width) = self.values, self.values.shape
        values.resize((n, width + columns.shape[1]), refcheck=False)
        narrow, columns = values.ravel()[: n * width].reshape(n, width), halve(columns)
        for start in reversed(range(0, n, _ROWS_MOVED)):
            at = slice(start, start + _ROWS_MOVED)
            values[at] = np.hstack([narrow[at], columns[self.tiles[at]]])
        return self._replace(blocks=np.append(self.blocks, values.shape[1]))


# From a course, an example's index, a tile and its labels to the tile's maps and a note.
Describer = Callable[["Course", int, View, np.ndarray], tuple[list[np.ndarray], Any]]


@dataclass(frozen=True, eq=False)
class Course(Shipped):
    examples: Sequence[Example]
    source: Index | Sequence[MatchField]  # where their matches come from
    voters: Voters
    resolution: Resolution
    seed: int
    memory: Any
    n_jobs: int | None
    verbose: bool

    def __len__(self) -> int:
        return len(self.examples)

    @property
    def n_classes(self) -> int:
        return self.voters.n_classes

    @cached_property
    def counts(self) -> np.ndarray:
        return np.sum([example.counts for example in self.examples], axis=0)

    @cached_property
    def overlaps(self) -> list[np.ndarray]:
        """For each example, the library images that hold a piece of it, and so its answers."""
        if isinstance(self.source, Index):
            positions = self.voters.catalog.positions
            return [self.source.overlaps(positions[example.id][0]) for example in self.examples]
        return [field.overlaps for field in self.source]

    @cached_property
    def groups(self) -> np.ndarray:
        """Number the examples so that those of a group, and those that overlap, are together."""
        positions, n = self.voters.catalog.positions, len(self)
        links = [(i, n + p) for i, e in enumerate(self.examples) for p in positions.get(e.id, [])]
        links += [(i, n + p) for i, others in enumerate(self.overlaps) for p in others.tolist()]
        ids = [e.id for e in self.examples] + [str(group) for group in self.voters.groups]
        groups = number_groups(ids, [e.group for e in self.examples], links)[:n]
        return np.unique(groups, return_inverse=True)[1]

    @cached_property
    def image_folds(self) -> np.ndarray | None:
        """The fold of each example. None if there are too few groups, and blocks serve instead."""
        groups = self.groups
        sizes = np.bincount(groups, [example.counts.sum() for example in self.examples])
        if len(sizes) < 3 or sizes.max() > 0.7 * sizes.sum():
            return None
        return _deal(groups, np.array([example.counts for example in self.examples]), self.seed)

    @property
    def n_folds(self) -> int:
        return N_FOLDS if self.image_folds is None else int(self.image_folds.max()) + 1

    def folds(self, index: int, view: View, shape: Sequence[int]) -> np.ndarray:
        """Return the fold of each cell of a map over a view."""
        if self.image_folds is not None:
            return np.full(shape[:2], self.image_folds[index], np.int8)
        signs = np.array([1 - (view.flip & 2), 1 - 2 * (view.flip & 1)])
        blocks = (view.position(shape) * signs + 1) * (_BLOCKS_PER_SIDE / 2)
        down, across = blocks.astype(np.int8).T
        # Images of one group may show the same ground, so they share their blocks' folds.
        return (2 * down + down // 2 + across + int(self.groups[index]) % N_FOLDS).T % N_FOLDS

    @cached_property
    def _library_groups(self) -> list[list[int]]:
        """For each of `groups`, the voters' groups that hold its images or pieces of them."""
        found: list[list[int]] = [[] for _ in range(self.groups.max() + 1)]
        for example, group, pieces in zip(self.examples, self.groups, self.overlaps, strict=True):
            positions = [*self.voters.catalog.positions.get(example.id, []), *pieces]
            found[group] += self.voters.groups[positions].tolist()
        return found

    def view(self, index: int) -> View:
        example = self.examples[index]
        if isinstance(self.source, Index):
            # A unary that needs no pixels is given none.
            pixels = np.zeros((1, 1, 1), np.uint8) if example.pixels is None else example.pixels
            field = self.source.field_of(example.id, Picture(pixels), "", self.memory)
        else:
            field = self.source[index]
            if example.pixels is not None:
                field = replace(field, picture=Picture(example.pixels))
        silent = np.isin(self.voters.groups, self._library_groups[self.groups[index]])
        return View(field, self.voters, silent, example.labels.shape)

    def area(self, indices: Sequence[int]) -> int:
        return sum(self.examples[index].labels.size for index in indices)

    def spread(self, n_pixels: int, n_images: int, has_every_class: bool = True) -> list[int]:
        """Choose examples at random up to some pixels or images, first a few with each class."""
        order = np.random.default_rng(self.seed).permutation(len(self))
        if has_every_class:
            has = np.array([self.examples[index].counts > 0 for index in order])
            turns = np.where(has, has.cumsum(axis=0), _IMAGES_PER_CLASS + 1).min(axis=1)
            order = order[np.argsort(turns.clip(max=_IMAGES_PER_CLASS + 1), kind="stable")]
        sizes = np.cumsum([self.examples[index].labels.size for index in order])
        return sorted(order[: min(n_images, int(np.searchsorted(sizes, n_pixels)) + 1)].tolist())

    def pixel_sample(self, n_pixels: int) -> list[np.ndarray]:
        """Return tiles from all over the set, with about this many pixels."""
        side, tiles = self.resolution.tile, []
        chosen = self.spread(n_pixels * 50, _SAMPLE_TILES, has_every_class=False)
        for example in (self.examples[index] for index in chosen):
            assert example.pixels is not None
            shape = example.pixels.shape
            tiles += [example.pixels[w.slices(shape)] for w in cut_into_tiles(shape, side, 0)]
        order = np.random.default_rng(self.seed).permutation(len(tiles))
        areas = np.cumsum([tiles[i][..., 0].size for i in order])
        n_kept = int(np.searchsorted(areas, n_pixels)) + 1
        return [np.ascontiguousarray(tiles[i]) for i in order[:n_kept]]

    def each(
        self, function: Callable[..., Any], *shared: Any, indices: Any = None, title: str = ""
    ) -> Iterator[Any]:
        """Yield ``function(self, *shared, index)`` for all or some examples."""
        indices = range(len(self)) if indices is None else indices
        self.image_folds  # noqa: B018  (settled once, before the threads start)
        title = title if self.verbose else ""
        return parallel_map(
            function, indices, shared=(self, *shared), n_jobs=self.n_jobs, title=title
        )

    def tiles(self, index: int, flips: Sequence[int] = (0,)) -> Iterator[tuple[View, np.ndarray]]:
        """Yield the tiles of an example that have labels, with those."""
        tiles = self.view(index).tiles(self.resolution.tile, 0)
        for tile in map(replace, tiles):  # copies, whose votes are freed in turn
            if tile.crop(self.examples[index].labels).max() >= 0:
                for view in map(tile.mirror_image, flips):
                    yield view, view.crop(self.examples[index].labels).astype(np.int16)

    def sample(
        self,
        describe: Describer,
        n_rows: int,
        indices: Sequence[int],
        flips: Mirroring = AS_THEY_ARE,
        halved: bool = False,
    ) -> Rows:
        """Draw about `n_rows` labelled pixels, more of rare classes, and read their columns."""
        counts = np.sum([self.examples[index].counts for index in indices], axis=0)
        odds = counts.clip(1) ** -_RARITY_POWER
        rates = np.minimum(1, odds * n_rows / (flips.n_copies * (odds @ counts)))
        shared = describe, rates, flips, halved
        results = self.each(_sample_image, *shared, indices=indices, title="Sampling")
        values, others = np.empty((0, 0), np.uint16 if halved else np.float32), []
        for part, *rest in chain.from_iterable(results):
            # Grown in place: joining the parts at the end would need twice the memory.
            n = len(values)
            values.resize((n + len(part), part.shape[1]), refcheck=False)
            values[n:] = part
            others.append(rest)
        labels, folds, depths, images, notes = zip(*others, strict=True)
        tiles = np.arange(len(labels)).repeat([len(part) for part in labels])
        columns = values, np.concatenate(labels), np.concatenate(folds), tiles
        # The chosen images may be richer in rare classes than the whole set is.
        rates = rates * counts.clip(1) / self.counts.clip(1)
        return Rows(*columns, np.cumsum([0, *depths[0]]), rates, np.array(images), list(notes))


def _sample_image(
    course: Course,
    describe: Describer,
    rates: np.ndarray,
    flips: Mirroring,
    halved: bool,
    index: int,
) -> list[tuple[Any, ...]]:
    random = np.random.default_rng(random_seed(course.seed, course.examples[index].id, rates))
    parts = []
    for view, labels in course.tiles(index, flips.of(index)):
        flat = labels.ravel()
        chances = np.append(rates, 0).astype(np.float32).take(flat)
        drawn = np.flatnonzero(random.random(len(flat), np.float32) < chances)
        rows, cols = np.divmod(drawn, labels.shape[1])
        folds = course.folds(index, view, view.grid(4))
        cells = rows * folds.shape[0] // labels.shape[0], cols * folds.shape[1] // labels.shape[1]
        maps, note = describe(course, index, view, labels)
        values = sample_columns(maps, rows, cols, labels.shape)
        depths = [part.shape[2] for part in maps]
        values = halve(values) if halved else values
        parts.append((values, flat[drawn], folds[cells], depths, index, note))
    return parts


def _deal(groups: np.ndarray, counts: np.ndarray, seed: int) -> np.ndarray:
    """Deal groups out to folds so that each fold gets its part of every class."""
    shares = np.zeros((groups.max() + 1, counts.shape[1]))
    np.add.at(shares, groups, counts / counts.sum(axis=0).clip(1))
    order = np.random.default_rng(seed).permutation(len(shares))
    order = order[np.argsort(-shares[order].max(axis=1), kind="stable")]
    held = np.zeros((min(N_FOLDS, len(shares)), counts.shape[1]))
    folds = np.empty(len(shares), np.int8)
    for turn, group in enumerate(order):
        crowding = held @ shares[group] + 1e-9 * held.sum(axis=1)
        folds[group] = turn if turn < len(held) else crowding.argmin()
        held[folds[group]] += shares[group]
    return folds[groups]
