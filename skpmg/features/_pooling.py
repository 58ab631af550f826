"""Averages of a map over each cell's surroundings."""

import cv2
import numpy as np

from skpmg._jit import float_kernel, kernel_input
from skpmg._maps import by_channels


def blur(values: np.ndarray, sigma: float) -> np.ndarray:
    return by_channels(lambda part: cv2.GaussianBlur(part, (0, 0), sigma), values)


def colour_steps(guide: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the colour difference from each cell to the one above, and to the one on its left."""
    down, across = np.zeros((2, *guide.shape[:2]), np.float32)
    ones = np.ones(guide.shape[2], np.float32)
    down[1:], across[:, 1:] = (np.sqrt(np.square(np.diff(guide, axis=a)) @ ones) for a in (0, 1))
    return down, across


def pool_within_edges(
    values: np.ndarray, steps: tuple[np.ndarray, np.ndarray], reach: float, contrast: float
) -> np.ndarray:
    """Average over about `reach` cells, or less where the colour changes by about `contrast`.

    This is the recursive filter of Gastal and Oliveira's domain transform (2011), with the weights
    filtered too, so that cells at an edge count no more than others.
    """
    down, across = (np.exp(-1 / reach - step / np.float32(contrast)) for step in steps)
    pooled, weights = values, np.ones((*values.shape[:2], 1), np.float32)
    for axis, links in ((1, across), (0, down)):
        pooled, weights = (_spread(part, links, axis) for part in (pooled, weights))
    pooled *= 1 / weights
    return pooled


def _spread(values: np.ndarray, links: np.ndarray, axis: int) -> np.ndarray:
    result = np.empty(values.shape, np.float32)
    rows, cols, depth = values.shape
    layout = (cols, 1, rows, cols) if axis == 0 else (rows, cols, cols, 1)
    flat = kernel_input(values, np.float32).reshape(-1, depth)
    _sum_both_ways(
        flat, links.ravel(), *layout, np.empty(depth, np.float32), result.reshape(-1, depth)
    )
    return result


@float_kernel
def _sum_both_ways(
    values: np.ndarray,
    links: np.ndarray,
    n_lines: int,
    line_step: int,
    length: int,
    step: int,
    carried: np.ndarray,
    result: np.ndarray,
) -> None:
    """Along each line, sum every cell's value times the links between it and the cell at hand."""
    for line in range(n_lines):
        for channel in range(len(carried)):
            carried[channel] = 0
        for index in range(length):
            cell = np.uint64(line * line_step + index * step)
            link = links[cell]
            for channel in range(len(carried)):
                carried[channel] = result[cell, channel] = (
                    values[cell, channel] + link * carried[channel]
                )
        for channel in range(len(carried)):
            carried[channel] = 0
        for index in range(length - 1, -1, -1):
            cell = np.uint64(line * line_step + index * step)
            link = links[cell]
            for channel in range(len(carried)):
                result[cell, channel] += carried[channel]
                carried[channel] = link * (carried[channel] + values[cell, channel])
