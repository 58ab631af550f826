"""Label any number of images in bounded memory."""

import os
from collections.abc import Iterable, Iterator, Sequence, Sized
from itertools import islice
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from .inputs import LabelCodec, check_images, describe, is_one_image
from .inputs._folders import list_files
from .inputs._sources import is_path

_N_RESUME_CHECKS = 5
_BAD_IMAGE = (ValueError, OSError)


def find_label_codec(estimator: Any) -> LabelCodec:
    """Return the codec of the predictor inside any pipelines, searches and frozen estimators."""
    if isinstance(estimator, Pipeline):
        return find_label_codec(estimator[-1])
    if isinstance(estimator, FrozenEstimator):
        return find_label_codec(estimator.estimator)
    if hasattr(estimator, "best_estimator_"):
        return find_label_codec(estimator.best_estimator_)
    if not hasattr(estimator, "label_codec_"):
        raise NotFittedError(
            f"This {type(estimator).__name__} is not a fitted skpmg predictor, a pipeline that "
            "ends in one, or a search with a refitted one. Call fit first."
        )
    return estimator.label_codec_


def iter_predict(
    estimator: Any, X: Any, *, method: str = "predict", batch_size: int = 16, verbose: bool = False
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
    if method not in ("predict", "predict_proba", "predict_uncertainty"):
        raise ValueError(
            f'method must be "predict", "predict_proba" or "predict_uncertainty"; got {method!r}.'
        )
    _check_batch_size(batch_size)
    predict = getattr(estimator, method)
    images = _images_in(X) if _is_folder(X) else X
    if is_one_image(images):
        check_images(images)  # raises, saying what to pass

    def predictions() -> Iterator[np.ndarray]:
        with _progress(len(images) if isinstance(images, Sized) else None, verbose) as bar:
            for number, batch in enumerate(_batches(images, batch_size)):
                try:
                    results = predict(batch)
                except _BAD_IMAGE as error:
                    if number:
                        error.add_note(f"Here image 0 is image {number * batch_size} of X.")
                    raise
                bar.update(len(batch))
                yield from results

    return predictions()


def predict_to_folder(
    estimator: Any,
    X: Any,
    folder: str | os.PathLike,
    *,
    overwrite: bool = False,
    batch_size: int = 16,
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
    codec, folder = find_label_codec(estimator), Path(folder)
    if _is_folder(X):
        root = Path(X).absolute()
        images: list[Any] = _images_in(root, without=folder)
    else:
        images = check_images(list(X) if isinstance(X, Iterator) else X)
        root = None
    targets = [folder / f"{name}{codec.suffix}" for name in _mask_names(images, root)]
    _check_targets(images, targets)
    finished = set() if overwrite else {i for i, target in enumerate(targets) if target.exists()}
    _check_finished(estimator, codec, [(images[i], targets[i]) for i in sorted(finished)])

    failures = {}
    with _progress(len(images), verbose, initial=len(finished)) as bar:
        for batch in _batches((i for i in range(len(images)) if i not in finished), batch_size):
            results = _predict_or_fail(estimator, [images[index] for index in batch])
            for index, result in zip(batch, results, strict=True):
                if isinstance(result, str):
                    failures[describe(images[index], index)] = result
                else:
                    _write_whole(codec, targets[index], result)
            bar.update(len(batch))
    if failures:
        causes = "".join(f"\n  {name}: {cause}" for name, cause in failures.items())
        raise ValueError(
            f"{len(failures)} of {len(images)} images could not be labelled; the masks of the "
            f"others are in {folder}. Repair or remove these and call again:{causes}"
        )
    return targets


def _is_folder(X: Any) -> bool:
    return is_path(X) and os.path.isdir(X)


def _images_in(folder: Any, without: Path | None = None) -> list[Path]:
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


def _check_finished(estimator: Any, codec: LabelCodec, pairs: list[tuple[Any, Path]]) -> None:
    """Refuse to resume from masks that another model, or other images, gave."""

    def differs(image: Any, target: Path) -> bool:
        (labels,) = _predict_or_fail(estimator, [image])
        try:
            return not np.array_equal(codec.read(target, str(target)), labels)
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


def _predict_or_fail(estimator: Any, images: list[Any]) -> list[Any]:
    """Return a label map for each image, or the cause of its failure as text."""
    try:
        return list(estimator.predict(images))
    except _BAD_IMAGE as error:
        if len(images) == 1:
            return [str(error)]
    return [_predict_or_fail(estimator, [image])[0] for image in images]


def _write_whole(codec: LabelCodec, target: Path, labels: np.ndarray) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{os.getpid()}.{target.name}")
    try:
        codec.write(partial, labels)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
