"""The fitted state of the transformer: graphs over shards of the library, and their upkeep."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain, combinations, compress
from typing import Any

import numpy as np

from skpmg._cache import fingerprint, remember
from skpmg._parallel import call_on_shards, map_shards
from skpmg._resources import check_fits_in_memory
from skpmg.graph._codes import MAX_PLANES, NO_MATCH, PLANE_SHIFT
from skpmg.graph._cost import PatchShape
from skpmg.graph._duplicates import Pair, lookalikes, number_groups, overlapping_images
from skpmg.graph._field import Catalog, MatchField, MatchLevel
from skpmg.graph._graph import Graph, Levels, Workers, has_converged, relative_gain
from skpmg.graph._library import HEIGHT, IMAGE, WIDTH, Entry, Library, Segment, Tabled, make_entry
from skpmg.graph._packing import PackedMatches
from skpmg.graph._pyramid import Extractor, Pyramid
from skpmg.graph._search import QUICK_ITERATIONS, Settings, flat_patches
from skpmg.graph._tree import Projection
from skpmg.inputs import Picture

_SEGMENT_BYTES = 1 << 26
# Past this share of added or removed images, the others search again. Below it, they only receive
# offers or fill their gaps.
_LARGE_CHANGE = 0.05

# Runs one iteration, and says whether a callback asked for an end.
Step = Callable[[Callable[[], None]], bool]


@dataclass(frozen=True, eq=False)
class Index(Tabled):
    """Every method that changes something returns a new index, so a failure loses nothing."""

    extractor: Extractor
    settings: Settings
    shape: PatchShape
    projection: Projection
    shard_size: int | None
    graphs: tuple[Graph, ...] = ()
    names: tuple[str | None, ...] = ()  # the user's group of each image
    links: tuple[Pair, ...] = ()  # near copies
    objective: tuple[float, ...] = ()  # of the latest search
    history: str = ""  # a hash of every search so far

    def __getstate__(self) -> dict[str, Any]:
        # Fields that a worker makes then refer to the caller's catalog, instead of bringing a copy.
        return super().__getstate__() | ({"catalog": self.catalog} if self.graphs else {})

    @property
    def is_spread(self) -> bool:
        return len(self.graphs) > 1

    @cached_property
    def first_image(self) -> np.ndarray:
        """Where each shard starts, and the last one ends."""
        return np.cumsum([0, *(len(graph.library) for graph in self.graphs)])

    @cached_property
    def catalog(self) -> Catalog:
        libraries = [graph.library for graph in self.graphs]
        groups = np.concatenate([library.groups for library in libraries])
        levels = np.concatenate([np.diff(library.first_plane) for library in libraries])
        digests = chain.from_iterable(segment.digests for segment in self._segments())
        return Catalog(
            fingerprint(self.settings, self.shape, groups, "".join(digests)),
            self._ids(),
            groups,
            np.concatenate([[0], levels.cumsum()]),
            np.concatenate([library.layout[:, [HEIGHT, WIDTH]] for library in libraries]),
            (self.shape.height, self.shape.width),
            self.shape.ramp,
            self.settings.flips,
        )

    def field(self, picture: Picture, name: str, memory: Any = None) -> MatchField:
        """Match an image, which is never matched to itself or its group if it is in the library."""
        return self.field_of(picture.id, picture, name, memory)

    def field_of(self, image_id: str, picture: Picture, name: str, memory: Any) -> MatchField:
        """Do the same for an image of the library, of which `picture` may be a smaller copy."""
        position = self.catalog.positions.get(image_id, [None])[0]
        if position is None:
            pyramid = self.extractor.extract(picture.pixels, name)
            key = fingerprint(self.history, image_id, *pyramid.levels, pyramid.embedding)
        else:
            pyramid, key = self.pyramid(position), fingerprint(self.history, image_id)
        n_patches = sum(level[..., 0].size for level in pyramid.levels) / self.settings.stride**2
        advice = "Pass a larger stride, a smaller scale or fewer n_neighbors."
        check_fits_in_memory(6 * self.settings.k * n_patches, f"The matches of {name}", advice)
        matches = remember(memory, key, lambda: self.search(pyramid, image_id, position))
        overlaps = np.zeros(0, np.int64) if position is None else self.overlaps(position)
        pairs = zip(pyramid.levels, matches, strict=True)
        levels = tuple(MatchLevel(*pair, self.catalog) for pair in pairs)
        return MatchField(
            picture, image_id, levels, self.catalog, pyramid.zoom, pyramid.embedding, overlaps, key
        )

    def pyramid(self, position: int) -> Pyramid:
        graph, image = self._find(position)
        return graph.library.read(image)[0]

    def overlaps(self, position: int) -> np.ndarray:
        """Return the images of its own shard that hold a copy of a large piece of an image."""
        graph, image = self._find(position)
        finest = graph.matches[graph.library.first_plane[image]]
        return overlapping_images(finest, graph.library.layout[:, IMAGE]) + (position - image)

    def _find(self, position: int) -> tuple[Graph, int]:
        shard = int(np.searchsorted(self.first_image, position, side="right")) - 1
        return self.graphs[shard], int(position - self.first_image[shard])

    def search(self, pyramid: Pyramid, image_id: str, position: int | None) -> Levels:
        """Search each shard, and merge their k-best lists."""
        group = -1 if position is None else int(self.catalog.groups[position])
        home, image = (None, None) if position is None else self._find(position)
        queries = [
            (pyramid.levels, image_id, group, image if graph is home else None)
            for graph in self.graphs
        ]
        results = call_on_shards(Graph.search, self.graphs, *zip(*queries, strict=True))
        if len(results) == 1:
            return results[0]
        return [
            self._merge(features, parts)
            for features, *parts in zip(pyramid.levels, *results, strict=True)
        ]

    def _merge(self, features: np.ndarray, parts: Sequence[PackedMatches]) -> PackedMatches:
        all_codes, all_costs = zip(*(part.unpack() for part in parts), strict=True)
        for part, first in zip(all_codes, self.catalog.first_plane[self.first_image], strict=False):
            part[part != NO_MATCH] += first << PLANE_SHIFT
        codes, costs = np.concatenate(all_codes, axis=2), np.concatenate(all_costs, axis=2)
        order = np.argsort(costs, axis=2, kind="stable")[..., : self.settings.k]
        codes, costs = (np.take_along_axis(part, order, axis=2) for part in (codes, costs))
        if self.settings.flat_k is not None:
            is_flat = flat_patches(
                features, self.shape, parts[0].spacing, self.settings.flat_threshold
            )
            codes[is_flat, self.settings.flat_k :] = NO_MATCH
        _, row_bits, col_bits = np.max([graph.library.bits for graph in self.graphs], 0).tolist()
        bits = len(self.catalog.shapes).bit_length(), row_bits, col_bits
        return PackedMatches.pack(codes, costs, parts[0].spacing, bits)

    def added(
        self, entries: Iterable[tuple[Entry, str | None]], workers: Workers, memory: Any, step: Step
    ) -> "Index":
        """Append images, each with the name of its group, and find their matches."""
        n_old, names = len(self.names), list(self.names)
        shards = [list(graph.library.segments) for graph in self.graphs]
        for batch, is_new_shard in self._batches(entries):
            shards += [[]] * is_new_shard
            shards[-1] = [
                *shards[-1],
                Segment.build([e for e, _ in batch], workers.store, workers.n_jobs),
            ]
            names += [name for _, name in batch]
        segments = list(chain.from_iterable(shards))
        if sum(len(segment.layout) for segment in segments) >= MAX_PLANES:
            raise ValueError(f"A library holds under {MAX_PLANES:,} pyramid levels in all.")
        if len(names) == n_old:
            return self
        links = list(self.links)
        if None in names:
            pairs = lookalikes(np.concatenate([part.thumbnails for part in segments]), n_old)
            links += [(i, j) for i, j in pairs if None in (names[i], names[j])]
        digests = "".join(chain.from_iterable(segment.digests for segment in segments))
        history = fingerprint(
            self.history, self.settings, self.shape, self.shard_size, names, digests
        )
        grown = replace(self, names=tuple(names), history=history)

        def search() -> "Index":
            return grown._grow(shards, tuple(links), workers, step)

        if memory is None:
            return search()
        found, objective, stored = remember(memory, history, lambda: search()._search_results())
        graphs = [
            Graph(library, self.settings, tuple(m.kept_in(workers.store) for m in matches), n_iter)
            for library, (matches, n_iter) in zip(
                grown._libraries(shards, found), stored, strict=True
            )
        ]
        return replace(grown, graphs=tuple(graphs), links=found, objective=objective)

    def _search_results(self) -> tuple[Any, ...]:
        return self.links, self.objective, [(graph.matches, graph.n_iter) for graph in self.graphs]

    def _batches(self, entries: Iterable[tuple[Entry, Any]]) -> Iterator[tuple[list[Any], bool]]:
        """Cut new images into segments; say of each whether it starts a shard."""
        limit = self.shard_size or np.inf
        in_shard = len(self.graphs[-1].library) if self.graphs else 0
        batch: list[Any] = []
        starts_shard, size = not self.graphs, 0
        for item in entries:
            if batch and (in_shard >= limit or size >= _SEGMENT_BYTES):
                yield batch, starts_shard
                starts_shard, batch, size = False, [], 0
            if in_shard >= limit:
                starts_shard, in_shard = True, 0
            batch.append(item)
            in_shard += 1
            size += sum(level.size for level in item[0].pyramid.levels) + 3 * item[0].codes.nbytes
        if batch:
            yield batch, starts_shard

    def _libraries(
        self, shards: Sequence[Sequence[Segment]], links: Sequence[Pair]
    ) -> list[Library]:
        ids = [key for shard in shards for segment in shard for key in segment.ids]
        sizes = [sum(len(segment.ids) for segment in shard) for shard in shards]
        groups = np.split(number_groups(ids, self.names, links), np.cumsum(sizes)[:-1])
        pairs = zip(shards, groups, strict=True)
        return [Library(tuple(shard), part, self.shape, self.projection) for shard, part in pairs]

    def _grow(self, shards: Any, links: tuple[Pair, ...], workers: Workers, step: Step) -> "Index":
        libraries = self._libraries(shards, links)
        earlier = [*self.graphs, *[None] * (len(libraries) - len(self.graphs))]
        seed = partial(self._seeded, workers)
        graphs, active = map(list, zip(*map_shards(seed, earlier, libraries), strict=True))
        index = replace(self, links=links)._converged(graphs, active, workers, step)

        def link(graph: Graph, images: range) -> Graph:
            has_passive = 0 < len(images) < len(graph.library)
            return graph.with_inverse_of(images, workers) if has_passive else graph

        return replace(index, graphs=tuple(map_shards(link, index.graphs, active)))

    def _seeded(self, workers: Workers, old: Graph | None, library: Library) -> tuple[Graph, range]:
        """Move a shard's graph to its grown library; say which images must search."""
        n, n_kept = len(library), 0 if old is None else len(old.library)
        if old is not None and n == n_kept and np.array_equal(old.library.groups, library.groups):
            return old, range(0)
        graph = (old or Graph(library, self.settings, ())).extended(library, workers)
        # A new image can be a copy of two old ones, which puts them in one group.
        is_regrouped = old is not None and _merges(old.library.groups, library.groups[:n_kept])
        if is_regrouped:
            graph = graph.restricted(library, np.arange(len(graph.matches)), workers.store)
        is_large = n - n_kept > _LARGE_CHANGE * n
        n_others = n_kept and n_kept - np.bincount(library.groups[:n_kept]).max()
        is_short = n > n_kept and n_others < self.settings.k
        first = 0 if is_large or is_regrouped or is_short else n_kept
        return graph.completed(range(first, n_kept), workers), range(first, n)

    def _converged(
        self,
        graphs: list[Graph],
        active: Sequence[Sequence[int]],
        workers: Workers,
        step: Step,
        first: int = 1,
        **limits: Any,
    ) -> "Index":
        """Iterate on some images of each shard until the objective stops falling.

        The list of graphs is updated in place, so that the first ones do not stay in memory.
        """
        settings = replace(self.settings, **limits)

        def total() -> np.ndarray:
            return np.sum(
                [g.total(images) for g, images in zip(graphs, active, strict=True)], axis=0
            )

        def iterate(iteration: int) -> None:
            def improve(graph: Graph, images: Sequence[int]) -> Graph:
                return graph.iterated(iteration, images, workers) if len(images) else graph

            graphs[:] = map_shards(improve, graphs, active)

        totals = [total()]
        for done in range(1, settings.max_iter + 1):
            is_stopped = step(partial(iterate, first + done - 1))
            totals.append(total())
            if is_stopped or has_converged(relative_gain(*totals[-2:])[1], done, settings):
                break
        objective = tuple(float(cost / max(size, 1)) for cost, size in totals)
        return replace(self, graphs=tuple(graphs), objective=objective)

    def duplicates(self) -> list[Pair]:
        thumbnails = np.concatenate([segment.thumbnails for segment in self._segments()])
        same = [(i, j) for p in self.catalog.positions.values() for i, j in combinations(p, 2)]
        pieces = [(i, j) for i in range(len(self.names)) for j in self.overlaps(i).tolist()]
        ordered = [(min(pair), max(pair)) for pair in pieces]
        return sorted({*self.links, *same, *lookalikes(thumbnails), *ordered})

    def refined(self, max_iter: int, tol: float, workers: Workers, step: Step) -> "Index":
        everything = [range(len(graph.library)) for graph in self.graphs]
        first = QUICK_ITERATIONS + 1 + self.graphs[0].n_iter % 2
        graphs = list(self.graphs)
        index = self._converged(
            graphs, everything, workers, step, first, max_iter=max_iter, tol=tol
        )
        return replace(index, history=fingerprint(self.history, index.objective))

    def without(self, positions: set[int], workers: Workers, step: Step) -> "Index":
        """Drop images, with their pixels, and replace the matches that pointed into them."""
        is_kept = ~np.isin(np.arange(len(self.names)), list(positions))
        renumbered = (is_kept.cumsum() - 1).tolist()
        links = tuple(
            (renumbered[i], renumbered[j]) for i, j in self.links if is_kept[i] and is_kept[j]
        )
        shards, sources = [], []
        for graph, kept in zip(self.graphs, np.split(is_kept, self.first_image[1:-1]), strict=True):
            parts = zip(
                graph.library.segments, np.split(kept, graph.library.first_image[1:-1]), strict=True
            )
            if kept.any():
                shards.append([self._thinned(*part, workers) for part in parts if part[1].any()])
                sources.append((graph, kept[graph.library.layout[:, IMAGE]]))
        names = tuple(compress(self.names, is_kept))
        history = fingerprint(self.history, sorted(positions))
        index = replace(self, names=names, links=links, history=history)
        graphs, active = [], []
        for (graph, planes), library in zip(sources, index._libraries(shards, links), strict=True):
            new_planes = np.where(planes, planes.cumsum() - 1, -1)
            graphs.append(
                replace(graph, library=library)
                if planes.all()
                else graph.restricted(library, new_planes, workers.store)
            )
            active.append(range(0 if planes.all() else len(library)))
        graphs = map_shards(partial(Graph.completed, workers=workers), graphs, active)
        is_large = len(positions) > _LARGE_CHANGE * len(self.names)
        max_iter = self.settings.max_iter if is_large else 0
        return index._converged(graphs, active, workers, step, max_iter=max_iter)

    def _thinned(self, segment: Segment, is_kept: np.ndarray, workers: Workers) -> Segment:
        if is_kept.all():
            return segment
        entries = [
            self.entry(segment.ids[image], *segment.read(image, self.shape))
            for image in np.flatnonzero(is_kept).tolist()
        ]
        return Segment.build(entries, workers.store, workers.n_jobs)

    def entry(self, image_id: str, pyramid: Pyramid, targets: Any) -> Entry:
        spacing = self.settings.spacing
        return make_entry(self.projection, self.shape, spacing, image_id, pyramid, targets)

    def _segments(self) -> Iterator[Segment]:
        for graph in self.graphs:
            yield from graph.library.segments

    def _ids(self) -> tuple[str, ...]:
        return tuple(chain.from_iterable(segment.ids for segment in self._segments()))


def _merges(old: np.ndarray, new: np.ndarray) -> bool:
    return len(np.unique(new)) < len(np.unique(old))
