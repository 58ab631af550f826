"""Decide which values of an image stand for black and white."""

from typing import Any, NamedTuple

import numpy as np

# What level 255 of an 8-bit picture becomes in its usual other spellings, likeliest first:
# floats, wider integers, 16 bits (×257, ×256) and 12 bits (×16, rescaled).
FULL_SCALES = (1.0, 255.0, 65535.0, 65280.0, 4080.0, 4095.0)

_SAMPLE_PIXELS = 16_384
_OUTLIER_SHARE = 0.001


class Levels(NamedTuple):
    """A summary of one image's values, hot and dead pixels left out."""

    low: np.ndarray  # (C,)
    median: np.ndarray
    high: np.ndarray
    exact_scales: tuple[float, ...]  # those of FULL_SCALES at which it has only 8-bit levels


def measure_levels(bands: np.ndarray, valid: np.ndarray | None) -> Levels | None:
    """Summarise bands (H, W, C) from a regular sample; None if no pixel is valid."""
    pixels = bands.reshape(-1, bands.shape[2]) if valid is None else bands[valid]
    if len(pixels) == 0:
        return None
    step = len(pixels) // _SAMPLE_PIXELS | 1  # odd, so as not to keep to a few columns
    sample = np.sort(pixels[::step].T.astype(np.float64, order="C"), axis=1)
    n_outliers = max(int(_OUTLIER_SHARE * sample.shape[1]), min(4, sample.shape[1] // 64))
    sample = sample[:, n_outliers : sample.shape[1] - n_outliers]
    low, median, high = sample[:, 0].copy(), sample[:, sample.shape[1] // 2], sample[:, -1].copy()
    if (low == high).all():  # a few spots on a flat ground are the signal
        low, high = pixels.min(axis=0).astype(float), pixels.max(axis=0).astype(float)
    values = np.concatenate([low, high, sample[:, :: sample.shape[1] // 256 + 1].ravel()])
    scales = FULL_SCALES if bands.dtype.kind in "fb" else FULL_SCALES[1:]
    exact = tuple(scale for scale in scales if _has_8_bit_levels(values, scale))
    return Levels(low, median.copy(), high, exact)


def _has_8_bit_levels(values: np.ndarray, full_scale: float) -> bool:
    if values.min() < 0 or values.max() > full_scale:
        return False
    levels = values * (255 / full_scale)
    # Rescaling to 12 bits rounds to an integer, and float16 keeps 11 bits.
    tolerance = 0.07 if full_scale in (1.0, 4095.0) else 1e-3
    is_faint = 0 < levels.max() < 0.5  # tiny physical values are not all "level 0"
    return not is_faint and bool(np.abs(levels - np.rint(levels)).max() < tolerance)


def common_full_scale(images: list[Levels], is_rgb: bool) -> float | None:
    """Return the white of a set of ordinary pictures, or None for a set of measurements."""
    if all(image.exact_scales for image in images):
        return max(FULL_SCALES, key=lambda s: sum(s in image.exact_scales for image in images))
    # Pictures that were resized or filtered as floats still fill their nominal range.
    low, high = overall_range(images)
    for scale in (1.0, 255.0) if is_rgb else (1.0,):
        is_inside = low.min() >= -0.1 * scale and high.max() <= 1.1 * scale
        if is_inside and (high - low).min() >= 0.5 * scale:
            return scale
    return None


def overall_range(images: list[Levels]) -> tuple[np.ndarray, np.ndarray]:
    """Return the lowest and highest ordinary value of each band over a set."""
    lows = np.broadcast_arrays(*(image.low for image in images))
    highs = np.broadcast_arrays(*(image.high for image in images))
    return np.min(lows, axis=0), np.max(highs, axis=0)


def full_scale_of(levels: Levels, usual: float | None, is_float: bool) -> float | None:
    """Return one picture's white, or None if that is not plain.

    `usual` is the white of the training pictures, if they had this picture's dtype.
    """
    if levels.exact_scales:
        return usual if usual in levels.exact_scales else levels.exact_scales[0]
    low, high = levels.low.min(), levels.high.max()
    for scale in (1.0 if is_float and high <= 1.1 else usual, 255.0):
        # Low floats may be a dark picture. Low integers are more likely of a narrower type.
        dimmest = 1 / 64 if is_float and scale in (1.0, usual) else 1 / 8
        if scale is not None and low >= -0.1 * scale and dimmest * scale <= high <= 2 * scale:
            return scale
    return None


def check_intensity_range(value: Any, n_channels: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the low and high value per band of an explicit `intensity_range`."""
    error = ValueError(
        'intensity_range must be "auto", (low, high) with low < high, or one such pair for '
        f"each of the {n_channels} bands; got {value!r}."
    )
    try:
        pairs = np.asarray(value, dtype=float)
    except (TypeError, ValueError):
        raise error from None
    if pairs.shape not in ((2,), (n_channels, 2)) or not np.isfinite(pairs).all():
        raise error
    low, high = np.broadcast_to(pairs, (n_channels, 2)).T
    if (low >= high).any():
        raise error
    return low, high


def to_uint8(bands: np.ndarray, low: Any, high: Any) -> np.ndarray:
    """Map low–high to 0–255, a strip at a time so that no float copy of the image is made."""
    pixels = np.empty(bands.shape, np.uint8)
    gain = 255 / (np.asarray(high, np.float64) - low)
    n_rows = max(1, 2**16 // bands[0].size)
    with np.errstate(invalid="ignore", over="ignore"):  # no-data is filled afterwards
        for top in range(0, len(bands), n_rows):
            strip = bands[top : top + n_rows].astype(np.float64)
            strip -= low
            strip *= gain
            pixels[top : top + n_rows] = np.rint(strip.clip(0, 255, out=strip), out=strip)
    return pixels
