"""How the classifier's parameters configure its matcher, or bear on the fields that it is given."""

import copy
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from skpmg._base import TrainingSet
from skpmg._parameters import RUNNING_PARAMETERS, is_one_of, refuse, spell
from skpmg.graph import MatchField, PatchMatchGraphTransformer
from skpmg.graph._intake import Intake
from skpmg.graph._settings import check_parameters, check_patch_size

_DEFAULTS = PatchMatchGraphTransformer().get_params()


def is_frozen(params: Any) -> bool:
    return isinstance(params.matcher, FrozenEstimator)


def new_matcher(params: Any) -> PatchMatchGraphTransformer:
    """Return an unfitted matcher with the classifier's settings, or a copy of a frozen one."""
    given = _given(params)
    if not (given is None or isinstance(given, PatchMatchGraphTransformer)):
        allowed = "None", "a PatchMatchGraphTransformer", "a frozen one"
        raise refuse("matcher", params.matcher, *allowed)
    if params.patch_size is not None:
        check_patch_size(params.patch_size)
    if is_frozen(params):
        check_is_fitted(given, "index_")
        return running(params, given)
    matcher = PatchMatchGraphTransformer() if given is None else clone(given)
    if _is_set(matcher, "ignore_label"):
        raise ValueError("Pass ignore_label to the classifier, not to its matcher.")
    for name in ("n_neighbors", "patch_size"):
        own, its = getattr(params, name), getattr(matcher, name)
        if own is not None and _is_set(matcher, name) and not _agree(own, its):
            raise ValueError(f"{name}={own!r} contradicts matcher__{name}={its!r}. Pass only one.")
        setattr(matcher, name, its if own is None else own)
    matcher.random_state = inward(params, "random_state")
    matcher = running(params, matcher)
    check_parameters(matcher)
    matcher._check_common_parameters()
    return matcher


def running(params: Any, matcher: Any) -> Any:
    """Copy a matcher, if there is one, with the present settings for how and where it works."""
    if matcher is None:
        return None
    matcher = copy.copy(matcher)
    for name in RUNNING_PARAMETERS:
        setattr(matcher, name, inward(params, name))
    matcher.storage = getattr(_given(params), "storage", None)
    return matcher


def inward(params: Any, name: str) -> Any:
    """Return the matcher's own value of a parameter if the user set it, else the classifier's."""
    given = _given(params)
    return getattr(given if given is not None and _is_set(given, name) else params, name)


def check_fields(params: Any, field: MatchField) -> None:
    """Refuse search settings that ready-made fields cannot honour."""
    k, patch = field.levels[0].matches.words.shape[2], field.library.patch_size
    if params.n_neighbors is not None and params.n_neighbors > k:
        raise ValueError(
            f"n_neighbors={params.n_neighbors}, but the fields hold {k} matches for each patch. "
            "Raise the transformer's n_neighbors."
        )
    if not (is_one_of(params.patch_size, (None, "auto")) or _agree(params.patch_size, patch)):
        raise ValueError(
            f"patch_size={params.patch_size!r}, but the fields were matched with patches of "
            f"{patch}. Set the transformer's patch_size instead."
        )


def intake_of(data: TrainingSet) -> Intake:
    """Describe a training set to the matcher, with void as the classifier understands it."""
    indices = range(len(data))
    regions: list[Any] = [
        partial(_labelled, data.codec, data.masks[i], data.mask_name(i)) for i in indices
    ]
    groups: list[Any] = data.groups or [None] * len(data)
    return Intake(data.items, [data.name(index) for index in indices], regions, groups)


def _labelled(codec: Any, mask: Any, name: str) -> np.ndarray:
    return codec.encode(mask, name) >= 0


def _given(params: Any) -> Any:
    return params.matcher.estimator if is_frozen(params) else params.matcher


def _is_set(matcher: Any, name: str) -> bool:
    return spell(getattr(matcher, name)) != spell(_DEFAULTS[name])


def _agree(first: Any, second: Any) -> bool:
    """Compare two sizes, of which either may be a pair."""
    return np.resize(first, 2).tolist() == np.resize(second, 2).tolist()
