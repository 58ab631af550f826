"""A library with the matches among its images, and the two searches that use it.

Each iteration reads a frozen graph and writes a new one, so no result depends on which image is
searched first, or where.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from skpmg._cache import random_seed
from skpmg._parallel import parallel_map
from skpmg._store import Store
from skpmg.graph._codes import MAX_PLANES, NO_MATCH, PLANE_SHIFT
from skpmg.graph._library import IMAGE, Library, Tabled
from skpmg.graph._packing import PackedMatches
from skpmg.graph._probe import Probe
from skpmg.graph._search import LevelSearch, Settings, direction_flag
from skpmg.graph.moves._stored import COLS, ROWS, graph_table
from skpmg.graph.moves.inverse_enrichment import N_INBOXES, send_inverse

_MATCHES_PER_STRIP = 1 << 22

Levels = list[PackedMatches]


@dataclass(frozen=True)
class Workers:
    """Where a search runs and keeps its results; none of it changes them."""

    store: Store
    n_jobs: int | None
    verbose: bool

    def map(self, function: Any, shared: Any, *columns: Sequence[Any], title: str) -> Iterator[Any]:
        title = title if self.verbose else ""
        return parallel_map(function, *columns, shared=shared, n_jobs=self.n_jobs, title=title)


@dataclass(frozen=True, eq=False)
class Graph(Tabled):
    library: Library
    settings: Settings
    matches: tuple[PackedMatches, ...]  # the backbone of each plane
    n_iter: int = 0

    @cached_property
    def table(self) -> np.ndarray:
        return graph_table(self.matches)

    @cached_property
    def first_patch(self) -> np.ndarray:
        """Where each plane's patches start in an inbox, and the last one's end."""
        return np.concatenate([[0], np.cumsum(self.table[:, ROWS] * self.table[:, COLS])])

    def planes_of(self, image: int) -> range:
        return range(*self.library.first_plane[image : image + 2])

    def total(self, images: Sequence[int]) -> np.ndarray:
        """Return the objective of some images, and the number of their matches."""
        levels = [self.matches[plane] for image in images for plane in self.planes_of(image)]
        sums = [(m.costs.sum(dtype=np.int64), np.count_nonzero(m.words)) for m in levels]
        return np.array(sums, np.int64).reshape(-1, 2).sum(axis=0)

    def extended(self, library: Library, workers: Workers) -> "Graph":
        """Take a library that has further images at its end, and initialise their matches."""
        first = int(np.searchsorted(library.first_plane, len(self.matches)))
        shared = library, self.settings
        new = workers.map(_initialize, shared, range(first, len(library)), title="Seeding")
        matches = [level.kept_in(workers.store) for levels in new for level in levels]
        return replace(self, library=library, matches=(*self.matches, *matches))

    def completed(self, images: Sequence[int], workers: Workers) -> "Graph":
        """Fill the gaps in some images' lists, and search nowhere else."""
        if not len(images):
            return self
        return self._with(images, workers.map(_complete, (self,), images, title=""), workers)

    def iterated(self, iteration: int, images: Sequence[int], workers: Workers) -> "Graph":
        """Try every move once on some images."""
        inboxes = self._inboxes(images, workers)
        mail = [[self._mail(inbox, image) for inbox in inboxes] for image in images]
        title = f"Iteration {iteration}"
        results = workers.map(_iterate, (self, iteration), images, mail, title=title)
        return self._with(images, results, workers)

    def with_inverse_of(self, senders: Sequence[int], workers: Workers) -> "Graph":
        """Offer the inverse of some images' matches to all the other images."""
        inboxes = self._inboxes(senders, workers)
        others = sorted(set(range(len(self.library))).difference(senders))
        mail = {image: [self._mail(inbox, image) for inbox in inboxes] for image in others}
        others = [image for image in others if any(part.any() for part in mail[image])]
        if not others:
            return self
        results = workers.map(_receive, (self,), others, [mail[i] for i in others], title="Linking")
        return self._with(others, results, workers)

    def restricted(self, library: Library, new_planes: np.ndarray, store: Store) -> "Graph":
        """Move to a library with fewer images or merged groups, dropping what it forbids.

        `new_planes` holds the new number of each plane, or -1.
        """
        groups, matches = library.groups[library.layout[:, IMAGE]], []
        for own, level in zip(new_planes, self.matches, strict=True):
            if own < 0:
                continue
            codes, costs = level.unpack()
            old = codes >> PLANE_SHIFT & (MAX_PLANES - 1)
            new = new_planes[old]
            is_lost = (new < 0) | (groups[new] == groups[own]) | (codes == NO_MATCH)
            codes = np.where(is_lost, NO_MATCH, codes + ((new - old) << PLANE_SHIFT))
            gaps = is_lost.any(axis=2)
            order = np.argsort(is_lost[gaps], axis=1, kind="stable")
            for part in (codes, costs):
                part[gaps] = np.take_along_axis(part[gaps], order, axis=1)
            packed = PackedMatches.pack(codes, costs, level.spacing, library.bits)
            matches.append(packed.kept_in(store))
        return replace(self, library=library, matches=tuple(matches))

    def search(
        self, levels: Sequence[np.ndarray], image_id: str, group: int, member: int | None
    ) -> Levels:
        """Match every `stride`-th patch of an image. `member` is its place in the library."""
        library, settings = self.library, self.settings
        stored = None if member is None else [self.matches[p] for p in self.planes_of(member)]
        if stored is not None and settings.spacing == settings.stride:
            return stored
        probes = [_probe(library, settings, features) for features in levels]
        seeds = [random_seed(settings.seed, image_id, level) for level in range(len(levels))]
        if stored is None:
            searches = [
                LevelSearch(library, settings, probe, group, seed, settings.spacing)
                for probe, seed in zip(probes, seeds, strict=True)
            ]
            for search in searches:
                search.initialize()
            self._converge(searches)
            backbones = [searches.pop(0).pack() for _ in levels]
        else:
            backbones = stored
        if settings.spacing == settings.stride:
            return backbones
        columns = zip(probes, seeds, backbones, strict=True)
        return [self._fill(probe, group, seed + 1, backbone) for probe, seed, backbone in columns]

    def _converge(self, searches: Sequence[LevelSearch]) -> None:
        before = sum(search.total() for search in searches)
        for iteration in range(1, self.settings.max_iter + 1):
            for search in searches:
                search.iterate(iteration, self.table)
            before, gain = relative_gain(before, sum(search.total() for search in searches))
            if has_converged(gain, iteration, self.settings):
                break

    def _fill(self, probe: Probe, group: int, seed: int, backbone: PackedMatches) -> PackedMatches:
        stride, strips = self.settings.stride, []
        n_rows, n_cols = (-(-size // stride) for size in probe.corners)
        step = 2 * max(1, _MATCHES_PER_STRIP // (2 * n_cols * self.settings.k))
        for first in range(0, n_rows, step):
            rows = range(first, min(first + step, n_rows))
            search = LevelSearch(
                self.library, self.settings, probe, group, seed + first, stride, rows
            )
            if search.fill(backbone) >= self.settings.tol:
                self._converge([search])
            strips.append(search.pack())
        return PackedMatches.stack(strips)

    def _inboxes(self, senders: Sequence[int], workers: Workers) -> list[np.ndarray]:
        if "inverse" not in self.settings.moves:
            return []
        shares = [senders[first::N_INBOXES] for first in range(min(N_INBOXES, len(senders)))]
        return [
            workers.store.keep(inbox) for inbox in workers.map(_send, (self,), shares, title="")
        ]

    def _mail(self, inbox: np.ndarray, image: int) -> np.ndarray:
        planes = self.planes_of(image)
        return inbox[self.first_patch[planes.start] : self.first_patch[planes.stop]]

    def _with(self, images: Sequence[int], results: Iterator[Any], workers: Workers) -> "Graph":
        matches = list(self.matches)
        for image, levels in zip(images, results, strict=True):
            for plane, level in zip(self.planes_of(image), levels, strict=True):
                matches[plane] = level.kept_in(workers.store)
        return replace(self, matches=tuple(matches), n_iter=self.n_iter + 1)


def relative_gain(before: Any, after: Any) -> tuple[np.ndarray, float]:
    """Return the later of two totals, and by what share the mean cost fell between them."""
    old, new = (cost / max(size, 1) for cost, size in (before, after))
    return after, 1 - new / old if old else 0.0


def has_converged(gain: float, iteration: int, settings: Settings) -> bool:
    """Moves that draw at random may yet succeed, so ``tol=0`` runs on to `max_iter`."""
    return gain < settings.tol or iteration >= settings.max_iter


def _probe(library: Library, settings: Settings, features: np.ndarray) -> Probe:
    return Probe(features, library.masked_shape, settings.flips).aim_at(library.planes)


def _search_of(
    library: Library,
    settings: Settings,
    image: int,
    features: np.ndarray,
    turn: Any,
    start: Any = None,
) -> LevelSearch:
    probe, seed = _probe(library, settings, features), random_seed(settings.seed, image, turn)
    return LevelSearch(
        library, settings, probe, int(library.groups[image]), seed, settings.spacing, None, start
    )


def _initialize(library: Library, settings: Settings, image: int) -> Levels:
    levels = []
    for level, features in enumerate(library.read(image)[0].levels):
        search = _search_of(library, settings, image, features, level)
        search.initialize()
        levels.append(search.pack())
    return levels


def _send(graph: Graph, images: Sequence[int]) -> np.ndarray:
    inbox, merits = (np.zeros(graph.first_patch[-1], kind) for kind in (np.int64, np.int32))
    for image in images:
        for plane in graph.planes_of(image):
            send_inverse(plane, graph.table, graph.first_patch, inbox, merits)
    return inbox


def _resumed(
    graph: Graph, image: int, mail: list[np.ndarray], flag: int = 0
) -> Iterator[tuple[LevelSearch, Any]]:
    """Yield the search of each level of an image, with its part of the mail.

    The matches that the last scan left pending get `flag`. Without one, only new matches spread.
    """
    planes = graph.planes_of(image)
    bounds = graph.first_patch[planes.start : planes.stop + 1] - graph.first_patch[planes.start]
    for level, features in enumerate(graph.library.read(image)[0].levels):
        start = graph.matches[planes[level]].unpack(flag)
        search = _search_of(
            graph.library, graph.settings, image, features, (level, graph.n_iter), start
        )
        parts = [part[bounds[level] : bounds[level + 1]] for part in mail]
        yield search, np.array(parts) if parts else None


def _iterate(graph: Graph, iteration: int, image: int, mail: list[np.ndarray]) -> Levels:
    levels = []
    for search, inbox in _resumed(graph, image, mail, direction_flag(iteration)):
        search.iterate(iteration, graph.table, inbox)
        levels.append(search.pack())
    return levels


def _complete(graph: Graph, image: int) -> Levels:
    levels = []
    for search, _ in _resumed(graph, image, []):
        search.mend(graph.table)
        levels.append(search.pack())
    return levels


def _receive(graph: Graph, image: int, mail: list[np.ndarray]) -> Levels:
    levels = []
    for search, inbox in _resumed(graph, image, mail):
        search.receive(inbox)
        levels.append(search.pack())
    return levels
