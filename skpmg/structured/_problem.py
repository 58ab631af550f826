"""The convex problem of equation 20, as the learners see it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs


def map_samples(function: Callable[..., Any], calls: Iterable[tuple], n_jobs: int | None) -> Any:
    """Yield ``function(*arguments)`` for each call, in order."""
    if effective_n_jobs(n_jobs) == 1:  # joblib's dispatch costs more than a small model's inference
        return (function(*arguments) for arguments in calls)
    parallel = Parallel(n_jobs, prefer="threads", return_as="list")
    return parallel(delayed(function)(*arguments) for arguments in calls)


def most_violated_plane(model: Any, x: Any, y: Any, w: np.ndarray) -> tuple[np.ndarray, float]:
    """Return ``(normal, loss)`` such that the sample's slack at ``w`` is ``loss - normal @ w``."""
    y_hat = model.loss_augmented_inference(x, y, w, relaxed=True)
    truth = (y,) if getattr(model, "rescale_C", False) else ()  # pystruct's per-class C
    normal = model.joint_feature(x, y, *truth) - model.joint_feature(x, y_hat, *truth)
    loss = float(model.loss(y, y_hat))
    slack = loss - normal @ w
    if not np.isfinite(slack):
        raise ValueError(
            "The model gave a joint feature or a loss that is NaN or infinite. "
            "Pass samples that hold only finite values."
        )
    # Approximate inference can do worse than the truth, whose plane is zero.
    return (normal, loss) if slack >= 0 else (np.zeros_like(normal), 0.0)


def latent_plane(model: Any, x: Any, y: Any, w: np.ndarray) -> tuple[np.ndarray, float]:
    """Complete the true labelling at ``w`` (equation 19), and return its most violated plane."""
    return most_violated_plane(model, x, model.latent(x, y, w), w)


@dataclass(frozen=True)
class Problem:
    """Minimise ``½‖w - prior‖² + C Σ_i slack_i(w)`` subject to ``w <= ceiling``."""

    model: Any
    X: Sequence[Any]
    Y: Sequence[Any]
    C: float
    prior: np.ndarray
    ceiling: np.ndarray  # 0 where a weight's sign is constrained, else infinite
    n_jobs: int | None
    find_plane: Callable[..., tuple[np.ndarray, float]] = most_violated_plane

    def planes(self, samples: Sequence[int], w: np.ndarray) -> Iterator[tuple[np.ndarray, float]]:
        """Yield each sample's most violated plane, holding few of them at a time."""
        chunk = 32 * effective_n_jobs(self.n_jobs)
        for start in range(0, len(samples), chunk):
            calls = ((self.model, self.X[i], self.Y[i], w) for i in samples[start : start + chunk])
            yield from map_samples(self.find_plane, calls, self.n_jobs)

    def primal(self, w: np.ndarray, total_slack: float) -> float:
        """Return the objective at ``w``, given the sum of its slacks."""
        return float(np.sum((w - self.prior) ** 2) / 2 + self.C * total_slack)

    def objective(self, w: np.ndarray) -> float:
        """Return the objective at ``w``, at the price of one inference per sample."""
        planes = self.planes(range(len(self.X)), w)
        return self.primal(w, sum(loss - normal @ w for normal, loss in planes))

    def weights(self, pull: np.ndarray) -> np.ndarray:
        """Return the weights of a dual point whose planes' normals sum to ``pull``."""
        return np.minimum(self.prior + pull, self.ceiling)

    def dual(self, pull: np.ndarray, loss: float) -> float:
        """Return the lower bound from a dual point with these weighted sums of planes."""
        w = self.weights(pull)
        return float(np.sum((w - self.prior) ** 2) / 2 + loss - pull @ w)
