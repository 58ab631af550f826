"""A model that infers many samples in one vectorised call, seen as a model of runs of samples."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from skpmg.structured._problem import Inputs, Problem

_N_RUNS = 64  # more need fewer passes, and fewer make a pass cheaper


def in_batches(problem: Problem) -> Problem:
    """Return a problem with the same objective and fewer samples, if the model is vectorised."""
    are_arrays = isinstance(problem.X.items, np.ndarray) and isinstance(problem.Y, np.ndarray)
    if len(problem.X) < 2 * _N_RUNS or not (are_arrays and _is_vectorized(problem.model)):
        return problem
    bounds = np.linspace(0, len(problem.X), _N_RUNS + 1).astype(int)
    X, Y = ([part[a:b] for a, b in pairwise(bounds)] for part in (problem.X.items, problem.Y))
    return replace(problem, model=_Runs(problem.model), X=Inputs(X), Y=Y)


def _is_vectorized(model: Any) -> bool:
    """Tell whether each batch method was written beside its single one, and so agrees with it."""

    def owner(name: str) -> type | None:
        return next((kind for kind in type(model).__mro__ if name in vars(kind)), None)

    names = "loss_augmented_inference", "joint_feature", "loss"
    return all(owner(name) is owner(f"batch_{name}") is not None for name in names)


class _Runs:
    def __init__(self, model: Any) -> None:
        self.model, self.rescale_C = model, getattr(model, "rescale_C", False)
        self.joint_feature = model.batch_joint_feature
        self.loss_augmented_inference = model.batch_loss_augmented_inference

    def loss(self, Y: Sequence[Any], Y_hat: Sequence[Any]) -> float:
        return np.sum(self.model.batch_loss(Y, Y_hat))
