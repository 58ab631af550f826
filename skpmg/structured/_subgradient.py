"""Learners that step along one small batch's subgradient at a time."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_random_state, check_scalar

from skpmg._jit import float_kernel
from skpmg.structured._base import BaseSSVM, Iterate, LatentPredictionMixin
from skpmg.structured._problem import Problem

_WINDOW = 48  # fewer samples than this give too noisy an objective to stop on
_LONGEST_WINDOW = 10  # passes


class SubgradientSSVM(BaseSSVM):
    """Structural SVM by averaged stochastic subgradient descent, with a step size per weight.

    The learner for many weights of unlike scales (it takes AdaGrad's steps) and many samples: it
    stores nothing per sample. It comes near the optimum quickly but gives no bound on the gap.

    Parameters
    ----------
    model, max_iter, C, verbose, negativity_constraint, n_jobs, batch_size, logger, random_state
        As in :class:`FrankWolfeSSVM`.
    learning_rate : float or array of shape (size_joint_feature,), default=0.1
        The length of each weight's first step.
    tol : float, default=1e-3
        Stop when a pass lowers the objective by less than this share of its value at ``w = 0``.
        With few samples, runs of several passes are compared.

    Attributes
    ----------
    w : ndarray of shape (size_joint_feature,)
        The mean of the iterates, weighted towards the last.
    primal_objective_curve_ : list of float
        The objective, estimated during each pass from the iterates, which lie above their mean.
    objective_curve_ : list of float
        The same, under pystruct's name.
    n_iter_ : int

    See Also
    --------
    StructuredModel : Has an example.
    """

    def __init__(
        self,
        model: Any,
        max_iter: int = 100,
        C: float = 1.0,
        *,
        verbose: int = 0,
        negativity_constraint: Any = None,
        n_jobs: int | None = None,
        tol: float = 1e-3,
        learning_rate: Any = 0.1,
        batch_size: int = 4,
        logger: Callable[..., Any] | None = None,
        random_state: Any = 0,
    ) -> None:
        self.model = model
        self.max_iter = max_iter
        self.C = C
        self.verbose = verbose
        self.negativity_constraint = negativity_constraint
        self.n_jobs = n_jobs
        self.tol = tol
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.logger = logger
        self.random_state = random_state

    def _iterates(self, problem: Problem) -> Iterator[Iterate]:
        check_scalar(self.batch_size, "batch_size", Integral, min_val=1)
        rates = self._rates(len(problem.prior))
        rng, n_samples = check_random_state(self.random_state), len(problem.X)
        self._window = min(-(-_WINDOW // n_samples), _LONGEST_WINDOW)
        self._worst = problem.C * sum(map(problem.model.max_loss, problem.Y))
        w = problem.weights(np.zeros_like(problem.prior))
        mean, squares, n_steps = w.copy(), np.zeros_like(w), 0
        while True:
            order, slack = rng.permutation(n_samples), 0.0
            for start in range(0, n_samples, self.batch_size):
                batch = order[start : start + self.batch_size]
                pull = np.zeros_like(w)
                for _, normals, losses in problem.planes(batch, w):
                    for normal, loss in zip(normals, losses, strict=True):
                        pull += normal
                        slack += loss
                slack -= pull @ w
                stiffness = len(batch) / (n_samples * problem.C)
                w = _step(w, pull, squares, rates, stiffness, (problem.prior, problem.ceiling))
                mean += 4 / (n_steps + 4) * (w - mean)
                n_steps += 1
            objective = problem.primal(mean, slack)
            yield Iterate(mean.copy(), objective, objective)

    def _rates(self, size: int) -> np.ndarray:
        rates = np.asarray(self.learning_rate)
        is_real = rates.dtype.kind in "iuf" and rates.shape in ((), (size,))
        if not is_real or not (np.isfinite(rates) & (rates > 0)).all():
            raise ValueError(f"learning_rate must be a positive number, or {size} of them.")
        return np.full(size, rates, float)

    def _has_converged(self) -> bool:
        curve, window = self.primal_objective_curve_, self._window
        if len(curve) < 2 * window:
            return not curve[-1]
        fall = np.mean(curve[-2 * window : -window]) - np.mean(curve[-window:])
        return bool(fall / window <= self.tol * self._worst)

    def _shortfall(self) -> str:
        return f"an objective that had not settled to within tol={self.tol}"


class SubgradientLatentSSVM(LatentPredictionMixin, SubgradientSSVM):
    """Latent structural SVM that completes each true labelling anew before every step.

    It lowers the objective of :class:`LatentSSVM`. That learner holds the latent variables for a
    whole round, and so moves slowly when a sample has many of them; this one does not.

    Parameters
    ----------
    model : StructuredModel
        With ``latent`` and ``label_from_latent``.
    max_iter, C, verbose, negativity_constraint, n_jobs, tol, learning_rate, batch_size
        As in :class:`SubgradientSSVM`.
    logger, random_state
        As in :class:`SubgradientSSVM`.

    Attributes
    ----------
    w, primal_objective_curve_, objective_curve_, n_iter_
        As in :class:`SubgradientSSVM`.
    """

    def _problem(self, *arguments: Any, **options: Any) -> Problem:
        return replace(super()._problem(*arguments, **options), is_latent=True)


@float_kernel
def _step(
    w: np.ndarray,
    pull: np.ndarray,
    squares: np.ndarray,
    rates: np.ndarray,
    stiffness: float,
    limits: tuple,
) -> np.ndarray:
    """Follow ``pull``; the regulariser's part of the step is implicit, so any C is stable."""
    prior, ceiling = limits
    moved = np.empty_like(w)
    for d in range(len(w)):
        squares[d] += pull[d] * pull[d]
        inertia = np.sqrt(squares[d]) / rates[d]
        free = (inertia * w[d] + pull[d] + stiffness * prior[d]) / (inertia + stiffness)
        moved[d] = min(free, ceiling[d])
    return moved
