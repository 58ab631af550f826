"""Images on their way into the library: which of them enter, and where they may be matched."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from skpmg._parameters import check_groups
from skpmg.graph._index import Index
from skpmg.graph._library import Entry, find_targets
from skpmg.graph._pyramid import Pyramid
from skpmg.inputs import ImageFormat, Picture, check_images, check_masks, describe
from skpmg.inputs._masks import decode_mask

_SAMPLE_IMAGES, _SAMPLE_VALUES = 32, 1 << 27
_MOSTLY_LABELLED = 0.5

# Returns where an image has labels.
Region = Callable[[], np.ndarray]


@dataclass(frozen=True)
class Intake:
    sources: list[Any]
    names: list[str]  # for messages
    regions: list[Region | None]
    groups: list[str | None]

    @classmethod
    def check(cls, X: Any, y: Any, groups: Any, ignore_label: int | None) -> "Intake":
        sources = check_images(X)
        masks = [None] * len(sources) if y is None else check_masks(y, len(sources))
        names: Any = check_groups(groups, len(sources)) or [None] * len(sources)
        labelled = [index for index, mask in enumerate(masks) if mask is not None]
        kept = labelled or range(len(sources))
        return cls(
            [sources[i] for i in kept],
            [describe(sources[i], i) for i in kept],
            [
                partial(_labelled, masks[i], describe(masks[i], i, "mask"), ignore_label)
                if labelled
                else None
                for i in kept
            ],
            [names[i] for i in kept],
        )


def _labelled(source: Any, name: str, ignore_label: int | None) -> np.ndarray:
    """Find the void in a mask, and leave every other question about it to the predictor."""
    mask = decode_mask(source, name)
    if ignore_label is None:
        return np.ones(mask.values.shape, bool)
    if mask.ids is None and ignore_label > 0:
        raise ValueError(
            f"{name} is colour-coded, so the transformer cannot find ignore_label={ignore_label} "
            "in it. Pass 0 if black is void, or else leave it at -1."
        )
    values = mask.distinct if mask.ids is None else mask.ids
    return mask.paint((values >= 0) & (values != ignore_label))


def read_sample(intake: Intake, image_format: ImageFormat) -> dict[int, Picture]:
    """Decode images from all over the set: as many as settle the automatic parameters."""
    n = len(intake.sources)
    sample, size = {}, 0
    spread = np.linspace(0, n - 1, min(n, _SAMPLE_IMAGES)).round().astype(int)
    for position in np.random.default_rng(0).permutation(spread).tolist():
        sample[position] = image_format.convert(intake.sources[position], intake.names[position])
        size += sample[position].pixels.size
        if size > _SAMPLE_VALUES:
            break
    return sample


def read_entry(
    index: Index,
    image_format: ImageFormat,
    source: Any,
    name: str,
    region: Region | None,
    known: tuple[Picture, Pyramid] | None,
) -> Entry | None:
    """Prepare one image, unless it has nothing to vote with."""
    picture = image_format.convert(source, name) if known is None else known[0]
    usable = picture.valid
    if region is not None:
        labelled = region()
        if labelled.shape != picture.pixels.shape[:2]:
            raise ValueError(
                f"{name} has {picture.pixels.shape[:2]} pixels but its mask has {labelled.shape}. "
                "Pass masks of their images' size, in the same order."
            )
        usable = labelled if usable is None else usable & labelled
    if usable is not None and not usable.any():
        return None
    pyramid = index.extractor.extract(picture.pixels, name) if known is None else known[1]
    targets = None
    if usable is not None and np.count_nonzero(usable) < _MOSTLY_LABELLED * usable.size:
        targets = find_targets(usable, pyramid, index.shape)
    return index.entry(picture.id, pyramid, targets)
