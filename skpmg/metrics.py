"""Scores for label maps, pooled over the pixels of all images.

Every function takes sequences of label maps (arrays, PIL images or paths), stacked arrays, or one
map each. A true map of None is skipped, and so are void pixels of the truth. A pixel that is
void only in the prediction counts as wrong.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from skpmg._batch import predict_at
from skpmg._steps import find_label_codec
from skpmg.inputs import LabelCodec, check_masks, describe, is_one_image
from skpmg.inputs._masks import find_runs, number_values

__all__ = ["class_accuracy", "confusion_matrix", "get_scorer", "mean_iou", "pixel_accuracy"]


def confusion_matrix(
    y_true: Any,
    y_pred: Any,
    *,
    ignore_label: Any = "auto",
    labels: Sequence[int] | None = None,
    palette: Any = None,
    sample_weight: Any = None,
) -> np.ndarray:
    """Count the pixels of each true class (rows) that got each predicted class (columns).

    Parameters
    ----------
    y_true, y_pred : sequence of label maps of shape (H, W), or one such map
    ignore_label : "auto", int or None
        The void value of the truth. Negative values are void too, unless it is None. With "auto",
        255 beside small ids is an error, since it may be either void or a class.
    labels : sequence of int, optional
        The classes to show, in order. By default all that are true or predicted at a pixel that
        is not void, sorted.
    palette : dict, sequence of colours or path, optional
        The labels of the colours in colour-coded maps, such as an estimator's `palette_`.
    sample_weight : array-like of shape (n_images,), optional
        The weight of each pixel of each image.

    Returns
    -------
    ndarray of shape (n_labels, n_labels)
        int64, or float64 with `sample_weight`.

    Examples
    --------
    >>> confusion_matrix(np.array([[0, 0, 1, -1]]), np.array([[0, 1, 1, 1]]))
    array([[1, 1],
           [0, 1]])
    """
    counts = _compare(y_true, y_pred, ignore_label, palette, sample_weight)
    shown = sorted({label for pair in counts for label in pair}) if labels is None else list(labels)
    position = {label: index for index, label in enumerate(shown)}
    if len(position) != len(shown):
        raise ValueError(f"labels must be distinct; got {labels!r}.")
    matrix = np.zeros((len(shown), len(shown)), np.int64 if sample_weight is None else np.float64)
    for (true, predicted), count in counts.items():
        if true in position and predicted in position:
            matrix[position[true], position[predicted]] = count
    return matrix


def pixel_accuracy(
    y_true: Any,
    y_pred: Any,
    *,
    ignore_label: Any = "auto",
    average: str | None = "micro",
    palette: Any = None,
    sample_weight: Any = None,
) -> Any:
    """Return the share of labelled pixels that are predicted right.

    Parameters
    ----------
    y_true, y_pred, ignore_label, palette, sample_weight
        As in `confusion_matrix`.
    average : {"micro", "macro"} or None
        "micro" counts all pixels alike, and "macro" all classes. None gives one score for each
        class in the truth, in sorted order.

    Returns
    -------
    float, or ndarray of shape (n_classes,)

    Examples
    --------
    >>> pixel_accuracy(np.array([[0, 0, 0, 1]]), np.array([[0, 0, 0, 0]]))
    0.75
    """
    return _score(_compare(y_true, y_pred, ignore_label, palette, sample_weight), False, average)


def class_accuracy(
    y_true: Any,
    y_pred: Any,
    *,
    ignore_label: Any = "auto",
    average: str | None = "macro",
    palette: Any = None,
    sample_weight: Any = None,
) -> Any:
    """Return the share of a class's pixels that are found, averaged over classes in the truth.

    Parameters and result are those of `pixel_accuracy`.

    Examples
    --------
    >>> class_accuracy(np.array([[0, 0, 0, 1]]), np.array([[0, 0, 0, 0]]))
    0.5
    """
    return _score(_compare(y_true, y_pred, ignore_label, palette, sample_weight), False, average)


def mean_iou(
    y_true: Any,
    y_pred: Any,
    *,
    ignore_label: Any = "auto",
    average: str | None = "macro",
    palette: Any = None,
    sample_weight: Any = None,
) -> Any:
    """Return intersection over union, averaged over the classes in the truth.

    Parameters and result are those of `pixel_accuracy`.

    Examples
    --------
    >>> mean_iou(np.array([[0, 0, 0, 1]]), np.array([[0, 0, 0, 0]]), average=None)
    array([0.75, 0.  ])
    """
    return _score(_compare(y_true, y_pred, ignore_label, palette, sample_weight), True, average)


# For each name: whether the union is the denominator, and the average.
_SCORES = {
    "pixel_accuracy": (False, "micro"),
    "class_accuracy": (False, "macro"),
    "mean_iou": (True, "macro"),
}


def get_scorer(name: str | Sequence[str]) -> "_Scorer":
    """Return a scorer for the `scoring` argument of scikit-learn's searches.

    It reads the true masks as the fitted estimator does, so it skips the same void and knows the
    same colours, through pipelines and searches too. An image's no-data pixels are void as well,
    and an image whose mask is None is not predicted.

    Parameters
    ----------
    name : {"pixel_accuracy", "class_accuracy", "mean_iou"} or a list of them
        With a list, the scorer predicts once and returns a dict of scores.

    Returns
    -------
    callable
        ``scorer(estimator, X, y, sample_weight=None)``.

    Examples
    --------
    >>> get_scorer("mean_iou")
    get_scorer('mean_iou')
    """
    names = tuple(name) if isinstance(name, list | tuple) else (name,)
    if not names or not all(isinstance(item, str) and item in _SCORES for item in names):
        raise ValueError(f"name must be one of {list(_SCORES)} or a list of them; got {name!r}.")
    return _Scorer(name if isinstance(name, str) else tuple(name))


@dataclass(frozen=True, repr=False)
class _Scorer:
    names: str | tuple[str, ...]

    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> Any:
        codec = find_label_codec(estimator)
        truths = check_masks(y, len(X))
        weights = _weights_of_scored(truths, sample_weight)
        counts = _count(codec, truths, predict_at(estimator, X, list(weights)), weights)
        # A predictor gives the void value only to an image's no-data pixels.
        counts = Counter({pair: n for pair, n in counts.items() if pair[1] != codec.ignore_label})
        if isinstance(self.names, str):
            return _score(counts, *_SCORES[self.names])
        return {name: _score(counts, *_SCORES[name]) for name in self.names}

    def __repr__(self) -> str:
        return f"get_scorer({self.names!r})"

    def _accept_sample_weight(self) -> bool:
        """Answer a search that has several scorers, which asks each by this name."""
        return True


def _as_lists(y_true: Any, y_pred: Any) -> tuple[Any, Any]:
    """Wrap one map each in lists."""
    pair = [_from_nested_lists(maps) for maps in (y_true, y_pred)]
    # A 3-D array may be a stack or one map of colours: the other argument or its size decides.
    plain = [maps for maps in pair if getattr(maps, "ndim", None) != 3]
    is_one = all(map(is_one_image, plain or pair)) and (bool(plain) or min(pair[0].shape[:2]) > 8)
    return ([pair[0]], [pair[1]]) if is_one else (_as_list(pair[0]), _as_list(pair[1]))


def _as_list(maps: Any) -> Any:
    return [maps] if getattr(maps, "ndim", None) != 3 and is_one_image(maps) else maps


def _from_nested_lists(maps: Any) -> Any:
    if not (isinstance(maps, list) and maps and isinstance(maps[0], list)):
        return maps
    return np.array(maps) if np.ndim(maps[0]) == 1 else [np.array(item) for item in maps]


def _compare(
    y_true: Any, y_pred: Any, ignore_label: Any, palette: Any, sample_weight: Any
) -> Counter:
    y_true, y_pred = _as_lists(y_true, y_pred)
    if len(y_true) != len(y_pred):
        raise ValueError(f"y_true has {len(y_true)} label maps but y_pred has {len(y_pred)}.")
    truths, predictions = check_masks(y_true, len(y_true)), check_masks(y_pred, len(y_true))
    codec = LabelCodec.from_masks(
        truths, ignore_label=ignore_label, palette=palette, for_training=False
    )
    weights = _weights_of_scored(truths, sample_weight)

    def read_prediction(index: int) -> np.ndarray:
        name = describe(predictions[index], index, "prediction")
        if predictions[index] is None:
            raise ValueError(f"{name} is None, but that image has a true label map.")
        return codec.read(predictions[index], name, is_prediction=True)

    return _count(codec, truths, map(read_prediction, weights), weights)


def _weights_of_scored(truths: list, sample_weight: Any) -> dict[int, float]:
    """Return the weight of each image that counts, by position. The others need no prediction."""
    weights = np.ones(len(truths)) if sample_weight is None else np.asarray(sample_weight, float)
    if weights.shape != (len(truths),) or not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError(
            f"sample_weight must hold one number ≥ 0 for each of the {len(truths)} images."
        )
    return {i: weight for i, weight in enumerate(weights) if weight and truths[i] is not None}


def _count(
    codec: LabelCodec, truths: list, predictions: Iterable, weights: dict[int, float]
) -> Counter:
    """Return the weight of each (true, predicted) pair, holding one image at a time."""
    counts: Counter = Counter()
    for (index, weight), predicted in zip(weights.items(), predictions, strict=True):
        source = truths[index]
        name = describe(source, index, "mask")
        truth = codec.read(source, name)
        if truth.shape != predicted.shape:
            raise ValueError(
                f"{name} has shape {truth.shape} but its prediction has {predicted.shape}."
            )
        starts, lengths = find_runs(truth, predicted)
        true_labels, rows = number_values(truth.ravel()[starts])
        predicted_labels, columns = number_values(predicted.ravel()[starts])
        cells, positions = number_values(rows * len(predicted_labels) + columns)
        rows, columns = np.divmod(cells, len(predicted_labels))
        pairs = zip(true_labels[rows].tolist(), predicted_labels[columns].tolist(), strict=True)
        for pair, area in zip(pairs, np.bincount(positions, lengths).tolist(), strict=True):
            if pair[0] >= 0 or codec.ignore_label is None:
                counts[pair] += area * weight
    return counts


def _score(counts: Counter, over_union: bool, average: str | None) -> Any:
    if average not in ("micro", "macro", None):
        raise ValueError(f'average must be "micro", "macro" or None; got {average!r}.')
    if not counts:
        raise ValueError("There is nothing to score: every true pixel is void or has no weight.")
    totals = dict.fromkeys(sorted({true for true, _ in counts}), 0.0)
    for (true, predicted), count in counts.items():
        totals[true] += count
        if over_union and predicted != true and predicted in totals:
            totals[predicted] += count
    hits = np.array([counts[label, label] for label in totals], float)
    sizes = np.array(list(totals.values()))
    if average == "micro":
        return float(hits.sum() / sizes.sum())
    return hits / sizes if average is None else float(np.mean(hits / sizes))
