"""The labelled images that a classifier keeps, to vote with and to learn from again."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from skpmg._base import TrainingSet
from skpmg._cache import fingerprint
from skpmg._maps import resize_map, shrink_labels
from skpmg._parallel import Shipped, parallel_map
from skpmg._store import Store
from skpmg.graph import Catalog, MatchField
from skpmg.graph._duplicates import number_groups
from skpmg.graph._index import Index
from skpmg.graph._pyramid import Pyramid
from skpmg.inputs import LabelCodec
from skpmg.transfer._course import Example
from skpmg.transfer._view import Resolution
from skpmg.transfer._votes import Voters, level_labels

_SAMPLE_IMAGES, _SAMPLE_PIXELS = 32, 50_000_000
_PIXELS_PER_LABEL = 4  # of the labels that a coarse feature cell votes with


@dataclass(frozen=True, eq=False)
class Lessons(Shipped):
    class Options(NamedTuple):
        keeps_pixels: bool
        store: Store
        n_jobs: int | None
        title: str

    catalog: Catalog
    codec: LabelCodec
    resolution: Resolution
    detail: int  # as in `Voters`
    examples: tuple[Example, ...] = ()
    fields: tuple[MatchField, ...] | None = None  # of the examples, during a fit on fields
    n_seen: int = 0  # images passed for training, labelled or not
    n_unlearnt: int = 0  # examples that were added, changed or removed since the unary was trained

    @classmethod
    def read(cls, data: TrainingSet, matcher: Any, options: Options, n_images: int) -> "Lessons":
        index = _index_of(data, matcher)
        catalog = data.items[0].library if index is None else index.catalog
        empty = cls(catalog, data.codec, *_choose_resolution(data, index))
        lessons = empty.with_images(data, matcher, options, n_images)
        if not any(example.ballot is not None for example in lessons.examples):
            raise ValueError(
                "None of the labelled images is in the library that these fields point into, so "
                "nothing could vote. Fit the transformer on them."
            )
        if index is not None:
            return lessons
        by_position = dict(zip(data.positions, data.items, strict=True))
        return replace(lessons, fields=tuple(by_position[e.position] for e in lessons.examples))

    def with_images(
        self, data: TrainingSet, matcher: Any, options: Options, n_images: int
    ) -> "Lessons":
        index = _index_of(data, matcher)
        catalog = data.items[0].library if index is None else index.catalog
        if index is None:
            _check_one_library(data, catalog)
        lessons = self._recoded(data.codec, options.store).within(catalog)
        new = [
            replace(example, position=example.position + self.n_seen)
            for example in lessons._read(data, index, options)
            if example is not None and example.counts.any()
        ]
        if self.examples and (outside := [e for e in new if e.ballot is None]):
            raise ValueError(
                f"Image {outside[0].position - self.n_seen} is not in the transformer's library, "
                "so it could not vote. Pass it to the transformer's partial_fit first."
            )
        n_seen, n_unlearnt = self.n_seen + n_images, lessons.n_unlearnt + len(new)
        return replace(
            lessons, examples=(*lessons.examples, *new), n_seen=n_seen, n_unlearnt=n_unlearnt
        )

    def relabelled(self, data: TrainingSet, matcher: Any, options: Options) -> "Lessons":
        index = _index_of(data, matcher)
        if index is None:
            _check_one_library(data, self.catalog)
        lessons = self._recoded(data.codec, options.store)
        examples, numbers = list(lessons.examples), dict[str, list[int]]()
        for number, example in enumerate(examples):
            numbers.setdefault(example.id, []).append(number)
        for position, new in enumerate(lessons._read(data, index, options)):
            if new is None or new.id not in numbers:
                raise ValueError(
                    f"{data.name(position)} is not among the labelled training images. "
                    "Add it with partial_fit."
                )
            for number in numbers[new.id]:
                examples[number] = replace(
                    new, group=examples[number].group, position=examples[number].position
                )
        return replace(lessons, examples=tuple(examples), n_unlearnt=self.n_unlearnt + len(data))

    def within(self, catalog: Catalog) -> "Lessons":
        """Move to a library that has gained or lost images."""
        kept = [e for e in self.examples if e.ballot is None or e.id in catalog.positions]
        for example in kept:
            if example.ballot is None:
                continue
            size = _shapes_of(catalog, example.id).prod(axis=1).sum() * self.detail**2
            if len(example.ballot) != size:
                raise ValueError("These fields come from a library with other settings. Call fit.")
            if len(catalog.positions[example.id]) < len(self.catalog.positions[example.id]):
                raise ValueError(
                    f"The library has lost one of the copies of training image {example.position}, "
                    "and their labels cannot be told apart. Call fit."
                )
        n_unlearnt = self.n_unlearnt + len(self.examples) - len(kept)
        return replace(self, catalog=catalog, examples=tuple(kept), n_unlearnt=n_unlearnt)

    def learnt(self) -> "Lessons":
        """What remains to be kept once a unary is trained."""
        examples = self.examples
        if self.fields is not None:
            examples = tuple(replace(example, pixels=None) for example in examples)
        return replace(self, examples=examples, fields=None, n_unlearnt=0)

    def for_workers(self) -> "Lessons":
        """Predicting needs no examples, and training gets them from its course."""
        return replace(self, examples=(), fields=None)

    def counts(self) -> np.ndarray:
        return np.sum([example.counts for example in self.examples], axis=0)

    def key(self, source: Index | Sequence[MatchField] | None) -> str:
        """A hash of the labels and of the examples' matches."""
        if isinstance(source, Index):
            matches = [fingerprint(source.history, example.id) for example in self.examples]
        else:
            matches = [field.key for field in source or ()]
        labels = [(example.id, example.group, example.digest) for example in self.examples]
        return fingerprint(
            self.catalog.fingerprint, self.codec.labels, self.resolution, labels, matches
        )

    def voters(self, weights: str, n_best: int | None) -> Voters:
        seats = self._seats()
        names = [None if example is None else example.group for example in seats]
        groups = number_groups([str(group) for group in self.catalog.groups], names, [])
        ballots = tuple(None if example is None else example.ballot for example in seats)
        return Voters(
            self.catalog, ballots, groups, len(self.codec.labels), self.detail, weights, n_best
        )

    def origins(self) -> list[int]:
        """For each library image, its position among those passed for training."""
        return [-1 if example is None else example.position for example in self._seats()]

    def _seats(self) -> list[Example | None]:
        """Find each library image's example by id. Copies of an image pair up in order."""
        seats: list[Example | None] = [None] * len(self.catalog)
        free = {image_id: list(positions) for image_id, positions in self.catalog.positions.items()}
        for example in self.examples:
            if example.ballot is not None and free.get(example.id):
                seats[free[example.id].pop(0)] = example
        return seats

    def _recoded(self, codec: LabelCodec, store: Store) -> "Lessons":
        """Make room for new classes, which shift the indices of those that sort after them."""
        moved = np.searchsorted(codec.labels, self.codec.labels)
        if len(moved) == len(codec.labels):
            return replace(self, codec=codec)
        table = np.append(moved, -1)

        def recode(labels: Any, dtype: type) -> Any:
            is_same = labels is None or moved[-1] == len(moved) - 1
            return labels if is_same else store.keep(table.astype(dtype)[labels], is_lasting=True)

        examples = []
        for example in self.examples:
            counts = np.bincount(moved, example.counts, len(codec.labels)).astype(np.int64)
            examples.append(
                replace(
                    example,
                    labels=recode(example.labels, _narrowest(codec)),
                    ballot=recode(example.ballot, np.int16),
                    counts=counts,
                    digest=fingerprint(example.digest, moved),
                )
            )
        return replace(self, codec=codec, examples=tuple(examples))

    def _read(
        self, data: TrainingSet, index: Index | None, options: Options
    ) -> Iterator[Example | None]:
        shared = replace(self, examples=()), data, index, options.keeps_pixels
        for example in parallel_map(
            _read_example,
            range(len(data)),
            shared=shared,
            n_jobs=options.n_jobs,
            title=options.title,
            is_local=True,
        ):
            yield example and _kept_in(example, options.store)


