"""One level of the image that is being searched for, laid out for the kernels."""

from collections.abc import Sequence

import cv2
import numpy as np

from skpmg._intrinsics import address_of, pointer_at
from skpmg._jit import kernel
from skpmg._maps import by_channels
from skpmg.features._pixels import row_ramp
from skpmg.graph._codes import PADDING
from skpmg.graph._cost import (
    COL_STEP,
    FIRST_FLIP,
    FLIP_COLUMNS,
    ORIGIN,
    QUERY_PITCH,
    RAMP_ORIGIN,
    RAMP_STEP,
    ROW_STEP,
    PatchShape,
    cost_routines,
)
from skpmg.graph._tree import DESCRIPTOR_BYTES, Projection

_OPENCV_FLIPS = {1: 1, 2: 0, 3: -1}
_VALUES_PER_PRODUCT = 1 << 17


class Probe:
    """A level under each of the flips. `record` is the array that `_cost` describes."""

    def __init__(self, features: np.ndarray, shape: PatchShape, flips: Sequence[int]) -> None:
        height, width, channels = features.shape
        self.features, self.shape = features, shape
        self.corners = height - shape.height + 1, width - shape.width + 1
        self._copies = np.empty((len(flips), features.size + height + PADDING), np.uint8)
        pitch, ramp, views = width * channels, row_ramp(height), []
        first = self._copies.ctypes.data
        for index, flip in enumerate(flips):
            self._copies[index, : features.size] = _flipped(features, flip).ravel()
            self._copies[index, features.size : -PADDING] = ramp[::-1] if flip & 2 else ramp
            start = first + index * self._copies.shape[1]
            top, down = (self.corners[0] - 1, -1) if flip & 2 else (0, 1)
            left, right = (self.corners[1] - 1, -1) if flip & 1 else (0, 1)
            origin = start + top * pitch + left * channels
            views += [flip, origin, down * pitch, right * channels]
            views += [start + features.size + top, down]
        self.record = np.array([0, 0, 0, 0, pitch, len(flips), *views], np.int64)

    def aim_at(self, planes: np.ndarray) -> "Probe":
        """Get ready to score matches into the library that has this plane table."""
        score, descend, buffer_bytes = cost_routines(self.shape)
        # `record` holds only their addresses.
        self._planes, self._buffer = planes, np.zeros(buffer_bytes + 64, np.uint8)
        aligned = -(-self._buffer.ctypes.data // 64) * 64
        self.record[:QUERY_PITCH] = score.address, descend.address, planes.ctypes.data, aligned
        return self

    def from_row(self, row: int) -> np.ndarray:
        """Return a record in which `row` counts as the first."""
        record = self.record.copy()
        views = record[FIRST_FLIP:].reshape(-1, FLIP_COLUMNS)
        views[:, ORIGIN] += row * views[:, ROW_STEP]
        views[:, RAMP_ORIGIN] += row * views[:, RAMP_STEP]
        return record

    def patches(self, rows: np.ndarray, views: np.ndarray, spacing: int) -> np.ndarray:
        """Return, as float32 rows, every `spacing`-th patch of some rows, each under one flip.

        With a row channel, its value in each of the patch's rows follows the pixels.
        """
        height, width, channels, _, has_ramp, _ = self.shape
        n_cols = -(-self.corners[1] // spacing)
        size = height * (width * channels + has_ramp)
        values = np.empty((len(rows) * n_cols, size), np.float32)
        _copy_patches(self.record, rows, views, n_cols, spacing, height, width * channels, values)
        return values

    def describe(
        self, projection: Projection, rows: np.ndarray, views: np.ndarray, spacing: int
    ) -> np.ndarray:
        """Return the tree's descriptors of what `patches` returns."""
        n_cols = -(-self.corners[1] // spacing)
        descriptors = np.empty((len(rows) * n_cols, DESCRIPTOR_BYTES), np.uint8)
        step = max(1, _VALUES_PER_PRODUCT // (n_cols * len(projection.axes)))
        for first in range(0, len(rows), step):
            values = self.patches(rows[first : first + step], views[first : first + step], spacing)
            projection.apply(values, descriptors[first * n_cols : (first + step) * n_cols])
        return descriptors


def _flipped(features: np.ndarray, flip: int) -> np.ndarray:
    if not flip:
        return features
    return by_channels(lambda part: cv2.flip(part, _OPENCV_FLIPS[flip]), features)


@kernel
def _copy_patches(
    record: np.ndarray,
    rows: np.ndarray,
    views: np.ndarray,
    n_cols: int,
    spacing: int,
    height: int,
    row_bytes: int,
    values: np.ndarray,
) -> None:
    pitch, n_ramp = record[QUERY_PITCH], values.shape[1] - height * row_bytes
    target = pointer_at(address_of(values), np.float32)
    position = 0
    for index in range(len(rows)):
        view = FIRST_FLIP + views[index] * FLIP_COLUMNS
        start = record[view + ORIGIN] + rows[index] * record[view + ROW_STEP]
        ramp = record[view + RAMP_ORIGIN] + rows[index] * record[view + RAMP_STEP]
        for col in range(n_cols):
            corner = start + col * spacing * record[view + COL_STEP]
            for row in range(height):
                source = pointer_at(corner + row * pitch, np.uint8)
                for offset in range(row_bytes):
                    target[position + offset] = source[offset]
                position += row_bytes
            for row in range(n_ramp):
                target[position + row] = pointer_at(ramp, np.uint8)[row]
            position += n_ramp
