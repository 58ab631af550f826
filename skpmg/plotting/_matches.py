"""What the graph found for an image: costs, sources, and the image rebuilt from them."""

from typing import Any, Self

import numpy as np

from skpmg._maps import resize_map
from skpmg._parameters import check_integer
from skpmg.graph import MatchField, MatchLevel
from skpmg.plotting._canvas import (
    Display,
    add_colorbar,
    add_legend,
    distinct_colors,
    show,
    show_picture,
    thinned,
    to_rgb_pixels,
)
from skpmg.plotting._subject import Library, Subject, mirrored

_NAMED_SOURCES = 10
_REBUILT_SIDE = 1024  # pixels, beyond which a cell is not enlarged


def _level_of(field: Any, level: int, rank: int) -> MatchLevel:
    if not isinstance(field, MatchField):
        raise TypeError(
            f"field is a {type(field).__name__}. Pass one item of what the graph's transform gives."
        )
    check_integer("level", level, 0, len(field.levels) - 1)
    check_integer("rank", rank, 0, field.levels[level].matches.words.shape[2] - 1)
    return field.levels[level]


def _at_cells(values: np.ndarray, level: MatchLevel) -> np.ndarray:
    """Give each cell of a level the value of the patch whose centre is nearest."""
    for axis, side in enumerate(level.library.patch_size):
        nearest = (np.arange(level.pixels.shape[axis]) + 0.5 - side / 2) / level.stride + 0.5
        values = values.take(np.floor(nearest).astype(int), axis, mode="clip")
    return values


class MatchDisplay(Display):
    """An image, the cost of each patch's match, and the library image that the match lies in.

    Costly patches are those that the library has nothing like.

    Parameters
    ----------
    image : uint8 ndarray of shape (H, W, C)
    cost : ndarray of shape (h, w)
        Infinite where there is no match.
    image_index : int ndarray of shape (h, w)
        Positions in the library; -1 where there is no match.

    Attributes
    ----------
    figure_ : matplotlib Figure
    ax_ : ndarray of three matplotlib Axes

    Examples
    --------
    >>> from skpmg import PatchMatchGraphTransformer
    >>> from skpmg.datasets import make_scenes
    >>> X, _ = make_scenes(5, shape=(48, 64))
    >>> display = MatchDisplay.from_estimator(PatchMatchGraphTransformer().fit(X[:4]), X[4])
    >>> display.cost.shape
    (48, 64)
    """

    def __init__(self, image: np.ndarray, cost: np.ndarray, image_index: np.ndarray) -> None:
        self.image, self.cost, self.image_index = image, cost, image_index

    @classmethod
    def from_estimator(cls, estimator: Any, image: Any, **options: Any) -> Self:
        """Match an image with a fitted graph, or with any estimator that holds one.

        The options are those of `from_predictions`.
        """
        return cls.from_predictions(Subject.of(estimator, image).field(), **options)

    @classmethod
    def from_predictions(
        cls, field: MatchField, *, level: int = 0, rank: int = 0, **style: Any
    ) -> Self:
        """Draw a field.

        Parameters
        ----------
        field : MatchField
        level : int, default=0
            Of the pyramid; 0 is the finest.
        rank : int, default=0
            Which of each patch's matches; 0 is the best.
        **style
            The parameters of `plot`.
        """
        found = _level_of(field, level, rank)
        maps = (_at_cells(values[..., rank], found) for values in (found.cost, found.image_index))
        return cls(field.image, *maps).plot(**style)

    def plot(self, ax: Any = None, *, cmap: Any = "viridis") -> Self:
        """Draw the display on three axes, or on a new figure, with `cmap` for the costs."""
        shape = self.image.shape
        titles = "Image", "Match cost", "Source image"
        picture, costs, sources = self._panels(ax, titles, shape, margin=2)
        show_picture(picture, self.image)
        add_colorbar(show(costs, thinned(self.cost), shape, cmap=cmap, interpolation="nearest"), "")
        indices = thinned(self.image_index)
        counts = np.bincount(indices[indices >= 0], minlength=1)
        named = np.argsort(-counts, kind="stable")[: min(_NAMED_SOURCES, np.count_nonzero(counts))]
        # The others are pale, and a patch without a match is white.
        colors = np.vstack([0.72 + 0.25 * distinct_colors(np.arange(len(counts))), np.ones(3)])
        colors[named] = distinct_colors(np.arange(len(named)))
        show(sources, colors[indices], shape, interpolation="nearest")
        if len(named):
            names = [f"{index} ({counts[index] / indices.size:.0%})" for index in named]
            add_legend(sources, colors[named], names)
        return self


