"""The paper's unary classifier: an SVM with the kernel exp(-γ χ²) on word histograms."""

from typing import Any, Self

import numpy as np
from scipy.optimize import minimize
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state, gen_batches

from skpmg._jit import float_kernel

_BLOCK = 2048  # rows per call, so that Ctrl-C is heard


class Chi2SVM(ClassifierMixin, BaseEstimator):
    """One-against-the-rest SVMs whose support vectors are a random sample (Nyström's method).

    γ is one over the first quartile of the χ² distances within that sample.
    """

    def __init__(self, C: float = 1.0, n_components: int = 1500, random_state: Any = 0) -> None:
        self.C = C
        self.n_components = n_components
        self.random_state = random_state

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        """Learn from normalised histograms (n_samples, n_words)."""
        self.classes_, y = np.unique(y, return_inverse=True)
        chosen = check_random_state(self.random_state).permutation(len(X))[: self.n_components]
        self.support_vectors_ = np.array(X[chosen], np.float32)
        distances = chi2_distances(self.support_vectors_, self.support_vectors_).astype(float)
        apart = distances[distances > 1e-5]
        self.gamma_ = 1 / float(np.quantile(apart, 0.25)) if apart.size else 1.0
        values, axes = np.linalg.eigh(np.exp(-self.gamma_ * distances))
        basis = (axes / np.sqrt(values.clip(1e-3))).astype(np.float32)
        features = self._kernel_times(X, basis)
        mean = features.mean(axis=0)
        features -= mean
        signs = np.where(y[:, None] == np.arange(len(self.classes_)), 1, -1).astype(np.float32)
        slopes, offsets = _squared_hinge(features, signs, self.C)
        self.dual_coef_ = (basis @ slopes).astype(np.float32)
        self.intercept_ = offsets - mean @ slopes
        return self

    def decision_function(self, X: np.ndarray) -> np.ndarray:
        """Return each class's score, (n_samples, n_classes)."""
        return self._kernel_times(X, self.dual_coef_) + self.intercept_

    def _kernel_times(self, X: np.ndarray, matrix: np.ndarray) -> np.ndarray:
        out = np.empty((len(X), matrix.shape[1]), np.float32)
        for rows in gen_batches(len(X), _BLOCK):
            distances = chi2_distances(np.array(X[rows], np.float32), self.support_vectors_)
            out[rows] = np.exp(-self.gamma_ * distances) @ matrix
        return out


def _squared_hinge(X: np.ndarray, signs: np.ndarray, C: float) -> tuple[np.ndarray, np.ndarray]:
    """Solve LinearSVC's problem for all classes at once, in steps that can be interrupted."""
    # Each weight is measured in units of its curvature, which L-BFGS would take long to find.
    units = 1 / np.sqrt(1 + C * np.append(np.einsum("ij,ij->j", X, X), len(X)))[:, None]

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        w = (flat.reshape(len(units), -1) * units).astype(np.float32)
        pull = signs * np.maximum(1 - signs * (X @ w[:-1] + w[-1]), 0)
        gradient = np.vstack([w[:-1] - 2 * C * (pull.T @ X).T, -2 * C * pull.sum(axis=0)])
        value = np.sum(w[:-1] ** 2, dtype=float) / 2 + C * np.sum(pull**2, dtype=float)
        return value, (gradient * units).ravel()

    start = np.zeros(len(units) * signs.shape[1])
    found = minimize(objective, start, jac=True, method="L-BFGS-B", options={"ftol": 1e-4})
    w = found.x.reshape(len(units), -1) * units
    return w[:-1], w[-1]


def chi2_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return Σ (f - g)² / (f + g) for each pair of rows.

    That is Σ f + Σ g - 4 Σ 1 / (1/f + 1/g), and the last sum can skip the empty bins of f.
    """
    inverses = np.ascontiguousarray(1 / second.T.clip(1e-12))
    out = first.sum(axis=1)[:, None] + second.sum(axis=1)
    _subtract_harmonic_means(first, inverses, out)
    return out.clip(0, out=out)


@float_kernel
def _subtract_harmonic_means(first: np.ndarray, inverses: np.ndarray, out: np.ndarray) -> None:
    present = np.empty(first.shape[1], np.intp)
    for i in range(len(first)):
        n = 0
        for k in range(first.shape[1]):
            present[n] = k
            n += first[i, k] > 0
        row = out[i]
        for slot in range(0, n - 1, 2):  # two bins share one division
            f, g = np.float32(1) / first[i, present[slot]], inverses[present[slot]]
            u, v = np.float32(1) / first[i, present[slot + 1]], inverses[present[slot + 1]]
            for j in range(len(row)):
                a, b = f + g[j], u + v[j]
                row[j] -= np.float32(4) * (a + b) / (a * b)
        if n % 2:
            f, g = np.float32(1) / first[i, present[n - 1]], inverses[present[n - 1]]
            for j in range(len(row)):
                row[j] -= np.float32(4) / (f + g[j])
