"""Near copies: images that look the same as a whole, or that share a large piece."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np
from scipy.fft import dctn
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from skpmg._maps import resize_map
from skpmg.graph._packing import PackedMatches

_SIDE = 20
_LEAST_CORRELATION = 0.9
_BLOCK = 1024
# Two images overlap if this share of one's patches match the other at one displacement, each at
# under this share of its list's worst cost.
_COPY_SHARE, _COPY_COST = 0.1, 0.6
_COPY_PATCHES = 16  # fewer agree by chance in a tiny image

Pair = tuple[int, int]


def thumbnail(features: np.ndarray) -> np.ndarray:
    """Return a unit-length miniature of an image's detail, whatever its exposure and size."""
    small = resize_map(features[..., :1].astype(np.float32), (_SIDE, _SIDE))[..., 0]
    detail = cv2.Laplacian(small, cv2.CV_32F)
    # What whole rows or columns share, such as a horizon, is common to unrelated images.
    detail -= detail.mean(axis=0)
    detail -= detail.mean(axis=1, keepdims=True)
    return (detail / max(float(np.linalg.norm(detail)), _SIDE)).astype(np.float16)


def lookalikes(thumbnails: np.ndarray, first: int = 0) -> Iterator[Pair]:
    """Yield the pairs ``i < j``, with ``j >= first``, whose thumbnails agree under some flip."""
    # A flip changes only the signs of a cosine transform, so one product of their magnitudes bounds
    # the agreement under all four, and few pairs pass.
    spectra = dctn(thumbnails.astype(np.float32), axes=(1, 2), norm="ortho", overwrite_x=True)
    spectra = np.abs(spectra, out=spectra).reshape(len(spectra), -1)
    for start in range(first, len(spectra), _BLOCK):
        block = spectra[start : start + _BLOCK]
        for top in range(0, start + len(block), _BLOCK):
            may_agree = block @ spectra[top : top + _BLOCK].T > _LEAST_CORRELATION - 1e-4
            later = start + np.flatnonzero(may_agree.any(axis=1))
            earlier = top + np.flatnonzero(may_agree.any(axis=0))
            scores = _agreement(thumbnails[later], thumbnails[earlier])
            rows, cols = np.nonzero(scores > _LEAST_CORRELATION)
            pairs = zip(earlier[cols].tolist(), later[rows].tolist(), strict=True)
            yield from ((i, j) for i, j in pairs if i < j)


def _agreement(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the correlation of each pair of thumbnails under its best flip."""
    views = np.stack([first, first[:, ::-1], first[:, :, ::-1], first[:, ::-1, ::-1]])
    products = np.tensordot(views.astype(np.float32), second.astype(np.float32), ((2, 3), (1, 2)))
    return products.max(axis=0)


def overlapping_images(matches: PackedMatches, image_of_plane: np.ndarray) -> np.ndarray:
    """Return the images that hold a copy of a large piece of this level."""
    is_close = matches.costs < _COPY_COST * matches.costs.max(axis=2, keepdims=True)
    at = np.nonzero(is_close & (matches.words > 0))
    planes, flips, rows, cols = matches.split(at)
    down = rows - at[0] * matches.spacing * (1 - (flips & 2))
    right = cols - at[1] * matches.spacing * (1 - 2 * (flips & 1))
    # A shift by a fraction of a pixel falls on two neighbouring displacements, so they are binned.
    down, right = ((shift + (1 << 17)) >> 2 for shift in (down, right))
    keys = (planes << 2 | flips) << 36 | down << 18 | right
    moves, counts = np.unique(keys, return_counts=True)
    least = max(_COPY_PATCHES, _COPY_SHARE * matches.costs[..., 0].size)
    return np.unique(image_of_plane[moves[counts >= least] >> 38])


def number_groups(
    ids: Sequence[str], names: Sequence[str | None], links: Sequence[Pair]
) -> np.ndarray:
    """Give one number to images that have the same content or group name, or that are linked."""
    pairs = list(links)
    for keys in (ids, names):
        first: dict[str, int] = {}
        pairs += [(first.setdefault(k, i), i) for i, k in enumerate(keys) if k is not None]
    edges = coo_array((np.ones(len(pairs)), np.transpose(pairs)), shape=(len(ids), len(ids)))
    return connected_components(edges, directed=False)[1].astype(np.int64)
