"""From pixels to superpixels."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
from skimage.segmentation import slic

from skpmg.latent._quickshift import quickshift
from skpmg.latent._sites import Sites, build_sites

SUPERPIXELS = ("quickshift", "slic")


def find_sites(pixels: np.ndarray, method: str | Callable[..., Any], size: int) -> Sites:
    """Cut a uint8 image (H, W, C) into superpixels of about ``size`` pixels."""
    colors = luv(pixels)
    if method == "quickshift":
        kernel_size = float(np.clip(np.sqrt(size) / 4, 1.5, 4))
        segments = quickshift(colors, kernel_size, 2 * kernel_size, size // 3, 2 * size)
    elif method == "slic":
        n_segments = max(1, colors[..., 0].size // size)
        # SLIC divides the colours by their range, and its compactness must follow.
        compactness = 10 / max(float(np.ptp(colors)), 1)
        segments = _renumber(slic(colors, n_segments, compactness, convert2lab=False))
    else:
        segments = _renumber(_call(method, pixels))
    return build_sites(segments, colors)


def luv(pixels: np.ndarray) -> np.ndarray:
    """Convert RGB to CIE LUV. Other bands are scaled so that black to white is 100 as well."""
    values = pixels.astype(np.float32) / 255
    if pixels.shape[2] == 3:
        return cv2.cvtColor(values, cv2.COLOR_RGB2Luv)
    return values * np.float32(100 / np.sqrt(pixels.shape[2]))


def _call(method: Any, pixels: np.ndarray) -> np.ndarray:
    segments = np.asarray(method(pixels.copy()))
    if segments.shape != pixels.shape[:2] or segments.dtype.kind not in "iub":
        raise ValueError(
            f"superpixels returned {segments.dtype} of shape {segments.shape} for an image of "
            f"shape {pixels.shape}. Return one integer segment number per pixel, (H, W)."
        )
    return segments


def _renumber(segments: np.ndarray) -> np.ndarray:
    return np.unique(segments, return_inverse=True)[1].reshape(segments.shape).astype(np.int32)
