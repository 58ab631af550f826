"""The Potts model on a general graph."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from skpmg.crf._checks import (
    check_edges,
    check_labels,
    check_max_cycles,
    check_reals,
    check_shape,
    check_unary,
)
from skpmg.crf._count_costs import CountCosts, check_count_terms, count_energy
from skpmg.crf._expansion import Expansion
from skpmg.crf._graph import build_graph
from skpmg.crf._multiscale import SMALL_GRAPH, coarse_to_fine


def alpha_expansion(
    unary: ArrayLike,
    edges: ArrayLike,
    weights: ArrayLike,
    *,
    label_costs: ArrayLike | None = None,
    members: ArrayLike | None = None,
    count_costs: CountCosts | None = None,
    init: ArrayLike | None = None,
    max_cycles: int | None = None,
) -> np.ndarray:
    """Minimise a Potts energy on a graph by α-expansion.

    Every move is solved exactly, so the energy never rises above that of ``init``, and unless
    ``max_cycles`` ends the search, no single expansion improves the result. With two labels the
    result is the global minimum.

    Parameters
    ----------
    unary : array of shape (n_nodes, n_labels)
        The cost of each label at each node.
    edges : int array of shape (n_edges, 2)
        Undirected pairs of nodes. A repeated edge counts each time.
    weights : array of shape (n_edges,)
        What each edge costs if its ends differ, >= 0.
    label_costs : array of shape (n_labels,), optional
        What each label costs, once, if any member takes it, >= 0.
    members : bool array of shape (n_nodes,), optional
        The nodes that incur ``label_costs``; all by default.
    count_costs : CountCosts, optional
        Concave costs of each label's histogram.
    init : int array of shape (n_nodes,) or "coarse", optional
        The labels to start from; by default the cheapest of each node. "coarse" solves the unary
        and pairwise terms from coarse to fine, and then offers only the labels of that solution and
        the cheapest replacement for each. With many labels it is many times faster, but another
        label might still lower the energy.
    max_cycles : int, optional
        The most passes over the labels; by default as many as lower the energy.

    Returns
    -------
    labels : int32 array of shape (n_nodes,)

    Examples
    --------
    >>> from skpmg.crf import alpha_expansion
    >>> alpha_expansion([[0, 5], [1, 0], [0, 5]], [[0, 1], [1, 2]], [1, 1]).tolist()
    [0, 0, 0]
    """
    unary, edges, weights = _check_model(unary, edges, weights)
    terms = check_count_terms(unary, label_costs, members, count_costs)
    check_max_cycles(max_cycles)
    graph, offered = build_graph(len(unary), edges, weights), None
    is_coarse = isinstance(init, str) and init == "coarse"
    if is_coarse and len(unary) > SMALL_GRAPH and unary.shape[1] > 2:
        labels = coarse_to_fine(unary, graph, max_cycles=1)
        offered = _shortlist(unary, labels, label_costs)
    else:
        start = unary.argmin(axis=1) if init is None or is_coarse else init
        labels = check_labels("init", start, unary)
    Expansion(unary, graph, labels, terms).run(max_cycles, offered)
    return labels


def energy(
    labels: ArrayLike,
    unary: ArrayLike,
    edges: ArrayLike,
    weights: ArrayLike,
    *,
    label_costs: ArrayLike | None = None,
    members: ArrayLike | None = None,
    count_costs: CountCosts | None = None,
) -> float:
    """Evaluate the energy that :func:`alpha_expansion` minimises.

    Parameters
    ----------
    labels : int array of shape (n_nodes,)
    unary, edges, weights, label_costs, members, count_costs
        As in :func:`alpha_expansion`.

    Returns
    -------
    energy : float

    Examples
    --------
    >>> from skpmg.crf import energy
    >>> energy([0, 1], [[1, 5], [5, 2]], [[0, 1]], [0.5])
    3.5
    """
    unary, edges, weights = _check_model(unary, edges, weights)
    terms = check_count_terms(unary, label_costs, members, count_costs)
    labels = check_labels("labels", labels, unary)
    total = unary[np.arange(len(labels)), labels].sum(dtype=np.float64)
    total += weights[labels[edges[:, 0]] != labels[edges[:, 1]]].sum(dtype=np.float64)
    return float(total) + (0.0 if terms is None else count_energy(terms, labels))


def _shortlist(unary: np.ndarray, labels: np.ndarray, label_costs: Any) -> list[int]:
    """List the labels in use, and those that could take over from one at a lower label cost."""
    used = np.unique(labels).tolist()
    if label_costs is None:
        return used
    heirs = [int((unary[labels == label].sum(axis=0) + label_costs).argmin()) for label in used]
    return sorted({*used, *heirs})


def _check_model(
    unary: ArrayLike, edges: ArrayLike, weights: ArrayLike
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    unary = check_unary(unary)
    edges = check_edges(edges, len(unary))
    weights = check_reals("weights", weights, non_negative=True)
    check_shape("weights", weights, (len(edges),), "one weight per edge")
    return unary, edges, weights
