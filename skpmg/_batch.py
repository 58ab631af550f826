"""Label any number of images in bounded memory."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from functools import partial
from itertools import islice
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from skpmg.inputs import LabelCodec, check_images, describe, is_one_image
from skpmg.inputs._folders import list_files
from skpmg.inputs._sources import is_path

_METHODS = ("predict", "predict_proba", "predict_uncertainty")
_BATCH_SIZE = 16
_N_RESUME_CHECKS = 5
_N_CAUSES_SHOWN = 20
_BAD_IMAGE = (ValueError, OSError)

_Predict = Callable[[Any], Any]


def find_label_codec(estimator: Any) -> LabelCodec:
    """Return the codec of the predictor inside any pipelines, searches and frozen estimators."""
    return _steps(estimator)[-1].label_codec_


def predict_at(
    estimator: Any, X: Any, positions: Sequence[int], method: str = "predict"
) -> Iterator[np.ndarray]:
    """Yield the predictions for some of the images of `X`, a batch at a time."""
    predict = _find_method(estimator, method)
    images = X if isinstance(X, np.ndarray) else list(X)
    for batch in _batches(positions, _BATCH_SIZE):
        chosen = images[batch] if isinstance(images, np.ndarray) else [images[i] for i in batch]
        yield from _predict_batch(predict, chosen, batch)


def iter_predict(
    estimator: Any,
    X: Any,
    *,
    method: str = "predict",
    batch_size: int = _BATCH_SIZE,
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
    _check_batch_size(batch_size)
    predict = _find_method(estimator, method)
    images = _images_in(X) if _is_folder(X) else X
    if is_one_image(images):
        check_images(images)  # raises, saying what to pass

    def predictions() -> Iterator[np.ndarray]:
        with _progress(len(images) if isinstance(images, Sized) else None, verbose) as bar:
            for numbered in _batches(enumerate(images), batch_size):
                positions, batch = map(list, zip(*numbered, strict=True))
                # A pipeline's first step may rely on getting a stack.
                chosen = images[positions] if isinstance(images, np.ndarray) else batch
                results = _predict_batch(predict, chosen, positions)
                bar.update(len(batch))
                yield from results

    return predictions()


def predict_to_folder(
    estimator: Any,
    X: Any,
    folder: str | os.PathLike,
    *,
    method: str = "predict",
    overwrite: bool = False,
    batch_size: int = _BATCH_SIZE,
    verbose: bool = True,
) -> list[Path]:
    """Write a mask for each image, in the form of the training masks.

    A mask has its image's name, and its subfolder if the images lie in several. Arrays are named
    by position. Masks appear whole or not at all, so a second call resumes an interrupted one.

    Parameters
    ----------
    estimator : fitted predictor, pipeline or search
    X : sequence of images, or a folder of them
    folder : path
        Made if need be.
    method : {"predict", "predict_proba", "predict_uncertainty"}
        The last two write float32 TIFF files, with one band per class or a single one.
    overwrite : bool
        Replace masks that exist. By default they are kept, after a check on a few of them that
        they are this estimator's. An input is never replaced.
    batch_size : int
        Images per call of the estimator.
    verbose : bool
        Show a progress bar.

    Returns
    -------
    list of Path
        The mask of each image.

    Raises
    ------
    ValueError
        Naming the images that could not be labelled, once all the others are written.

    Examples
    --------
    >>> import tempfile
    >>> from skpmg import LabelTransferClassifier
    >>> from skpmg.datasets import make_scenes
    >>> X, y = make_scenes(6, shape=(48, 64))
    >>> model = LabelTransferClassifier(unary="votes", pairwise_weight=0).fit(X[:4], y[:4])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     [path.name for path in predict_to_folder(model, X[4:], folder, verbose=False)]
    ['000000.png', '000001.png']
    """
    _check_batch_size(batch_size)
    predict, folder = _find_method(estimator, method), Path(folder)
    form = _LabelMaps(find_label_codec(estimator)) if method == "predict" else _FloatMaps()
    if _is_folder(X):
        root = Path(X).absolute()
        images: list[Any] = _images_in(root, without=folder)
    else:
        images = check_images(list(X) if isinstance(X, Iterator) else X)
        root = None
    targets = [folder / f"{name}{form.suffix}" for name in _mask_names(images, root)]
    _check_targets(images, targets)
    finished = set() if overwrite else {i for i, target in enumerate(targets) if target.exists()}
    _check_finished(predict, form, [(images[i], targets[i]) for i in sorted(finished)])

    failures = []
    with _progress(len(images), verbose, initial=len(finished)) as bar:
        for batch in _batches((i for i in range(len(images)) if i not in finished), batch_size):
            results = _predict_or_fail(predict, [images[index] for index in batch])
            for index, result in zip(batch, results, strict=True):
                cause = result if isinstance(result, str) else _write(form, targets[index], result)
                if cause is not None:
                    failures.append((describe(images[index], index), cause))
            bar.update(len(batch))
    if failures:
        raise ValueError(
            f"{len(failures)} of {len(images)} images could not be labelled; the masks of the "
            f"others are in {folder}. Repair or remove these and call again:{_listing(failures)}"
        )
    return targets


class _LabelMaps:
    """Files of predicted labels."""

    def __init__(self, codec: LabelCodec) -> None:
        self.codec, self.suffix, self.write = codec, codec.suffix, codec.write

    def holds(self, path: Path, labels: np.ndarray) -> bool:
        expected = np.where(labels == self.codec.ignore_label, -1, labels.astype(np.int64))
        return np.array_equal(self.codec.read(path, str(path)), expected)


class _FloatMaps:
    """Files of probabilities or uncertainties."""

    suffix = ".tif"

    def write(self, path: Path, values: np.ndarray) -> None:
        import tifffile

        bands = "contig" if values.ndim == 3 and values.shape[2] > 1 else None
        tifffile.imwrite(
            path, values.astype(np.float32), photometric="minisblack", planarconfig=bands
        )

    def holds(self, path: Path, values: np.ndarray) -> bool:
        import tifffile

        stored = tifffile.imread(path)
        return stored.shape == values.shape and np.allclose(stored, values, atol=1e-5)


def _steps(estimator: Any) -> list[Any]:
    """Return the transformers that images pass through, and last the predictor itself."""
    *transformers, predictor = _flatten(estimator)
    if not hasattr(predictor, "label_codec_"):
        raise NotFittedError(
            f"This {type(predictor).__name__} is not a fitted skpmg predictor, a pipeline that "
            "ends in one, or a search with a refitted one. Call fit first."
        )
    return [*transformers, predictor]


def _flatten(estimator: Any) -> list[Any]:
    if isinstance(estimator, Pipeline):
        *earlier, last = (step for _, step in estimator.steps)
        return [step for step in earlier if step not in (None, "passthrough")] + _flatten(last)
    if isinstance(estimator, FrozenEstimator):
        return _flatten(estimator.estimator)
    if hasattr(estimator, "best_estimator_"):
        return _flatten(estimator.best_estimator_)
    return [estimator]


def _find_method(estimator: Any, method: str) -> _Predict:
    """Return the method as a function of images, even one that pipelines do not forward."""
    if method not in _METHODS:
        raise ValueError(f"method must be one of {list(_METHODS)}; got {method!r}.")
    *transformers, predictor = _steps(estimator)
    return partial(_call_after, transformers, getattr(predictor, method))


def _call_after(transformers: list[Any], predict: _Predict, images: Any) -> Any:
    for transformer in transformers:
        images = transformer.transform(images)
    return predict(images)


def _predict_batch(predict: _Predict, images: Any, positions: list[int]) -> Any:
    try:
        return predict(images)
    except _BAD_IMAGE as error:
        found = re.search(r"\bimage (\d+)\b", str(error))
        if found and (index := int(found[1])) < len(positions) and positions[index] != index:
            error.add_note(f"That is image {positions[index]} of X.")
        raise


def _listing(failures: list[tuple[str, str]]) -> str:
    # An image that is predicted alone is "image 0" to the estimator.
    lines = [
        f"{name}: {cause.replace('image 0 ', 'it ')}" if number < _N_CAUSES_SHOWN else name
        for number, (name, cause) in enumerate(failures)
    ]
    return "".join(f"\n  {line}" for line in lines)


def _is_folder(X: Any) -> bool:
    return is_path(X) and os.path.isdir(X)


def _images_in(folder: Any, without: Path | None = None) -> list[Path]:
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


def _check_batch_size(batch_size: Any) -> None:
    if not isinstance(batch_size, Integral) or int(batch_size) < 1:
        raise ValueError(f"batch_size must be an integer ≥ 1; got {batch_size!r}.")


def _batches(items: Iterable, size: int) -> Iterator[list]:
    iterator = iter(items)
    while batch := list(islice(iterator, size)):
        yield batch


def _progress(total: int | None, verbose: bool, initial: int = 0) -> Any:
    from tqdm.auto import tqdm

    return tqdm(total=total, initial=initial, desc="Labelling", unit="image", disable=not verbose)


def _mask_names(images: Sequence[Any], root: Path | None) -> list[str]:
    paths = {i: Path(os.path.abspath(image)) for i, image in enumerate(images) if is_path(image)}
    if paths:
        root = Path(os.path.abspath(root or os.path.commonpath([p.parent for p in paths.values()])))
    return [
        str(paths[i].relative_to(root or "").with_suffix("")) if i in paths else f"{i:06d}"
        for i in range(len(images))
    ]


def _check_targets(images: Sequence[Any], targets: list[Path]) -> None:
    """Refuse masks that would land on an input or on each other."""
    files = (image if is_path(image) else getattr(image, "filename", None) for image in images)
    inputs = {_file_identity(file) for file in files if file} - {None}
    owners: dict[str, str] = {}
    for index, target in enumerate(targets):
        name = describe(images[index], index)
        if _file_identity(target) in inputs:
            raise ValueError(
                f"The mask of {name} would overwrite the input {target}. Pass another folder."
            )
        # Some file systems take names that differ only in case for one name.
        owner = owners.setdefault(str(target).casefold(), name)
        if owner != name:
            raise ValueError(f"{owner} and {name} would both have the mask {target}. Rename one.")


def _file_identity(path: Any) -> tuple[int, int] | None:
    """Return what all names of one file share, links included."""
    if not os.path.exists(path):
        return None
    status = os.stat(path)
    return status.st_dev, status.st_ino


def _check_finished(
    predict: _Predict, form: _LabelMaps | _FloatMaps, pairs: list[tuple[Any, Path]]
) -> None:
    """Refuse to resume from masks that another model, or other images, gave."""

    def differs(image: Any, target: Path) -> bool:
        (result,) = _predict_or_fail(predict, [image])
        if isinstance(result, str):
            return False  # an image that has since become unreadable says nothing
        try:
            return not form.holds(target, result)
        except ValueError:
            return True

    def is_newer(image: Any, target: Path) -> bool:
        exists = is_path(image) and os.path.exists(image)
        return exists and os.path.getmtime(image) > target.stat().st_mtime

    sample = pairs[:: max(1, len(pairs) // _N_RESUME_CHECKS)][:_N_RESUME_CHECKS]
    foreign = [target for image, target in sample if differs(image, target)]
    if 2 * len(foreign) <= len(sample):  # the user may have corrected a few
        stale = (pair[1] for pair in pairs if is_newer(*pair) and differs(*pair))
        foreign = list(islice(stale, 1))
    if foreign:
        raise FileExistsError(
            f"{foreign[0]} exists and is not what this estimator predicts for its image. "
            "Pass another folder, or overwrite=True to replace the masks in this one."
        )


def _predict_or_fail(predict: _Predict, images: list[Any]) -> list[Any]:
    """Return a label map for each image, or the cause of its failure as text."""
    try:
        return list(predict(images))
    except _BAD_IMAGE as error:
        if len(images) == 1:
            return [str(error)]
    return [_predict_or_fail(predict, [image])[0] for image in images]


def _write(form: _LabelMaps | _FloatMaps, target: Path, result: np.ndarray) -> str | None:
    """Write a file whole or not at all. Return the cause if its format cannot hold the result."""
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{os.getpid()}.{target.name}")
    try:
        form.write(draft, result)
        draft.replace(target)
    except ValueError as error:
        return str(error)
    finally:
        draft.unlink(missing_ok=True)
    return None
