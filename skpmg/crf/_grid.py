"""The contrast-sensitive Potts model on the pixels of an image."""

import numpy as np
from numpy.typing import ArrayLike

from skpmg._jit import kernel
from skpmg.crf._checks import (
    check_labels,
    check_max_cycles,
    check_reals,
    check_shape,
    check_size,
    check_unary,
)
from skpmg.crf._expansion import Expansion
from skpmg.crf._graph import Graph, empty_graph
from skpmg.crf._multiscale import coarse_to_fine
from skpmg.crf._potts import energy

# Rows and columns from a pixel to its neighbour in each plane of the weights.
STEPS = ((0, 1), (1, 0), (1, 1), (1, -1))
Slices = tuple[slice, slice]


def _pairs(connectivity: int) -> list[tuple[Slices, Slices]]:
    """For each plane, the pixels that have that neighbour, and those neighbours."""
    if connectivity not in (4, 8):
        raise ValueError(f"connectivity must be 4 or 8, got {connectivity!r}.")
    span = {0: slice(None), 1: slice(None, -1), -1: slice(1, None)}
    steps = STEPS[: 2 if connectivity == 4 else 4]
    return [((span[dy], span[dx]), (span[-dy], span[-dx])) for dy, dx in steps]


def contrast_weights(image: ArrayLike, connectivity: int = 4) -> np.ndarray:
    """Weigh each pair of adjacent pixels by ``exp(-|x_p - x_q|² / (2β))``.

    β is the mean of ``|x_p - x_q|²`` over all pairs, so the scale of the values does not matter.
    In a flat image every exponential is 1. Diagonal pairs are divided by √2.

    Parameters
    ----------
    image : array of shape (height, width) or (height, width, n_channels)
        The colours ``x``, in any units.
    connectivity : {4, 8}, default=4
        How many neighbours a pixel has.

    Returns
    -------
    weights : float32 array of shape (connectivity // 2, height, width)
        The planes weigh the edge from each pixel to the right, down, down-right and down-left.
        Edges that would leave the image are 0.

    Examples
    --------
    >>> from skpmg.crf import contrast_weights
    >>> contrast_weights([[0, 0, 9]])[0].round(2)
    array([[1.  , 0.37, 0.  ]], dtype=float32)
    """
    pairs = _pairs(connectivity)
    pixels = check_reals("image", image)
    if pixels.ndim not in (2, 3) or not pixels.size:
        raise ValueError(
            "image must have shape (height, width) or (height, width, n_channels) and not be "
            f"empty, got {pixels.shape}."
        )
    weights = np.zeros((len(pairs), *pixels.shape[:2]), np.float32)
    bands = np.ascontiguousarray(np.atleast_3d(pixels).transpose(2, 0, 1), dtype=np.float64)
    squares = []
    for here, there in pairs:
        difference = bands[:, *here] - bands[:, *there]
        squares.append(np.einsum("chw,chw->hw", difference, difference))
    total = sum(square.sum() for square in squares)
    beta = total / sum(square.size for square in squares) if total else 1.0
    for plane, (here, _), square in zip(weights, pairs, squares, strict=True):
        plane[here] = np.exp((square / (-2 * beta)).astype(np.float32))
    weights[2:] /= np.sqrt(2)
    return weights


