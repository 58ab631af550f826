"""Learners that keep one slack per sample and raise the dual one sample at a time."""

from collections.abc import Callable, Iterator
from numbers import Integral
from typing import Any

from sklearn.utils import check_random_state, check_scalar

from skpmg.structured._base import BaseSSVM, Iterate
from skpmg.structured._problem import Problem
from skpmg.structured._working_set import WorkingSet


class _BlockCoordinateSSVM(BaseSSVM):
    """Inference on a batch of samples, steps on those, and sweeps over the stored planes."""

    batch_size: Any
    random_state: Any

    def _passes(self, problem: Problem, max_sweeps: int, average: bool) -> Iterator[Iterate]:
        n_samples = len(problem.X)
        batch_size = max(4, n_samples // 20) if self.batch_size == "auto" else self.batch_size
        check_scalar(batch_size, "batch_size", Integral, min_val=1)
        rng = check_random_state(self.random_state)
        planes = WorkingSet(problem, self.inference_cache)
        mean, n_steps = planes.w.copy(), 0
        while True:
            order, gap = rng.permutation(n_samples), 0.0
            for start in range(0, n_samples, batch_size):
                batch = order[start : start + batch_size]
                planes.refresh(batch, planes.w.copy())
                gap += planes.ascend(batch)
                mean += 2 / (n_steps + 2) * (planes.w - mean)
                n_steps += 1
            planes.settle(gap / 10, max_sweeps, rng)
            # The gaps were taken while w moved, so they only tell when to look properly.
            dual = planes.dual()
            if self._is_within_tol(dual + gap / 2, dual):
                planes.refresh(order, planes.w.copy())
                gap = planes.primal(planes.w) - dual
            is_last = self._is_within_tol(dual + gap, dual)
            yield Iterate((mean if average and not is_last else planes.w).copy(), dual + gap, dual)


class FrankWolfeSSVM(_BlockCoordinateSSVM):
    """Structural SVM by block-coordinate Frank-Wolfe with pairwise steps over stored planes.

    The learner for long weight vectors and costly inference: it gives useful weights after a
    pass or two.

    Parameters
    ----------
    model : StructuredModel
        Or any object with its methods, such as a pystruct model.
    max_iter : int, default=1000
        Most passes over the samples.
    C : float, default=1.0
        Cost of a unit of one sample's slack.
    verbose : int, default=0
        Whether to show a progress bar.
    negativity_constraint : array-like of int, optional
        Indices of the weights that may not be positive.
    n_jobs : int, optional
        Threads for inference. The result does not depend on it.
    tol : float, default=1e-3
        Duality gap at which to stop, relative to the objective.
    inference_cache : int or "auto", default="auto"
        Planes kept per sample; "auto" keeps up to 30 within 256 MiB. With 0, this is plain
        block-coordinate Frank-Wolfe.
    batch_size : int or "auto", default="auto"
        Samples whose inference uses the same weights, and so can run in parallel; "auto" is a
        twentieth of them, and at least 4.
    do_averaging : bool, default=True
        Whether an unconverged fit returns the weighted mean of its iterates.
    logger : callable, optional
        Called as ``logger(learner, iteration)`` after each pass; a true result stops the fit.
    random_state : int, RandomState or None, default=0
        Orders the samples.

    Attributes
    ----------
    w : ndarray of shape (size_joint_feature,)
    objective_curve_ : list of float
        The dual objective, a lower bound, after each pass.
    primal_objective_curve_ : list of float
        The objective: estimated during each pass, and exact for the pass that meets ``tol``.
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
        batch_size: int | str = "auto",
        do_averaging: bool = True,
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
        self.inference_cache = inference_cache
        self.batch_size = batch_size
        self.do_averaging = do_averaging
        self.logger = logger
        self.random_state = random_state

    def _iterates(self, problem: Problem) -> Iterator[Iterate]:
        return self._passes(problem, 20 if self.inference_cache else 0, self.do_averaging)


class NSlackSSVM(_BlockCoordinateSSVM):
    """Structural SVM by cutting planes with one slack per sample, as equation 20 is written.

    After each pass the problem over the stored planes is solved again, by coordinate ascent from
    the last solution, to a tenth of that pass's duality gap.

    Parameters
    ----------
    model, max_iter, C, verbose, negativity_constraint, n_jobs, tol, inference_cache
        As in :class:`FrankWolfeSSVM`.
    batch_size, logger, random_state
        As in :class:`FrankWolfeSSVM`.

    Attributes
    ----------
    w, objective_curve_, primal_objective_curve_, n_iter_
        As in :class:`FrankWolfeSSVM`.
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
        inference_cache: int | str = "auto",
        batch_size: int = 100,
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
        self.inference_cache = inference_cache
        self.batch_size = batch_size
        self.logger = logger
        self.random_state = random_state

    def _iterates(self, problem: Problem) -> Iterator[Iterate]:
        return self._passes(problem, max_sweeps=400, average=False)
