"""Bags of visual words: small neighbourhoods of gradients and colours, named by k-means."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from scipy.sparse import csr_array

from skpmg._intrinsics import address_of, pointer_at
from skpmg._jit import float_kernel, kernel
from skpmg._maps import by_channels, nearest_indices, resize_map, scaled_shape
from skpmg.features._axes import principal_axes
from skpmg.features._pooling import blur

_MOST_AXES = 32
_SAMPLES_PER_WORD = 40
_LLOYD_ROUNDS = 8
_BLOCK = 1024  # descriptors whose scores fit in the cache


class Kind(NamedTuple):
    n_words: int
    whitening: float  # 0.5 gives every axis the same spread


KINDS = {
    "fine gradients": Kind(256, 0.25),
    "coarse gradients": Kind(256, 0.25),
    "texture": Kind(128, 0.5),
    "colour patches": Kind(256, 0.5),
    "colour": Kind(64, 0.25),
}


def describe_cells(
    bands: np.ndarray, orientations: Sequence[np.ndarray], step: int
) -> list[np.ndarray]:
    """Return an ``(h, w, d)`` map of descriptors for each of `KINDS`, about `step` pixels apart."""
    gradients = [_neighbourhoods(blur(cells, 0.5), 4, 1) for cells in orientations[:2]]
    for descriptors in gradients:
        _root_of_shares(descriptors.reshape(-1, descriptors.shape[2]), np.float32(0.3))
    half = resize_map(bands, scaled_shape(bands.shape, 2 / step))
    texture, patches = _neighbourhoods(bands[..., :1], 5, step // 2), _neighbourhoods(half, 5, 2)
    for descriptors, means, share, floor, stride in (
        (texture, bands[..., :1], 1.0, 0.02, step // 2),
        (patches, half, 0.9, 0.1, 2),
    ):
        centre = share * by_channels(_box_mean, means)[::stride, ::stride]
        flat = descriptors.reshape(-1, descriptors.shape[2])
        _normalize_contrast(flat, centre.reshape(len(flat), -1), np.float32(floor))
    return [*gradients, texture, patches, np.ascontiguousarray(half[::2, ::2])]


def _box_mean(values: np.ndarray) -> np.ndarray:
    return cv2.blur(values, (5, 5), borderType=cv2.BORDER_REPLICATE)


def _neighbourhoods(values: np.ndarray, side: int, stride: int) -> np.ndarray:
    margins = (side // 2, (side - 1) // 2) * 2
    padded = cv2.copyMakeBorder(np.ascontiguousarray(values), *margins, cv2.BORDER_REPLICATE)
    rows, cols = (-(-size // stride) for size in values.shape[:2])
    depth = values.shape[2]
    result = np.empty((rows, cols, side * side * depth), np.float32)
    _copy_windows(
        padded.reshape(len(padded), -1), side, side * depth, stride, stride * depth, result
    )
    return result


@kernel
def _copy_windows(
    lines: np.ndarray, height: int, width: int, down: int, across: int, out: np.ndarray
) -> None:
    target, position = pointer_at(address_of(out), np.float32), 0
    for row in range(out.shape[0]):
        for col in range(out.shape[1]):
            for line in range(row * down, row * down + height):
                source = pointer_at(
                    address_of(lines) + line * lines.strides[0] + 4 * col * across, np.float32
                )
                for offset in range(width):
                    target[position + offset] = source[offset]
                position += width


@float_kernel
def _root_of_shares(values: np.ndarray, floor: float) -> None:
    for row in range(len(values)):
        total = floor
        for column in range(values.shape[1]):
            total += values[row, column]
        for column in range(values.shape[1]):
            values[row, column] = np.sqrt(values[row, column] / total)


@float_kernel
def _normalize_contrast(values: np.ndarray, centres: np.ndarray, floor: float) -> None:
    depth = centres.shape[1]
    for row in range(len(values)):
        line, total = values[row], floor
        for band in range(depth):
            centre = centres[row, band]
            for column in range(np.uint64(band), np.uint64(len(line)), np.uint64(depth)):
                line[column] -= centre
        for column in range(len(line)):
            total += line[column] * line[column]
        for column in range(len(line)):
            line[column] /= np.sqrt(total)


def steady_axes(samples: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return no more principal axes than there are samples to estimate, since they get whitened."""
    return principal_axes(samples, max(1, min(most, len(samples) // 4)))


@dataclass(frozen=True, eq=False)
class Codebook:
    axes: np.ndarray  # (d, n_axes)
    centres: np.ndarray  # (n_axes + 1, n_words); the last row holds minus half the squared lengths
    offset: np.ndarray

    @classmethod
    def fit(cls, samples: np.ndarray, kind: Kind, random: np.random.Generator) -> "Codebook":
        mean, axes, variances = steady_axes(samples, _MOST_AXES)
        axes /= (variances + 0.3 * variances.mean() + 1e-6) ** kind.whitening
        points = np.ones((len(samples), axes.shape[1] + 1), np.float32)
        points[:, :-1] = (samples - mean) @ axes
        n_words = max(1, min(kind.n_words, len(samples) // _SAMPLES_PER_WORD))
        centres = points[random.choice(len(points), n_words, replace=False)]
        for _ in range(_LLOYD_ROUNDS):
            words = (points @ _with_lengths(centres)).argmax(axis=1)
            members = csr_array(
                (np.ones(len(words), np.float32), (words, np.arange(len(words)))),
                (n_words, len(words)),
            )
            sums = members @ points + 1e-3 * centres  # a word that has lost its points stays put
            centres = sums / sums[:, -1:]
        return cls(axes, _with_lengths(centres), mean @ axes)

    def __len__(self) -> int:
        return self.centres.shape[1]

    def name(self, descriptors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the word of each cell of a map, and its coordinates on the axes."""
        points = np.ones((descriptors[..., 0].size, len(self.centres)), np.float32)
        np.subtract(
            descriptors.reshape(len(points), -1) @ self.axes, self.offset, out=points[:, :-1]
        )
        blocks = (points[first : first + _BLOCK] for first in range(0, len(points), _BLOCK))
        words = np.concatenate([(block @ self.centres).argmax(axis=1) for block in blocks])
        shape = descriptors.shape[:2]
        return words.reshape(shape), points.reshape(*shape, -1)[..., :-1]


def _with_lengths(centres: np.ndarray) -> np.ndarray:
    """Return the matrix by which a point's product is largest for its nearest centre."""
    result = centres.T.astype(np.float32, order="C")
    result[-1] = -0.5 * np.square(result[:-1]).sum(axis=0)
    return result


def histograms(
    words: Sequence[np.ndarray], sizes: Sequence[int], shape: Sequence[int]
) -> np.ndarray:
    """Count each map of words in the cells of a grid; a map adds about 1 to each cell."""
    counts, first = np.zeros((*shape[:2], sum(sizes)), np.float32), 0
    for part, size in zip(words, sizes, strict=True):
        rows, cols = (nearest_indices(shape[axis], part.shape[axis]) for axis in (0, 1))
        _count(part, rows, cols, first, np.float32(shape[0] * shape[1] / part.size), counts)
        first += size
    return counts


@kernel
def _count(
    words: np.ndarray,
    rows: np.ndarray,
    cols: np.ndarray,
    first: int,
    weight: float,
    counts: np.ndarray,
) -> None:
    for row in range(len(rows)):
        for col in range(len(cols)):
            counts[rows[row], cols[col], first + words[row, col]] += weight
