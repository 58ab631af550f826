"""Which image to label next: the one that the library covers worst."""

from typing import NamedTuple

import numpy as np

from skpmg._maps import resize_labels
from skpmg.graph import MatchField

_WIDEST_NOVELTY = 0.2  # among images of one kind; a wider spread comes from the novel ones
_MAD_TO_DEVIATION = 1.48
_HANDICAP = 1  # on images of a known kind, only doubt foretells errors


class Need(NamedTuple):
    doubt: float
    novelty: float
    is_labelled: bool


def measure_need(field: MatchField, probabilities: np.ndarray, is_labelled: bool) -> Need:
    """Measure an image's doubt and novelty over its pixels that hold data."""
    level, valid = field.levels[0], field.picture.valid
    if valid is not None and not valid.any():
        return Need(0, 0, is_labelled=True)

    def mean(values: np.ndarray) -> float:
        inside = None if valid is None else resize_labels(valid, values.shape)
        return float((values if inside is None or not inside.any() else values[inside]).mean())

    steps = np.diff(level.pixels.astype(np.float32), axis=1, append=level.pixels[:, -1:])
    # Busy images match badly in any library, so their cost is discounted.
    cost, contrast = mean(level.matches.costs[..., 0]), mean(np.abs(steps).mean(axis=2))
    novelty = np.log1p(cost) - 0.5 * np.log1p(contrast)
    return Need(1 - mean(probabilities.max(axis=2)), float(novelty), is_labelled)


def order_by_need(needs: list[Need]) -> np.ndarray:
    """Sort by doubt or novelty, whichever stands out more among the unlabelled images.

    They are not added, since a model is often sure of itself on a kind that it has never seen.
    """
    doubt, novelty, is_labelled = map(np.array, zip(*needs, strict=True))
    pool = ~is_labelled | is_labelled.all()
    doubt, novelty = doubt - np.median(doubt[pool]), novelty - np.median(novelty[pool])
    spread = min(_MAD_TO_DEVIATION * np.median(np.abs(novelty[pool])), _WIDEST_NOVELTY)
    scores = np.maximum(doubt / (doubt[pool].std() + 1e-9), novelty / (spread + 1e-9) - _HANDICAP)
    return np.lexsort((-scores, is_labelled))
