"""The cutting-plane learner with a single slack."""

from collections.abc import Callable, Iterator
from typing import Any

import clarabel
import numpy as np
from scipy import sparse

from skpmg._jit import float_kernel
from skpmg.structured._base import BaseSSVM, Iterate
from skpmg.structured._batches import in_batches
from skpmg.structured._problem import Problem
from skpmg.structured._working_set import WorkingSet

_MAX_CUTS_PER_PASS = 100
_IDLE_SOLVES = 10  # a cut unused for this long is dropped


class OneSlackSSVM(BaseSSVM):
    """Structural SVM by cutting planes on the sum of the slacks, with Clarabel as the QP solver.

    The learner for short weight vectors, however badly scaled. Between passes of inference it
    cuts with the planes that it has stored, near the best point on the line to the QP's solution.
    A model that has ``batch_`` methods of its own is given slices of arrays of samples.

    Parameters
    ----------
    model, max_iter, C, verbose, negativity_constraint, n_jobs, tol, inference_cache, logger
        As in :class:`FrankWolfeSSVM`.

    Attributes
    ----------
    w : ndarray of shape (size_joint_feature,)
        The best weights seen.
    objective_curve_ : list of float
        The dual objective, a lower bound, after each pass.
    primal_objective_curve_ : list of float
        The objective of ``w`` after each pass.
    n_iter_ : int

    See Also
    --------
    StructuredModel : Has an example.
    """

    def __init__(
        self,
        model: Any,
        max_iter: int = 1000,
        C: float = 1.0,
        *,
        verbose: int = 0,
        negativity_constraint: Any = None,
        n_jobs: int | None = None,
        tol: float = 1e-3,
        inference_cache: int | str = "auto",
        logger: Callable[..., Any] | None = None,
    ) -> None:
        self.model = model
        self.max_iter = max_iter
        self.C = C
        self.verbose = verbose
        self.negativity_constraint = negativity_constraint
        self.n_jobs = n_jobs
        self.tol = tol
        self.inference_cache = inference_cache
        self.logger = logger

    def _iterates(self, problem: Problem) -> Iterator[Iterate]:
        problem = in_batches(problem)
        planes, cuts = WorkingSet(problem, self.inference_cache), _Cuts(problem)
        w = best = planes.w
        lowest, dual = np.inf, 0.0
        while True:
            planes.refresh(np.arange(len(problem.X)), w)
            # Approximate inference may have underrated the best point; new planes can show it.
            lowest = max(lowest, planes.primal(best))
            if (primal := planes.primal(w)) <= lowest:
                best, lowest = w, primal
            yield Iterate(best, lowest, dual)
            cuts.add(planes, planes.violations(w))
            w, enough = best, (lowest - dual) / 3
            # Violations are linear in w, so those on a line follow from the ones at its ends.
            violations = planes.violations(w)
            for _ in range(_MAX_CUTS_PER_PASS):
                target, bound = cuts.solve()
                dual = max(dual, bound)
                slopes, direction = planes.violations(target) - violations, target - w
                regularizer = (w - problem.prior) @ direction, direction @ direction
                step, slack = _line_search(*regularizer, problem.C, violations, slopes)
                w = w + step * direction if step else w
                if problem.primal(w, slack) - dual <= enough:
                    break
                cuts.add(planes, violations + 0.1 * (1 - step) * slopes)
            if w is best:  # its planes are known already
                w = w + 0.1 * (target - w)


@float_kernel
def _line_search(
    offset: float, curvature: float, C: float, violations: np.ndarray, slopes: np.ndarray
) -> tuple[float, float]:
    """Move the violations by the best step from 0 to 1; return it and the summed slack there.

    The regulariser's derivative along the line is ``offset + step * curvature``.
    """
    low, high = 0.0, 1.0
    for _ in range(10):
        middle = (low + high) / 2
        derivative = offset + middle * curvature
        for i in range(len(violations)):
            highest, slope = -1e300, 0.0
            for j in range(violations.shape[1]):
                value = violations[i, j] + middle * slopes[i, j]
                highest, slope = max(highest, value), slopes[i, j] if value > highest else slope
            derivative += C * slope
        low, high = (low, middle) if derivative > 0 else (middle, high)
    slack = 0.0
    for i in range(len(violations)):
        highest = 0.0
        for j in range(violations.shape[1]):
            violations[i, j] += low * slopes[i, j]
            highest = max(highest, violations[i, j])
        slack += highest
    return low, slack


