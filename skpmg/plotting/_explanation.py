"""The library patches behind one pixel's label."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from skpmg._parameters import check_integer
from skpmg.plotting._canvas import LITERAL, Display, colors_of, names_of, show_picture
from skpmg.plotting._subject import Library, Subject, mirrored, read_pixels
from skpmg.transfer import Vote

_COLUMNS, _MOST_SOURCES, _MOST_BARS = 3, 36, 8
_CONTEXT = 3  # patch sides across the piece of a library image that is shown


class ExplanationDisplay(Display):
    """A pixel, the library images that vote most on it, and each class's share of the votes.

    Each library image is shown around its heaviest patch, mirrored as it was matched, with the
    share of the votes that it gives to that patch's class. The unary and the CRF come after the
    votes, so the pixel's label may differ from their winner.

    Parameters
    ----------
    image : uint8 ndarray of shape (H, W, C)
    pixel : (int, int)
        Row and column.
    votes : list of skpmg.transfer.Vote
    sources : list of (Vote, uint8 ndarray of shape (H, W, C))
        The votes to picture, each with its library image.
    palette : dict, optional
        The default matplotlib colour of some labels.

    Attributes
    ----------
    figure_ : matplotlib Figure
    ax_ : ndarray of three matplotlib Axes

    Examples
    --------
    >>> from skpmg import LabelTransferClassifier
    >>> from skpmg.datasets import make_scenes
    >>> X, y = make_scenes(5, shape=(48, 64))
    >>> model = LabelTransferClassifier(unary="votes", pairwise_weight=0).fit(X[:4], y[:4])
    >>> display = ExplanationDisplay.from_estimator(model, X[4], 5, 30, library=X[:4], n_sources=2)
    >>> len(display.sources)
    2
    """

    def __init__(
        self,
        image: np.ndarray,
        pixel: tuple[int, int],
        votes: Sequence[Vote],
        sources: Sequence[tuple[Vote, np.ndarray]],
        palette: Mapping[int, Any] | None = None,
    ) -> None:
        self.image, self.pixel, self.votes, self.sources = image, pixel, votes, sources
        self.palette = palette

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        image: Any,
        row: int,
        col: int,
        *,
        library: Any,
        n_sources: int = 6,
        **style: Any,
    ) -> Self:
        """Explain a pixel's label.

        Parameters
        ----------
        estimator : fitted LabelTransferClassifier, or a pipeline or search that ends in one
        image : image or MatchField
        row, col : int
        library : sequence of images
            The training images, in any order.
        n_sources : int, default=6
            How many of them to show at most.
        **style
            The parameters of `plot`.
        """
        subject = Subject.of(estimator, image)
        votes = subject.method("explain", "a LabelTransferClassifier")(subject.item, row, col)
        sources = _heaviest(votes, Library(library, subject.library_format), n_sources)
        return cls(subject.pixels, (row, col), votes, sources, subject.palette).plot(**style)

    @classmethod
    def from_predictions(
        cls,
        image: Any,
        votes: Sequence[Vote],
        row: int,
        col: int,
        *,
        library: Any,
        n_sources: int = 6,
        **style: Any,
    ) -> Self:
        """Draw the result of ``explain(image, row, col)``; the rest is as in `from_estimator`."""
        pixels = read_pixels(image)
        check_integer("row", row, 0, pixels.shape[0] - 1)
        check_integer("col", col, 0, pixels.shape[1] - 1)
        sources = _heaviest(votes, Library(library, None), n_sources)
        return cls(pixels, (row, col), votes, sources).plot(**style)

    def plot(self, ax: Any = None, *, class_names: Any = None, colors: Any = None) -> Self:
        """Draw the display.

        Parameters
        ----------
        ax : sequence of three matplotlib Axes, optional
        class_names, colors : dict or sequence, optional
            The name and the matplotlib colour of each label value.
        """
        shares: Any = Counter()
        for vote in self.votes:
            shares[vote.label] += vote.weight
        labels = [label for label, _ in shares.most_common()]
        names = dict(zip(labels, names_of(labels, class_names), strict=True))
        color_of = dict(zip(labels, colors_of(labels, colors, self.palette or {}), strict=True))
        row, col = self.pixel
        titles = f"Pixel ({row}, {col})", "Library patches", "Votes"
        picture, patches, bars = self._panels(ax, titles, (1, 1.15))
        show_picture(picture, self.image)
        for color, width in (("black", 3.5), ("white", 1.5)):
            picture.plot(col, row, "o", ms=11, mfc="none", mec=color, mew=width)

        patches.set_axis_off()
        n_cols = max(_COLUMNS, int(np.ceil(len(self.sources) ** 0.5)))
        n_rows = max(2, -(-len(self.sources) // n_cols))
        for index, (vote, pixels) in enumerate(self.sources):
            down, across = divmod(index, n_cols)
            corner = (across + 0.03) / n_cols, 1 - (down + 0.7) / n_rows
            tile = patches.inset_axes((*corner, 0.94 / n_cols, 0.7 / n_rows))
            _show_patch(tile, vote, pixels, color_of[vote.label])
            caption = f"{names[vote.label]} {vote.weight:.0%}\nimage {vote.image}"
            tile.set_xlabel(caption, fontsize="small", labelpad=2, in_layout=False, **LITERAL)

        labels = labels[:_MOST_BARS]
        places, widths = range(len(labels)), [100 * shares[label] for label in labels]
        drawn = bars.barh(places, widths, color=[color_of[label] for label in labels])
        bars.bar_label(drawn, fmt="%.0f", padding=3, fontsize="small")
        bars.set_yticks(places, [names[label] for label in labels], **LITERAL)
        bars.set(xlim=(0, 108), ylim=(max(len(labels), 4) - 0.4, -0.6), xlabel="Share (%)")
        bars.spines[["top", "right"]].set_visible(False)
        return self


def _heaviest(votes: Sequence[Vote], library: Library, count: int) -> list[tuple[Vote, np.ndarray]]:
    """Pool the votes of each image for each class, under their heaviest patch."""
    check_integer("n_sources", count, 1, _MOST_SOURCES)
    pooled: dict[tuple[str, int], Vote] = {}
    for vote in sorted(votes, key=lambda vote: -vote.weight):
        first = pooled.get((vote.image_id, vote.label), vote._replace(weight=0.0))
        pooled[vote.image_id, vote.label] = first._replace(weight=first.weight + vote.weight)
    best = sorted(pooled.values(), key=lambda vote: -vote.weight)[:count]
    pixels = dict(library.find({vote.image_id: vote.image for vote in best}))
    return [(vote, pixels[vote.image_id]) for vote in best]


def _show_patch(tile: Axes, vote: Vote, pixels: np.ndarray, color: Any) -> None:
    top, left, bottom, right = vote.box
    top, bottom = (1 - bottom, 1 - top) if vote.flip & 2 else (top, bottom)
    left, right = (1 - right, 1 - left) if vote.flip & 1 else (left, right)
    size = np.array(pixels.shape[:2])
    corner, sides = size * (top, left), size * (bottom - top, right - left)
    span = np.minimum(np.ceil(_CONTEXT * sides.max()), size).astype(int)
    start = np.rint(corner + (sides - span) / 2).clip(0, size - span).astype(int)
    piece = mirrored(pixels, vote.flip)[*map(slice, start, start + span)]
    show_picture(tile, np.ascontiguousarray(piece))
    (y, x), (height, width) = corner - start - 0.5, sides
    for edge, line in (("white", 3.5), (color, 2)):
        tile.add_patch(Rectangle((x, y), width, height, fill=False, edgecolor=edge, linewidth=line))