def grid_edges(weights: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """List the edges of a grid, as :func:`alpha_expansion` takes them.

    Parameters
    ----------
    weights : array of shape (2, height, width) or (4, height, width)
        Planes as from :func:`contrast_weights`.

    Returns
    -------
    edges : int32 array of shape (n_edges, 2)
        Pixel ``(row, col)`` is node ``row * width + col``.
    weights : array of shape (n_edges,)

    Examples
    --------
    >>> from skpmg.crf import grid_edges
    >>> edges, weights = grid_edges([[[1, 0], [2, 0]], [[3, 4], [0, 0]]])
    >>> edges.tolist(), weights.tolist()
    ([[0, 1], [2, 3], [0, 2], [1, 3]], [1.0, 2.0, 3.0, 4.0])
    """
    weights = check_reals("weights", weights)
    if weights.ndim != 3 or len(weights) not in (2, 4):
        raise ValueError(
            "weights must have shape (2, height, width) or (4, height, width), "
            f"got {weights.shape}."
        )
    check_size(weights[0].size, weights.size)
    pairs = _pairs(2 * len(weights))
    index = np.arange(weights[0].size, dtype=np.int32).reshape(weights.shape[1:])
    edges = [np.stack([index[a].ravel(), index[b].ravel()], axis=1) for a, b in pairs]
    values = [plane[here].ravel() for plane, (here, _) in zip(weights, pairs, strict=True)]
    return np.concatenate(edges), np.concatenate(values)


def _grid_graph(weights: np.ndarray) -> Graph:
    graph = empty_graph(weights[0].size, 2 * weights.size)
    _fill_grid_lists(weights.astype(np.float64, copy=False), graph)
    return graph


@kernel
def _fill_grid_lists(weights: np.ndarray, graph: Graph) -> None:
    start, neighbor, weight, degree = graph
    n_planes, height, width = weights.shape
    slot = 0
    for y in range(height):
        for x in range(width):
            p, total = y * width + x, 0.0
            for plane in range(len(STEPS)):  # a constant, so that the loop is unrolled
                dy, dx = STEPS[plane]
                if plane < n_planes and y + dy < height and 0 <= x + dx < width:
                    neighbor[slot], weight[slot] = p + dy * width + dx, weights[plane, y, x]
                    total += weight[slot]
                    slot += 1
                if plane < n_planes and y >= dy and 0 <= x - dx < width:
                    neighbor[slot] = p - dy * width - dx
                    weight[slot] = weights[plane, y - dy, x - dx]
                    total += weight[slot]
                    slot += 1
            start[p + 1], degree[p] = slot, total


def _check_model(
    unary: ArrayLike, weights: ArrayLike, connectivity: int
) -> tuple[np.ndarray, np.ndarray]:
    unary = check_unary(unary, ("height", "width"))
    shape = (len(_pairs(connectivity)), *unary.shape[:2])
    check_size(shape[1] * shape[2], shape[0] * shape[1] * shape[2])
    weights = check_reals("weights", weights, non_negative=True)
    if weights.ndim == 0:
        weights = np.full(shape, weights)
    check_shape("weights", weights, shape, f"one plane per direction of {connectivity=}")
    return unary, weights


def alpha_expansion_grid(
    unary: ArrayLike,
    weights: ArrayLike,
    *,
    connectivity: int = 4,
    init: ArrayLike | None = None,
    max_cycles: int | None = None,
) -> np.ndarray:
    """Minimise a Potts energy on the pixels of an image, by α-expansion from coarse to fine.

    Regions are settled on a pyramid of ever smaller graphs, and finer levels make moves only near
    borders and doubtful pixels. This is several times as fast as moves over the whole image, and
    typically ends within 0.1% of their energy. Two labels get the global minimum instead, unless
    ``max_cycles`` asks for speed.

    Parameters
    ----------
    unary : array of shape (height, width, n_labels)
        The cost of each label at each pixel. A writable, C-ordered float32 or float64 array is
        used without a copy.
    weights : float or array of shape (connectivity // 2, height, width)
        What each edge costs if its ends differ, >= 0: one number for all, or planes as from
        :func:`contrast_weights`. Entries for edges that would leave the image are not used.
    connectivity : {4, 8}, default=4
        How many neighbours a pixel has.
    init : int array of shape (height, width), optional
        Labels to improve on. There is then no pyramid: every move covers the whole image, with
        the guarantees of :func:`alpha_expansion`, which is slower.
    max_cycles : int, optional
        The most passes over the labels on each level; by default as many as lower the energy.
        With 1, every second level gets none.

    Returns
    -------
    labels : int32 array of shape (height, width)

    Examples
    --------
    A pixel that mildly prefers label 2 follows its neighbours:

    >>> from skpmg.crf import alpha_expansion_grid
    >>> unary = [[[0, 3, 3], [1, 3, 0], [0, 3, 3], [3, 0, 3]]]
    >>> alpha_expansion_grid(unary, 1.0).tolist()
    [[0, 0, 0, 1]]
    """
    unary, weights = _check_model(unary, weights, connectivity)
    check_max_cycles(max_cycles)
    costs = unary.reshape(-1, unary.shape[2])
    if init is None and (unary.shape[2] > 2 or max_cycles is not None):
        labels = coarse_to_fine(costs, _grid_graph(weights), max_cycles)
    else:
        labels = check_labels("init", unary.argmin(axis=2) if init is None else init, unary)
        Expansion(costs, _grid_graph(weights), labels).run(max_cycles)
    return labels.reshape(unary.shape[:2])


def energy_grid(
    labels: ArrayLike, unary: ArrayLike, weights: ArrayLike, *, connectivity: int = 4
) -> float:
    """Evaluate the energy that :func:`alpha_expansion_grid` minimises.

    Parameters
    ----------
    labels : int array of shape (height, width)
    unary, weights, connectivity
        As in :func:`alpha_expansion_grid`.

    Returns
    -------
    energy : float

    Examples
    --------
    >>> from skpmg.crf import energy_grid
    >>> energy_grid([[0, 1]], [[[1, 5], [5, 2]]], 0.5)
    3.5
    """
    unary, weights = _check_model(unary, weights, connectivity)
    labels = check_labels("labels", labels, unary)
    return energy(labels, unary.reshape(-1, unary.shape[2]), *grid_edges(weights))
