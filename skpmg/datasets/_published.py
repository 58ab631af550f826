"""Loaders for the data sets of the papers, from folders on disk. Nothing is downloaded."""

import os
from collections.abc import Callable
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from sklearn.utils import Bunch

from skpmg.inputs import LabelCodec
from skpmg.inputs._folders import list_files

_STANFORD_CLASSES = {
    "regions": ("sky", "tree", "road", "grass", "water", "building", "mountain", "foreground"),
    "surfaces": ("sky", "horizontal", "vertical"),
}
_CAMVID_CLASSES = (
    *("sky", "building", "pole", "road", "pavement", "tree"),
    *("sign", "fence", "car", "pedestrian", "bicyclist"),
)
_MSRC_COLOURS = {
    "building": (128, 0, 0),
    "grass": (0, 128, 0),
    "tree": (128, 128, 0),
    "cow": (0, 0, 128),
    "sheep": (0, 128, 128),
    "sky": (128, 128, 128),
    "aeroplane": (192, 0, 0),
    "water": (64, 128, 0),
    "face": (192, 128, 0),
    "car": (64, 0, 128),
    "bicycle": (192, 0, 128),
    "flower": (64, 128, 128),
    "sign": (192, 128, 128),
    "bird": (0, 64, 0),
    "book": (128, 64, 0),
    "chair": (0, 192, 0),
    "road": (128, 64, 128),
    "cat": (0, 192, 128),
    "dog": (128, 192, 128),
    "body": (64, 64, 0),
    "boat": (192, 64, 0),
}
# Black, and the two classes that the standard protocol leaves out: horse and mountain.
_MSRC_VOID = ((0, 0, 0), (128, 0, 128), (64, 0, 0))


def load_stanford(
    folder: str | os.PathLike,
    split: str = "train",
    *,
    labels: str = "regions",
    return_X_y: bool = False,
) -> Any:
    """Load the Stanford Background set (Gould, Fulton and Koller 2009).

    Parameters
    ----------
    folder : path
        ``iccv09Data``, or the folder that holds it.
    split : {"train", "test", "all"}
        The first two are the names listed in ``train.txt`` and ``test.txt``.
    labels : {"regions", "surfaces"}
        The 8 semantic or the 3 geometric classes.
    return_X_y : bool
        Return ``(images, label_maps)`` only.

    Returns
    -------
    Bunch
        `images` (paths), `label_maps` (int8 arrays (H, W) of indices into `class_names`, with -1
        for void), `names`, `class_names` and `groups` (None unless images come in sequences).

    Examples
    --------
    >>> X, y = load_stanford("data", "train", return_X_y=True)  # doctest: +SKIP
    """
    if labels not in _STANFORD_CLASSES:
        raise ValueError(f'labels must be "regions" or "surfaces"; got {labels!r}.')
    root = _find_root(folder, "iccv09Data", "labels")
    images = _listed_images(root, "images", split)
    masks = [root / "labels" / f"{image.stem}.{labels}.txt" for image in images]
    return _load(images, masks, LabelCodec(()).read, _STANFORD_CLASSES[labels], return_X_y)


def load_msrc(folder: str | os.PathLike, split: str = "train", *, return_X_y: bool = False) -> Any:
    """Load the 21-class MSRC set (Microsoft Research Cambridge); horse and mountain are void.

    `folder` is ``MSRC_ObjCategImageDatabase_v2`` or the folder that holds it. The other parameters
    and the result are those of `load_stanford`.

    Examples
    --------
    >>> X, y = load_msrc("data", "test", return_X_y=True)  # doctest: +SKIP
    """
    root = _find_root(folder, "MSRC_ObjCategImageDatabase_v2", "GroundTruth")
    images = _listed_images(root, "Images", split)
    masks = _named(root / "GroundTruth", [f"{image.stem}_GT" for image in images])
    palette = {colour: label for label, colour in enumerate(_MSRC_COLOURS.values())}
    palette |= dict.fromkeys(_MSRC_VOID, -1)
    codec = LabelCodec.from_masks([], palette=palette, for_training=False)
    return _load(images, masks, codec.read, tuple(_MSRC_COLOURS), return_X_y)


