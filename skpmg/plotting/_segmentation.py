"""Labels and uncertainty, laid over their image."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from skpmg._parameters import check_real, refuse
from skpmg.inputs import LabelCodec, check_masks
from skpmg.plotting._canvas import (
    Display,
    add_colorbar,
    add_legend,
    colors_of,
    names_of,
    show,
    show_picture,
    thinned,
)
from skpmg.plotting._subject import Subject, read_pixels

_MOST_IN_LEGEND = 24
_PREDICTOR = "a fitted LabelTransferClassifier or LatentCRFBoFSegmenter"


class SegmentationDisplay(Display):
    """An image, its true labels and its predicted labels, side by side with a legend.

    Make one with `from_estimator` or `from_predictions`. Void pixels are left uncoloured.

    Parameters
    ----------
    image : uint8 ndarray of shape (H, W, C)
    y_true, y_pred : masked int array of shape (H, W), or None
        Label values, masked where they are void.
    palette : dict, optional
        The default matplotlib colour of some labels.

    Attributes
    ----------
    figure_ : matplotlib Figure
    ax_ : ndarray of matplotlib Axes
    legend_ : matplotlib Legend, or None if every pixel is void

    Examples
    --------
    >>> from skpmg.datasets import SCENE_CLASSES, make_scenes
    >>> (image,), (truth,) = make_scenes(1)
    >>> display = SegmentationDisplay.from_predictions(image, truth, class_names=SCENE_CLASSES)
    >>> [panel.get_title() for panel in display.ax_]
    ['Image', 'Truth']
    """

    def __init__(
        self, image: np.ndarray, y_true: Any, y_pred: Any, palette: Mapping[int, Any] | None = None
    ) -> None:
        self.image, self.y_true, self.y_pred, self.palette = image, y_true, y_pred, palette

    @classmethod
    def from_estimator(cls, estimator: Any, image: Any, y_true: Any = None, **style: Any) -> Self:
        """Label an image and draw the result.

        Parameters
        ----------
        estimator : fitted predictor, pipeline or search
            Its void value and the colours of its training masks are used.
        image : image or MatchField
        y_true : label map, optional
        **style
            The parameters of `plot`, such as `ax` and `class_names`.
        """
        subject = Subject.of(estimator, image)
        (y_pred,) = subject.method("predict", _PREDICTOR)([subject.item])
        codec, pixels = subject.method("label_codec_", _PREDICTOR), subject.pixels
        y_pred = np.ma.masked_array(y_pred, ~np.isin(y_pred, codec.labels))
        y_true = _read_labels(codec, y_true, "y_true", pixels)
        return cls(pixels, y_true, y_pred, subject.palette).plot(**style)

    @classmethod
    def from_predictions(
        cls,
        image: Any,
        y_true: Any = None,
        y_pred: Any = None,
        *,
        ignore_label: Any = "auto",
        palette: Any = None,
        **style: Any,
    ) -> Self:
        """Draw an image with its truth, its prediction or both.

        Parameters
        ----------
        image : image or MatchField
        y_true, y_pred : label map, optional
        ignore_label, palette
            How to read the label maps, as in the estimators.
        **style
            The parameters of `plot`.
        """
        if y_true is None and y_pred is None:
            raise ValueError("There is nothing to draw. Pass y_true, y_pred or both.")
        pixels, masks = read_pixels(image), check_masks([y_true, y_pred], 2)
        codec = LabelCodec.from_masks(
            masks, ignore_label=ignore_label, palette=palette, for_training=False
        )
        colors = {label: np.divide(rgb, 255) for rgb, label in (codec.palette or {}).items()}
        truth = _read_labels(codec, y_true, "y_true", pixels)
        predicted = _read_labels(codec, y_pred, "y_pred", pixels)
        return cls(pixels, truth, predicted, colors).plot(**style)

    def plot(
        self, ax: Any = None, *, class_names: Any = None, colors: Any = None, alpha: float = 0.65
    ) -> Self:
        """Draw the display.

        Parameters
        ----------
        ax : sequence of matplotlib Axes, optional
            One for the image and one for each label map; or, to leave the bare image out, one for
            each label map.
        class_names, colors : dict or sequence, optional
            The name and the matplotlib colour of each label value.
        alpha : float in [0, 1], default=0.65
            The opacity of the labels.
        """
        check_real("alpha", alpha)
        if alpha > 1:
            raise refuse("alpha", alpha, "from 0 to 1")
        given = {"Truth": self.y_true, "Prediction": self.y_pred}
        maps = {title: thinned(values) for title, values in given.items() if values is not None}
        found = np.concatenate([np.ma.compressed(values) for values in maps.values()])
        labels, areas = np.unique(found, return_counts=True)
        names = names_of(labels.tolist(), class_names)
        table = colors_of(labels.tolist(), colors, self.palette or {})
        titles = [*maps] if np.size(ax) == len(maps) and ax is not None else ["Image", *maps]
        panels = self._panels(ax, titles, self.image.shape, margin=1.2)
        if titles[0] == "Image":
            show_picture(panels[0], self.image)
        rgba = np.vstack([np.column_stack([table, np.full(len(table), alpha)]), np.zeros(4)])
        rgba = np.rint(255 * rgba).astype(np.uint8)
        for panel, values in zip(panels[-len(maps) :], maps.values(), strict=True):
            rows = np.searchsorted(labels, np.ma.getdata(values))
            show_picture(panel, self.image, is_grey=True)
            overlay = rgba[np.where(np.ma.getmaskarray(values), -1, rows)]
            show(panel, overlay, self.image.shape, interpolation="nearest")
        listed = np.sort(np.argsort(-areas, kind="stable")[:_MOST_IN_LEGEND])
        swatches, names = [*table[listed]], [names[index] for index in listed]
        if n_more := len(labels) - len(listed):
            swatches[len(listed) :], names[len(listed) :] = ["none"], [f"{n_more} more"]
        self.legend_ = add_legend(panels[-1], swatches, names) if names else None
        return self


def _read_labels(codec: LabelCodec, mask: Any, name: str, pixels: np.ndarray) -> Any:
    (mask,) = check_masks([mask], 1)
    if mask is None:
        return None
    labels = codec.read(mask, name)
    _check_shape(name, labels, pixels)
    return np.ma.masked_array(labels, (labels < 0) & (codec.ignore_label is not None))


def _check_shape(name: str, values: np.ndarray, pixels: np.ndarray) -> None:
    if values.shape[:2] != pixels.shape[:2]:
        raise ValueError(
            f"{name} has {values.shape[:2]} pixels but the image has {pixels.shape[:2]}. "
            "Pass the one that belongs to this image."
        )


class UncertaintyDisplay(Display):
    """An image, and for each pixel the chance that its likeliest class is wrong.

    Parameters
    ----------
    image : uint8 ndarray of shape (H, W, C)
    uncertainty : ndarray of shape (H, W)

    Attributes
    ----------
    figure_ : matplotlib Figure
    ax_ : ndarray of matplotlib Axes, or one

    Examples
    --------
    >>> probabilities = np.full((8, 8, 4), 0.25)
    >>> display = UncertaintyDisplay.from_predictions(np.zeros((8, 8), np.uint8), probabilities)
    >>> float(display.uncertainty.max())
    0.75
    """

    def __init__(self, image: np.ndarray, uncertainty: np.ndarray) -> None:
        self.image, self.uncertainty = image, uncertainty

    @classmethod
    def from_estimator(cls, estimator: Any, image: Any, **style: Any) -> Self:
        """Draw the `predict_uncertainty` of a fitted predictor, pipeline or search."""
        subject = Subject.of(estimator, image)
        (uncertainty,) = subject.method("predict_uncertainty", _PREDICTOR)([subject.item])
        return cls(subject.pixels, uncertainty).plot(**style)

    @classmethod
    def from_predictions(cls, image: Any, scores: Any, **style: Any) -> Self:
        """Draw an ``(H, W)`` map of uncertainty, or that of ``(H, W, n_classes)`` probabilities."""
        pixels, scores = read_pixels(image), np.asarray(scores)
        if scores.ndim not in (2, 3) or not -1e-3 <= scores.min() <= scores.max() <= 1 + 1e-3:
            raise ValueError(
                "scores must be one image's result of predict_uncertainty or predict_proba, with "
                f"values from 0 to 1; got shape {scores.shape}."
            )
        _check_shape("scores", scores, pixels)
        return cls(pixels, scores if scores.ndim == 2 else 1 - scores.max(axis=2)).plot(**style)

    def plot(self, ax: Any = None, *, cmap: Any = "magma", vmax: float = 0.75) -> Self:
        """Draw the display.

        Parameters
        ----------
        ax : matplotlib Axes or two of them, optional
            With one, the image is left out.
        cmap : str or Colormap, default="magma"
        vmax : float, default=0.75
            The uncertainty at the top of the colour scale.
        """
        check_real("vmax", vmax, positive=True)
        is_alone = ax is not None and np.size(ax) == 1
        panels = self._panels(ax, ["Image", "Uncertainty"][is_alone:], self.image.shape, margin=0.8)
        if not is_alone:
            show_picture(panels[0], self.image)
        values = thinned(self.uncertainty)
        drawn = show(panels[-1], values, self.image.shape, cmap=cmap, vmin=0, vmax=vmax)
        add_colorbar(drawn, "Chance of error")
        return self
