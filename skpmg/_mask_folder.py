"""Write the predictions for any number of images to a folder, in a way that can be resumed."""

import os
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from skpmg._batch import (
    BAD_IMAGE,
    BATCH_SIZE,
    batches,
    check_batch_size,
    images_in,
    is_folder,
    progress_bar,
)
from skpmg._steps import Predict, find_label_codec, find_method
from skpmg.inputs import LabelCodec, check_images, describe
from skpmg.inputs._sources import is_path

_N_RESUME_CHECKS = 5
_N_CAUSES_SHOWN = 20


def predict_to_folder(
    estimator: Any,
    X: Any,
    folder: str | os.PathLike,
    *,
    method: str = "predict",
    overwrite: bool = False,
    batch_size: int = BATCH_SIZE,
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
    check_batch_size(batch_size)
    predict, folder = find_method(estimator, method), Path(folder)
    form = _LabelMaps(find_label_codec(estimator)) if method == "predict" else _FloatMaps()
    if is_folder(X):
        root = Path(X).absolute()
        images: list[Any] = images_in(root, without=folder)
    else:
        images = check_images(list(X) if isinstance(X, Iterator) else X)
        root = None
    targets = [folder / f"{name}{form.suffix}" for name in _mask_names(images, root)]
    _check_targets(images, targets)
    finished = set() if overwrite else {i for i, target in enumerate(targets) if target.exists()}
    _check_finished(predict, form, [(images[i], targets[i]) for i in sorted(finished)])

    failures = []
    with progress_bar(len(images), verbose, initial=len(finished)) as bar:
        for batch in batches((i for i in range(len(images)) if i not in finished), batch_size):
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


def _listing(failures: list[tuple[str, str]]) -> str:
    # An image that is predicted alone is "image 0" to the estimator.
    lines = [
        f"{name}: {cause.replace('image 0 ', 'it ')}" if number < _N_CAUSES_SHOWN else name
        for number, (name, cause) in enumerate(failures)
    ]
    return "".join(f"\n  {line}" for line in lines)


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
    predict: Predict, form: _LabelMaps | _FloatMaps, pairs: list[tuple[Any, Path]]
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


def _predict_or_fail(predict: Predict, images: list[Any]) -> list[Any]:
    """Return a label map for each image, or the cause of its failure as text."""
    try:
        return list(predict(images))
    except BAD_IMAGE as error:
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
