"""The cutting planes kept for each sample, and dual ascent over them."""

from numbers import Integral

import numpy as np
from sklearn.utils import check_scalar

from skpmg._jit import float_kernel
from skpmg.structured._problem import Problem

_AUTO_BYTES = 2**28
_AUTO_PLANES = 30


class WorkingSet:
    """A few planes per sample; their maximum bounds the sample's slack from below.

    ``shares`` are the dual variables over C: each sample's are a distribution over its planes.
    All start on the zero plane of the true labelling.
    """

    def __init__(self, problem: Problem, capacity: int | str) -> None:
        n_samples, size = len(problem.X), len(problem.prior)
        if capacity == "auto":
            capacity = min(_AUTO_PLANES, _AUTO_BYTES // (8 * n_samples * size))
        check_scalar(capacity, "inference_cache", Integral, min_val=0)
        capacity = max(int(capacity), 2)  # the mixture of all earlier planes, and the newest
        self.problem = problem
        self.normals = np.zeros((n_samples, capacity, size))
        self.losses = np.zeros((n_samples, capacity))
        self.shares = np.zeros((n_samples, capacity))
        self.shares[:, 0] = 1
        self.counts = np.ones(n_samples, np.intp)
        self.pull = np.zeros(size)  # C times the sum of share * normal
        self.w = problem.weights(self.pull)

    def add(self, sample: int, normal: np.ndarray, loss: float, w: np.ndarray) -> None:
        """Store a plane, if need be in place of the idle one that is least violated at ``w``."""
        normals, losses, shares = self.normals[sample], self.losses[sample], self.shares[sample]
        if self.counts[sample] < len(shares):
            slot = self.counts[sample]
            self.counts[sample] += 1
        elif not shares.all():
            slot = np.where(shares == 0, losses - normals @ w, np.inf).argmin()
        else:
            # A mixture of planes is a valid plane, and merging leaves the dual point where it is.
            slot, kept = np.argsort(shares)[:2]
            part = shares[slot] / (shares[slot] + shares[kept])
            normals[kept] += part * (normals[slot] - normals[kept])
            losses[kept] += part * (losses[slot] - losses[kept])
            shares[kept] += shares[slot]
            shares[slot] = 0
        normals[slot], losses[slot] = normal, loss

    def refresh(self, samples: np.ndarray, w: np.ndarray) -> None:
        """Add the samples' most violated planes at ``w``."""
        for sample, plane in zip(samples, self.problem.planes(samples.tolist(), w), strict=True):
            self.add(sample, *plane, w)

    def violations(self, w: np.ndarray) -> np.ndarray:
        """Return ``loss - normal @ w``, of shape (n_samples, most planes held by a sample)."""
        used = self.counts.max()
        return self.losses[:, :used] - self.normals[:, :used] @ w

    def primal(self, w: np.ndarray) -> float:
        """Return the objective at ``w`` as far as the stored planes know it."""
        return self.problem.primal(w, self.violations(w).max(axis=1, initial=0).sum())

    def dual(self) -> float:
        """Return the lower bound that the shares give."""
        return self.problem.dual(self.pull, self.problem.C * np.vdot(self.shares, self.losses))

    def ascend(self, samples: np.ndarray) -> float:
        """Take a step on each sample in turn; return the sum of their duality gaps before it."""
        problem = self.problem
        planes = (self.normals, self.losses, self.shares, self.counts)
        limits = (problem.prior, problem.ceiling)
        return _pairwise_steps(planes, samples, problem.C, limits, self.pull, self.w)


@float_kernel
def _pairwise_steps(
    planes: tuple, samples: np.ndarray, C: float, limits: tuple, pull: np.ndarray, w: np.ndarray
) -> float:
    """Move share from each sample's least violated plane in use to its most violated one."""
    normals, losses, shares, counts = planes
    prior, ceiling = limits
    gap = 0.0
    for i in samples:
        best, worst, highest, lowest = 0, 0, -1e300, 1e300
        for j in range(counts[i]):
            margin = 0.0
            for d in range(len(w)):
                margin += normals[i, j, d] * w[d]
            violation = losses[i, j] - margin
            gap -= shares[i, j] * violation
            if violation > highest:
                best, highest = j, violation
            if violation < lowest and shares[i, j] > 0:
                worst, lowest = j, violation
        gap += highest
        if highest <= lowest:
            continue
        # Clipping at the ceiling only flattens the dual, so this step never overshoots.
        curvature = 0.0
        for d in range(len(w)):
            change = normals[i, best, d] - normals[i, worst, d]
            curvature += change * change
        step = shares[i, worst]
        if step * C * curvature > highest - lowest:
            step = (highest - lowest) / (C * curvature)
        shares[i, worst] -= step
        shares[i, best] += step
        for d in range(len(w)):
            pull[d] += C * step * (normals[i, best, d] - normals[i, worst, d])
            w[d] = min(prior[d] + pull[d], ceiling[d])
    return C * gap
