"""Pair the images in a folder with their masks."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from skpmg.inputs import LabelCodec, Source, describe
from skpmg.inputs._files import IMAGE_SUFFIXES, TEXT_SUFFIXES, suffix_of
from skpmg.inputs._folders import list_files

# Words that say what a file or folder holds, rather than which scene it shows.
_MASK_WORDS = (
    "masks?|labels?|labelids|labeltrainids|gt|gtfine|ground_?truths?|truth|seg|segmentations?|"
    "segmentationclass|annot|annotations?|ann|manual1?|regions"
)
_IMAGE_WORDS = "images?|imgs?|jpegimages|photos?|rgb|raw|sat|leftimg8bit|training"
_MASK_NAME = re.compile(
    rf"^(?:{_MASK_WORDS})[-_. ]?(?=\d)|^(?:{_MASK_WORDS})[-_. ]|(?:[-_. ](?:{_MASK_WORDS}|l|m|p))+$"
)
_IMAGE_NAME = re.compile(
    rf"^(?:{_IMAGE_WORDS})[-_. ]?(?=\d)|^(?:{_IMAGE_WORDS})[-_. ]|[-_. ](?:{_IMAGE_WORDS})$"
)
_MASK_FOLDER = re.compile(rf"(?:^|[-_ ])(?:{_MASK_WORDS})$|annot$")
_IMAGE_FOLDER = re.compile(rf"(?:^|[-_ ])(?:{_IMAGE_WORDS})$")


def read_label_map(
    source: Source, *, palette: Any = None, ignore_label: Any = "auto"
) -> np.ndarray:
    """Read one mask as integer labels.

    Parameters
    ----------
    source : path, PIL image or ndarray
    palette : dict, sequence of colours or path, optional
        Needed for an RGB mask, since one file cannot show how a whole set is numbered. Without
        it, a palette PNG gives its indices.
    ignore_label : "auto", int or None
        A value to return as -1, like negative values and NaN.

    Returns
    -------
    ndarray of shape (H, W), in the smallest integer type that fits

    Examples
    --------
    >>> mask = np.array([[[255, 0, 0], [0, 0, 0]]], dtype=np.uint8)
    >>> read_label_map(mask, palette={(255, 0, 0): 3, (0, 0, 0): -1})
    array([[ 3, -1]], dtype=int8)
    """
    codec = LabelCodec.from_masks(
        [], ignore_label=ignore_label, palette=palette, for_training=False
    )
    return codec.read(source, describe(source, 0, "mask"))


def load_folder(
    images: str | os.PathLike,
    masks: str | os.PathLike | None = None,
    *,
    mask_suffix: str | None = None,
    allow_unlabeled: bool = False,
) -> tuple[list[Path], list[Path | None]]:
    """Pair images with masks by name. No file is opened.

    Extensions, letter case and marks such as ``_mask``, ``_L`` and ``_GT`` may differ.
    Subfolders are searched too. Dot files and files that are not images are skipped.

    Parameters
    ----------
    images : path
        The folder of images.
    masks : path, optional
        The folder of masks. By default they are looked for under `images`: in subfolders with
        names such as ``masks`` or ``labels``, or else beside the images, by their marks.
    mask_suffix : str, optional
        What a mask's name has after its image's, before the extension: for an unusual mark, or
        to choose among several masks per image.
    allow_unlabeled : bool
        Give an image without a mask None, rather than an error.

    Returns
    -------
    X : list of Path
        In order of name.
    y : list of Path

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     for name in ["a.JPG", "A_mask.png", "Thumbs.db"]:
    ...         Path(folder, name).touch()
    ...     X, y = load_folder(folder)
    >>> X[0].name, y[0].name
    ('a.JPG', 'A_mask.png')
    """
    image_root = Path(images)
    mask_root = image_root if masks is None else Path(masks)
    image_paths, mask_paths = _find_files(image_root, mask_root, mask_suffix)
    if not image_paths:
        raise ValueError(f"The folder {image_root} holds no images.")

    def mask_stem(path: Path) -> str:
        return _stem(path).removesuffix((mask_suffix or "").casefold())

    def bare_mask_stem(path: Path) -> str:
        return _MASK_NAME.sub("", mask_stem(path))

    spellings: list[tuple[Callable[[Path], str], Callable[[Path], str]]] = [
        (_stem, mask_stem),
        (lambda path: _stem(path) + suffix_of(path), mask_stem),
        (_stem, lambda path: re.sub(rf"[-_. ](?:{_MASK_WORDS}|l|m|p)$", "", mask_stem(path))),
        (_stem, bare_mask_stem),
        (lambda path: _IMAGE_NAME.sub("", _stem(path)), bare_mask_stem),
    ]
    # "a_l.png" may belong to "a_l.jpg" or to "a.jpg". The spelling that pairs most files decides,
    # and then the closest one.
    spellings.sort(
        key=lambda keys: -len({*map(keys[0], image_paths)} & {*map(keys[1], mask_paths)})
    )
    mask_of: dict[Path, Path] = {}
    for image_key, mask_key in spellings:
        taken = set(mask_of.values())
        left = _group([p for p in image_paths if p not in mask_of], image_root, image_key)
        right = _group([p for p in mask_paths if p not in taken], mask_root, mask_key)
        for key in left:
            if key in right:
                mask_of[left[key][0]] = _only_mask(left[key], right[key])

    taken = set(mask_of.values())
    # A text file that pairs with nothing is a legend, a split or a note.
    orphans = [p for p in mask_paths if p not in taken and suffix_of(p) not in TEXT_SUFFIXES]
    unlabelled = [] if allow_unlabeled else [p for p in image_paths if p not in mask_of]
    if orphans or unlabelled:
        raise ValueError(
            _listing("Images without a mask", unlabelled)
            + _listing("Masks without an image", orphans)
            + "Name each mask after its image. Pass the folder of masks as `masks`, mask_suffix "
            "for an unusual ending, or allow_unlabeled=True to keep images that have no mask."
        )
    return image_paths, [mask_of.get(path) for path in image_paths]


def _stem(path: Path) -> str:
    return unicodedata.normalize("NFC", path.stem).casefold()  # macOS spells accents apart


def _find_files(
    image_root: Path, mask_root: Path, mask_suffix: str | None
) -> tuple[list[Path], list[Path]]:
    def has_suffix(path: Path) -> bool:
        return _stem(path).endswith((mask_suffix or "").casefold())

    images = list_files(image_root)
    masks = list_files(mask_root, IMAGE_SUFFIXES + TEXT_SUFFIXES)
    image_home, mask_home = image_root.resolve(), mask_root.resolve()
    if image_home == mask_home:
        in_mask_folders = [
            path
            for path in masks
            if any(_MASK_FOLDER.search(part) for part in _folders(path, mask_root))
        ]
        if in_mask_folders:
            masks = in_mask_folders
        elif mask_suffix:
            masks = [path for path in masks if has_suffix(path)]
        else:
            masks = [path for path in masks if _MASK_NAME.search(_stem(path))]
        excluded = {image_root / path.relative_to(mask_root) for path in masks}
        images = [path for path in images if path not in excluded]
    elif image_home in mask_home.parents:
        inner = image_root / mask_home.relative_to(image_home)
        images = [path for path in images if inner not in path.parents]
    elif mask_home in image_home.parents:
        inner = mask_root / image_home.relative_to(mask_home)
        masks = [path for path in masks if inner not in path.parents]
    return images, [path for path in masks if has_suffix(path)]


def _folders(path: Path, root: Path) -> list[str]:
    return [part.casefold() for part in path.parts[len(root.parts) : -1]]


def _group(paths: list[Path], root: Path, key: Callable[[Path], str]) -> dict[tuple, list[Path]]:
    groups = defaultdict(list)
    for path in paths:
        places = (
            _IMAGE_FOLDER.sub("", _MASK_FOLDER.sub("", part)) for part in _folders(path, root)
        )
        groups[(*filter(None, places), key(path))].append(path)
    return groups


def _only_mask(images: list[Path], masks: list[Path]) -> Path:
    # Beside a picture, a text file of the same name holds boxes or notes.
    masks = [path for path in masks if suffix_of(path) not in TEXT_SUFFIXES] or masks
    if len(images) > 1:
        raise ValueError(
            f"{images[0]} and {images[1]} both match {masks[0]}. Rename or remove one."
        )
    if len(masks) > 1:
        raise ValueError(
            f"{masks[0]} and {masks[1]} both match {images[0]}. "
            "Pass mask_suffix to choose, or remove one."
        )
    return masks[0]


def _listing(title: str, paths: list[Path]) -> str:
    if not paths:
        return ""
    more = f" and {len(paths) - 20} more" if len(paths) > 20 else ""
    return f"{title}: {', '.join(map(str, paths[:20]))}{more}.\n"
