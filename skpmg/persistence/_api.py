"""`skpmg.save` and `skpmg.load`."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

import skpmg
from skpmg._cache import open_memory
from skpmg._parameters import refuse
from skpmg.persistence._arrays import read_arrays, write_arrays
from skpmg.persistence._decoding import check_functions, check_types, decode_model
from skpmg.persistence._encoding import Encoder
from skpmg.persistence._errors import ModelFileError
from skpmg.persistence._folder import read_manifest, write_manifest, writing
from skpmg.persistence._types import name_of


def save(estimator: Any, path: str | os.PathLike) -> None:
    """Write a fitted estimator to a folder, as plain arrays and JSON.

    Saving over an earlier model keeps its unchanged files, so a grown library is appended to. If
    the save is interrupted or the disk fills, the earlier model stays whole.

    Parameters
    ----------
    estimator : estimator
        One of skpmg's three, or a ``Pipeline`` of them. Its `memory`, callbacks, metadata requests
        and plain functions are not stored.
    path : path
        A new or empty folder, or one that holds a model. Any other is refused.

    Examples
    --------
    >>> import tempfile
    >>> import skpmg
    >>> X, y = skpmg.datasets.make_scenes(4, shape=(48, 64))
    >>> model = skpmg.LabelTransferClassifier(unary="votes").fit(X[:3], y[:3])
    >>> with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
    ...     skpmg.save(model, folder)
    ...     skpmg.load(folder).predict(X[3:])[0].shape
    (48, 64)
    """
    if not (isinstance(estimator, BaseEstimator) and name_of(estimator)):
        hint = " Pass its best_estimator_." if hasattr(estimator, "best_estimator_") else ""
        raise TypeError(
            "save(estimator, path) takes one of skpmg's estimators or a Pipeline of them; got a "
            f"{type(estimator).__name__}.{hint}"
        )
    check_is_fitted(estimator)
    folder, encoder = Path(path), Encoder()
    encoder.encode(estimator, "estimator")
    with writing(folder) as earlier:
        files, arrays = write_arrays(folder, encoder.arrays, earlier["files"] if earlier else [])
        manifest = {
            "written_by": skpmg.__version__,
            "types": encoder.types,
            "functions": encoder.functions,
            "skops": encoder.foreign,
            "files": files,
            "arrays": arrays,
            "objects": encoder.objects,
        }
        write_manifest(folder, manifest)


def load(
    path: str | os.PathLike,
    *,
    trusted: Sequence[str] = (),
    functions: Mapping[str, Callable[..., Any]] | None = None,
    memory: Any = None,
    verify: bool = True,
) -> Any:
    """Read a model that `save` wrote. The library stays on disk, and no code in the folder is run.

    Parameters
    ----------
    path : path
    trusted : sequence of str, default=()
        The full names of further types that the user's own scikit-learn parts may hold. If any
        are lacking, the error lists them.
    functions : dict, optional
        The plain functions that the model was fitted with, by parameter: ``{"features": f}``.
    memory : path or joblib.Memory, optional
        The cache for the loaded skpmg estimators.
    verify : bool, default=True
        Read every file once to compare it with its checksum. Without that only sizes are checked,
        and a damaged file can crash the process.

    Returns
    -------
    estimator

    Raises
    ------
    skpmg.persistence.ModelFileError
        If the folder holds no model, or one that is damaged, newer or not trusted.
    """
    if isinstance(trusted, str | bool) or not all(isinstance(name, str) for name in trusted):
        raise refuse("trusted", trusted, "a list of full type names, such as ['mine.Classifier']")
    open_memory(memory)
    manifest, arrays = _read(Path(path), verify)
    check_functions(manifest["functions"], functions or {})
    return decode_model(manifest, arrays, trusted, functions or {}, memory)


def _read(folder: Path, verify: bool) -> tuple[dict[str, Any], list[np.ndarray]]:
    manifest = read_manifest(folder)
    while True:
        check_types(manifest["types"], manifest["written_by"])
        try:
            return manifest, read_arrays(folder, manifest, verify)
        except ModelFileError:
            # A save in another process may just have replaced the model and deleted its files.
            if manifest == (manifest := read_manifest(folder)):
                raise
