"""Label any number of images in bounded memory."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence, Sized
from itertools import islice
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from skpmg._steps import Predict, find_method
from skpmg.inputs import check_images, is_one_image
from skpmg.inputs._folders import list_files
from skpmg.inputs._sources import is_path

BATCH_SIZE = 16
BAD_IMAGE = (ValueError, OSError)


def predict_at(
    estimator: Any, X: Any, positions: Sequence[int], method: str = "predict"
) -> Iterator[np.ndarray]:
    """Yield the predictions for some of the images of `X`, a batch at a time."""
    predict = find_method(estimator, method)
    images = X if isinstance(X, np.ndarray) else list(X)
    for batch in batches(positions, BATCH_SIZE):
        chosen = images[batch] if isinstance(images, np.ndarray) else [images[i] for i in batch]
        yield from _predict_batch(predict, chosen, batch)


def iter_predict(
    estimator: Any,
    X: Any,
    *,
    method: str = "predict",
    batch_size: int = BATCH_SIZE,
    verbose: bool = False,
) -> Iterator[np.ndarray]:
    """Yield one prediction per image, in order, holding only one batch at a time.

    Parameters
    ----------
    estimator : fitted predictor, pipeline or search
    X : iterable of images, or a folder of them
        A generator is consumed a batch at a time. A folder is read in order of name, with its
        subfolders.
    method : {"predict", "predict_proba", "predict_uncertainty"}
    batch_size : int
        Images per call of the estimator. It does not change the results.
    verbose : bool
        Show a progress bar.

    Yields
    ------
    ndarray of shape (H, W), or (H, W, n_classes) for "predict_proba"

    Examples
    --------
    >>> from skpmg import LabelTransferClassifier
    >>> from skpmg.datasets import make_scenes
    >>> X, y = make_scenes(6, shape=(48, 64))
    >>> model = LabelTransferClassifier(unary="votes", pairwise_weight=0).fit(X[:4], y[:4])
    >>> [labels.shape for labels in iter_predict(model, X[4:])]
    [(48, 64), (48, 64)]
    """
    check_batch_size(batch_size)
    predict = find_method(estimator, method)
    images = images_in(X) if is_folder(X) else X
    if is_one_image(images):
        check_images(images)  # raises, saying what to pass

    def predictions() -> Iterator[np.ndarray]:
        with progress_bar(len(images) if isinstance(images, Sized) else None, verbose) as bar:
            for numbered in batches(enumerate(images), batch_size):
                positions, batch = map(list, zip(*numbered, strict=True))
                # A pipeline's first step may rely on getting a stack.
                chosen = images[positions] if isinstance(images, np.ndarray) else batch
                results = _predict_batch(predict, chosen, positions)
                bar.update(len(batch))
                yield from results

    return predictions()


def _predict_batch(predict: Predict, images: Any, positions: list[int]) -> Any:
    try:
        return predict(images)
    except BAD_IMAGE as error:
        found = re.search(r"\bimage (\d+)\b", str(error))
        if found and (index := int(found[1])) < len(positions) and positions[index] != index:
            error.add_note(f"That is image {positions[index]} of X.")
        raise


def is_folder(X: Any) -> bool:
    return is_path(X) and os.path.isdir(X)


def images_in(folder: Any, without: Path | None = None) -> list[Path]:
    if without is not None and Path(folder).resolve() == without.resolve():
        raise ValueError(
            f"{without} is the folder of the input images, where masks would overwrite them or be "
            "taken for images. Pass another folder, or a subfolder."
        )
    images = list_files(Path(folder))
    if without is not None and Path(folder).resolve() in without.resolve().parents:
        images = [path for path in images if without.resolve() not in path.resolve().parents]
    if not images:
        raise ValueError(f"The folder {os.fspath(folder)} holds no images.")
    return images


def check_batch_size(batch_size: Any) -> None:
    if not isinstance(batch_size, Integral) or int(batch_size) < 1:
        raise ValueError(f"batch_size must be an integer ≥ 1; got {batch_size!r}.")


def batches(items: Iterable, size: int) -> Iterator[list]:
    iterator = iter(items)
    while batch := list(islice(iterator, size)):
        yield batch


def progress_bar(total: int | None, verbose: bool, initial: int = 0) -> Any:
    from tqdm.auto import tqdm

    return tqdm(total=total, initial=initial, desc="Labelling", unit="image", disable=not verbose)