class ReconstructionDisplay(Display):
    """An image beside the mean of the library patches that it was matched to.

    Parameters
    ----------
    image : uint8 ndarray of shape (H, W, C)
    reconstruction : uint8 ndarray of shape (h, w, 3)
        Black where no patch with a match lies.

    Attributes
    ----------
    figure_ : matplotlib Figure
    ax_ : ndarray of two matplotlib Axes

    Examples
    --------
    >>> from skpmg import PatchMatchGraphTransformer
    >>> from skpmg.datasets import make_scenes
    >>> X, _ = make_scenes(5, shape=(48, 64))
    >>> graph = PatchMatchGraphTransformer().fit(X[:4])
    >>> ReconstructionDisplay.from_estimator(graph, X[4], library=X[:4]).reconstruction.shape
    (48, 64, 3)
    """

    def __init__(self, image: np.ndarray, reconstruction: np.ndarray) -> None:
        self.image, self.reconstruction = image, reconstruction

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        image: Any,
        *,
        library: Any,
        level: int = 0,
        rank: int = 0,
        ax: Any = None,
    ) -> Self:
        """Match an image with a fitted graph, or with any estimator that holds one.

        The other parameters are those of `from_predictions`.
        """
        subject = Subject.of(estimator, image)
        field, images = subject.field(), Library(library, subject.library_format)
        return cls(field.image, _rebuild(field, images, level, rank)).plot(ax)

    @classmethod
    def from_predictions(
        cls, field: MatchField, *, library: Any, level: int = 0, rank: int = 0, ax: Any = None
    ) -> Self:
        """Rebuild the image of a field.

        Parameters
        ----------
        field : MatchField
        library : sequence of images
            Those that the graph was fitted on, in any order.
        level : int, default=0
            Of the pyramid; 0 is the finest.
        rank : int, default=0
            Which of each patch's matches; 0 is the best.
        ax : sequence of two matplotlib Axes, optional
        """
        rebuilt = _rebuild(field, Library(library, None), level, rank)
        return cls(field.image, rebuilt).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw the display on two axes, or on a new figure."""
        titles = "Image", "Rebuilt from its matches"
        picture, rebuilt = self._panels(ax, titles, self.image.shape)
        show_picture(picture, self.image)
        show(rebuilt, thinned(self.reconstruction), self.image.shape)
        return self


def _rebuild(field: MatchField, library: Library, level: int, rank: int) -> np.ndarray:
    found = _level_of(field, level, rank)
    catalog, cells = field.library, found.pixels.shape[:2]
    zoom = max(1, round(min(max(field.image.shape[:2]), _REBUILT_SIDE) / max(cells)))
    height, width = (zoom * side for side in catalog.patch_size)
    planes, flips, rows, cols = (part[..., rank] for part in found.matches.split())
    matches: dict[str, dict[int, list[tuple[int, int]]]] = {}
    for row, col in np.argwhere(planes >= 0).tolist():
        plane = int(planes[row, col])
        image_id = catalog.ids[catalog.plane_images[plane]]
        matches.setdefault(image_id, {}).setdefault(plane, []).append((row, col))

    # The fourth channel sums the weights, which fall towards a patch's edge to hide the seams.
    sums = np.zeros((cells[0] * zoom, cells[1] * zoom, 4), np.float32)
    fade = np.outer(*(np.hanning(side + 2)[1:-1] for side in (height, width)))[..., None]
    for image_id, pixels in library.find({key: catalog.positions[key][0] for key in matches}):
        for plane, patches in matches[image_id].items():
            source = to_rgb_pixels(resize_map(pixels, (catalog.shapes[plane] * zoom).tolist()))
            source = np.dstack([source, np.ones_like(source[..., 0])])
            for at in patches:
                patch = source[rows[at] * zoom :, cols[at] * zoom :][:height, :width]
                top, left = (place * found.stride * zoom for place in at)
                sums[top : top + height, left : left + width] += fade * mirrored(patch, flips[at])
    # The stride may leave a strip at the bottom and the right, which takes its neighbours' colour.
    last = [
        (n - 1) * found.stride * zoom + side
        for n, side in zip(planes.shape, (height, width), strict=True)
    ]
    sums[last[0] :] = sums[last[0] - 1]
    sums[:, last[1] :] = sums[:, last[1] - 1, None]
    return np.rint(sums[..., :3] / sums[..., 3:].clip(1e-12)).astype(np.uint8)
