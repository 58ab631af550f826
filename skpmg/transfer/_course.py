"""The training images as a unary meets them: tiles with leave-one-out votes, samples and folds."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from skpmg._cache import random_seed
from skpmg._maps import resize_labels
from skpmg._parallel import parallel_map
from skpmg.graph import MatchField
from skpmg.graph._duplicates import number_groups
from skpmg.graph._index import Index
from skpmg.inputs import Picture
from skpmg.transfer._columns import sample_columns
from skpmg.transfer._view import Resolution, View
from skpmg.transfer._votes import Voters

N_FOLDS = 4
_BLOCKS_PER_SIDE = 4
_RARITY_POWER = 0.5


@dataclass(frozen=True, eq=False)
class Example:
    """A training image at the working resolution."""

    id: str
    group: str | None
    position: int  # among all the images that the user has passed for training
    pixels: np.ndarray | None  # None where the image came as a field, or will not be needed
    labels: np.ndarray  # int16 class indices
    ballot: np.ndarray | None  # the same from `level_labels`, if the image is in the library
    counts: np.ndarray  # of each class
    digest: str  # of the labels


class Rows(NamedTuple):
    """Sampled pixels."""

    values: np.ndarray  # (n, n_features) float32, or its upper halves as uint16
    labels: np.ndarray
    folds: np.ndarray
    images: np.ndarray
    rates: np.ndarray  # for each class, the share of its pixels that was drawn


@dataclass(frozen=True, eq=False)
class Course:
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
    def image_folds(self) -> np.ndarray | None:
        """The fold of each example. None if there are too few groups, and blocks serve instead."""
        positions, n = self.voters.catalog.positions, len(self)
        links = [(i, n + p) for i, e in enumerate(self.examples) for p in positions.get(e.id, [])]
        links += [(i, n + p) for i, others in enumerate(self.overlaps) for p in others.tolist()]
        ids = [e.id for e in self.examples] + [str(group) for group in self.voters.groups]
        groups = number_groups(ids, [e.group for e in self.examples], links)[:n]
        groups = np.unique(groups, return_inverse=True)[1]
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
        blocks = ((view.position(shape) + 1) * (_BLOCKS_PER_SIDE / 2)).astype(np.int8)
        return (
            2 * blocks[..., 0] + blocks[..., 0] // 2 + blocks[..., 1] + index % N_FOLDS
        ) % N_FOLDS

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
        silent = self.voters.own_group(example.id)
        silent[self.overlaps[index]] = True
        return View(field, self.voters, silent, example.labels.shape)

    def spread(self, n_pixels: float, least: int = 1) -> list[int]:
        """Choose examples at random until they have this many pixels."""
        order = np.random.default_rng(self.seed).permutation(len(self))
        sizes = np.cumsum([self.examples[index].labels.size for index in order])
        return sorted(order[: max(least, int(np.searchsorted(sizes, n_pixels)) + 1)].tolist())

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

    def tiles(self, index: int) -> Iterator[tuple[View, np.ndarray]]:
        """Yield the tiles of an example that have labels, with those."""
        for view in self.view(index).tiles(self.resolution.tile, 0):
            labels = view.crop(self.examples[index].labels)
            if labels.max() >= 0:
                yield view, labels

    def rates(self, n_rows: int, indices: Any = None) -> np.ndarray:
        """Return the share to draw of each class's pixels, which is larger for rare classes."""
        chosen = self.examples if indices is None else [self.examples[i] for i in indices]
        counts = np.sum([example.counts for example in chosen], axis=0).clip(1)
        odds = counts**-_RARITY_POWER
        return np.minimum(1, odds * n_rows / (odds @ counts))

    def draw(
        self, index: int, view: View, labels: np.ndarray, rates: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """Return the rows, columns, labels and folds of a random sample of a tile's pixels."""
        random = np.random.default_rng(
            random_seed(self.seed, self.examples[index].id, view.window, rates)
        )
        flat = labels.ravel()
        drawn = np.flatnonzero(
            random.random(len(flat), np.float32) < np.append(rates, 0).astype(np.float32)[flat]
        )
        rows, cols = np.divmod(drawn, labels.shape[1])
        folds = resize_labels(self.folds(index, view, view.grid(4)), labels.shape)
        return rows, cols, flat[drawn], folds[rows, cols]

    def sample(
        self, describe: Callable[[View], list[np.ndarray]], n_rows: int, indices: Any = None
    ) -> Rows:
        """Draw about `n_rows` labelled pixels, and read the maps of `describe` at them."""
        rates = self.rates(n_rows, indices)
        results = self.each(_sample_image, describe, rates, indices=indices, title="Sampling")
        parts = [part for result in results for part in result]
        return Rows(*(np.concatenate(column) for column in zip(*parts, strict=True)), rates)


def _sample_image(
    course: Course, describe: Any, rates: np.ndarray, index: int
) -> list[tuple[np.ndarray, ...]]:
    parts = []
    for view, labels in course.tiles(index):
        rows, cols, drawn, folds = course.draw(index, view, labels, rates)
        values = sample_columns(describe(view), rows, cols, labels.shape)
        parts.append((values, drawn, folds, np.full(len(drawn), index, np.int32)))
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