def _kept_in(example: Example, store: Store) -> Example:
    def keep(values: np.ndarray | None) -> Any:
        return None if values is None else store.keep(values, is_lasting=True)

    pixels, labels, ballot = map(keep, (example.pixels, example.labels, example.ballot))
    return replace(example, pixels=pixels, labels=labels, ballot=ballot)


def _narrowest(codec: LabelCodec) -> type:
    return np.int8 if len(codec.labels) < np.iinfo(np.int8).max else np.int16


def _index_of(data: TrainingSet, matcher: Any) -> Index | None:
    return None if isinstance(data.items[0], MatchField) else matcher.index_


def _check_one_library(data: TrainingSet, catalog: Catalog) -> None:
    for position, field in enumerate(data.items):
        if field.library.fingerprint != catalog.fingerprint:
            raise ValueError(
                f"{data.name(position)} was matched against another library than the other "
                "images. Pass fields from one fitted transformer."
            )


def _shapes_of(catalog: Catalog, image_id: str) -> np.ndarray:
    member = catalog.positions[image_id][0]
    return catalog.shapes[catalog.first_plane[member] : catalog.first_plane[member + 1]]


def _open(
    data: TrainingSet, index: Index | None, position: int
) -> tuple[str, np.ndarray, np.ndarray, Pyramid] | None:
    """Return an image's id, pixels, labels and pyramid; None if the library left it out."""
    picture, labels = data.read(position)
    if index is None:
        field = data.items[position]
        pyramid = Pyramid((field.levels[0].pixels,), field.zoom, field.embedding)
        return field.image_id, picture.pixels, labels, pyramid
    members = index.catalog.positions.get(picture.id)
    return (picture.id, picture.pixels, labels, index.pyramid(members[0])) if members else None


