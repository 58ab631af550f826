"""The paper's unary potential: a classifier of each site's neighbourhood histogram."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_softmax
from sklearn.base import clone

from skpmg._parallel import parallel_map, without_openmp
from skpmg.latent._energy import Scene
from skpmg.latent._histograms import neighborhood_histograms
from skpmg.latent._learning import Example

_TRAINING_SITES = 40_000
N_FOLDS = 3
LEAST_PROBABILITY = 1e-4


class HistogramUnary(NamedTuple):
    """A fitted classifier, which is None if it saw fewer than two classes."""

    classifier: Any
    classes: np.ndarray  # those that it saw
    n_classes: int
    n_words: int
    neighborhood: int

    def costs(self, scene: Scene) -> np.ndarray:
        """Return each class's cost per unit of area, as (n_sites, n_classes)."""
        costs = np.full((len(scene.unary), self.n_classes), -np.log(LEAST_PROBABILITY), np.float32)
        if self.classifier is None:
            costs[:, self.classes] = 0
            return costs
        histograms = neighborhood_histograms(scene, self.n_words, self.neighborhood)
        with without_openmp():
            if hasattr(self.classifier, "predict_proba"):
                found = -np.log(self.classifier.predict_proba(histograms).clip(LEAST_PROBABILITY))
            elif hasattr(self.classifier, "decision_function"):
                scores = self.classifier.decision_function(histograms)
                scores = np.stack([-scores, scores], axis=1) if scores.ndim == 1 else scores
                found = -log_softmax(scores, axis=1)
                costs[:] = found.max(axis=1, keepdims=True) + 1
            else:
                found = self.classifier.predict(histograms)[:, None] != self.classes
        costs[:, self.classes] = found
        return costs


def fit_histogram_unary(
    classifier: Any,
    examples: list[Example],
    folds: np.ndarray,
    class_weights: np.ndarray,
    shape: tuple[int, int],
    seed: int,
    n_jobs: int | None,
) -> tuple[HistogramUnary, list[np.ndarray]]:
    """Fit on all examples, and return each one's costs under a fit that did not see its fold.

    ``shape`` is the number of words and τ. If there is a single fold, each image is cut into
    bands of consecutive sites instead.
    """
    rng = np.random.default_rng(seed)
    total = sum((example.truth @ class_weights).sum() for example in examples)
    size = min(_TRAINING_SITES, sum(int(example.truth.any(axis=1).sum()) for example in examples))
    is_banded = len(set(folds)) == 1
    site_folds, chosen, labels = [], [], []
    for example, fold in zip(examples, folds, strict=True):
        n_sites, weighted = len(example.truth), example.truth * class_weights
        bands = np.arange(n_sites) * 4 * N_FOLDS // n_sites % N_FOLDS
        site_folds.append(bands if is_banded else np.full(n_sites, fold))
        # Sites are drawn as often as their weight asks, so any classifier follows class_weight.
        draws = (weighted.max(axis=1) * size / total + rng.random(n_sites)).astype(int)
        chosen.append(np.repeat(np.arange(n_sites), draws))
        labels.append(weighted[chosen[-1]].argmax(axis=1))
    scenes = [example.scene for example in examples]
    drawn = zip(scenes, chosen, strict=True)
    X = np.vstack([neighborhood_histograms(scene, *shape, sites) for scene, sites in drawn])
    y = np.concatenate(labels)
    fold_of = np.concatenate([f[c] for f, c in zip(site_folds, chosen, strict=True)])
    shared = (classifier, X, y, fold_of, (len(class_weights), *shape))
    *fits, final = parallel_map(_fit_without, range(N_FOLDS + 1), shared=shared, n_jobs=n_jobs)
    return final, list(parallel_map(_held_out, scenes, site_folds, shared=(fits,), n_jobs=n_jobs))


def _fit_without(
    classifier: Any, X: np.ndarray, y: np.ndarray, folds: np.ndarray, sizes: tuple, fold: int
) -> HistogramUnary:
    kept = folds != fold
    classes = np.unique(y[kept])
    with without_openmp():
        fitted = clone(classifier).fit(X[kept], y[kept]) if len(classes) > 1 else None
    return HistogramUnary(fitted, classes, *sizes)


def _held_out(fits: list[HistogramUnary], scene: Scene, folds: np.ndarray) -> np.ndarray:
    costs = np.empty((len(folds), fits[0].n_classes), np.float32)
    for fold in np.unique(folds):
        costs[folds == fold] = fits[fold].costs(scene)[folds == fold]
    return costs
