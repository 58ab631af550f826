"""The working scale of each image, when the user names none.

An image of an unusual size is either a photo with more or fewer pixels, which should be resized,
or a larger or smaller piece of the same ground, which should not.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from skpmg._maps import resize_map, scaled_shape
from skpmg.features._pixels import to_grey

SCENE_SIDE, SCENE_SHORT_SIDE = 160, 128  # the paper's sizes, for its oblong and its square images
PIXEL_BUDGET = 1_000_000  # a small library can afford a finer level
_USUAL_SIZE_RATIO = 2**0.5  # the pyramid bridges this much
_N_OCTAVES, _LARGEST_CROP = 4, 1024
_LEAST_LAYOUT, _LEAST_SIGNIFICANCE = 0.02, 2.5
# What is assumed of the spectrum when few images have been seen.
_PRIOR_SPREAD, _PRIOR_IMAGES = 0.15, 3
# Scenes look much the same at every scale, so the spectrum only tips these odds, in nats, that an
# image is a resized photo.
_ODDS_IF_UPRIGHT, _ODDS_IF_TOPLESS, _ODDS_IF_PIECES = 2.0, 0.5, -3.0
_ASPECT_TOLERANCE = 0.15  # in log ratio: 4:3 is like 3:2, and unlike a square
_PIECES_SPREAD = 0.5  # of log contrast: whole scenes are alike in it, while a piece may be all sky


def share_a_pattern(parts: np.ndarray, maps: np.ndarray) -> bool:
    """Whether some part of each of n centred maps, such as its lopsided part, is common to them."""
    n = len(maps)
    if n < 3:
        return False
    scales = np.sqrt(np.square(maps).reshape(n, -1).mean(axis=1, keepdims=True)) + 1e-6
    patterns = parts.reshape(n, -1) / scales
    # Each image against each other, which is 0 on average if they share nothing.
    agreement = patterns @ patterns.T / patterns.shape[1]
    np.fill_diagonal(agreement, 0)
    by_image = agreement.sum(axis=1) / (n - 1)
    # The first error suits a strong pattern in few images, the second a faint one in many.
    errors = by_image.std() / np.sqrt(n), np.sqrt(2 * np.square(agreement).sum()) / (n * (n - 1))
    return bool(by_image.mean() > max(_LEAST_LAYOUT, _LEAST_SIGNIFICANCE * min(errors)))


def _share_a_top(miniatures: np.ndarray) -> bool:
    centred = miniatures - miniatures.mean(axis=(1, 2), keepdims=True)
    rows = centred.mean(axis=2)
    return share_a_pattern((rows - rows[:, ::-1]) / 2, centred)


def spectrum(pixels: np.ndarray, zoom: float) -> np.ndarray:
    """The log contrast of the finest octaves, which tells one scale from another."""
    reach = round(_LARGEST_CROP / zoom)
    top, left = (max(0, side - reach) // 2 for side in pixels.shape[:2])
    grey = to_grey(np.ascontiguousarray(pixels[top : top + reach, left : left + reach]))
    level: np.ndarray = resize_map(grey[..., None], scaled_shape(grey.shape, zoom))[..., 0].astype(
        np.float32
    )
    contrast = []
    for _ in range(_N_OCTAVES):
        contrast.append(np.log(np.abs(cv2.Laplacian(level, cv2.CV_32F)).mean() + 0.01))
        level = cv2.pyrDown(level)
    return np.array(contrast)


@dataclass(frozen=True)
class Framing:
    """What the training images are like, as far as scale goes."""

    side: float  # the usual long side
    scale: float  # from that size to the finest level
    is_upright: bool  # whether a pixel's row says something, as in photos of scenes
    aspects: tuple[float, float]  # the least and the most log ratio of long side to short
    mean: np.ndarray  # of the spectrum
    covariance: np.ndarray

    @classmethod
    def fit(cls, sample: Sequence[np.ndarray], n_images: int) -> "Framing":
        sides = np.array([max(pixels.shape[:2]) for pixels in sample])
        side = float(np.sort(sides)[len(sides) // 2])
        usual = [pixels for pixels in sample if _is_usual(pixels, side)]
        miniatures = [resize_map(_thinned(pixels), (16, 16)) for pixels in sample]
        is_upright = _share_a_top(np.array(miniatures, np.float32))
        area = np.mean([pixels[..., 0].size for pixels in usual])
        fitted = min(SCENE_SIDE / side, SCENE_SHORT_SIDE * side / float(area))
        scale = max(fitted, float(np.sqrt(PIXEL_BUDGET / (n_images * area))))
        spectra = np.array([spectrum(pixels, 1) for pixels in usual])
        deviations = spectra - spectra.mean(axis=0)
        prior = _PRIOR_IMAGES * _PRIOR_SPREAD**2 * (np.eye(_N_OCTAVES) / 2 + 2)
        covariance = (deviations.T @ deviations + prior) / (len(usual) - 1 + _PRIOR_IMAGES)
        aspects = [_aspect(pixels) for pixels in usual]
        return cls(
            side,
            min(scale, 1),
            is_upright,
            (min(aspects), max(aspects)),
            spectra.mean(axis=0),
            covariance,
        )

    def zoom(self, pixels: np.ndarray) -> float:
        """The factor that brings an image to the scale of the training images."""
        if _is_usual(pixels, self.side):
            return 1.0
        resized = self.side / max(pixels.shape[:2])
        as_photo, as_crop = (self._surprise(pixels, zoom) for zoom in (resized, 1))
        return resized if as_photo - self._photo_odds(pixels) < as_crop else 1.0

    def _photo_odds(self, pixels: np.ndarray) -> float:
        low, high = self.aspects
        is_like_in_shape = low - _ASPECT_TOLERANCE <= _aspect(pixels) <= high + _ASPECT_TOLERANCE
        if not is_like_in_shape or self.covariance[-1, -1] > _PIECES_SPREAD**2:
            return _ODDS_IF_PIECES
        return _ODDS_IF_UPRIGHT if self.is_upright else _ODDS_IF_TOPLESS

    def _surprise(self, pixels: np.ndarray, zoom: float) -> float:
        gap = spectrum(pixels, zoom) - self.mean
        return float(gap @ np.linalg.solve(self.covariance, gap)) / 2


def _is_usual(pixels: np.ndarray, side: float) -> bool:
    return 1 / _USUAL_SIZE_RATIO <= max(pixels.shape[:2]) / side <= _USUAL_SIZE_RATIO


def _aspect(pixels: np.ndarray) -> float:
    return abs(float(np.log(pixels.shape[0] / pixels.shape[1])))


def _thinned(pixels: np.ndarray) -> np.ndarray:
    return pixels[:: max(1, pixels.shape[0] // 48), :: max(1, pixels.shape[1] // 48)]
