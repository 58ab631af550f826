"""The door for feature maps that come from a transformer or a function."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from skpmg.features._axes import principal_axes

_SAMPLE_CELLS = 30_000
_LARGEST_VALUE = 1e15  # whose square still fits a float32


def is_feature_source(source: Any) -> bool:
    """Whether this is a transformer of images, or a function from one image to its map."""
    return not isinstance(source, type) and (hasattr(source, "transform") or callable(source))


def fit_feature_source(source: Any, images: Sequence[np.ndarray], memory: Any) -> Any:
    """Fit a copy of a transformer, which takes the estimator's cache unless it has its own."""
    if not hasattr(source, "fit"):
        return source
    source = clone(source, safe=False)
    if hasattr(source, "get_params") and source.get_params().get("memory", False) is None:
        source.set_params(memory=memory)
    source.fit([pixels.copy() for pixels in images])
    return source


def compute_feature_map(source: Any, pixels: np.ndarray, name: str) -> np.ndarray:
    """Return the float32 ``(h, w, c)`` map of a uint8 ``(H, W, C)`` image."""
    pixels = pixels.copy()  # the user's code may write to it
    result = source.transform([pixels])[0] if hasattr(source, "transform") else source(pixels)
    values = np.asarray(result)
    if values.ndim not in (2, 3) or not values.size or values.dtype.kind not in "biuf":
        raise ValueError(
            f"The features of {name} have type {values.dtype} and shape {values.shape}, not "
            "(h, w, c) numbers."
        )
    if not max(-float(values.min()), float(values.max())) < _LARGEST_VALUE:
        raise ValueError(f"The features of {name} hold NaN or infinity, or huge values.")
    if values.ndim == 3 and _has_channels_first(values.shape, pixels.shape):
        raise ValueError(
            f"The features of {name} have shape {values.shape}, which looks like channels first. "
            "Return np.moveaxis(values, 0, -1), of shape (h, w, c)."
        )
    return np.atleast_3d(values.astype(np.float32, copy=False))


def _has_channels_first(shape: Sequence[int], image_shape: Sequence[int]) -> bool:
    """A map has its image's proportions, or is square if a network squeezed the image."""

    def misfit(height: int, width: int) -> float:
        return min(abs(np.log(height / width / r)) for r in (1, image_shape[0] / image_shape[1]))

    return min(shape) > 2 and misfit(*shape[:2]) > np.log(2) and misfit(*shape[1:]) < 0.1


@dataclass(frozen=True)
class Quantizer:
    """Turns feature vectors into bytes: their leading principal components, on one scale."""

    axes: np.ndarray  # (c, n_components) float32
    offset: np.ndarray

    @classmethod
    def fit(cls, maps: Sequence[np.ndarray], n_components: int) -> "Quantizer":
        depths = sorted({values.shape[2] for values in maps})
        if len(depths) > 1:
            raise ValueError(f"Feature maps must have one depth, but have {depths} channels.")
        step = sum(values[..., 0].size for values in maps) // _SAMPLE_CELLS | 1
        cells = np.vstack([values.reshape(-1, depths[0])[::step] for values in maps]).astype(float)
        mean, axes, _ = principal_axes(cells, n_components)
        axes *= 127 / (np.quantile(np.abs((cells - mean) @ axes).max(axis=1), 0.995) or 1)
        return cls(axes.astype(np.float32), (128.5 - mean @ axes).astype(np.float32))

    def __call__(self, values: np.ndarray, name: str) -> np.ndarray:
        if values.shape[2] != len(self.axes):
            raise ValueError(
                f"The features of {name} have {values.shape[2]} channels, but those of the "
                f"training images have {len(self.axes)}."
            )
        result = np.empty((*values.shape[:2], len(self.offset)), np.uint8)
        for row, line in enumerate(values):
            result[row] = (line.astype(np.float32) @ self.axes + self.offset).clip(0, 255)
        return result
