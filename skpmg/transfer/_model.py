"""The fitted label transfer: from a field to probabilities and labels, and how it is trained."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from skpmg._cache import fingerprint, remember
from skpmg._maps import upsample_labels, upsampled_best
from skpmg._parallel import Shipped, parallel_map
from skpmg._tiles import blend_tiles
from skpmg.graph import MatchField
from skpmg.transfer._course import Course
from skpmg.transfer._smoothing import CANDIDATES, smooth, solve
from skpmg.transfer._unary import Unary, VoteUnary, count_hits, merit, normalized
from skpmg.transfer._view import Resolution, View
from skpmg.transfer._votes import Voters

_TILE_OVERLAP = 0.3
_VALIDATION_PIXELS, _VALIDATION_IMAGES = (500_000, 3_000_000), 200


@dataclass(frozen=True, eq=False)
class Model(Shipped):
    voters: Voters
    resolution: Resolution
    unary: Unary
    class_weights: np.ndarray | None
    key: str  # a hash of all that the unary's probabilities depend on, besides the field
    pairwise_weight: float = 0.0

    def view(self, field: MatchField) -> View:
        shape = self.resolution.shape(field.image.shape, field.zoom)
        return View(field, self.voters, self.voters.own_group(field.image_id), shape)

    def probabilities(self, field: MatchField, memory: Any = None) -> np.ndarray:
        if isinstance(self.unary, VoteUnary) and np.count_nonzero(self.unary.prior) > 1:
            self._check_for_votes(field)
        key = fingerprint(self.key, field.key)
        return self._weighted(
            remember(memory, key, lambda: self._tiled(self.view(field), self.unary.probabilities))
        )

    def labels(self, field: MatchField, memory: Any = None) -> np.ndarray:
        """Return class indices at the image's size."""
        probabilities = self.probabilities(field, memory)
        if not self.pairwise_weight:
            return upsampled_best(probabilities, field.image.shape)[0]
        labels = smooth(self._tilted(probabilities), self.view(field), self.pairwise_weight)
        return upsample_labels(labels, field.image.shape)

    def out_of_fold(self, course: Course, index: int) -> np.ndarray:
        """Return the probabilities of a training image, from models that did not see its labels."""
        return self._weighted(
            self._tiled(course.view(index), lambda tile: self._held_out(course, index, tile))
        )

    def with_learnt_smoothing(self, course: Course) -> "Model":
        """Choose λ on out-of-fold probabilities: climb the candidates until the score falls."""
        n_pixels = np.clip(course.area(range(len(course))) // 4, *_VALIDATION_PIXELS)
        chosen = course.spread(n_pixels, _VALIDATION_IMAGES, has_every_class=False)
        share = n_pixels / course.area(chosen)
        cases = [
            case
            for found in course.each(_cases, self, share, indices=chosen, title="Validating")
            for case in found
        ]
        scores: dict[int, float] = {}

        def score(position: int) -> float:
            if position not in scores:
                hits = parallel_map(
                    _count_hits, cases, shared=(CANDIDATES[position],), n_jobs=course.n_jobs
                )
                scores[position] = merit(np.sum(list(hits), axis=0))
            return scores[position]

        best = CANDIDATES.index(2)
        for step in (1, -1):
            while 0 <= best + step < len(CANDIDATES) and score(best + step) > score(best):
                best += step
        return replace(self, pairwise_weight=CANDIDATES[best])

    def _check_for_votes(self, field: MatchField) -> None:
        if self.voters.own_group(field.image_id).all():
            warnings.warn(
                "An image never votes on itself or its group, and the library holds no other, so "
                'every pixel gets the commonest class. Use unary="stacked" to label such an image.',
                stacklevel=2,
            )

    def _held_out(self, course: Course, index: int, tile: View) -> np.ndarray:
        first, *others = np.unique(course.folds(index, tile, tile.grid(4))).tolist()
        result = self.unary.probabilities(tile, first)
        for fold in others:
            inside = course.folds(index, tile, result.shape) == fold
            result[inside] = self.unary.probabilities(tile, fold)[inside]
        return result

    def _tiled(self, view: View, compute: Callable[[View], np.ndarray]) -> np.ndarray:
        tiles = view.tiles(self.resolution.tile, _TILE_OVERLAP)
        # A view caches its pixels and votes, so each tile is scored on a copy that can be freed.
        return blend_tiles((tile.window, compute(replace(tile))) for tile in tiles)

    def _tilted(self, probabilities: np.ndarray) -> np.ndarray:
        """The θ of equation 4 for a calibrated unary, unless the user has weighed the classes."""
        is_tilted = self.class_weights is None and self.unary.tilt is not None
        return probabilities * self.unary.tilt if is_tilted else probabilities

    def _weighted(self, probabilities: np.ndarray) -> np.ndarray:
        """Weighing classes in the loss is, for a model that fits well, weighing its answers."""
        if self.class_weights is None:
            return probabilities
        return normalized(
            probabilities * self.class_weights + np.float32(1e-30) * (self.class_weights > 0)
        )


def _cases(course: Course, model: Model, share: float, index: int) -> list[tuple[np.ndarray, ...]]:
    """Return the probabilities, pixels and labels of about a share of an example's tiles."""
    tiles = islice(course.tiles(index), 0, None, max(1, round(1 / share)))
    return [
        (model._tilted(model._weighted(model._held_out(course, index, tile))), tile.pixels, labels)
        for tile, labels in tiles
    ]


def _count_hits(weight: float, case: tuple[np.ndarray, ...]) -> np.ndarray:
    probabilities, pixels, labels = case
    return count_hits(labels, solve(probabilities, pixels, weight), probabilities.shape[2])
