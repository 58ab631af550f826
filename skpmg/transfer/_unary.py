"""What every unary offers, and the plainest of them: equation 3's votes as they are."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from skpmg.transfer._view import View

# Keeps the log of a class without votes finite, and gives a pixel without any the class prior.
_VOTE_FLOOR = 1e-3
_TILT_POWERS = (0.0, 0.15, 0.3, 0.45, 0.6, 0.8)
_ENOUGH_GAIN = 0.9  # the least tilt that brings this share of the best one's gain is taken


class Unary(Protocol):
    @property
    def tilt(self) -> np.ndarray | None:
        """Class weights under which the CRF gives a better mean IoU, if it knows any."""

    def probabilities(self, view: View, fold: int | None = None) -> np.ndarray:
        """Return an ``(h, w, n_classes)`` map over a view, at a resolution of the unary's choice.

        With a `fold`, use only what was learnt without that fold.
        """


@dataclass(frozen=True, eq=False)
class VoteUnary:
    prior: np.ndarray
    tilt: None = None

    @classmethod
    def from_counts(cls, counts: np.ndarray) -> "VoteUnary":
        return cls((counts / counts.sum()).astype(np.float32))

    def probabilities(self, view: View, fold: int | None = None) -> np.ndarray:
        return normalized(view.votes() + _VOTE_FLOOR * self.prior)


def normalized(values: np.ndarray) -> np.ndarray:
    """Scale float32 values in place, so that they sum to 1 over the last axis."""
    values *= 1 / (values @ np.ones(values.shape[-1], np.float32))[..., None]
    return values


def count_hits(
    truth: np.ndarray, predicted: np.ndarray, n_classes: int, weights: np.ndarray | None = None
) -> np.ndarray:
    """Return for each class its true, its predicted and its rightly predicted pixels."""
    cells = (truth.ravel().astype(np.int64) + 1) * n_classes + predicted.ravel()
    table = np.bincount(cells, weights, (n_classes + 1) * n_classes).reshape(-1, n_classes)[1:]
    return np.array([table.sum(axis=1), table.sum(axis=0), table.diagonal()])


def merit(hits: np.ndarray) -> float:
    """The sum of mean IoU, class accuracy and pixel accuracy: steadier than any one of them."""
    true, predicted, right = hits[:, hits[0] > 0]
    return float(
        np.mean(right / (true + predicted - right) + right / true) + right.sum() / true.sum()
    )


def best_tilt(
    logits: np.ndarray, labels: np.ndarray, weights: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """Choose how far to favour rare classes, on weighted out-of-fold pixels."""
    rarity = np.where(counts, np.log(counts.max() / counts.clip(1)), 0).astype(np.float32)

    def score(power: float) -> float:
        predicted = (logits + power * rarity).argmax(axis=1)
        return merit(count_hits(labels, predicted, len(counts), weights))

    # The score is flat around its peak, while pixel accuracy and mean IoU fall beyond it.
    gains = np.array([score(power) for power in _TILT_POWERS]) - score(0)
    return np.exp(_TILT_POWERS[np.argmax(gains >= _ENOUGH_GAIN * gains.max())] * rarity)
