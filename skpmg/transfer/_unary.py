"""What every unary offers, and the plainest of them: equation 3's votes as they are."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from skpmg.transfer._view import View

# Keeps the log of a class without votes finite, and gives a pixel without any the class prior.
_VOTE_FLOOR = 1e-3


class Unary(Protocol):
    def probabilities(self, view: View, fold: int | None = None) -> np.ndarray:
        """Return an ``(h, w, n_classes)`` map over a view, at a resolution of the unary's choice.

        With a `fold`, use only what was learnt without that fold.
        """


@dataclass(frozen=True, eq=False)
class VoteUnary:
    prior: np.ndarray

    @classmethod
    def from_counts(cls, counts: np.ndarray) -> "VoteUnary":
        return cls((counts / counts.sum()).astype(np.float32))

    def probabilities(self, view: View, fold: int | None = None) -> np.ndarray:
        return normalized(view.votes() + _VOTE_FLOOR * self.prior)


def normalized(values: np.ndarray) -> np.ndarray:
    """Scale float32 values in place, so that they sum to 1 over the last axis."""
    values *= 1 / (values @ np.ones(values.shape[-1], np.float32))[..., None]
    return values
