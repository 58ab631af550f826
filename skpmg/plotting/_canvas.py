"""What all displays draw with: panels, pictures, colours and literal text."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any

import cv2
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import hsv_to_rgb, to_rgb
from matplotlib.image import AxesImage
from matplotlib.legend import Legend
from matplotlib.patches import Patch

from skpmg._maps import resize_labels, resize_map, scaled_shape

# Keywords that keep a "$" or a "_" in a user's text from being typeset.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
_MOST_SHOWN = 2048  # pixels to a side; matplotlib would take a float copy of them all
_PANEL_INCHES = 3.6
_LEGEND_ROWS = 12
# Strong colours, then pale ones; not the greys, which would pass for void.
_TABLEAU = plt.get_cmap("tab20")(np.r_[0:14:2, 16, 18, 1:14:2, 17, 19])[:, :3]
# Masks that are saved to be looked at use these greys beside 0.
_GREY_LABELS = {255: (1.0, 0.85, 0.0), 128: (0.95, 0.1, 0.75), 127: (0.1, 0.95, 0.45)}
_GOLDEN = (5**0.5 - 1) / 2


class Display:
    """After `plot`, `figure_` is the figure and `ax_` the axes: an array, if there are several."""

    figure_: Any
    ax_: Any

    def _panels(
        self, ax: Any, titles: Sequence[str], shape: Sequence[float], margin: float = 0.0
    ) -> list[Axes]:
        """Return one titled axes for each panel: the user's, or those of a new figure."""
        if ax is None:
            aspect = float(np.clip(shape[0] / shape[1], 0.3, 1.6))
            size = _PANEL_INCHES * len(titles) + margin, _PANEL_INCHES * aspect + 0.4
            ax = plt.subplots(1, len(titles), figsize=size, layout="compressed")[1]
        panels = list(np.ravel(ax))
        if len(panels) != len(titles) or not all(isinstance(panel, Axes) for panel in panels):
            raise ValueError(
                f"ax must hold {len(titles)} matplotlib axes, for {list(titles)}; got {ax!r}."
            )
        for panel, title in zip(panels, titles, strict=True):
            if title:
                panel.set_title(title, **LITERAL)
        self.figure_ = panels[0].figure
        self.ax_ = panels[0] if len(panels) == 1 else np.array(panels)
        return panels


def to_rgb_pixels(pixels: np.ndarray) -> np.ndarray:
    """Show uint8 ``(H, W, C)`` by its first three bands, or in grey if it has fewer."""
    return pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., :1].repeat(3, axis=2)


def _shown_shape(shape: Sequence[int]) -> tuple[int, int]:
    return scaled_shape(tuple(shape), min(1, _MOST_SHOWN / max(shape[:2])))


def thinned(values: np.ndarray) -> np.ndarray:
    """Pick no more of a map's entries than a figure can show."""
    return resize_labels(values, _shown_shape(values.shape))


def show(panel: Axes, values: np.ndarray, shape: Sequence[int], **style: Any) -> AxesImage:
    """Stretch a map over an image of `shape`, so that coordinates are that image's pixels."""
    panel.set(xticks=[], yticks=[])
    return panel.imshow(values, extent=(-0.5, shape[1] - 0.5, shape[0] - 0.5, -0.5), **style)


def show_picture(panel: Axes, pixels: np.ndarray, is_grey: bool = False) -> AxesImage:
    rgb = to_rgb_pixels(resize_map(pixels, _shown_shape(pixels.shape)))
    if is_grey:  # so that the colours laid over it are those of the legend
        rgb = to_rgb_pixels(rgb.mean(axis=2, keepdims=True).astype(np.uint8))
    return show(panel, rgb, pixels.shape)


def add_colorbar(image: AxesImage, label: str) -> None:
    """Put a bar beside a panel, and of its height whatever the panel's aspect."""
    panel = image.axes
    panel.figure.colorbar(image, cax=panel.inset_axes((1.03, 0, 0.04, 1)), label=label)


def add_legend(panel: Axes, colors: Iterable[Any], names: Sequence[str]) -> Legend:
    """List colours to the right of a panel."""
    return literal_legend(
        panel,
        [Patch(facecolor=color) for color in colors],
        names,
        loc="center left",
        bbox_to_anchor=(1.01, 0.5),
        ncols=-(-len(names) // _LEGEND_ROWS),
        fontsize="small",
        handlelength=1.1,
        labelspacing=0.35,
        columnspacing=1,
    )


def literal_legend(panel: Axes, handles: Any, names: Sequence[str], **style: Any) -> Legend:
    # The names go in afterwards, since matplotlib may drop one that starts with "_".
    legend = panel.legend(handles, ["?"] * len(names), frameon=False, **style)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=name, **LITERAL)
    return legend


def distinct_colors(numbers: Any) -> np.ndarray:
    """Give each number an RGB colour that is the same in every picture."""
    numbers = np.asarray(numbers, np.int64)
    shades = numbers * _GOLDEN % 1, 0.85 - 0.2 * (numbers % 3), 0.95 - 0.25 * (numbers // 3 % 2)
    is_small = ((numbers >= 0) & (numbers < 256))[..., None]
    return np.where(is_small, _color_table()[numbers % 256], hsv_to_rgb(np.stack(shades, -1)))


@cache
def _color_table() -> np.ndarray:
    """Give the numbers below 256 in turn the colour that lies furthest from all so far."""
    fixed = dict(enumerate(_TABLEAU)) | _GREY_LABELS
    cube = np.indices((9, 9, 9)).reshape(3, -1).T / 8
    colors = np.vstack([*fixed.values(), cube[np.ptp(cube, axis=1) > 0.3]])
    lab = cv2.cvtColor(colors[None].astype(np.float32), cv2.COLOR_RGB2Lab)[0]
    distances = np.linalg.norm(lab[:, None] - lab, axis=2)
    chosen = {number: row for row, number in enumerate(fixed)}
    for number in sorted(set(range(256)) - set(fixed)):
        chosen[number] = int(distances[list(chosen.values())].min(axis=0).argmax())
    return colors[[chosen[number] for number in range(256)]]


def names_of(labels: Sequence[int], class_names: Any) -> list[str]:
    if class_names is None:
        return [str(label) for label in labels]
    return [str(name) for name in _look_up(class_names, labels, "class_names")]


def colors_of(labels: Sequence[int], colors: Any, defaults: Mapping[int, Any]) -> np.ndarray:
    if colors is None:
        chosen = [defaults.get(label, distinct_colors(label)) for label in labels]
    else:
        chosen = _look_up(colors, labels, "colors")
    return np.array([to_rgb(color) for color in chosen]).reshape(-1, 3)


def _look_up(table: Any, labels: Sequence[int], parameter: str) -> list[Any]:
    if isinstance(table, str):
        raise ValueError(f"{parameter} must be a dict or a sequence; got {table!r}.")
    table = table if isinstance(table, Mapping) else dict(enumerate(table))
    if lacking := [label for label in labels if label not in table]:
        raise ValueError(
            f"{parameter} has no entry for label {lacking[0]}. A sequence is indexed by label "
            "value; pass a dict if the labels do not count from 0."
        )
    return [table[label] for label in labels]
