"""From lessons to a model: the unary, then λ, each from the cache where it has been learnt."""

import uuid
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import joblib
import numpy as np
from sklearn.base import clone

from skpmg._cache import fingerprint, remember
from skpmg._estimator import FitProgress
from skpmg._parameters import is_one_of
from skpmg.transfer._course import Course
from skpmg.transfer._lessons import Lessons
from skpmg.transfer._model import Model
from skpmg.transfer._stacked import StackedUnary
from skpmg.transfer._unary import VoteUnary


@dataclass(frozen=True, eq=False)
class Trainer:
    """Reads a classifier's parameters, and changes nothing in it."""

    params: Any
    lessons: Lessons
    course: Course

    @classmethod
    def prepare(cls, params: Any, lessons: Lessons, matcher: Any, seed: int) -> "Trainer":
        course = Course(
            lessons.examples,
            matcher.index_ if lessons.fields is None else lessons.fields,
            lessons.voters(params.weights, params.n_neighbors),
            lessons.resolution,
            seed,
            None if matcher is None else matcher.memory,
            params.n_jobs,
            bool(params.verbose),
        )
        return cls(params, lessons, course)

    def train(self, progress: FitProgress | None) -> Model:
        step = nullcontext if progress is None else progress.step
        with step("unary"):
            model = self._with_unary(None, None)
        with step("pairwise"):
            return replace(model, pairwise_weight=self._pairwise_weight(model))

    def adapt(self, old: Model, moved: np.ndarray, progress: FitProgress | None) -> Model:
        """Teach a model new classes. `moved` holds the new index of each old class."""
        with nullcontext() if progress is None else progress.step("unary"):
            model = self._with_unary((old.unary, moved), old.key)
        return replace(model, pairwise_weight=old.pairwise_weight)

    def out_of_fold(self, model: Model) -> list[np.ndarray]:
        """Return float16 probabilities for each example, from models that did not see it."""
        return remember(
            self.params.memory,
            fingerprint(model.key, model.class_weights, "folds"),
            lambda: list(self.course.each(_out_of_fold, model, title="Scoring")),
        )

    def _with_unary(self, previous: Any, origin: str | None) -> Model:
        params, lessons, course = self.params, self.lessons, self.course
        settings = self._name_of_unary(), params.weights, params.n_neighbors, course.seed
        key = fingerprint(lessons.key(course.source), *settings, origin)
        unary = remember(params.memory, key, partial(_train_unary, params.unary, course, previous))
        return Model(course.voters, lessons.resolution, unary, _class_weights(params, lessons), key)

    def _name_of_unary(self) -> str:
        unary = self.params.unary
        if isinstance(unary, str):
            return unary
        # Only a cache needs a classifier to be picklable.
        return uuid.uuid4().hex if self.params.memory is None else joblib.hash(clone(unary))

    def _pairwise_weight(self, model: Model) -> float:
        if self.params.pairwise_weight != "auto":
            return float(self.params.pairwise_weight)
        return remember(
            self.params.memory,
            fingerprint(model.key, model.class_weights, "pairwise"),
            lambda: model.with_learnt_smoothing(self.course).pairwise_weight,
        )


def revoted(params: Any, model: Model, lessons: Lessons) -> Model:
    """Return a model with other voters and the same learnt parts."""
    only_votes = isinstance(model.unary, VoteUnary)
    return replace(
        model,
        voters=lessons.voters(model.voters.weights, model.voters.n_best),
        unary=VoteUnary.from_counts(lessons.counts()) if only_votes else model.unary,
        class_weights=_class_weights(params, lessons),
        key=fingerprint(model.key, lessons.key(None)),
    )


def _class_weights(params: Any, lessons: Lessons) -> np.ndarray | None:
    if params.class_weight is None:
        return None
    weights = params._class_weights(lessons.codec, lessons.counts())
    return (weights / weights.max()).astype(np.float32)


def _train_unary(kind: Any, course: Course, previous: Any) -> Any:
    # Within one group nothing votes, which leaves θ nothing to calibrate.
    is_blind = is_one_of(kind, ["linear"]) and course.groups.max() == 0
    if is_one_of(kind, ["votes"]) or is_blind or np.count_nonzero(course.counts) == 1:
        return VoteUnary.from_counts(course.counts)
    if is_one_of(kind, ["stacked"]):
        is_adaptable = previous is not None and isinstance(previous[0], StackedUnary)
        return StackedUnary.fit(course, previous if is_adaptable else None)
    from skpmg.transfer._classical import ClassicalUnary  # its scikit-learn modules load slowly

    return ClassicalUnary.fit(course, kind)


def _out_of_fold(course: Course, model: Model, index: int) -> np.ndarray:
    return model.out_of_fold(course, index).astype(np.float16)
