"""The images that can be matched, as immutable segments of plain arrays."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from skpmg._cache import fingerprint
from skpmg._maps import resize_map
from skpmg._parallel import Shipped
from skpmg._store import Store
from skpmg.features._pixels import row_ramp
from skpmg.graph import _codes
from skpmg.graph._cost import PatchShape
from skpmg.graph._duplicates import thumbnail
from skpmg.graph._probe import Probe
from skpmg.graph._pyramid import Pyramid
from skpmg.graph._tree import Projection, Tree

# Columns of a segment's layout. Offsets count bytes within the segment.
IMAGE, HEIGHT, WIDTH, PIXELS, TARGETS = range(5)


class Tabled(Shipped):
    """Base of frozen dataclasses that cache tables of addresses, which must not be pickled."""

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}  # type: ignore[arg-type]


class Entry(NamedTuple):
    """One image on its way into a segment."""

    id: str
    pyramid: Pyramid
    targets: Sequence[np.ndarray] | None  # for each level, the corners that may be matched
    descriptors: np.ndarray
    codes: np.ndarray  # with the level in place of the plane
    thumbnail: np.ndarray
    digest: str


def make_entry(
    projection: Projection,
    shape: PatchShape,
    spacing: int,
    image_id: str,
    pyramid: Pyramid,
    targets: Sequence[np.ndarray] | None,
) -> Entry:
    """Describe a grid of an image's patches for the tree."""
    descriptors, codes = [], []
    for level, features in enumerate(pyramid.levels):
        probe = Probe(features, shape, (0,))
        rows, cols = (np.arange(0, limit, spacing) for limit in probe.corners)
        described = probe.describe(projection, rows, np.zeros_like(rows), spacing)
        grid = _codes.encode.py_func(level, 0, rows[:, None], cols).ravel()
        kept = slice(None) if targets is None else targets[level][::spacing, ::spacing].ravel()
        descriptors.append(described[kept])
        codes.append(grid[kept])
    return Entry(
        image_id,
        pyramid,
        targets,
        np.concatenate(descriptors),
        np.concatenate(codes),
        thumbnail(pyramid.levels[-1]) if pyramid.thumbnail is None else pyramid.thumbnail,
        fingerprint(image_id, *pyramid.levels, pyramid.embedding, *(targets or ())),
    )


def find_targets(labelled: np.ndarray, pyramid: Pyramid, shape: PatchShape) -> list[np.ndarray]:
    """For each level, mark the patches whose central part holds a labelled pixel."""
    weights, targets = labelled.astype(np.float32)[..., None], []
    for level in pyramid.levels:
        covered = resize_map(weights, level.shape)[..., 0] > 0
        for axis, side in enumerate((shape.height, shape.width)):
            # At the image's edges, labels outside the centre count too, or they could not vote.
            corners = np.arange(covered.shape[axis] - side + 1)
            first, stop = corners + side // 4, corners + side - side // 4
            first[0], stop[-1] = 0, covered.shape[axis]
            sums = np.insert(covered.cumsum(axis, np.int32), 0, 0, axis)
            covered = sums.take(stop, axis) > sums.take(first, axis)
        targets.append(covered)
    return targets


@dataclass(frozen=True, eq=False)
class Segment(Shipped):
    ids: tuple[str, ...]
    digests: tuple[str, ...]  # of each image's features and targets
    layout: np.ndarray  # (n_planes, 5) int64
    data: np.ndarray  # uint8: each plane's pixels, row channel and target bits; then padding
    tree: Tree
    zooms: np.ndarray
    thumbnails: np.ndarray
    embeddings: tuple[np.ndarray | None, ...]

    @classmethod
    def build(cls, entries: Sequence[Entry], store: Store, n_jobs: int | None) -> "Segment":
        parts: list[np.ndarray] = []
        layout: list[list[int]] = []
        codes, size = [], 0
        for image, entry in enumerate(entries):
            codes.append(entry.codes + (len(layout) << _codes.PLANE_SHIFT))
            for level, features in enumerate(entry.pyramid.levels):
                layout.append([image, *features.shape[:2], size, 0])
                parts += [features.ravel(), row_ramp(len(features))]
                size += features.size + len(features)
                if entry.targets is not None:
                    parts.append(np.packbits(entry.targets[level], bitorder="little"))
                    layout[-1][TARGETS] = size
                    size += len(parts[-1])
        descriptors = np.concatenate([entry.descriptors for entry in entries])
        tree = Tree.build(descriptors, np.concatenate(codes), n_jobs)
        embeddings = (entry.pyramid.embedding for entry in entries)
        keep = partial(store.keep, is_lasting=True)
        return cls(
            tuple(entry.id for entry in entries),
            tuple(entry.digest for entry in entries),
            np.array(layout, np.int64),
            keep(np.concatenate([*parts, np.zeros(_codes.PADDING, np.uint8)])),
            Tree(keep(tree.descriptors), keep(tree.codes), tree.splits),
            np.array([entry.pyramid.zoom for entry in entries]),
            np.array([entry.thumbnail for entry in entries]),
            tuple(None if values is None else keep(values) for values in embeddings),
        )

    def read(self, image: int, shape: PatchShape) -> tuple[Pyramid, list[np.ndarray] | None]:
        """Return an image's pyramid, as read-only views, and its targets."""
        levels, targets = [], []
        first, stop = np.searchsorted(self.layout[:, IMAGE], [image, image + 1])
        for _, height, width, pixels, bits in self.layout[first:stop].tolist():
            level = self.data[pixels : pixels + height * width * shape.channels]
            level.flags.writeable = False
            levels.append(level.reshape(height, width, -1))
            if bits:
                rows, cols = height - shape.height + 1, width - shape.width + 1
                flags = np.unpackbits(self.data[bits:], count=rows * cols, bitorder="little")
                targets.append(flags.reshape(rows, cols).astype(bool))
        rest = float(self.zooms[image]), self.embeddings[image], self.thumbnails[image]
        return Pyramid(tuple(levels), *rest), targets or None


