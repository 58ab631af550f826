"""Section 5.2: for each class, a one-versus-all sum of 100 boosted decision trees of depth two.

scikit-learn's boosting walks each tree for each pixel, which takes a third of a second an image.
Trees this shallow can be applied to all pixels at once, as three comparisons.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from skpmg._jit import float_kernel, kernel

_N_ROUNDS, _N_BINS, _ROWS_PER_ROUND = 100, 32, 6000
_RATE, _RIDGE = 0.3, 3.0
_BLOCK = 2048  # pixels whose columns fit in the cache


@dataclass(frozen=True, eq=False)
class BoostedTrees:
    """Node 0 of a tree is its root; nodes 1 and 2 are its children."""

    features: np.ndarray  # (n_rounds, n_classes, 3)
    thresholds: np.ndarray  # (n_rounds, n_classes, 3); a greater value goes right
    leaves: np.ndarray  # (n_rounds, n_classes, 4)

    @classmethod
    def fit(
        cls, values: np.ndarray, labels: np.ndarray, n_classes: int, seed: int
    ) -> "BoostedTrees":
        """Take Newton steps on each class's logistic loss, each on a random part of the rows."""
        edges = np.quantile(values, np.arange(1, _N_BINS + 1) / _N_BINS, axis=0).T.astype(
            np.float32
        )
        columns = np.ascontiguousarray(values.T)
        bins = np.array(
            [np.searchsorted(e[:-1], c) for e, c in zip(edges, columns, strict=True)], np.uint8
        ).T
        shape = _N_ROUNDS, n_classes
        trees = cls(
            np.zeros((*shape, 3), np.int64),
            np.zeros((*shape, 3), np.float32),
            np.zeros((*shape, 4), np.float32),
        )
        counts = np.bincount(labels, minlength=n_classes)
        start = np.log((counts + 1) / (len(labels) - counts + 1)).astype(np.float32)[:, None]
        scores, random = start.repeat(len(labels), axis=1), np.random.default_rng(seed)
        for turn in range(_N_ROUNDS):
            rows = random.choice(len(labels), min(len(labels), _ROWS_PER_ROUND), replace=False)
            chances, sample = expit(scores[:, rows]), np.ascontiguousarray(bins[rows])
            slopes = (labels[rows] == np.arange(n_classes)[:, None]) - chances
            for label, (slope, chance) in enumerate(zip(slopes, chances, strict=True)):
                tree = (
                    part[turn, label] for part in (trees.features, trees.thresholds, trees.leaves)
                )
                _grow(sample, np.column_stack([slope, chance * (1 - chance)]), edges, *tree)
            latest = (
                part[turn : turn + 1] for part in (trees.features, trees.thresholds, trees.leaves)
            )
            _add_trees(columns, *latest, scores)
        trees.leaves[0] += start
        return trees

    def scores(self, values: np.ndarray) -> np.ndarray:
        """Return each row's log odds for each class."""
        parts = []
        for first in range(0, len(values), _BLOCK):
            columns = np.array(values[first : first + _BLOCK].T, np.float32, order="C")
            parts.append(np.zeros((self.leaves.shape[1], columns.shape[1]), np.float32))
            _add_trees(columns, self.features, self.thresholds, self.leaves, parts[-1])
        return np.hstack(parts).T


@float_kernel
def _add_trees(
    columns: np.ndarray,
    features: np.ndarray,
    thresholds: np.ndarray,
    leaves: np.ndarray,
    scores: np.ndarray,
) -> None:
    for label in range(len(scores)):
        total = scores[label]
        for turn in range(len(features)):
            i, j, k = features[turn, label]
            root, left, right = columns[i], columns[j], columns[k]
            top, low, high = thresholds[turn, label]
            a, b, c, d = leaves[turn, label]
            for row in range(len(total)):
                first = b if left[row] > low else a
                second = d if right[row] > high else c
                total[row] += second if root[row] > top else first


@kernel
def _best_split(sums: np.ndarray) -> tuple[int, int, float, float]:
    """From ``(feature, bin)`` sums of slope and curvature, return a split and its two steps."""
    best, most = (0, _N_BINS - 1, 0.0, 0.0), -1.0
    slope, curvature = sums[0, :, 0].sum(), sums[0, :, 1].sum()
    for feature in range(len(sums)):
        g = h = 0.0
        for last in range(_N_BINS - 1):
            g, h = g + sums[feature, last, 0], h + sums[feature, last, 1]
            left, right = g / (h + _RIDGE), (slope - g) / (curvature - h + _RIDGE)
            if g * left + (slope - g) * right > most:
                best, most = (feature, last, left, right), g * left + (slope - g) * right
    return best


@kernel
def _grow(
    bins: np.ndarray,
    derivatives: np.ndarray,
    edges: np.ndarray,
    features: np.ndarray,
    thresholds: np.ndarray,
    leaves: np.ndarray,
) -> None:
    sums = np.zeros((3, bins.shape[1], _N_BINS, 2), np.float32)
    root = last = 0
    for depth in range(2):
        for row in range(len(bins)):
            node = depth + (depth and bins[row, root] > last)
            slope, curvature = derivatives[row, 0], derivatives[row, 1]
            for feature in range(bins.shape[1]):
                sums[node, feature, bins[row, feature], 0] += slope
                sums[node, feature, bins[row, feature], 1] += curvature
        for node in range(depth, 1 + 2 * depth):
            feature, cut, left, right = _best_split(sums[node])
            features[node], thresholds[node] = feature, edges[feature, cut]
            if node == 0:
                root, last = feature, cut
            else:
                leaves[2 * node - 2], leaves[2 * node - 1] = _RATE * left, _RATE * right
