"""What the learners share."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from numbers import Integral, Real
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted
from tqdm.auto import tqdm

from skpmg.structured._problem import Inputs, Problem, map_samples


class Iterate(NamedTuple):
    """A learner's state after one pass over the samples."""

    w: np.ndarray
    primal: float
    dual: float  # a lower bound on the optimum


class LatentPredictionMixin:
    """Prediction for models whose labellings have a latent part."""

    def predict_latent(self, X: Sequence[Any]) -> list:
        """Return the complete labelling of highest score for each input."""
        return _infer(self, X)

    def predict(self: Any, X: Sequence[Any]) -> list:
        """Return the observable part of the best labelling for each input."""
        return [self.model.label_from_latent(h) for h in self.predict_latent(X)]

    def score(self: Any, X: Sequence[Any], Y: Sequence[Any]) -> float:
        """Return one minus the model's ``base_loss``, as a share of the largest possible loss."""
        return _score(self.model.base_loss, self.model.max_loss, Y, self.predict(X))


def _infer(learner: Any, X: Sequence[Any]) -> list:
    check_is_fitted(learner)
    return list(map_samples(learner.model.inference, ((x, learner.w) for x in X), learner.n_jobs))


def _score(loss: Any, max_loss: Any, Y: Sequence[Any], Y_hat: Sequence[Any]) -> float:
    total = sum(loss(y, y_hat) for y, y_hat in zip(Y, Y_hat, strict=True))
    return float(1 - total / sum(max_loss(y) for y in Y))


class BaseSSVM(BaseEstimator, ABC):
    """Validation, the stopping rule and prediction; a subclass supplies the iterates."""

    model: Any
    max_iter: int
    C: float
    verbose: int
    negativity_constraint: Any
    n_jobs: int | None
    tol: float
    logger: Any

    @abstractmethod
    def _iterates(self, problem: Problem) -> Iterator[Iterate]:
        """Yield ever better solutions."""

    def fit(
        self,
        X: Sequence[Any],
        Y: Sequence[Any],
        *,
        initialize: bool = True,
        prior: Any = None,
        ceiling: Any = None,
    ) -> Self:
        """Learn ``w``.

        Parameters
        ----------
        X, Y : sequences of length n_samples
            Inputs and true labellings, in whatever form the model takes.
        initialize : bool, default=True
            Whether to call ``model.initialize(X, Y)`` first.
        prior : array-like of shape (size_joint_feature,), optional
            The weights that regularisation pulls towards, in place of zero.
        ceiling : array-like of shape (size_joint_feature,), optional
            Upper bounds on the weights; infinite where there is none.

        Returns
        -------
        self
        """
        if not self._solve(self._problem(X, Y, initialize, prior, ceiling)):
            self._warn_unconverged()
        return self

    def predict(self, X: Sequence[Any]) -> list:
        """Return the labelling of highest score for each input."""
        return _infer(self, X)

    def score(self, X: Sequence[Any], Y: Sequence[Any]) -> float:
        """Return one minus the loss, as a share of the largest possible loss."""
        return _score(self.model.loss, self.model.max_loss, Y, self.predict(X))

    def _problem(
        self, X: Sequence[Any], Y: Sequence[Any], initialize: bool, prior: Any, ceiling: Any
    ) -> Problem:
        check_scalar(self.C, "C", Real, min_val=0, max_val=np.inf, include_boundaries="neither")
        check_scalar(self.max_iter, "max_iter", Integral, min_val=1)
        check_scalar(self.tol, "tol", Real, min_val=0)
        if len(X) != len(Y) or len(X) == 0:
            raise ValueError(
                f"Got {len(X)} inputs and {len(Y)} labellings. Pass one labelling per input, "
                "and at least one."
            )
        if initialize:
            self.model.initialize(X, Y)
        size = self.model.size_joint_feature
        prior = np.zeros(size) if prior is None else np.array(prior, float)
        if prior.shape != (size,) or not np.isfinite(prior).all():
            raise ValueError(f"prior must be {size} finite numbers, one per joint feature.")
        ceiling = np.full(size, np.inf) if ceiling is None else np.array(ceiling, float)
        if ceiling.shape != (size,) or not (ceiling > -np.inf).all():
            raise ValueError(f"ceiling must be {size} numbers or inf, one per joint feature.")
        if self.negativity_constraint is not None and len(self.negativity_constraint):
            indices = np.asarray(self.negativity_constraint)
            if indices.dtype.kind not in "iu" or indices.min() < -size or indices.max() >= size:
                raise ValueError(f"negativity_constraint must list indices of the {size} weights.")
            ceiling[indices] = ceiling[indices].clip(max=0)
        inputs = Inputs(X if isinstance(X, np.ndarray) else list(X))
        return Problem(self.model, inputs, Y, float(self.C), prior, ceiling, self.n_jobs)

    def _solve(self, problem: Problem) -> bool:
        """Set the fitted attributes; return False if ``max_iter`` cut the search short."""
        self.primal_objective_curve_: list[float] = []
        self.objective_curve_: list[float] = []
        passes = tqdm(range(self.max_iter), type(self).__name__, disable=not self.verbose)
        for iteration, iterate in zip(passes, self._iterates(problem), strict=False):
            self.w, self.n_iter_ = iterate.w, iteration + 1
            self.primal_objective_curve_.append(iterate.primal)
            self.objective_curve_.append(iterate.dual)
            stop = self.logger is not None and self.logger(self, iteration)
            if stop or self._has_converged():
                return True
        return False

    def _has_converged(self) -> bool:
        return self._is_within_tol(self.primal_objective_curve_[-1], self.objective_curve_[-1])

    def _is_within_tol(self, primal: float, dual: float) -> bool:
        return primal - dual <= self.tol * primal

    def _shortfall(self) -> str:
        gap = 1 - self.objective_curve_[-1] / self.primal_objective_curve_[-1]
        return f"a relative duality gap of {gap:.2g}, above tol={self.tol}"

    def _warn_unconverged(self) -> None:
        warnings.warn(
            f"{type(self).__name__} stopped at max_iter={self.max_iter} with {self._shortfall()}. "
            "Raise max_iter or tol, or lower C.",
            ConvergenceWarning,
            stacklevel=3,
        )
