"""Features that are computed from each pixel and its eight neighbours."""

import cv2
import numpy as np

# Chroma spans a third of the range of lightness, yet says more about the class.
_CHROMA_GAIN = np.array([[0.7, 0, 0, 0], [0, 2, 0, -128], [0, 0, 2, -128]], np.float32)
_EDGE_GAIN = 10.0


def to_grey(pixels: np.ndarray) -> np.ndarray:
    """Return ``(h, w)`` uint8: the luma of RGB, or the mean of other bands."""
    if pixels.shape[2] == 3:
        return cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    return pixels[..., 0] if pixels.shape[2] == 1 else pixels.mean(axis=2).astype(np.uint8)


def to_lab(pixels: np.ndarray) -> np.ndarray:
    """Return L·255/100, a + 128 and b + 128 of RGB or grey pixels."""
    rgb = pixels if pixels.shape[2] == 3 else pixels.repeat(3, axis=2)
    return cv2.cvtColor(rgb, cv2.COLOR_RGB2Lab)


def edge_strength(pixels: np.ndarray) -> np.ndarray:
    """Return the 3×3 Sobel magnitude of grey, as float32."""
    grey = to_grey(pixels)
    across, down = cv2.Sobel(grey, cv2.CV_32F, 1, 0), cv2.Sobel(grey, cv2.CV_32F, 0, 1)
    return np.sqrt(across * across + down * down)


def row_ramp(height: int) -> np.ndarray:
    """Return the row channel, 255·row/height, once for each row."""
    return (255 * np.arange(height) // height).astype(np.uint8)


def with_row_channel(features: np.ndarray) -> np.ndarray:
    ramp = np.broadcast_to(row_ramp(len(features))[:, None], features.shape[:2])
    return np.dstack([features, ramp])


def lab_edge(pixels: np.ndarray) -> np.ndarray:
    """Return the first four of the paper's channels."""
    edges = edge_strength(pixels)
    scaled = cv2.normalize(edges, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    return _append(to_lab(pixels), scaled)


def colour_edge(pixels: np.ndarray) -> np.ndarray:
    """Return colour and edges on scales that are the same in a crop as in the whole image."""
    edges = cv2.convertScaleAbs(np.sqrt(edge_strength(pixels)), alpha=_EDGE_GAIN)
    colour = cv2.transform(to_lab(pixels), _CHROMA_GAIN) if pixels.shape[2] == 3 else pixels
    return _append(colour, edges)


def _append(channels: np.ndarray, last: np.ndarray) -> np.ndarray:
    return cv2.merge([*cv2.split(channels), last])


def lab_edge_row(image: np.ndarray) -> np.ndarray:
    """Compute the five channels of Gould and Zhang's figure 3.

    Parameters
    ----------
    image : uint8 ndarray of shape (h, w) or (h, w, 3)

    Returns
    -------
    uint8 ndarray of shape (h, w, 5)
        L·255/100, a + 128, b + 128, the Sobel magnitude of grey scaled to 0–255, and
        255·row/height.

    Examples
    --------
    >>> lab_edge_row(np.full((4, 4, 3), 255, np.uint8))[2, 0]
    array([255, 128, 128,   0, 127], dtype=uint8)
    """
    pixels = np.ascontiguousarray(np.atleast_3d(image))
    if pixels.dtype != np.uint8 or pixels.ndim != 3 or pixels.shape[2] not in (1, 3):
        raise ValueError(
            f"image must be uint8, grey or RGB; got {pixels.dtype} of shape {np.shape(image)}."
        )
    return with_row_channel(lab_edge(pixels))
