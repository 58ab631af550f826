"""The one form that every image is brought to: uint8 bands and a map of valid pixels."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from skpmg.inputs._files import decode_image, plain_depth
from skpmg.inputs._intensity import (
    Levels,
    check_intensity_range,
    common_full_scale,
    full_scale_of,
    measure_levels,
    overall_range,
    to_uint8,
)
from skpmg.inputs._sources import Source, describe

_OPAQUE_VALUES = (1, 255, 4080, 4095, 65280, 65535)
_NO_DATA_VALUES = (-9999, -32768)  # the customary fill values of rasters
_LARGEST_VALUE = 1e30  # rasters also fill with the largest float32


@dataclass(frozen=True, eq=False)
class Picture:
    """An image in the form that the library works on.

    Attributes
    ----------
    pixels : ndarray of shape (H, W, C), uint8, C-contiguous
        May share memory with the user's array, so it is never written to.
    valid : ndarray of shape (H, W), bool, or None
        False at no-data pixels, which hold the mean of the others. None if there are none.
    """

    pixels: np.ndarray
    valid: np.ndarray | None = None

    @cached_property
    def id(self) -> str:
        """A hash of the content, as 32 hexadecimal digits."""
        digest = hashlib.sha256(repr(self.pixels.shape).encode())
        digest.update(np.ascontiguousarray(self.pixels).data)
        if self.valid is not None:
            digest.update(np.packbits(self.valid).data)
        return digest.hexdigest()[:32]


@dataclass(frozen=True)
class ImageFormat:
    """How images become `Picture`s. It is fixed at `fit`.

    Attributes
    ----------
    n_channels : int
        Bands of a picture, alpha not counted.
    low, high : tuple of float
        The values of each band that map to 0 and 255.
    scaling : {"picture", "measured", "given"}
        Ordinary pictures are accepted in any spelling (0–1, 0–255, 16 bits). Measurements keep
        the range that was found in the training images, or the one that the user gave.
    dtypes : tuple of str
        Types of the training images.
    faintest, darkest : float
        The least, over training images, of an image's highest value and of its median.

    Examples
    --------
    >>> photo = np.arange(48, dtype=np.uint8).reshape(4, 4, 3)
    >>> form = ImageFormat.from_images([photo])
    >>> form.convert(photo / 255, "a").id == form.convert(photo, "b").id
    True
    """

    n_channels: int
    low: tuple[float, ...]
    high: tuple[float, ...]
    scaling: str = "picture"
    dtypes: tuple[str, ...] = ("uint8",)
    faintest: float = 0.0
    darkest: float = 0.0

    def __post_init__(self) -> None:
        for field in ("low", "high", "dtypes"):  # JSON gives lists back
            object.__setattr__(self, field, tuple(getattr(self, field)))

    @property
    def is_rgb(self) -> bool:
        """Whether the bands are red, green and blue."""
        return self.n_channels == 3

    @classmethod
    def from_images(
        cls, sources: Sequence[Source], intensity_range: Any = "auto", names: Sequence[str] = ()
    ) -> "ImageFormat":
        """Choose the format for a set of images, looking at one at a time.

        Plain 8-bit grey and RGB files are not decoded. The order of the images has no effect.
        """
        names = names or [describe(source, index) for index, source in enumerate(sources)]
        surveys = list(map(_survey, sources, names))
        n_channels = _count_bands(surveys)
        dtypes = tuple(sorted({survey.dtype for survey in surveys}))
        found = (s.levels.get(s.depth - (s.depth in _with_alpha(n_channels))) for s in surveys)
        levels = [image for image in found if image is not None]
        if not (isinstance(intensity_range, str) and intensity_range == "auto"):
            scaling = "given"
            low, high = check_intensity_range(intensity_range, n_channels)
        elif white := (
            255.0
            if "uint8" in dtypes or not levels
            else common_full_scale(levels, is_rgb=n_channels == 3)
        ):
            scaling = "picture"
            low, high = np.zeros(n_channels), np.full(n_channels, white)
        else:
            scaling = "measured"
            low, high = (np.broadcast_to(end, n_channels) for end in overall_range(levels))
            high = np.where(high > low, high, low + np.maximum(np.abs(low), 1))
        faintest = min((float(image.high.max()) for image in levels), default=0.0)
        darkest = min((float(image.median.max()) for image in levels), default=0.0)
        return cls(n_channels, low.tolist(), high.tolist(), scaling, dtypes, faintest, darkest)

    def convert(self, source: Source, name: str) -> Picture:
        """Decode one image, which errors call `name`."""
        decoded = decode_image(source, name)
        array, depth = decoded.array, np.atleast_3d(decoded.array).shape[2]
        has_alpha = depth in _with_alpha(self.n_channels) and (
            decoded.has_alpha or _looks_like_alpha(array[..., -1]) is not False
        )
        n_bands = depth - has_alpha
        if n_bands != self.n_channels and {n_bands, self.n_channels} != {1, 3}:
            raise ValueError(
                f"{name} has shape {array.shape}, so {depth} channels, but the training images "
                f"have {self.n_channels}. Pass the same bands, on the last axis, for every image."
            )
        bands, valid = _split_no_data(array, has_alpha)
        if self.n_channels == 3 and n_bands == 1:
            bands = np.repeat(bands, 3, axis=2)
        pixels = self._scale(bands, valid, name)
        if self.n_channels == 1 and n_bands == 3:
            pixels = np.asarray(Image.fromarray(pixels).convert("L"))[..., None]
        if valid is not None:
            fill = np.rint(pixels[valid].mean(axis=0)) if valid.any() else np.array(128)
            pixels = np.where(valid[..., None], pixels, fill.astype(np.uint8))
        return Picture(np.ascontiguousarray(pixels), valid)

    def _scale(self, bands: np.ndarray, valid: np.ndarray | None, name: str) -> np.ndarray:
        if self.scaling == "picture" and bands.dtype == np.uint8:
            return bands
        levels = measure_levels(bands, valid)
        if levels is None:
            return np.zeros(bands.shape, np.uint8)
        if self.scaling == "picture":
            is_usual_type = bands.dtype.name in self.dtypes
            usual = self.high[0] if is_usual_type and "uint8" not in self.dtypes else None
            if white := full_scale_of(levels, usual, is_float=bands.dtype.kind == "f"):
                return to_uint8(bands, 0.0, white)
        elif not self._plainly_differs(levels, bands.dtype):
            return to_uint8(bands, np.array(self.low), np.array(self.high))
        raise ValueError(
            f"{name} has {bands.dtype.name} values from {levels.low.min():.6g} to "
            f"{levels.high.max():.6g}, but the training images run from {min(self.low):.6g} to "
            f"{max(self.high):.6g}. Bring all images to one scale, or fit with "
            "intensity_range=(low, high) if they are on one already."
        )

    def _plainly_differs(self, levels: Levels, dtype: np.dtype) -> bool:
        """Tell an image in other units from one that is merely dark or bright."""
        is_usual_type = dtype.name in self.dtypes
        is_blank = (levels.low == levels.high).all()
        if is_blank or (is_usual_type and self.scaling == "given"):
            return False
        low, high = np.array(self.low), np.array(self.high)
        least, most = levels.low.min(), levels.high.max()
        is_far_outside = (np.abs(levels.median - (low + high) / 2) > 1.5 * (high - low)).all()
        is_normalised = least >= 0 and most <= 1 and self.faintest > 16
        # An empty field of view lacks bright values too, but its ground is as bright as ever.
        is_divided = 0 <= 8 * most < self.faintest and 8 * levels.median.max() < self.darkest
        is_8_bit_copy = dtype == np.uint8 and not is_usual_type and high.min() > 2 * 255
        return bool(is_far_outside or is_normalised or is_divided or is_8_bit_copy)


class _Survey(NamedTuple):
    """What one training image contributes to the format."""

    name: str
    depth: int
    dtype: str
    ends_in_alpha: bool | None
    levels: dict[int, Levels | None]  # by number of bands: the last channel may prove to be alpha


def _survey(source: Source, name: str) -> _Survey:
    if depth := plain_depth(source):
        return _Survey(name, depth, "uint8", False, {})
    array = decode_image(source, name).array
    depth = np.atleast_3d(array).shape[2]
    may_have_alpha = depth in (2, 4)
    levels = {}
    if array.dtype != np.uint8:
        for has_alpha in {False, may_have_alpha}:
            levels[depth - has_alpha] = measure_levels(*_split_no_data(array, has_alpha))
    ends_in_alpha = may_have_alpha and _looks_like_alpha(array[..., -1])
    return _Survey(name, depth, array.dtype.name, ends_in_alpha, levels)


def _with_alpha(n_channels: int) -> tuple[int, ...]:
    """Return the depths at which an image of this format has an alpha channel."""
    return (2, 4) if n_channels in (1, 3) else ()


def _count_bands(surveys: list[_Survey]) -> int:
    first_of_depth = {survey.depth: survey for survey in reversed(surveys)}
    depths = set(first_of_depth)
    if depths in ({2}, {4}):
        votes = [survey.ends_in_alpha for survey in surveys]
        return depths.pop() - (votes.count(True) > votes.count(False))
    if depths <= {1, 2, 3, 4}:
        return 3 if depths & {3, 4} else 1
    if len(depths) == 1:
        return depths.pop()
    most, fewest = first_of_depth[max(depths)], first_of_depth[min(depths)]
    raise ValueError(
        f"{most.name} has {most.depth} channels but {fewest.name} has {fewest.depth}. "
        "Pass the same bands for every image."
    )


def _looks_like_alpha(channel: np.ndarray) -> bool | None:
    """Tell alpha, which is mostly opaque where it is not 0, from a band. None if it is all 0.

    The values decide, since files often tag a near-infrared band as alpha.
    """
    channel = np.ma.filled(channel, 0)
    shown = channel[channel > 0]
    if shown.size == 0:
        return None
    top = shown.max()
    return top.item() in _OPAQUE_VALUES and bool(np.mean(shown == top) >= 0.5)


def _split_no_data(array: np.ndarray, has_alpha: bool) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the bands (H, W, C), and where they hold data if that is not everywhere."""
    bands = np.atleast_3d(np.asarray(array))
    gaps = [np.atleast_3d(np.ma.getmaskarray(array))] if np.ma.is_masked(array) else []
    if has_alpha:
        gaps.append(~(bands[..., -1:] > 0))
        bands = bands[..., :-1]
    if (
        bands.dtype.kind == "f"
        and not max(-float(bands.min()), float(bands.max())) < _LARGEST_VALUE
    ):
        gaps.append(~(np.abs(bands) < np.float64(_LARGEST_VALUE)))
    if bands.dtype.kind in "if":
        least = np.fmin.reduce(bands, axis=None)
        if least.item() in _NO_DATA_VALUES:
            gaps.append(bands == least)
    valid = ~np.any([gap.any(axis=2) for gap in gaps], axis=0) if gaps else None
    return bands, None if valid is None or valid.all() else np.ascontiguousarray(valid)
