"""The paper's learnt unaries, and a user's classifier, on a pixel's features.

"linear" is the θ of equation 4, on log votes. "boosted" is section 5.2, on those and on colour,
texture and position.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from skpmg._parallel import parallel_map, without_openmp
from skpmg._parameters import prepared_clone
from skpmg.features._filters import filter_bank, to_bands
from skpmg.features._pooling import blur
from skpmg.transfer._boosting import BoostedTrees
from skpmg.transfer._columns import dense_columns
from skpmg.transfer._course import Course, Rows
from skpmg.transfer._unary import best_tilt, normalized
from skpmg.transfer._view import View

_N_ROWS, _MOST_PIXELS, _MOST_IMAGES = 60_000, 80_000_000, 1000
_FOLD_ROWS = 12_000
_LOG_FLOOR = 0.01
_CELL = 4


@dataclass(frozen=True, eq=False)
class Calibration:
    """The θ of equation 4: softmax regression on the features, or on boosted trees' scores."""

    classes_: np.ndarray
    trees: BoostedTrees | None
    weights: np.ndarray
    biases: np.ndarray

    @classmethod
    def fit(
        cls, values: np.ndarray, labels: np.ndarray, is_boosted: bool, seed: int
    ) -> "Calibration":
        classes, indices = np.unique(labels, return_inverse=True)
        trees = BoostedTrees.fit(values, indices, len(classes), seed) if is_boosted else None
        inputs = values if trees is None else trees.scores(values)
        mean, spread = inputs.mean(axis=0), inputs.std(axis=0) + 0.1
        model = LogisticRegression(max_iter=300, tol=1e-3).fit((inputs - mean) / spread, indices)
        weights, biases = (model.coef_ / spread).T, model.intercept_
        if len(classes) == 2:
            weights, biases = np.hstack([0 * weights, weights]), np.append(0, biases)
        return cls(classes, trees, weights.astype(np.float32), biases - mean @ weights)

    def predict_proba(self, values: np.ndarray) -> np.ndarray:
        inputs = values if self.trees is None else self.trees.scores(values)
        return softmax(inputs @ self.weights + self.biases.astype(np.float32), axis=1)


@dataclass(frozen=True, eq=False)
class ClassicalUnary:
    models: tuple[Any, ...]  # one without each fold, then one on everything
    correction: np.ndarray  # undoes the oversampling of rare classes
    sees_pixels: bool
    tilt: np.ndarray | None = None

    @classmethod
    def fit(cls, course: Course, kind: Any) -> "ClassicalUnary":
        sees_pixels = not (isinstance(kind, str) and kind == "linear")
        rows = course.sample(
            partial(_describe_for_training, sees_pixels),
            _N_ROWS,
            course.spread(_MOST_PIXELS, _MOST_IMAGES),
        )
        folds = range(course.n_folds + 1)
        models = parallel_map(
            _fit_one, folds, shared=(kind, rows, course.seed), n_jobs=course.n_jobs
        )
        self = cls(tuple(models), (1 / rows.rates).astype(np.float32), sees_pixels)
        held_out = np.zeros((len(rows.labels), course.n_classes), np.float32)
        for fold in np.unique(rows.folds):
            held_out[rows.folds == fold] = self._score(rows.values[rows.folds == fold], fold)
        weights = self.correction[rows.labels]
        return replace(self, tilt=best_tilt(np.log(held_out), rows.labels, weights, course.counts))

    def probabilities(self, view: View, fold: int | None = None) -> np.ndarray:
        maps = _describe(self.sees_pixels, view)
        shape = view.grid(_CELL) if self.sees_pixels else maps[0].shape[:2]
        scores = self._score(dense_columns(maps, shape), -1 if fold is None else fold)
        return scores.reshape(*shape, -1)

    def _score(self, columns: np.ndarray, fold: int) -> np.ndarray:
        model = self.models[fold]
        result = np.zeros((len(columns), len(self.correction)), np.float32)
        with without_openmp():
            result[:, model.classes_] = _class_scores(model, columns)
        return normalized(result * self.correction + np.float32(1e-12))


def _describe_for_training(
    sees_pixels: bool, course: Course, index: int, view: View, labels: np.ndarray
) -> tuple[list[np.ndarray], None]:
    return _describe(sees_pixels, view), None


def _describe(sees_pixels: bool, view: View) -> list[np.ndarray]:
    log_votes = np.log(view.votes() + np.float32(_LOG_FLOOR))
    if not sees_pixels:
        return [log_votes]
    filters = filter_bank(to_bands(view.pixels), view.grid(_CELL))
    around = [blur(filters, sigma) for sigma in (1.5, 5)]
    maps = [log_votes, filters, *around]
    if view.voters.catalog.has_row_channel:
        maps.append(view.position(filters.shape))
    if (embedding := view.embedding(filters.shape)) is not None:
        maps.append(embedding)
    return maps


def _fit_one(kind: Any, rows: Rows, seed: int, fold: int) -> Any:
    kept = np.flatnonzero(rows.folds != fold)
    if len(kept) < len(rows.folds):
        # A model without a fold only guides the choice of weights, so fewer rows will do.
        kept = kept[:: len(kept) // _FOLD_ROWS + 1] if len(kept) else np.arange(len(rows.folds))
    values, labels = rows.values[kept], rows.labels[kept]
    if labels.min() == labels.max():
        return Calibration(
            labels[:1], None, np.zeros((values.shape[1], 1), np.float32), np.zeros(1)
        )
    with without_openmp():
        if not isinstance(kind, str):
            return prepared_clone(kind, seed).fit(values, labels)
        return Calibration.fit(values, labels, kind == "boosted", seed)


def _class_scores(model: Any, columns: np.ndarray) -> np.ndarray:
    if hasattr(model, "predict_proba"):
        return model.predict_proba(columns)
    if not hasattr(model, "decision_function"):
        return np.where(model.predict(columns)[:, None] == model.classes_, 1, 0.01)
    margins = model.decision_function(columns)
    return softmax(np.column_stack([-margins, margins]) if margins.ndim == 1 else margins, axis=1)
