"""Find the predictor inside pipelines, searches and frozen estimators, and call it through them."""

from collections.abc import Callable
from functools import partial
from typing import Any

from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from skpmg.inputs import LabelCodec

_METHODS = ("predict", "predict_proba", "predict_uncertainty")

Predict = Callable[[Any], Any]


def find_label_codec(estimator: Any) -> LabelCodec:
    """Return the codec of the predictor inside any pipelines, searches and frozen estimators."""
    return _fitted_steps(estimator)[-1].label_codec_


def find_method(estimator: Any, method: str) -> Predict:
    """Return the method as a function of images, even one that pipelines do not forward."""
    if method not in _METHODS:
        raise ValueError(f"method must be one of {list(_METHODS)}; got {method!r}.")
    *transformers, predictor = _fitted_steps(estimator)
    return partial(_call_after, transformers, getattr(predictor, method))


def flatten_steps(estimator: Any) -> list[Any]:
    if isinstance(estimator, Pipeline):
        *earlier, last = (step for _, step in estimator.steps)
        return [step for step in earlier if step not in (None, "passthrough")] + flatten_steps(last)
    if isinstance(estimator, FrozenEstimator):
        return flatten_steps(estimator.estimator)
    if hasattr(estimator, "best_estimator_"):
        return flatten_steps(estimator.best_estimator_)
    return [estimator]


def _fitted_steps(estimator: Any) -> list[Any]:
    """Return the transformers that images pass through, and last the predictor itself."""
    *transformers, predictor = flatten_steps(estimator)
    if not hasattr(predictor, "label_codec_"):
        raise NotFittedError(
            f"This {type(predictor).__name__} is not a fitted skpmg predictor, a pipeline that "
            "ends in one, or a search with a refitted one. Call fit first."
        )
    return [*transformers, predictor]


def _call_after(transformers: list[Any], predict: Predict, images: Any) -> Any:
    for transformer in transformers:
        images = transformer.transform(images)
    return predict(images)
