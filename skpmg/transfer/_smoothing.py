"""Equation 4: the contrast-sensitive CRF over a unary's probabilities, and the choice of its λ."""

import numpy as np

from skpmg._maps import resize_map
from skpmg.crf import alpha_expansion_grid, contrast_weights
from skpmg.transfer._view import View

CANDIDATES = (0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0)
_TILE, _OVERLAP = 768, 1 / 6
_SMALLEST_PROBABILITY = 1e-6
_HEAVIEST = 1e9  # no unary cost outweighs an edge of this λ, and more would overflow
_PLAUSIBLE = 0.25  # a class that nowhere has this share of the leader's probability is left out


def smooth(probabilities: np.ndarray, view: View, weight: float) -> np.ndarray:
    """Return the int16 labels, at the working resolution, that minimise the energy."""
    tiles = view.tiles(_TILE, _OVERLAP)
    if len(tiles) == 1:
        return solve(probabilities, view.pixels, weight)
    # A pixel takes its label from the tile in which it lies deepest, far from any cut.
    labels, depths = np.zeros((2, *view.shape), np.int16)
    while tiles:
        tile = tiles.pop()
        solved = solve(tile.crop(probabilities), tile.pixels, weight)
        at = tile.window.slices(view.shape)
        down, across = (np.minimum(np.arange(1, n + 1), np.arange(n, 0, -1)) for n in tile.shape)
        depth = np.minimum.outer(down, across)
        is_deeper = depth > depths[at]
        labels[at][is_deeper], depths[at][is_deeper] = solved[is_deeper], depth[is_deeper]
    return labels


def solve(probabilities: np.ndarray, pixels: np.ndarray, weight: float) -> np.ndarray:
    """Minimise the energy on the grid of `pixels`."""
    flat = probabilities.reshape(-1, probabilities.shape[2])
    classes = np.flatnonzero(
        (flat >= _PLAUSIBLE * flat.max(axis=1, keepdims=True)).any(axis=0)
    ).astype(np.int16)
    costs = resize_map(np.ascontiguousarray(probabilities[..., classes]), pixels.shape)
    costs = -np.log(np.maximum(costs, np.float32(_SMALLEST_PROBABILITY)))
    if not weight:
        return classes[costs.argmin(axis=2)]
    edges = min(weight, _HEAVIEST) * contrast_weights(pixels)
    return classes[alpha_expansion_grid(costs, edges, max_cycles=1)]
