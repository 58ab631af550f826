"""The outer loop of the latent structural SVM: equations 19 and 20 in turn."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_scalar
from tqdm.auto import tqdm

from skpmg.structured._base import BaseSSVM, LatentPredictionMixin


class LatentSSVM(LatentPredictionMixin, BaseEstimator):
    """Structural SVM for labellings that are only partly observed.

    Each round learns the weights with the latent variables held, then completes the true
    labellings under the new weights.

    Parameters
    ----------
    base_ssvm : FrankWolfeSSVM, NSlackSSVM or OneSlackSSVM
        Solves each round, and holds the model, ``C`` and ``n_jobs``. The model needs
        ``init_latent``, ``latent`` and ``label_from_latent``.
    latent_iter : int, default=5
        Most rounds.
    tol : float, default=1e-3
        Stop when a round lowers the objective by less than this share of it.
    damping : float, default=0.0
        Adds ``damping / 2 * ‖w - w_last‖²`` to each round. The fixed points stay the same, but a
        round starts from the last one's weights and may be cut short by the base learner's
        ``max_iter`` without a warning.
    logger : callable, optional
        Called as ``logger(learner, iteration)`` after each round; a true result stops the fit.
    verbose : int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    w : ndarray of shape (size_joint_feature,)
        The weights of the round with the lowest objective.
    objective_curve_ : list of float
        The objective of ``w`` after each round, with the latent variables at their best.
    n_iter_ : int
    """

    def __init__(
        self,
        base_ssvm: BaseSSVM,
        latent_iter: int = 5,
        *,
        tol: float = 1e-3,
        damping: float = 0.0,
        logger: Callable[..., Any] | None = None,
        verbose: int = 0,
    ) -> None:
        self.base_ssvm = base_ssvm
        self.latent_iter = latent_iter
        self.tol = tol
        self.damping = damping
        self.logger = logger
        self.verbose = verbose

    @property
    def model(self) -> Any:
        """The base learner's model."""
        return self.base_ssvm.model

    @property
    def n_jobs(self) -> int | None:
        """The base learner's number of threads."""
        return self.base_ssvm.n_jobs

    def fit(
        self,
        X: Sequence[Any],
        Y: Sequence[Any],
        H_init: Sequence[Any] | None = None,
        *,
        initialize: bool = True,
        prior: Any = None,
        ceiling: Any = None,
    ) -> Self:
        """Learn ``w``.

        Parameters
        ----------
        X, Y : sequences of length n_samples
            Inputs and the observed part of their labellings.
        H_init : sequence of length n_samples, optional
            Complete labellings to start from, in place of ``model.init_latent(X, Y)``.
        initialize, prior, ceiling
            As in :meth:`FrankWolfeSSVM.fit`.

        Returns
        -------
        self
        """
        check_scalar(self.latent_iter, "latent_iter", Integral, min_val=1)
        check_scalar(self.tol, "tol", Real, min_val=0)
        check_scalar(self.damping, "damping", Real, min_val=0)
        base = self.base_ssvm
        problem = base._problem(X, Y, initialize, prior, ceiling)
        completed = self.model.init_latent(X, Y) if H_init is None else H_init
        if len(completed) != len(X):
            raise ValueError(
                f"H_init has {len(completed)} labellings. Pass {len(X)}, one per input."
            )
        self.w, lowest = problem.prior, np.inf
        self.objective_curve_: list[float] = []
        for iteration in tqdm(range(self.latent_iter), "LatentSSVM", disable=not self.verbose):
            centre = (problem.prior + self.damping * self.w) / (1 + self.damping)
            damped = replace(problem, Y=completed, prior=centre, C=problem.C / (1 + self.damping))
            if not base._solve(damped) and not self.damping:
                base._warn_unconverged()
            completed = list(problem.each(_complete, range(len(X)), base.w))
            objective = replace(problem, Y=completed).objective(base.w)
            has_settled = lowest - objective <= self.tol * objective
            if objective < lowest:
                self.w, lowest = base.w, objective
            self.objective_curve_.append(lowest)
            self.n_iter_ = iteration + 1
            if (self.logger is not None and self.logger(self, iteration)) or has_settled:
                return self
        warnings.warn(
            f"The objective was still falling by more than tol={self.tol} after "
            f"{self.latent_iter} rounds. Allow more rounds, raise tol or lower C.",
            ConvergenceWarning,
            stacklevel=2,
        )
        return self


def _complete(model: Any, x: Any, y: Any, w: np.ndarray) -> Any:
    return model.latent(x, y, w)
