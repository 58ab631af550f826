"""Why a pixel got its label: the library patches that voted on it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from skpmg._maps import interpolation_taps
from skpmg.graph import MatchLevel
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
    catalog, (height, width) = view.voters.catalog, view.voters.catalog.patch_size
    weights = _pixel_weights(view, row, col)
    total, votes = sum(weights.values()), []
    for (_, label, plane, flip, top, left, cost), weight in weights.items():
        image, (n_rows, n_cols) = int(catalog.plane_images[plane]), catalog.shapes[plane].tolist()
        box = top / n_rows, left / n_cols, (top + height) / n_rows, (left + width) / n_cols
        source = origins[image], catalog.ids[image], box, flip, cost
        place = image, plane - int(catalog.first_plane[image]), top, left
        votes.append(Vote(classes[label].item(), weight / total, *source, *place))
    return sorted(votes, key=lambda vote: -vote.weight)


def _pixel_weights(view: View, row: int, col: int) -> dict[Any, float]:
    """Trace a pixel back through the two enlargements of `View.votes` and `predict_proba`."""
    finest, weights = view.voters.shape_of(view.field.levels[0]), defaultdict[Any, float](float)
    for cell, cell_share in _blended_cells((row, col), view.field.image.shape, finest):
        found = defaultdict[Any, float](float)
        for level in view.field.levels:
            for (y, x), share in _blended_cells(cell, finest, view.voters.shape_of(level)):
                for vote, weight in _cell_votes(view, level, y, x):
                    found[vote] += share * weight
        total = sum(found.values())
        for vote, weight in found.items():
            weights[vote] += cell_share * weight / total
    return weights


def _blended_cells(
    at: Sequence[int], shape: Sequence[int], source: Sequence[int]
) -> Iterator[tuple[tuple[int, int], float]]:
    """Yield the cells of a map that are blended into one cell when it is resized to `shape`."""
    axes = []
    for position, new, old in zip(at, shape, source, strict=False):
        before, after, share = (taps[position].item() for taps in interpolation_taps(old, new))
        axes.append([(before, 1 - share), (after, share)])
    for (y, down), (x, across) in product(*axes):
        if down * across > 0:
            yield (y, x), down * across


def _cell_votes(view: View, level: MatchLevel, y: int, x: int) -> Iterator[tuple[Any, float]]:
    """Yield each match over a cell of a level, with its label, and its share of their weight."""
    voters, detail = view.voters, view.voters.detail
    height, width = (side * detail for side in voters.catalog.patch_size)
    step = level.stride * detail
    patches = voters.patches_over(level, slice(y, y + 1), slice(x, x + 1))
    weights = voters.vote_weights(level, patches, view.silent)
    shares = weights / max(weights.sum(), 1e-20)
    costs, parts = level.matches.costs[patches], level.matches.split(patches)
    for at in zip(*np.nonzero(weights), strict=True):
        plane, flip, top, left = (int(part[at]) for part in parts)
        row, col = patches[0].start + at[0], patches[1].start + at[1]
        down, right = min(y - row * step, height - 1), min(x - col * step, width - 1)
        down = height - 1 - down if flip & 2 else down
        right = width - 1 - right if flip & 1 else right
        label = int(voters.labels_of(plane)[top * detail + down, left * detail + right])
        if label >= 0:
            yield (
                ((level, row, col), label, plane, flip, top, left, float(costs[at])),
                float(shares[at]),
            )
