"""Why a pixel got its label: the library patches that voted on it."""

from typing import NamedTuple

import numpy as np

from skpmg.transfer._view import View


class Vote(NamedTuple):
    """One library patch's vote on one pixel.

    Attributes
    ----------
    label : int
        The class voted for, in the training masks' values.
    weight : float
        Its share of all the pixel's votes.
    image : int
        The position of the voting image among those passed for training.
    image_id : str
    box : (float, float, float, float)
        The patch's top, left, bottom and right, as shares of that image's height and width.
    flip : int
        Bit 0: mirrored left to right; bit 1: top to bottom.
    cost : float
    image_index, level, row, col : int
        The patch in the library, as in `MatchLevel`.
    """

    label: int
    weight: float
    image: int
    image_id: str
    box: tuple[float, float, float, float]
    flip: int
    cost: float
    image_index: int
    level: int
    row: int
    col: int


def list_votes(
    view: View, row: int, col: int, classes: np.ndarray, origins: list[int]
) -> list[Vote]:
    """Return a pixel's votes, heaviest first. `origins` is `Vote.image` by library position."""
    voters, catalog, detail = view.voters, view.voters.catalog, view.voters.detail
    height, width = catalog.patch_size
    votes = []
    for level in view.field.levels:
        shape, step = voters.shape_of(level), level.stride * detail
        y, x = (
            int((at + 0.5) * new / old)
            for at, new, old in zip((row, col), shape, view.field.image.shape, strict=False)
        )
        patches = voters.patches_over(level, slice(y, y + 1), slice(x, x + 1))
        weights = voters.vote_weights(level, patches, view.silent)
        costs, (planes, flips, rows, cols) = (
            level.matches.costs[patches],
            level.matches.split(patches),
        )
        for at in zip(*np.nonzero(weights), strict=True):
            plane, flip, top, left = int(planes[at]), int(flips[at]), int(rows[at]), int(cols[at])
            down = min(y - (patches[0].start + at[0]) * step, height * detail - 1)
            right = min(x - (patches[1].start + at[1]) * step, width * detail - 1)
            down = height * detail - 1 - down if flip & 2 else down
            right = width * detail - 1 - right if flip & 1 else right
            label = voters.labels_of(plane)[top * detail + down, left * detail + right]
            if label < 0:
                continue
            image, (n_rows, n_cols) = (
                int(catalog.plane_images[plane]),
                catalog.shapes[plane].tolist(),
            )
            box = top / n_rows, left / n_cols, (top + height) / n_rows, (left + width) / n_cols
            source = origins[image], catalog.ids[image], box, flip, float(costs[at])
            place = image, plane - int(catalog.first_plane[image]), top, left
            votes.append(
                Vote(classes[label].item(), float(weights[at] / weights.sum()), *source, *place)
            )
    total = sum(vote.weight for vote in votes)
    return sorted(
        (vote._replace(weight=vote.weight / total) for vote in votes), key=lambda vote: -vote.weight
    )