@dataclass(frozen=True, eq=False)
class Library(Tabled):
    """Segments, and the group of each image. Images and planes are numbered through them all."""

    segments: tuple[Segment, ...]
    groups: np.ndarray  # (n_images,) int64, not negative
    shape: PatchShape
    projection: Projection

    def __len__(self) -> int:
        return len(self.groups)

    @cached_property
    def first_image(self) -> np.ndarray:
        """Where each segment starts, and the last one ends."""
        return np.cumsum([0, *(len(segment.ids) for segment in self.segments)])

    @cached_property
    def layout(self) -> np.ndarray:
        """The segments' layouts, with images numbered through and addresses for offsets."""
        parts = []
        for segment, first in zip(self.segments, self.first_image, strict=False):
            part = segment.layout.copy()
            part[:, IMAGE] += first
            part[:, PIXELS] += segment.data.ctypes.data
            part[part[:, TARGETS] > 0, TARGETS] += segment.data.ctypes.data
            parts.append(part)
        return np.concatenate(parts)

    @cached_property
    def first_plane(self) -> np.ndarray:
        """Where each image's planes start, and the last one's end."""
        return np.searchsorted(self.layout[:, IMAGE], np.arange(len(self) + 1))

    @cached_property
    def planes(self) -> np.ndarray:
        """The flattened plane table of `_codes`."""
        image, height, width, pixels, targets = self.layout.T
        table = np.empty((len(image), _codes.PLANE_COLUMNS), np.int64)
        table[:, _codes.ADDRESS], table[:, _codes.PITCH] = pixels, width * self.shape.channels
        table[:, _codes.MAX_ROW] = height - self.shape.height
        table[:, _codes.MAX_COL] = width - self.shape.width
        table[:, _codes.RAMP] = pixels + height * width * self.shape.channels
        table[:, _codes.IMAGE], table[:, _codes.GROUP] = image, self.groups[image]
        table[:, _codes.TARGETS] = targets
        return table.ravel()

    @cached_property
    def masked_shape(self) -> PatchShape:
        return self.shape._replace(masked=bool(self.layout[:, TARGETS].any()))

    @cached_property
    def bits(self) -> tuple[int, int, int]:
        """How many bits a stored match needs for its plane, row and column."""
        rows = int(self.layout[:, HEIGHT].max()) - self.shape.height
        cols = int(self.layout[:, WIDTH].max()) - self.shape.width
        return len(self.layout).bit_length(), rows.bit_length(), cols.bit_length()

    @cached_property
    def forest(self) -> np.ndarray:
        """The table of trees that `offer_from_tree` reads."""
        starts = self.first_plane[self.first_image[:-1]]
        rows = [
            (
                *(array.ctypes.data for array in (tree.descriptors, tree.codes, tree.splits)),
                len(tree.codes),
                len(tree.splits).bit_length() - 1,
                start,
            )
            for tree, start in zip((part.tree for part in self.segments), starts, strict=True)
        ]
        return np.array(rows, np.int64)

    def read(self, image: int) -> tuple[Pyramid, list[np.ndarray] | None]:
        """Return an image's pyramid and targets."""
        index = int(np.searchsorted(self.first_image, image, side="right")) - 1
        return self.segments[index].read(image - self.first_image[index], self.shape)

    def ids(self) -> Iterator[str]:
        for segment in self.segments:
            yield from segment.ids
