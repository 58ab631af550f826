"""Which image to label next: the one that the library covers worst."""

from typing import NamedTuple

import numpy as np

from skpmg._maps import resize_labels
from skpmg.graph import MatchField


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
    """Sort by the sum of doubt and novelty, each standardised over the unlabelled images."""
    table = np.array(needs, float)
    values, is_labelled = table[:, :2], table[:, 2] > 0
    spread = values[~is_labelled | is_labelled.all()].std(axis=0) + 1e-9
    return np.lexsort((-(values / spread).sum(axis=1), is_labelled))
