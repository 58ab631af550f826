"""Section 3.4: from an image to the uint8 feature maps of its levels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skpmg._maps import resize_map, scaled_shape
from skpmg._parallel import parallel_map
from skpmg.features._maps import Quantizer, compute_feature_map, fit_feature_source
from skpmg.features._pixels import colour_edge, lab_edge
from skpmg.graph._duplicates import thumbnail
from skpmg.graph._framing import Framing
from skpmg.inputs import MAX_PIXELS, MAX_SIDE

PIXEL_PATCH = 8
_MATCHED_BANDS = 7  # with the edge channel, a pixel fills 8 bytes
_MATCHED_CHANNELS, _EMBEDDED_CHANNELS = 32, 192


@dataclass(frozen=True)
class Pyramid:
    levels: tuple[np.ndarray, ...]  # (h, w, c) uint8, finest first, without the row channel
    zoom: float  # from the image's pixels to the scale of the training images
    embedding: np.ndarray | None  # more channels of a transformer's map than are matched
    # For finding near copies. A transformer's map will not do: it is alike for scenes of one kind.
    thumbnail: np.ndarray | None = None


@dataclass(frozen=True)
class Extractor:
    """Builds pyramids. All that it chose from the data is fixed at `fit`."""

    features: Any  # a name, a fitted transformer or a function
    scale: float | None
    max_size: int | None
    min_size: int
    framing: Framing | None
    patch: tuple[int, int] = (PIXEL_PATCH, PIXEL_PATCH)
    quantizer: Quantizer | None = None

    @classmethod
    def fit(
        cls, params: Any, sample: Sequence[np.ndarray], names: Sequence[str], n_images: int
    ) -> tuple["Extractor", list[Pyramid]]:
        """Settle a transformer's parameters on some of its images; return their pyramids too."""
        is_sized = params.scale is not None or params.max_size is not None
        features, depth = params.features, sample[0].shape[2]
        name = features if isinstance(features, str) else None
        if name == "lab_edge_row" and depth not in (1, 3):
            raise ValueError(
                f'features="lab_edge_row" needs RGB or grey images, but these have {depth} '
                'bands. Pass features="auto" or "raw".'
            )
        framing = None if is_sized and name != "auto" else Framing.fit(sample, n_images)
        self = cls(features, params.scale, params.max_size, params.min_size, framing)
        maps: list[Any] = [None] * len(sample)
        if name is None:
            views = [self._view(pixels, label) for pixels, label in zip(sample, names, strict=True)]
            self = replace(self, features=fit_feature_source(features, views, params.memory))
            maps = list(
                parallel_map(cls._feature_map, sample, names, shared=(self,), n_jobs=params.n_jobs)
            )
            cell = np.median([self._cell(*pair) for pair in zip(sample, maps, strict=True)])
            side = max(2, min(PIXEL_PATCH, round(2 * PIXEL_PATCH / cell)))
            quantizer = Quantizer.fit(maps, _EMBEDDED_CHANNELS)
            self = replace(self, patch=(side, side), quantizer=quantizer)
        elif name == "auto" and depth > _MATCHED_BANDS:
            self = replace(self, quantizer=Quantizer.fit(sample, _MATCHED_BANDS))
        if not isinstance(params.patch_size, str):
            height, width = np.broadcast_to(params.patch_size, 2).tolist()
            self = replace(self, patch=(height, width))
        pyramids = parallel_map(
            cls.extract, sample, names, maps, shared=(self,), n_jobs=params.n_jobs
        )
        return self, list(pyramids)

    @property
    def has_ramp(self) -> bool:
        """Whether the row is a feature."""
        if self._is("auto"):
            return self.framing is not None and self.framing.is_upright
        return self._is("lab_edge_row")

    def extract(self, pixels: np.ndarray, name: str, feature_map: Any = None) -> Pyramid:
        zoom, factor = self._factors(pixels)
        shape = _checked_shape(pixels, factor, name)
        if isinstance(self.features, str):
            finest, embedding = resize_map(pixels, np.maximum(shape, self.patch).tolist()), None
            if self.quantizer is not None:
                finest = self.quantizer(finest, name)
            cell = 1.0
        else:
            assert self.quantizer is not None
            if feature_map is None:
                feature_map = self._feature_map(pixels, name)
            embedding, cell = self.quantizer(feature_map, name), self._cell(pixels, feature_map)
            finest = np.ascontiguousarray(embedding[..., :_MATCHED_CHANNELS])
            finest = resize_map(finest, np.maximum(finest.shape[:2], self.patch).tolist())
        levels = [resize_map(finest, size) for size in self._level_shapes(finest.shape, cell)]
        if self._is("auto") or self._is("lab_edge_row"):
            levels = list(map(colour_edge if self._is("auto") else lab_edge, levels))
        sketch = None if embedding is None else thumbnail(pixels)
        return Pyramid(tuple(levels), zoom, embedding, sketch)

    def _is(self, name: str) -> bool:
        return isinstance(self.features, str) and self.features == name

    def _factors(self, pixels: np.ndarray) -> tuple[float, float]:
        """Return an image's zoom, and the factor from its pixels to the finest level."""
        if self.scale is not None:
            return self.scale, self.scale
        if self.max_size is not None:
            factor = min(1.0, self.max_size / max(pixels.shape[:2]))
            return factor, factor
        assert self.framing is not None
        zoom = self.framing.zoom(pixels)
        return zoom, zoom * self.framing.scale

    def _view(self, pixels: np.ndarray, name: str) -> np.ndarray:
        """What a feature transformer sees: the image as it is, unless the user set a size."""
        if self.scale is None and self.max_size is None:
            return pixels
        return resize_map(pixels, _checked_shape(pixels, self._factors(pixels)[1], name))

    def _feature_map(self, pixels: np.ndarray, name: str) -> np.ndarray:
        """A transformer's map, made no finer than pixel features would be."""
        values = compute_feature_map(self.features, self._view(pixels, name), name)
        shape = _checked_shape(pixels, self._factors(pixels)[1], name)
        is_per_pixel = values.shape[:2] == pixels.shape[:2]
        if is_per_pixel or values[..., 0].size > shape[0] * shape[1]:
            return resize_map(values, shape)
        return values

    def _cell(self, pixels: np.ndarray, feature_map: np.ndarray) -> float:
        """The pixels, of those that the transformer saw, to a side of a cell of `_feature_map`."""
        shape = scaled_shape(pixels.shape, self._factors(pixels)[1])
        if feature_map.shape[:2] == shape:
            return 1.0
        is_sized = self.scale is not None or self.max_size is not None
        return (shape[0] if is_sized else len(pixels)) / len(feature_map)

    def _level_shapes(self, finest: tuple[int, ...], cell: float) -> list[tuple[int, int]]:
        shapes = [(finest[0], finest[1])]
        while True:
            height, width = (int(side * 0.5 ** (len(shapes) / 2)) for side in finest[:2])
            is_small = min(height, width) * cell < self.min_size
            if is_small or height < self.patch[0] or width < self.patch[1]:
                return shapes
            shapes.append((height, width))


def _checked_shape(pixels: np.ndarray, factor: float, name: str) -> tuple[int, int]:
    height, width = scaled_shape(pixels.shape, factor)
    if max(height, width) > MAX_SIDE or height * width > MAX_PIXELS:
        raise ValueError(
            f"{name} would have {height:,} × {width:,} pixels at its working scale; the limit is "
            f"{MAX_SIDE:,} a side and {MAX_PIXELS:,} in all. Pass a smaller scale."
        )
    return height, width