def load_camvid(
    folder: str | os.PathLike, split: str = "train", *, return_X_y: bool = False
) -> Any:
    """Load the 11-class CamVid set (Brostow et al. 2008) in SegNet's layout.

    `folder` is ``CamVid`` or the folder that holds it, and `split` may also be "val". `groups`
    names each frame's video. The rest is as in `load_stanford`.

    Examples
    --------
    >>> camvid = load_camvid("data", "train")  # doctest: +SKIP
    >>> model.fit(camvid.images, camvid.label_maps, groups=camvid.groups)  # doctest: +SKIP
    """
    parts = ("train", "val", "test")
    _check_split(split, parts)
    root = _find_root(folder, "CamVid", "trainannot")
    images, masks = [], []
    for part in parts if split == "all" else (split,):
        frames = list_files(root / part)
        images += frames
        masks += _named(root / f"{part}annot", [frame.stem for frame in frames])
    groups = np.array([image.stem.split("_")[0] for image in images])
    read = LabelCodec((), ignore_label=len(_CAMVID_CLASSES)).read
    return _load(images, masks, read, _CAMVID_CLASSES, return_X_y, groups)


def load_siftflow(
    folder: str | os.PathLike, split: str = "train", *, return_X_y: bool = False
) -> Any:
    """Load the 33-class SIFT Flow set (Liu, Yuen and Torralba 2009), with masks as images.

    `folder` is ``siftflow`` or the folder that holds it. The files' labels 1 to 33 become 0 to 32.
    The rest is as in `load_stanford`.

    Examples
    --------
    >>> X, y = load_siftflow("data", "test", return_X_y=True)  # doctest: +SKIP
    """
    root = _find_root(folder, "siftflow", "classes.txt")
    images = _listed_images(root, "images", split)
    masks = _named(root / "labels", [image.stem for image in images])
    class_names = [line.split(maxsplit=1)[-1] for line in _lines(root / "classes.txt")]
    codec = LabelCodec(tuple(range(1, len(class_names) + 1)), ignore_label=0)
    return _load(images, masks, codec.encode, tuple(class_names), return_X_y)


def _find_root(folder: str | os.PathLike, name: str, landmark: str) -> Path:
    for root in (Path(folder, name), Path(folder)):
        if (root / landmark).exists():
            return root
    raise FileNotFoundError(
        f"{os.fspath(folder)} holds neither {landmark} nor {name}/{landmark}. "
        f"Pass the {name} folder, or the folder that it was unpacked into."
    )


def _check_split(split: str, parts: tuple[str, ...]) -> None:
    if split not in (*parts, "all"):
        raise ValueError(f"split must be one of {[*parts, 'all']}; got {split!r}.")


def _lines(path: Path) -> list[str]:
    return [line.strip() for line in path.read_text("utf-8-sig").splitlines() if line.strip()]


def _listed_images(root: Path, subfolder: str, split: str) -> list[Path]:
    _check_split(split, ("train", "test"))
    if split == "all":
        return list_files(root / subfolder)
    listing = root / f"{split}.txt"
    if not listing.exists():
        raise FileNotFoundError(
            f'There is no {listing}. List the images in it, one a line, or pass split="all".'
        )
    # A Windows path takes both kinds of slash.
    names = [PureWindowsPath(line).stem for line in _lines(listing)]
    if not names:
        raise ValueError(f"{listing} is empty. List the images in it, one a line.")
    return _named(root / subfolder, names)


def _named(folder: Path, stems: list[str]) -> list[Path]:
    """Return the files with these names, whatever their image format."""
    files = {path.stem: path for path in list_files(folder)}
    if lacking := [stem for stem in stems if stem not in files]:
        raise FileNotFoundError(f"{folder} lacks {len(lacking)} files, such as {lacking[0]}.")
    return [files[stem] for stem in stems]


def _load(
    images: list[Path],
    masks: list[Path],
    read: Callable[[Path, str], np.ndarray],
    class_names: tuple[str, ...],
    return_X_y: bool,
    groups: np.ndarray | None = None,
) -> Any:
    label_maps = []
    for path in masks:
        labels = read(path, str(path))
        if labels.max() >= len(class_names):
            raise ValueError(
                f"{path} holds the label {labels.max()}; the set has {len(class_names)} classes."
            )
        label_maps.append(labels.astype(np.int8))
    if return_X_y:
        return images, label_maps
    return Bunch(
        images=images,
        label_maps=label_maps,
        names=[image.stem for image in images],
        class_names=list(class_names),
        groups=groups,
    )
