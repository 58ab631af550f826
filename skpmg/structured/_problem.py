"""The convex problem of equation 20, as the learners see it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs

from skpmg._parallel import Shipped, is_on_cluster, parallel_map

_CHUNK_VALUES = 2**17  # of planes held at a time


def map_samples(function: Callable[..., Any], calls: Iterable[tuple], n_jobs: int | None) -> Any:
    """Yield ``function(*arguments)`` for each call, in order."""
    if is_on_cluster():
        return parallel_map(function, *zip(*calls, strict=True))
    if effective_n_jobs(n_jobs) == 1:  # joblib's dispatch costs more than a small model's inference
        return (function(*arguments) for arguments in calls)
    parallel = Parallel(n_jobs, prefer="threads", return_as="list")
    return parallel(delayed(function)(*arguments) for arguments in calls)


def _features(model: Any, x: Any, y: Any, truth: Any) -> np.ndarray:
    if getattr(model, "rescale_C", False):  # pystruct's per-class C
        return model.joint_feature(x, y, truth)
    return model.joint_feature(x, y)


def _violator(model: Any, x: Any, y: Any, w: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the joint feature and the loss of the labelling that most violates the margin."""
    y_hat = model.loss_augmented_inference(x, y, w, relaxed=True)
    return _features(model, x, y_hat, y), model.loss(y, y_hat)


def _plane(model: Any, x: Any, y: Any, w: np.ndarray, is_latent: bool) -> tuple[np.ndarray, float]:
    truth = model.latent(x, y, w) if is_latent else y
    features, loss = _violator(model, x, truth, w)
    return _features(model, x, truth, truth) - features, loss


def _on_sample(problem: "Problem", function: Callable[..., Any], w: np.ndarray, index: int) -> Any:
    return function(problem.model, problem.X.items[index], problem.Y[index], w)


@dataclass(frozen=True, eq=False)
class Inputs(Shipped):
    """The inputs of one fit, which all its problems share."""

    items: Sequence[Any]

    def __len__(self) -> int:
        return len(self.items)


@dataclass(frozen=True)
class Problem(Shipped):
    """Minimise ``½‖w - prior‖² + C Σ_i slack_i(w)`` subject to ``w <= ceiling``."""

    model: Any
    X: Inputs
    Y: Sequence[Any]
    C: float
    prior: np.ndarray
    ceiling: np.ndarray  # infinite where a weight is free
    n_jobs: int | None
    is_latent: bool = False  # whether to complete the truth at each w, by equation 19

    def each(self, function: Callable[..., Any], samples: Sequence[int], w: np.ndarray) -> Any:
        """Yield ``function(model, x, y, w)`` for some samples."""
        if is_on_cluster():  # the samples reach each worker once, and then only w does
            return parallel_map(_on_sample, samples, shared=(self, function, w))
        calls = [(self.model, self.X.items[i], self.Y[i], w) for i in samples]
        return map_samples(function, calls, self.n_jobs)

    def true_features(self) -> np.ndarray:
        """Return the true labellings' joint features, as (n_samples, size)."""
        pairs = zip(self.X.items, self.Y, strict=True)
        return np.array([_features(self.model, x, y, y) for x, y in pairs], float)

    def planes(
        self, samples: np.ndarray, w: np.ndarray, true_features: np.ndarray | None = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Yield ``(samples, normals, losses)`` in chunks: each slack is ``loss - normal @ w``."""
        size = max(_CHUNK_VALUES // len(w), 4 * effective_n_jobs(self.n_jobs))
        # Exact steps put samples right on their margin, and some models cannot break that tie.
        near = w * (1 + 1e-9)
        for start in range(0, len(samples), size):
            chunk = samples[start : start + size]
            if true_features is None:
                found = self.each(partial(_plane, is_latent=self.is_latent), chunk.tolist(), near)
            else:
                found = self.each(_violator, chunk.tolist(), near)
            normals, losses = (np.array(column, float) for column in zip(*found, strict=True))
            if true_features is not None:
                np.subtract(true_features[chunk], normals, out=normals)
            slacks = losses - normals @ w
            if not np.isfinite(slacks.sum()):
                raise ValueError(
                    "The model gave a joint feature or a loss that is NaN or infinite. "
                    "Pass samples that hold only finite values."
                )
            # Approximate inference can do worse than the truth, whose plane is zero.
            normals[slacks < 0], losses[slacks < 0] = 0, 0
            yield chunk, normals, losses

    def primal(self, w: np.ndarray, total_slack: float) -> float:
        """Return the objective at ``w``, given the sum of its slacks."""
        return float(np.sum((w - self.prior) ** 2) / 2 + self.C * total_slack)

    def objective(self, w: np.ndarray) -> float:
        """Return the objective at ``w``, at the price of one inference per sample."""
        chunks = self.planes(np.arange(len(self.X)), w)
        slacks = np.concatenate([losses - normals @ w for _, normals, losses in chunks])
        return self.primal(w, slacks.sum())

    def weights(self, pull: np.ndarray) -> np.ndarray:
        """Return the weights of a dual point whose planes' normals sum to ``pull``."""
        return np.minimum(self.prior + pull, self.ceiling)

    def dual(self, pull: np.ndarray, loss: float) -> float:
        """Return the lower bound from a dual point with these weighted sums of planes."""
        w = self.weights(pull)
        return float(np.sum((w - self.prior) ** 2) / 2 + loss - pull @ w)
