"""Checks of estimators' parameters, with messages that say what to pass."""

import math
import os
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import clone

from skpmg._cache import fingerprint

# They say how work is done, not what comes of it, and so may change on a fitted estimator.
RUNNING_PARAMETERS = ("memory", "n_jobs", "verbose")


def spell(value: Any) -> str:
    """Write a parameter's value as text that survives pickling and saving."""
    if isinstance(value, np.ndarray) and value.ndim > 1 and value.size > 1024:
        return fingerprint(value)  # an image or a feature map, whose text would take minutes
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if value is None or isinstance(value, str | Real | os.PathLike):
        return str(value)
    if isinstance(value, Mapping):
        return str(sorted(map(spell, value.items())))
    if isinstance(value, set | frozenset):
        return str(sorted(map(spell, value)))
    if isinstance(value, list | tuple | range):
        return f"({', '.join(map(spell, value))})"
    return "an object"


def is_one_of(value: Any, options: Sequence[str | None]) -> bool:
    return (value is None or isinstance(value, str)) and value in options


def refuse(name: str, value: Any, *allowed: str) -> ValueError:
    listed = " or ".join(filter(None, [", ".join(allowed[:-1]), allowed[-1]]))
    return ValueError(f"{name} must be {listed}; got {value!r}.")


def check_choice(name: str, value: Any, options: Sequence[str | None]) -> None:
    if not is_one_of(value, options):
        raise refuse(name, value, *map(repr, options))


def check_integer(
    name: str, value: Any, low: int, high: float = math.inf, also: Sequence[str | None] = ()
) -> None:
    """Accept an integer from `low` to `high`, or one of `also`."""
    is_integer = isinstance(value, Integral) and not isinstance(value, bool)
    if not (is_one_of(value, also) or (is_integer and low <= value <= high)):
        span = f"≥ {low}" if high == math.inf else f"from {low} to {high}"
        raise refuse(name, value, *map(repr, also), f"an integer {span}")


def check_real(
    name: str, value: Any, *, positive: bool = False, also: Sequence[str | None] = ()
) -> None:
    """Accept a finite number that is not negative, or one of `also`."""
    is_real = isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
    if not (is_one_of(value, also) or (is_real and (value > 0 if positive else value >= 0))):
        raise refuse(name, value, *map(repr, also), f"a number {'>' if positive else '≥'} 0")


def check_groups(groups: Any, n_images: int) -> list[str] | None:
    """Return each image's group as text."""
    if groups is None:
        return None
    if np.shape(groups) != (n_images,):
        raise ValueError(
            f"groups must hold one entry for each of the {n_images} images; "
            f"got shape {np.shape(groups)}."
        )
    values = np.asarray(groups, object).tolist()
    for index, value in enumerate(values):
        if value is None or value != value:
            raise ValueError(f"groups has no value for image {index}. Give it a group of its own.")
    # 1, 1.0 and np.int64(1) are one group.
    return [str(int(v) if isinstance(v, float) and v.is_integer() else v) for v in values]


def prepared_clone(classifier: Any, seed: int) -> Any:
    """Clone a user's classifier so that it is seeded, and gives one score for each class."""
    classifier = clone(classifier)
    for name, value in classifier.get_params().items():
        if name.rpartition("__")[2] == "random_state" and value is None:
            classifier.set_params(**{name: seed})
        elif name.rpartition("__")[2] == "decision_function_shape":
            classifier.set_params(**{name: "ovr"})  # an SVC learns the same either way
    return classifier
