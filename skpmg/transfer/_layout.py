"""Whether the labels keep to places in the image, which decides on position and on mirroring."""

from dataclasses import dataclass

import numpy as np

from skpmg._maps import resize_labels
from skpmg.graph._framing import share_a_pattern
from skpmg.transfer._course import Course

_SIDE, _MOST_IMAGES, _MOST_CLASSES = 12, 500, 40


@dataclass(frozen=True)
class Layout:
    has_places: bool
    flips: tuple[int, ...]  # under which the labels look the same, 0 first

    @classmethod
    def fit(cls, course: Course) -> "Layout":
        # Images of one group share their places without that saying anything of new images.
        firsts = np.unique(course.groups, return_index=True)[1]
        chosen = firsts[:: len(firsts) // _MOST_IMAGES + 1]
        labels = np.array(
            [resize_labels(course.examples[i].labels, (_SIDE, _SIDE)) for i in chosen]
        )
        common = np.argsort(-course.counts, kind="stable")[:_MOST_CLASSES]
        maps = (labels[..., None] == common).astype(np.float32)
        known = (labels >= 0)[..., None]
        maps -= (
            known
            * maps.sum(axis=(1, 2), keepdims=True)
            / known.sum(axis=(1, 2), keepdims=True).clip(1)
        )
        sideways = share_a_pattern((maps - maps[:, :, ::-1]) / 2, maps)
        upright = share_a_pattern((maps - maps[:, ::-1]) / 2, maps)
        # Too few images cannot show that top and bottom are alike.
        barred = sideways | 2 * (upright or len(chosen) < 8)
        # By leaving out the default flip, the user has said that left and right differ.
        barred |= {(0,): 3, (0, 2): 1}.get(course.voters.catalog.flips, 0)
        return cls(
            share_a_pattern(maps, maps), tuple(flip for flip in range(4) if not flip & barred)
        )
