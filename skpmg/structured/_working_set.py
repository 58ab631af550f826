"""The cutting planes kept for each sample, and dual ascent over them."""

from numbers import Integral

import numpy as np
from sklearn.utils import check_scalar

from skpmg._jit import float_kernel
from skpmg.structured._problem import Problem

_AUTO_BYTES = 2**28
_AUTO_PLANES = 30
_EXTRA_SWEEPS = 4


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
        self.true_features = problem.true_features()
        self.gaps = np.zeros(n_samples)  # each sample's duality gap when it was last visited
        self.normals = np.zeros((n_samples, capacity, size))
        self.losses = np.zeros((n_samples, capacity))
        self.shares = np.zeros((n_samples, capacity))
        self.shares[:, 0] = 1
        self.counts = np.ones(n_samples, np.intp)
        self.pull = np.zeros(size)  # C times the sum of share * normal
        self.w = problem.weights(self.pull)

    def refresh(self, samples: np.ndarray, w: np.ndarray) -> None:
        """Add the samples' most violated planes at ``w``."""
        for found in self.problem.planes(samples, w, self.true_features):
            _store(self._planes(), *found, w)

    def violations(self, w: np.ndarray) -> np.ndarray:
        """Return ``loss - normal @ w``, of shape (n_samples, most planes held by a sample)."""
        out = np.zeros((len(self.counts), self.counts.max()))  # empty slots are zero planes
        _violations(self._planes(), w, out)
        return out

    def primal(self, w: np.ndarray) -> float:
        """Return the objective at ``w`` as far as the stored planes know it."""
        return self.problem.primal(w, self.violations(w).max(axis=1, initial=0).sum())

    def dual(self) -> float:
        """Return the lower bound that the shares give."""
        return self.problem.dual(self.pull, self.problem.C * np.vdot(self.shares, self.losses))

    def ascend(self, samples: np.ndarray) -> float:
        """Take a step on each sample in turn; return the sum of their duality gaps before it."""
        problem = self.problem
        limits = (problem.prior, problem.ceiling)
        _pairwise_steps(self._planes(), samples, problem.C, limits, (self.pull, self.w, self.gaps))
        return self.gaps[samples].sum()

    def settle(self, target: float, max_sweeps: int, rng: np.random.RandomState) -> None:
        """Ascend over the stored planes until their duality gap is below ``target``."""
        for _ in range(max_sweeps):
            gap = self.ascend(rng.permutation(len(self.gaps)))
            if gap <= target:
                return
            # Most samples are at rest, and the others need several steps.
            restless = np.flatnonzero(self.gaps > gap / len(self.gaps) / 10)
            for _ in range(_EXTRA_SWEEPS):
                self.ascend(rng.permutation(restless))

    def sum_of_planes(self, slots: np.ndarray) -> tuple[np.ndarray, float]:
        """Add up one plane of each sample."""
        return _sum_rows(self.normals, slots), self.losses[np.arange(len(slots)), slots].sum()

    def _planes(self) -> tuple[np.ndarray, ...]:
        return self.normals, self.losses, self.shares, self.counts


@float_kernel
def _dot(first: np.ndarray, second: np.ndarray) -> float:
    total = 0.0
    for d in range(len(first)):
        total += first[d] * second[d]
    return total


@float_kernel
def _store(
    planes: tuple,
    samples: np.ndarray,
    new_normals: np.ndarray,
    new_losses: np.ndarray,
    w: np.ndarray,
) -> None:
    """Keep each plane that tells something new at ``w``, if need be in place of an idle one."""
    normals, losses, shares, counts = planes
    for row, i in enumerate(samples):
        highest, idlest, slot = -1e300, 1e300, -1
        for j in range(counts[i]):
            violation = losses[i, j] - _dot(normals[i, j], w)
            highest = max(highest, violation)
            if shares[i, j] == 0 and violation < idlest:
                slot, idlest = j, violation
        if new_losses[row] - _dot(new_normals[row], w) <= highest + 1e-12 * abs(highest):
            continue
        if counts[i] < shares.shape[1]:
            slot = counts[i]
            counts[i] += 1
        elif slot < 0:
            # A mixture of planes is a valid plane, and merging leaves the dual point where it is.
            slot = shares[i].argmin()
            kept = (slot + 1) % counts[i]
            for j in range(counts[i]):
                if j != slot and shares[i, j] < shares[i, kept]:
                    kept = j
            part = shares[i, slot] / (shares[i, slot] + shares[i, kept])
            for d in range(len(w)):
                normals[i, kept, d] += part * (normals[i, slot, d] - normals[i, kept, d])
            losses[i, kept] += part * (losses[i, slot] - losses[i, kept])
            shares[i, kept] += shares[i, slot]
            shares[i, slot] = 0
        losses[i, slot] = new_losses[row]
        for d in range(len(w)):
            normals[i, slot, d] = new_normals[row, d]


@float_kernel
def _sum_rows(normals: np.ndarray, slots: np.ndarray) -> np.ndarray:
    total = np.zeros(normals.shape[2])
    for i in range(len(slots)):
        row = normals[i, slots[i]]
        for d in range(len(total)):
            total[d] += row[d]
    return total


@float_kernel
def _violations(planes: tuple, w: np.ndarray, out: np.ndarray) -> None:
    normals, losses, _, counts = planes
    for i in range(len(counts)):
        for j in range(counts[i]):
            out[i, j] = losses[i, j] - _dot(normals[i, j], w)


@float_kernel
def _pairwise_steps(
    planes: tuple, samples: np.ndarray, C: float, limits: tuple, state: tuple
) -> None:
    """Move share from each sample's least violated plane in use to its most violated one."""
    normals, losses, shares, counts = planes
    prior, ceiling = limits
    pull, w, gaps = state
    for i in samples:
        best, worst, highest, lowest, mean = 0, 0, -1e300, 1e300, 0.0
        for j in range(counts[i]):
            violation = losses[i, j] - _dot(normals[i, j], w)
            mean += shares[i, j] * violation
            if violation > highest:
                best, highest = j, violation
            if violation < lowest and shares[i, j] > 0:
                worst, lowest = j, violation
        gaps[i] = C * (highest - mean)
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
