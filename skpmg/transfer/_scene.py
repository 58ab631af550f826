"""Scene context: which classes a whole tile holds, by kernel ridge regression on its words."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import inv

_RIDGE = 0.05
_LEAST_GROUPS = 20
_LEAST_SKILL = 0.1  # the share of the variance that it must explain, out of sample, to be used


@dataclass(frozen=True, eq=False)
class SceneModel:
    mean: np.ndarray
    scale: np.ndarray
    anchors: np.ndarray  # (n, d) descriptors of the training tiles
    coefficients: np.ndarray  # (n, n_classes)
    held_out: np.ndarray  # (n, n_classes): each anchor's scores from the other groups
    lengths: np.ndarray
    ids: tuple[str, ...]  # of each anchor's image

    @classmethod
    def fit(
        cls,
        vectors: Sequence[Sequence[np.ndarray]],
        shares: np.ndarray,
        groups: np.ndarray,
        ids: Sequence[str],
    ) -> "SceneModel | None":
        """Fit to each tile's descriptor blocks and class shares, if that predicts anything."""
        if len(np.unique(groups)) < _LEAST_GROUPS:
            return None
        blocks = [np.array(block, np.float32) for block in zip(*vectors, strict=True)]
        mean = np.hstack([block.mean(axis=0) for block in blocks])
        # Each block adds equally to the squared distance, whose mean is 1.
        spreads = [np.sqrt(2 * len(blocks) * block.var(axis=0).sum()) + 1e-6 for block in blocks]
        scale = np.repeat(1 / np.array(spreads, np.float32), [block.shape[1] for block in blocks])
        anchors = (np.hstack(blocks) - mean) * scale
        lengths = np.square(anchors).sum(axis=1)
        gram = np.exp(2 * anchors @ anchors.T - lengths - lengths[:, None]).astype(np.float64)
        inverse = inv(gram + _RIDGE * np.eye(len(gram)), assume_a="pos")
        targets = np.sqrt(shares) - np.sqrt(shares).mean(axis=0)
        coefficients, held_out = inverse @ targets, targets.copy()
        for group in np.unique(groups):
            own = np.flatnonzero(groups == group)
            held_out[own] -= np.linalg.solve(inverse[np.ix_(own, own)], coefficients[own])
        if np.square(held_out - targets).sum() >= (1 - _LEAST_SKILL) * np.square(targets).sum():
            return None
        return cls(
            mean,
            scale,
            anchors,
            coefficients.astype(np.float32),
            held_out.astype(np.float32),
            lengths,
            tuple(ids),
        )

    def scores(self, vector: Sequence[np.ndarray], image_id: str) -> np.ndarray:
        """Score a tile. One that was trained on gets its held-out scores, never its own labels."""
        point = (np.hstack(vector).astype(np.float32) - self.mean) * self.scale
        distances = self.lengths + point @ point - 2 * (self.anchors @ point)
        if image_id in self.ids:
            own = np.flatnonzero(np.array(self.ids) == image_id)
            return self.held_out[own[distances[own].argmin()]]
        return np.exp(-distances) @ self.coefficients
