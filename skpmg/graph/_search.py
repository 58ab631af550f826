"""Section 3.2: the order and the effort of the moves, for one level of one image.

The search first converges on a *backbone*, every second patch in both directions, and then fills
in the patches between. That costs less than half as much as searching them all.
"""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from skpmg._jit import kernel_input
from skpmg._maps import by_channels
from skpmg.graph._codes import NO_COST, NO_MATCH, PENDING, PENDING_BACKWARD, PENDING_FORWARD
from skpmg.graph._cost import PatchShape
from skpmg.graph._library import Library
from skpmg.graph._packing import PackedMatches
from skpmg.graph._probe import Probe
from skpmg.graph._sweep import Lists, Scan, Scratch, sweep
from skpmg.graph._tree import LEAF_SIZE
from skpmg.graph.moves.exhaustive_search import best_matches
from skpmg.graph.moves.forward_enrichment import offer_forward
from skpmg.graph.moves.initialization import SIZE, offer_from_tree, offer_random
from skpmg.graph.moves.random_search import offer_nearby

MOVES = ("propagation", "random", "local", "inverse", "forward", "exhaustive")
FLIPS = {None: (0,), "horizontal": (0, 1), "vertical": (0, 2), "both": (0, 1, 2, 3)}

_OFFERS_PER_BAND = 1 << 16  # few enough to stay in the cache until they are scored
_LISTS_FOLLOWED = 4
_LOCAL_STEPS = 2
_TREE_NOISE = 2
_FEW_NEIGHBORS = 5  # enrichment is weak with fewer, so the tree is asked in every iteration
# Cheap patches have little to gain, so early iterations skip those below these shares of the
# level's mean cost.
QUICK_ITERATIONS = 3
_OFFER_FLOOR, _LOCAL_FLOOR = 0.4, 0.3

# Given a band of patches, a move returns a row of offers for each.
Move = Callable[[slice], np.ndarray]


@dataclass(frozen=True)
class Settings:
    k: int
    stride: int
    spacing: int  # of the stored graph: the stride, or twice that
    flips: tuple[int, ...]
    init: str
    moves: tuple[str, ...]
    max_iter: int
    tol: float
    flat_k: int | None
    flat_threshold: float
    seed: int


def direction_flag(iteration: int) -> int:
    """Scans run in raster order and in reverse by turns."""
    return PENDING_BACKWARD if iteration % 2 else PENDING_FORWARD


def _typical_cost(codes: np.ndarray, costs: np.ndarray) -> float:
    """The mean cost of the matches in every fourth row."""
    found = costs[::4][codes[::4] != NO_MATCH]
    return float(found.sum()) / max(len(found), 1)


def flat_patches(
    features: np.ndarray, shape: PatchShape, spacing: int, threshold: float
) -> np.ndarray:
    """Mark the patches within which no channel varies by more than `threshold`."""
    box = np.ones((shape.height, shape.width), np.uint8)
    spreads = by_channels(
        lambda part: cv2.morphologyEx(part, cv2.MORPH_GRADIENT, box, anchor=(0, 0)), features
    )
    rows, cols = features.shape[0] - shape.height + 1, features.shape[1] - shape.width + 1
    return spreads[:rows:spacing, :cols:spacing].max(axis=2) <= threshold


