"""Checks of the estimator's parameters, and the unary that they ask for."""

import inspect
from typing import Any

from sklearn.base import clone, is_classifier

from skpmg._parameters import (
    check_choice,
    check_integer,
    check_real,
    is_one_of,
    prepared_clone,
    refuse,
)
from skpmg.latent._chi2_svm import Chi2SVM
from skpmg.latent._learning import MODELS, SOLVERS
from skpmg.latent._superpixels import SUPERPIXELS
from skpmg.transfer import LabelTransferClassifier

MAX_WORDS = 4096


def uses_transfer(estimator: Any) -> bool:
    """Tell whether the unary scores whole images rather than word histograms."""
    unary = estimator.unary
    return is_one_of(unary, ("transfer",)) or isinstance(unary, LabelTransferClassifier)


def uses_words(estimator: Any) -> bool:
    """Tell whether anything needs key-points."""
    return bool(MODELS[estimator.model]) or not uses_transfer(estimator)


def check_settings(estimator: Any) -> None:
    """Refuse values that are wrong, or that could have no effect."""
    check_choice("model", estimator.model, tuple(MODELS))
    check_choice("solver", estimator.solver, ("auto", *SOLVERS))
    _check_parts(estimator.unary, estimator.superpixels, estimator.descriptor)
    check_integer("superpixel_size", estimator.superpixel_size, 1, 2**22, also=("auto",))
    check_integer("keypoint_step", estimator.keypoint_step, 1, 256, also=("auto",))
    check_integer("n_words", estimator.n_words, 1, MAX_WORDS)
    check_integer("neighborhood", estimator.neighborhood, 0, 100)
    check_integer("n_keypoint_neighbors", estimator.n_keypoint_neighbors, 1, 24)
    check_integer("max_iter", estimator.max_iter, 1)
    check_integer("max_size", estimator.max_size, 1, also=(None,))
    check_real("scale", estimator.scale, positive=True, also=(None,))
    check_real("C", estimator.C, positive=True)
    check_real("tol", estimator.tol)
    check_real("pairwise_weight", estimator.pairwise_weight, also=("auto",))
    if estimator.scale is not None and estimator.max_size is not None:
        raise ValueError("scale and max_size both set the working resolution. Pass only one.")
    _check_applicable(estimator)


def _check_parts(unary: Any, superpixels: Any, descriptor: Any) -> None:
    is_object = hasattr(unary, "__sklearn_tags__") and not isinstance(unary, type)
    is_unary = is_object and (isinstance(unary, LabelTransferClassifier) or is_classifier(unary))
    if not (is_unary or is_one_of(unary, ("transfer", "chi2_svm"))):
        allowed = "'transfer'", "'chi2_svm'", "a LabelTransferClassifier", "a classifier"
        raise refuse("unary", unary, *allowed)
    if not (callable(superpixels) or is_one_of(superpixels, SUPERPIXELS)):
        raise refuse("superpixels", superpixels, *map(repr, SUPERPIXELS), "a callable")
    is_describer = callable(descriptor) or hasattr(descriptor, "transform")
    if isinstance(descriptor, type) or not (is_describer or is_one_of(descriptor, ("sift",))):
        raise refuse("descriptor", descriptor, "'sift'", "a feature transformer", "a callable")


def _check_applicable(estimator: Any) -> None:
    model = f"model={estimator.model!r}"
    idle: dict[str, str] = {}
    if estimator.model == "unary":
        names = ["C", "solver", "max_iter", "tol"]
        names += ["pairwise_weight"] * (estimator.pairwise_weight != 0)
        idle |= dict.fromkeys(names, f"{model} has no weights to learn")
    if not uses_words(estimator):
        reason = f"{model} on a label transfer unary uses no visual words"
        idle |= dict.fromkeys(["descriptor", "keypoint_step", "n_words"], reason)
    if uses_transfer(estimator):
        idle["neighborhood"] = "a label transfer unary uses no word histograms"
    if estimator.model != "structured":
        idle["n_keypoint_neighbors"] = f"{model} has no structure cost"
    if callable(estimator.superpixels):
        idle["superpixel_size"] = "the callable in superpixels decides the size"
    for name, reason in idle.items():
        if not _is_default(estimator, name):
            raise ValueError(
                f"{name}={getattr(estimator, name)!r} cannot apply: {reason}. "
                "Leave it at its default."
            )


def _is_default(estimator: Any, name: str) -> bool:
    value, default = getattr(estimator, name), inspect.signature(type(estimator)).parameters[name]
    return value is default.default or (
        not hasattr(value, "__array__") and value == default.default
    )


def make_unary(estimator: Any, seed: int) -> Any:
    """Return an unfitted unary, with the settings that flow inward."""
    if is_one_of(estimator.unary, ("chi2_svm",)):
        return Chi2SVM(random_state=seed)
    if not uses_transfer(estimator):
        return prepared_clone(estimator.unary, seed)
    return _transfer_unary(estimator, seed)


def _transfer_unary(estimator: Any, seed: int) -> LabelTransferClassifier:
    is_default = isinstance(estimator.unary, str)
    unary = LabelTransferClassifier() if is_default else clone(estimator.unary)
    if unary.pairwise_weight not in ("auto", 0):
        raise ValueError(
            f"unary__pairwise_weight={unary.pairwise_weight!r} cannot apply: the unary's own CRF "
            "is not run. Pass pairwise_weight to the LatentCRFBoFSegmenter."
        )
    inward = {name: getattr(estimator, name) for name in ("classes", "ignore_label", "palette")}
    for name, value in inward.items():
        if not _is_default(unary, name) and repr(getattr(unary, name)) != repr(value):
            raise ValueError(f"Pass {name} to the LatentCRFBoFSegmenter, not to its unary.")
    offered = {name: getattr(estimator, name) for name in ("memory", "n_jobs", "verbose")}
    offered["random_state"] = seed
    inward |= {name: value for name, value in offered.items() if _is_default(unary, name)}
    return unary.set_params(pairwise_weight=0, **inward)


def image_format_of(unary: Any) -> Any:
    """Return the format, or the intensity range, with which the unary's matcher reads images."""
    matcher = getattr(unary, "matcher", None)
    return getattr(matcher, "image_format_", getattr(matcher, "intensity_range", None))
