"""The contrast-sensitive Potts model on the pixels of an image."""

import numpy as np
from numpy.typing import ArrayLike

from skpmg.crf._checks import check_labels, check_reals, check_shape, check_size, check_unary
from skpmg.crf._potts import alpha_expansion, energy

# Rows and columns from a pixel to its neighbour in each plane of the weights.
STEPS = ((0, 1), (1, 0), (1, 1), (1, -1))
Window = tuple[slice, slice]


def _windows(connectivity: int) -> list[tuple[Window, Window]]:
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
    connectivity : {4, 8}, default=4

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
    windows = _windows(connectivity)
    pixels = check_reals("image", image)
    if pixels.ndim not in (2, 3) or not pixels.size:
        raise ValueError(
            "image must have shape (height, width) or (height, width, n_channels) and not be "
            f"empty, got {pixels.shape}."
        )
    weights = np.zeros((len(windows), *pixels.shape[:2]), np.float32)
    bands = np.ascontiguousarray(np.atleast_3d(pixels).transpose(2, 0, 1), dtype=np.float64)
    squares = []
    for here, there in windows:
        difference = bands[:, *here] - bands[:, *there]
        squares.append(np.einsum("chw,chw->hw", difference, difference))
    total = sum(square.sum() for square in squares)
    beta = total / sum(square.size for square in squares) if total else 1.0
    for plane, (here, _), square in zip(weights, windows, squares, strict=True):
        plane[here] = np.exp((square / (-2 * beta)).astype(np.float32))
    weights[2:] /= np.sqrt(2)
    return weights


def grid_edges(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """List the edges of a grid."""
    windows = _windows(2 * len(weights))
    index = np.arange(weights[0].size, dtype=np.int32).reshape(weights.shape[1:])
    edges = [np.stack([index[a].ravel(), index[b].ravel()], axis=1) for a, b in windows]
    values = [plane[here].ravel() for plane, (here, _) in zip(weights, windows, strict=True)]
    return np.concatenate(edges), np.concatenate(values)


def _check_model(
    unary: ArrayLike, weights: ArrayLike, connectivity: int
) -> tuple[np.ndarray, np.ndarray]:
    unary = check_unary(unary, ("height", "width"))
    shape = (len(_windows(connectivity)), *unary.shape[:2])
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
    """Minimise a Potts energy on the pixels of an image."""
    unary, weights = _check_model(unary, weights, connectivity)
    start = None if init is None else check_labels("init", init, unary)
    flat = unary.reshape(-1, unary.shape[2])
    labels = alpha_expansion(flat, *grid_edges(weights), init=start, max_cycles=max_cycles)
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
