"""The latent CRF's visual words: where they lie in an image, and what they look like."""

from typing import Any, Self

import numpy as np
from matplotlib.patches import Rectangle

from skpmg._maps import resize_map
from skpmg._parameters import check_integer
from skpmg.latent import VisualWords
from skpmg.plotting._canvas import Display, distinct_colors, show, show_picture, to_rgb_pixels
from skpmg.plotting._subject import Subject, read_pixels

_EXAMPLES, _MOST_WORDS = 10, 20
_TILE, _GAP = 32, 3  # pixels of the sheet of examples
_SUPPORT = 4  # key-point spacings across the patch that SIFT describes


class VisualWordsDisplay(Display):
    """An image, the places of its commonest visual words, and patches of each from that image.

    Parameters
    ----------
    image : uint8 ndarray of shape (H, W, C)
    words : skpmg.latent.VisualWords

    Attributes
    ----------
    figure_ : matplotlib Figure
    ax_ : ndarray of three matplotlib Axes
    shown_words_ : int ndarray
        The words that were drawn, commonest first.

    Examples
    --------
    >>> from skpmg.latent import VisualWords
    >>> words = VisualWords(np.array([[4.0, 4], [4, 12], [12, 4]]), np.array([7, 2, 7]), 8.0)
    >>> VisualWordsDisplay.from_predictions(np.zeros((16, 16), np.uint8), words).shown_words_
    array([7, 2])
    """

    def __init__(self, image: np.ndarray, words: VisualWords) -> None:
        self.image, self.words = image, words

    @classmethod
    def from_estimator(cls, estimator: Any, image: Any, **style: Any) -> Self:
        """Draw the words that a fitted latent CRF, or a pipeline or search of one, finds."""
        subject = Subject.of(estimator, image)
        (words,) = subject.method("predict_words", "a LatentCRFBoFSegmenter")([subject.item])
        return cls(subject.pixels, words).plot(**style)

    @classmethod
    def from_predictions(cls, image: Any, words: VisualWords, **style: Any) -> Self:
        """Draw one item of what `predict_words` returns."""
        pixels = read_pixels(image)
        if not isinstance(words, VisualWords):
            raise TypeError(
                f"words is a {type(words).__name__}. Pass one item of what predict_words returns."
            )
        if (words.positions > pixels.shape[:2]).any():
            raise ValueError("Some key-points lie outside the image. Pass the one they belong to.")
        return cls(pixels, words).plot(**style)

    def plot(self, ax: Any = None, *, n_words: int = 8) -> Self:
        """Draw the `n_words` commonest words on three axes, or on a new figure."""
        check_integer("n_words", n_words, 1, _MOST_WORDS)
        positions, words, spacing = self.words
        found, counts = np.unique(words, return_counts=True)
        self.shown_words_ = found[np.argsort(-counts, kind="stable")[:n_words]]
        titles = "Image", "Commonest words", "Their patches"
        picture, places, examples = self._panels(ax, titles, self.image.shape, margin=0.4)
        show_picture(picture, self.image)
        show_picture(places, self.image, is_grey=True)

        pitch = _TILE + _GAP
        sheet = np.full((max(len(self.shown_words_), 1) * pitch, (_EXAMPLES + 1) * pitch, 3), 255)
        cells = np.zeros((*np.ceil(np.divide(self.image.shape[:2], spacing)).astype(int), 4))
        for rank, word in enumerate(self.shown_words_):
            color, own = distinct_colors(rank), positions[words == word]
            at = np.minimum((own + 0.5) / spacing, np.subtract(cells.shape[:2], 1)).astype(int)
            cells[*at.T] = *color, 0.75
            corner = _TILE / 2, rank * pitch - 0.5
            examples.add_patch(Rectangle(corner, _TILE / 2 - 1, _TILE, color=color, linewidth=0))
            chosen = np.linspace(0, len(own) - 1, min(len(own), _EXAMPLES)).astype(int)
            for column, position in enumerate(own[chosen], 1):
                sheet[rank * pitch :, column * pitch :][:_TILE, :_TILE] = self._patch(position)
        show(places, cells, np.multiply(cells.shape[:2], spacing).tolist(), interpolation="nearest")
        places.set(xlim=picture.get_xlim(), ylim=picture.get_ylim())
        show(examples, sheet.astype(np.uint8), sheet.shape)
        rows = np.arange(len(self.shown_words_)) * pitch + _TILE / 2
        examples.set_yticks(rows, self.shown_words_.astype(str), fontsize="small")
        examples.tick_params(length=0, pad=-6)
        examples.spines[:].set_visible(False)
        return self

    def _patch(self, position: np.ndarray) -> np.ndarray:
        size = np.array(self.image.shape[:2])
        span = np.minimum(max(1, round(_SUPPORT * self.words.spacing)), size)
        start = np.rint(position - span / 2).clip(0, size - span).astype(int)
        piece = self.image[*map(slice, start, start + span)]
        return to_rgb_pixels(resize_map(piece, (_TILE, _TILE)))
