"""Check the containers that images and masks arrive in, without decoding anything."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np
from PIL import Image, ImageFile

Source: TypeAlias = np.ndarray | Image.Image | str | os.PathLike


def is_path(source: object) -> bool:
    """Tell whether a source names a file."""
    return isinstance(source, str | os.PathLike)


def describe(source: Any, index: int, noun: str = "image") -> str:
    """Name an item for a message: by its file if it has one, or else by its position.

    Examples
    --------
    >>> describe(np.zeros((4, 4)), 3), describe("masks/a.png", 3, "mask")
    ('image 3', 'masks/a.png')
    """
    if is_path(source):
        return os.fspath(source)
    if isinstance(source, ImageFile.ImageFile) and source.filename:
        return os.fsdecode(source.filename)
    return f"{noun} {index}"


def object_array(items: Iterable[Any]) -> np.ndarray:
    """Put items in a 1-D object array, even when they are arrays of one shape.

    Examples
    --------
    >>> object_array([np.zeros((2, 2)), np.zeros((2, 2))]).shape
    (2,)
    """
    return np.fromiter(items, dtype=object)


def is_one_image(X: Any) -> bool:
    """Tell one image or mask from a collection of them.

    A 3-D array is one image when its last axis is too short to be a width.
    """
    if is_path(X) or isinstance(X, Image.Image):
        return True
    if not isinstance(X, np.ndarray) or X.dtype.kind in "OUS":
        return False
    if X.ndim == 3:
        last = X.shape[2]
        return last <= 4 or (last < 16 and 2 * last <= min(X.shape[:2]))
    return X.ndim == 2


def check_images(X: Any, allow: type | tuple[type, ...] = ()) -> list[Any]:
    """Return the images of `X` as a list of arrays, PIL images and paths.

    Parameters
    ----------
    X : sequence of images, or ndarray of shape (N, H, W) or (N, H, W, C)
    allow : type or tuple of types
        Further kinds of item to let through as they are.

    Examples
    --------
    >>> len(check_images(np.zeros((5, 32, 32, 3))))
    5
    """
    if isinstance(X, allow):
        raise ValueError(f"X is one {type(X).__name__}, but a list is expected. Pass [X].")
    items = _as_list(X, "X", "image")
    if not items:
        raise ValueError("X holds no images. Pass at least one.")
    return [
        item if isinstance(item, allow) else _as_source(item, f"image {index}")
        for index, item in enumerate(items)
    ]


def check_masks(y: Any, n_images: int) -> list[Any]:
    """Return the masks of `y` as a list of sources, with None for an unlabelled image.

    Examples
    --------
    >>> check_masks(["a.png", None], 2)
    ['a.png', None]
    """
    if y is None:
        raise ValueError(
            "This estimator requires y to be passed, but the target y is None. "
            "Pass one label map per image."
        )
    is_stack = isinstance(y, np.ndarray) and y.ndim == 3 and len(y) == n_images
    items = list(y) if is_stack else _as_list(y, "y", "mask")
    if len(items) != n_images:
        raise ValueError(
            f"X has {n_images} images but y has {len(items)} masks. "
            "Pass one mask per image, and None for an image without labels."
        )
    # pandas spells a missing entry NaN.
    return [
        None
        if item is None or (isinstance(item, float) and np.isnan(item))
        else _as_source(item, f"mask {index}")
        for index, item in enumerate(items)
    ]


def _as_list(items: Any, argument: str, noun: str) -> list[Any]:
    if is_path(items) and os.path.isdir(items):
        raise ValueError(
            f"{argument} is the folder {os.fspath(items)}, but a list of {noun}s is expected. "
            "Pass what skpmg.datasets.load_folder returns."
        )
    if hasattr(items, "columns"):
        raise TypeError(f"{argument} is a table. Pass the column that holds the {noun}s.")
    if is_one_image(items):
        shape = f" of shape {items.shape}" if isinstance(items, np.ndarray) else ""
        raise ValueError(
            f"{argument} looks like one {noun}{shape}, but a list of {noun}s is expected. "
            f"Pass [{argument}], or list({argument}) if it is a stack of very narrow {noun}s."
        )
    is_sequence = hasattr(items, "__len__") and hasattr(items, "__getitem__")
    if not is_sequence or isinstance(items, Mapping | bytes) or hasattr(items, "toarray"):
        raise TypeError(
            f"{argument} must be a list of {noun}s or a stacked array, "
            f"not a {type(items).__name__}."
        )
    return list(items)


def _as_source(item: Any, name: str) -> Source:
    if is_path(item) or isinstance(item, Image.Image):
        return item
    if not hasattr(item, "__array__"):
        raise TypeError(
            f"{name} is a {type(item).__name__}. Pass an array, a PIL image or a file's path."
        )
    array = np.asanyarray(item)
    if array.ndim not in (2, 3):
        raise ValueError(f"{name} has shape {array.shape}. Pass an array (H, W) or (H, W, C).")
    return array