class _Cuts:
    """Lower bounds ``loss - normal @ w`` on C times the summed slack, and the QP over them."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.normals = np.zeros((1, len(problem.prior)))
        self.losses = np.zeros(1)
        self.idle = np.zeros(1, int)

    def add(self, planes: WorkingSet, violations: np.ndarray) -> None:
        """Cut with the sum of each sample's most violated stored plane."""
        normal, loss = planes.sum_of_planes(violations.argmax(axis=1))
        kept, C = self.idle < _IDLE_SOLVES, self.problem.C
        self.normals = np.vstack([self.normals[kept], C * normal])
        self.losses = np.append(self.losses[kept], C * loss)
        self.idle = np.append(self.idle[kept], 0)

    def solve(self) -> tuple[np.ndarray, float]:
        """Return the minimiser under these cuts, and a lower bound on the objective."""
        shares = np.maximum(self._dual_solution(), 0)
        shares /= shares.sum()  # feasible whatever the solver's accuracy, so the bound holds
        self.idle = np.where(shares > 1e-5 * shares.max(), 0, self.idle + 1)
        pull = shares @ self.normals
        return self.problem.weights(pull), self.problem.dual(pull, shares @ self.losses)

    def _dual_solution(self) -> np.ndarray:
        """Solve for a distribution over the cuts, with one more variable per signed weight."""
        signed = np.isfinite(self.problem.ceiling)
        shift = np.where(signed, self.problem.ceiling, 0)  # moves every bound to zero
        prior, losses = self.problem.prior - shift, self.losses - self.normals @ shift
        free = self.normals[:, ~signed]
        n_cuts, n_signed = len(free), int(signed.sum())
        size = n_cuts + n_signed
        # Upper triangle of blockdiag(Gram matrix, identity), by columns.
        columns, rows = np.tril_indices(n_cuts)
        extra = np.arange(n_cuts, size)
        values = np.append((free @ free.T)[rows, columns], np.ones(n_signed))
        quadratic = _csc(values, np.append(rows, extra), np.append(columns, extra), (size, size))
        linear = np.append(free @ prior[~signed] - losses, np.zeros(n_signed))
        # Rows: the shares sum to 1; none is negative; a signed weight is at most prior + pull.
        on_shares = np.vstack([np.ones(n_cuts), -np.eye(n_cuts), -self.normals[:, signed].T])
        columns, rows = np.nonzero(on_shares.T)
        values = np.append(on_shares[rows, columns], np.ones(n_signed))
        constraints = _csc(
            values, np.append(rows, extra + 1), np.append(columns, extra), (size + 1, size)
        )
        bounds = np.concatenate([[1.0], np.zeros(n_cuts), prior[signed]])
        cones = [clarabel.ZeroConeT(1), clarabel.NonnegativeConeT(size)]
        settings = clarabel.DefaultSettings()
        settings.verbose, settings.max_threads = False, 1
        # The problem is feasible and bounded, but a large C can pass for the opposite.
        settings.tol_infeas_abs = settings.tol_infeas_rel = 0.0
        solver = clarabel.DefaultSolver(quadratic, linear, constraints, bounds, cones, settings)
        return np.array(solver.solve().x[:n_cuts])


def _csc(values: np.ndarray, rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> Any:
    """Build a sparse matrix from entries that are already sorted by column."""
    starts = np.searchsorted(columns, np.arange(shape[1] + 1))
    return sparse.csc_matrix((values, rows, starts), shape=shape)