def _choose_resolution(data: TrainingSet, index: Index | None) -> tuple[Resolution, int]:
    """Return the working resolution, and the labels to a side of a feature cell."""
    sample, size, has_cells = [], 0, False
    for position in np.random.default_rng(0).permutation(len(data)).tolist():
        if (opened := _open(data, index, position)) and opened[2].max() >= 0:
            _, _, labels, pyramid = opened
            sample.append((labels, pyramid.zoom, len(pyramid.levels[0]) / len(labels)))
            size, has_cells = size + labels.size, pyramid.embedding is not None
        if len(sample) == _SAMPLE_IMAGES or size > _SAMPLE_PIXELS:
            break
    if not sample:
        raise ValueError("Every labelled pixel lies where its image has no data.")
    resolution = Resolution.fit(sample, len(data))
    cell = resolution.factor * np.median([zoom / finest for _, zoom, finest in sample])
    return resolution, max(1, round(cell / _PIXELS_PER_LABEL)) if has_cells else 1


def _read_example(
    lessons: Lessons, data: TrainingSet, index: Index | None, keeps_pixels: bool, position: int
) -> Example | None:
    if (opened := _open(data, index, position)) is None:
        return None
    image_id, pixels, labels, pyramid = opened
    shape = lessons.resolution.shape(labels.shape, pyramid.zoom)
    working = shrink_labels(labels, shape)
    ballot = None
    if image_id in lessons.catalog.positions:
        ballot = level_labels(labels, _shapes_of(lessons.catalog, image_id), lessons.detail)
    return Example(
        image_id,
        None if data.groups is None else data.groups[position],
        data.positions[position],
        np.array(resize_map(pixels, shape)) if keeps_pixels else None,
        working.astype(_narrowest(data.codec)),
        ballot,
        np.bincount(working.ravel() + 1, minlength=len(data.codec.labels) + 1)[1:],
        fingerprint(working, ballot),
    )