class LevelSearch:
    """The lists of one level, or of a strip of its rows, and the moves that improve them."""

    codes: np.ndarray  # (rows, cols, k)
    costs: np.ndarray

    def __init__(
        self,
        library: Library,
        settings: Settings,
        probe: Probe,
        group: int,
        seed: int,
        spacing: int,
        rows: range | None = None,
        start: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> None:
        self.library, self.settings, self.probe = library, settings, probe
        self.group, self.spacing, self.seed = group, spacing, seed
        self.flips, self.first_view = np.array(settings.flips), seed % 4
        self.images = np.flatnonzero(library.groups != group)
        n_rows, n_cols = (-(-size // spacing) for size in probe.corners)
        self.rows = range(n_rows) if rows is None else rows
        self.record = probe.from_row(self.rows.start * spacing) if self.rows.start else probe.record
        shape = len(self.rows), n_cols, settings.k
        self.codes, self.costs = start or (
            np.zeros(shape, np.int64),
            np.full(shape, NO_COST, np.int32),
        )
        self.degrees = self._degrees().ravel()

    def pack(self) -> PackedMatches:
        """End the search and return its result."""
        return PackedMatches.pack(self.codes, self.costs, self.spacing, self.library.bits)

    def total(self) -> np.ndarray:
        """Return the objective of equation 2 and the number of matches."""
        missing = self.costs.size - np.count_nonzero(self.codes)
        return np.array([self.costs.sum() - missing * NO_COST, self.costs.size - missing])

    def initialize(self) -> None:
        if self.settings.init == "tree":
            self._sweep(0, [self._from_tree], self._from_tree_width(), local_floor=0)
        self.complete()

    def iterate(self, iteration: int, graph: np.ndarray, inbox: np.ndarray | None = None) -> None:
        """Try every move once. `graph` is the table of the stored graph's lists."""
        names, k = self.settings.moves, self.settings.k
        is_thorough = iteration > QUICK_ITERATIONS or "propagation" not in names
        if is_thorough or (iteration == 1 and self.settings.init == "random"):
            self.codes |= np.where(self.codes, PENDING, 0)
        mean = 0.0 if is_thorough else _typical_cost(self.codes, self.costs)
        is_needy = self._worst_costs() >= _OFFER_FLOOR * mean
        moves: list[Move] = []
        if "forward" in names:
            reach = k if is_thorough else min(k, _LISTS_FOLLOWED + 2 * (iteration - 1))
            moves.append(lambda band: self._forward(band, is_needy, reach, graph))
        if inbox is not None:
            moves.append(lambda band: inbox[:, band].T)
        if "random" in names:
            moves.append(self._nearby)
        if self.settings.init == "tree" and k < _FEW_NEIGHBORS:
            self.first_view += 1
            moves.append(self._from_tree)
        if "exhaustive" in names:
            self._search_one_patch_exhaustively()
        width = k * (_LISTS_FOLLOWED + 8 * ("random" in names))
        self._sweep(iteration, moves, width, int(_LOCAL_FLOOR * mean), is_thorough=is_thorough)
        self.complete()

    def receive(self, inbox: np.ndarray) -> None:
        """Take what inverse enrichment offers, and search only where that changes a list."""
        self._sweep(0, [lambda band: inbox[:, band].T], len(inbox), local_floor=0)

    def mend(self, graph: np.ndarray) -> None:
        """Fill the gaps in the lists from those of the remaining matches, or else at random."""
        is_short, k = self._worst_costs() == NO_COST, self.settings.k
        if "forward" in self.settings.moves and is_short.any():
            moves: list[Move] = [lambda band: self._forward(band, is_short, k, graph)]
            self._sweep(0, moves, k * _LISTS_FOLLOWED, local_floor=0)
        self.complete()

    def fill(self, backbone: PackedMatches) -> float:
        """Start from the backbone and propagate inwards. Return the backbone's relative gain."""
        half = slice(self.rows.start // 2, (self.rows.stop + 1) // 2)
        codes, costs = backbone.unpack(PENDING_FORWARD, half, is_all_pending=True)
        self.codes[::2, ::2], self.costs[::2, ::2] = codes, costs
        before = _typical_cost(codes, costs)
        self._sweep(0, [], 1, int(_LOCAL_FLOOR * before), n_neighbors=4)
        self.complete()
        return 1 - _typical_cost(codes, self.costs[::2, ::2]) / before if before else 0.0

    def _sweep(
        self,
        iteration: int,
        moves: list[Move],
        width: int,
        local_floor: int,
        *,
        n_neighbors: int = 2,
        is_thorough: bool = False,
    ) -> None:
        """Scan the level in bands; `width` is about how many offers the moves make to a patch."""
        if not len(self.images):
            return
        n_rows, n_cols, _ = self.codes.shape
        step = max(1, _OFFERS_PER_BAND // (width * n_cols))
        direction = -1 if iteration % 2 else 1
        effort = (
            n_neighbors * ("propagation" in self.settings.moves),
            _LOCAL_STEPS * ("local" in self.settings.moves),
        )
        for first in range(0, n_rows, step)[::direction]:
            stop = min(first + step, n_rows)
            parts = [move(slice(first * n_cols, stop * n_cols)) for move in moves]
            self._scan(Scan(first, stop, direction, *effort, local_floor, is_thorough), parts)
        self.codes &= ~direction_flag(iteration)

    def _scan(self, scan: Scan, parts: list[np.ndarray]) -> None:
        offers = np.hstack(parts) if len(parts) > 1 else parts[0] if parts else np.empty((0, 0))
        offers = kernel_input(offers, np.int64)
        rows, cols, k = self.codes.shape
        lists = Lists(
            self.codes.ravel(), self.costs.ravel(), self.degrees, rows, cols, k, self.spacing
        )
        scratch = Scratch.allocate(k, offers.shape[1], len(self.library))
        sweep(lists, scan, offers.ravel(), self.record, self.library.planes, scratch)

    def _degrees(self) -> np.ndarray:
        """Return k_u: k, or fewer where the library is small or a patch is flat."""
        settings, most = self.settings, min(self.settings.k, len(self.images))
        degrees = np.full(self.codes.shape[:2], max(most, 1), np.int16)
        if settings.flat_k is not None:
            top, shape = self.rows.start * self.spacing, self.probe.shape
            strip = self.probe.features[top : self.rows[-1] * self.spacing + shape.height]
            is_flat = flat_patches(strip, shape, self.spacing, settings.flat_threshold)
            degrees[is_flat] = max(min(settings.flat_k, most), 1)
        return degrees

    def _worst_costs(self) -> np.ndarray:
        costs = self.costs.reshape(len(self.degrees), -1)
        if self.settings.flat_k is None:
            return costs[:, self.degrees[0] - 1]
        return costs[np.arange(len(costs)), self.degrees - 1]

    def _seed(self) -> int:
        self.seed = (self.seed * 0x2545F4914F6CDD1D + 1) % (1 << 62)
        return self.seed

    def complete(self) -> None:
        """Figure 1a: give random matches to the patches that have fewer than k_u."""
        is_short = self._worst_costs() == NO_COST
        if not (len(self.images) and is_short.any()):
            return
        n_rows, n_cols, k = self.codes.shape
        step = max(1, _OFFERS_PER_BAND // (k * n_cols))
        for first in range(0, n_rows, step):
            band = is_short[first * n_cols : (first + step) * n_cols]
            offers = np.zeros((len(band), k), np.int64)
            tables = self.images, self.library.first_plane, self.library.planes, self.flips
            offer_random(offers, np.flatnonzero(band), *tables, self._seed())
            self._scan(Scan(first, min(first + step, n_rows), 1, 0, 0, 0, False), [offers])

    def _from_tree_width(self) -> int:
        return min(max(16, 8 * self.settings.k // 5), LEAF_SIZE)

    def _from_tree(self, band: slice) -> np.ndarray:
        library, n_cols = self.library, self.codes.shape[1]
        rows = np.array(self.rows[band.start // n_cols : band.stop // n_cols])
        # Propagation carries each row's flip to the next, so one flip a row is enough.
        views = (rows + self.first_view) % len(self.flips)
        descriptors = self.probe.describe(
            library.projection, rows * self.spacing, views, self.spacing
        )
        # One tree for each patch keeps the time independent of the number of segments.
        trees = np.zeros(len(descriptors), np.int64)
        if len(library.forest) > 1:
            ends, random = library.forest[:, SIZE].cumsum(), np.random.default_rng(self._seed())
            trees = ends[:-1].searchsorted(random.random(len(trees)) * ends[-1], "right")
        offers = np.zeros((len(descriptors), self._from_tree_width()), np.int64)
        offer_from_tree(
            offers,
            descriptors,
            self.flips[views].repeat(n_cols),
            library.forest,
            trees,
            library.planes,
            self.group,
            _TREE_NOISE,
            self._seed(),
            np.empty((len(offers), 2), np.int64),
        )
        return offers

    def _lists_of(self, band: slice) -> np.ndarray:
        return self.codes.reshape(len(self.degrees), -1)[band]

    def _forward(
        self, band: slice, is_needy: np.ndarray, reach: int, graph: np.ndarray
    ) -> np.ndarray:
        codes = self._lists_of(band)
        reach = min(reach, len(self.images))
        n_lists = min(_LISTS_FOLLOWED, reach)
        offers = np.zeros((len(codes), n_lists * codes.shape[1]), np.int64)
        patches, planes = np.flatnonzero(is_needy[band]), self.library.planes
        offer_forward(
            offers, patches, codes, n_lists, reach, graph, planes, self.group, self._seed()
        )
        return offers

    def _nearby(self, band: slice) -> np.ndarray:
        codes, n_windows = self._lists_of(band), max(self.library.bits[1:]) + 1
        offers = np.zeros((len(codes), codes.shape[1] * n_windows), np.int64)
        offer_nearby(offers, codes, self.library.planes, self.flips, self._seed())
        return offers

    def _search_one_patch_exhaustively(self) -> None:
        """Choose the patch with odds that follow the cost of its best match."""
        if not len(self.images):
            return
        odds = self.costs[..., 0].ravel() + 1.0
        patch = np.random.default_rng(self._seed()).choice(len(odds), p=odds / odds.sum())
        row, col = divmod(int(patch), self.codes.shape[1])
        corner = row * self.spacing, col * self.spacing
        codes, _ = best_matches(self.library, self.record, *corner, self.images, self.flips)
        offers = np.zeros((self.codes.shape[1], min(self.settings.k, len(codes))), np.int64)
        offers[col] = codes[: offers.shape[1]]
        self._scan(Scan(row, row + 1, 1, 0, 0, 0, False), [offers])
