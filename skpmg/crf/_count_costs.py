"""Concave costs of how much of something a label holds; a label cost is the simplest."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike

from skpmg._jit import kernel
from skpmg.crf._checks import check_reals, check_shape, check_size
from skpmg.crf._move import Network


class CountCosts(NamedTuple):
    """Concave, piecewise-linear costs of the histogram of each label.

    With ``h[l, b]`` the sum of ``counts[i, b]`` over the nodes ``i`` of label ``l``, the energy
    gains ``costs[l, b, k] * min(h[l, b], caps[l, b, k])`` for every label, bin and knot ``k``.

    Parameters
    ----------
    counts : array or sparse array of shape (n_nodes, n_bins)
        What each node adds to each bin, >= 0. A ``scipy.sparse.csr_array`` needs no conversion.
    caps : array that broadcasts to the shape of ``costs``
        The count at which each term stops growing, >= 0.
    costs : array of shape (n_labels, n_bins, n_knots)
        The slope of each term below its cap, >= 0.

    Examples
    --------
    Label 1 pays 2 for each of its first two nodes, and nothing for more:

    >>> from skpmg.crf import CountCosts, energy
    >>> terms = CountCosts(counts=[[1], [1], [1]], caps=2, costs=[[[0]], [[2]]])
    >>> energy([1, 1, 1], [[0, 0]] * 3, [], [], count_costs=terms)
    4.0
    """

    counts: Any
    caps: ArrayLike
    costs: ArrayLike


class CountTerms(NamedTuple):
    """Checked count costs: node ``p`` adds ``amount`` to ``bin`` at ``start[p]:start[p + 1]``."""

    start: np.ndarray
    bin: np.ndarray
    amount: np.ndarray
    caps: np.ndarray
    costs: np.ndarray


def check_count_terms(
    unary: np.ndarray,
    label_costs: ArrayLike | None,
    members: ArrayLike | None,
    count_costs: CountCosts | None,
) -> CountTerms | None:
    """Bring label costs and count costs to one form."""
    if label_costs is None and members is not None:
        raise ValueError("members says which nodes pay label_costs: pass label_costs as well.")
    terms = None if count_costs is None else _check_count_costs(count_costs, *unary.shape)
    if label_costs is not None:
        label_terms = _check_label_costs(label_costs, members, *unary.shape)
        terms = label_terms if terms is None else _join(terms, label_terms)
    return terms


def _check_label_costs(
    label_costs: ArrayLike, members: ArrayLike | None, n_nodes: int, n_labels: int
) -> CountTerms:
    costs = check_reals("label_costs", label_costs, non_negative=True).astype(np.float64)
    check_shape("label_costs", costs, (n_labels,), "one cost per label")
    mask = np.ones(n_nodes, bool) if members is None else np.asarray(members)
    if mask.dtype != bool:
        raise TypeError(f"members must be a boolean mask of the nodes, got dtype {mask.dtype}.")
    check_shape("members", mask, (n_nodes,), "one flag per node")
    start = np.zeros(n_nodes + 1, np.int32)
    start[1:] = mask.cumsum()
    bins, amounts = np.zeros(start[-1], np.int32), np.ones(start[-1])
    return CountTerms(start, bins, amounts, np.ones((n_labels, 1, 1)), costs.reshape(-1, 1, 1))


def _check_count_costs(count_costs: CountCosts, n_nodes: int, n_labels: int) -> CountTerms:
    if not isinstance(count_costs, CountCosts):
        raise TypeError(f"count_costs must be a CountCosts, got {type(count_costs).__name__}.")
    costs = check_reals("count_costs.costs", count_costs.costs, non_negative=True)
    if costs.ndim != 3 or len(costs) != n_labels:
        raise ValueError(
            f"count_costs.costs must have shape ({n_labels}, n_bins, n_knots), got {costs.shape}."
        )
    caps = check_reals("count_costs.caps", count_costs.caps, non_negative=True)
    try:
        caps = np.broadcast_to(caps, costs.shape)
    except ValueError:
        raise ValueError(
            f"count_costs.caps must broadcast to the costs' shape {costs.shape}, got {caps.shape}."
        ) from None
    counts = count_costs.counts
    if not scipy.sparse.issparse(counts):
        counts = check_reals("count_costs.counts", counts)
    check_shape("count_costs.counts", counts, (n_nodes, costs.shape[1]), "nodes by bins")
    counts = scipy.sparse.csr_array(counts)
    counts.check_format()
    check_size(costs.size, 2 * counts.nnz * costs.shape[2])
    return CountTerms(
        counts.indptr.astype(np.int32),
        counts.indices.astype(np.int32),
        check_reals("count_costs.counts", counts.data, non_negative=True).astype(np.float64),
        caps.astype(np.float64, order="C"),
        costs.astype(np.float64),
    )


def _join(terms: CountTerms, label_terms: CountTerms) -> CountTerms:
    """Append the label costs as one more bin."""
    n_labels, n_bins, n_knots = terms.costs.shape
    caps, costs = np.zeros((2, n_labels, n_bins + 1, max(n_knots, 1)))
    caps[:, :-1, :n_knots], caps[:, -1:, :1] = terms.caps, label_terms.caps
    costs[:, :-1, :n_knots], costs[:, -1:, :1] = terms.costs, label_terms.costs
    slots = terms.start[1:][np.diff(label_terms.start) > 0]
    return CountTerms(
        terms.start + label_terms.start,
        np.insert(terms.bin, slots, n_bins),
        np.insert(terms.amount, slots, 1.0),
        caps,
        costs,
    )


def count_energy(terms: CountTerms, labels: np.ndarray) -> float:
    """Evaluate the terms."""
    histogram = label_histograms(terms, labels)
    return float((terms.costs * np.minimum(histogram[:, :, None], terms.caps)).sum())


@kernel
def label_histograms(terms: CountTerms, labels: np.ndarray) -> np.ndarray:
    """Sum the counts of each label's nodes."""
    start, bins, amount, _, costs = terms
    histogram = np.zeros((costs.shape[0], costs.shape[1]))
    for p in range(len(labels)):
        for slot in range(start[p], start[p + 1]):
            histogram[labels[p], bins[slot]] += amount[slot]
    return histogram


@kernel
def largest_savings(terms: CountTerms, labels: np.ndarray) -> np.ndarray:
    """Bound what the terms can fall by when each node leaves its label."""
    start, bins, amount, caps, costs = terms
    savings = np.zeros(len(labels))
    for p in range(len(labels)):
        for slot in range(start[p], start[p + 1]):
            for knot in range(costs.shape[2]):
                term = labels[p], bins[slot], knot
                savings[p] += costs[term] * min(amount[slot], caps[term])
    return savings


@kernel
def add_count_terms(
    alpha: int,
    terms: CountTerms,
    labels: np.ndarray,
    histogram: np.ndarray,
    nodes: np.ndarray,
    network: Network,
    n_arcs: int,
) -> tuple[int, int]:
    """Add the terms to the move of ``nodes``, and return the numbers of vertices and arcs.

    A term that stays on one side of its cap is constant or linear. Any other gets a vertex, which
    switches when the move takes the count across the cap.
    """
    start, bins, amount, caps, costs = terms
    rise, tail, head, forward, backward = network
    n_labels, n_bins, n_knots = costs.shape
    movable = np.zeros((n_labels, n_bins))
    for p in nodes:
        for slot in range(start[p], start[p + 1]):
            movable[labels[p], bins[slot]] += amount[slot]
            movable[alpha, bins[slot]] += amount[slot]

    n_vertices = len(nodes)
    slope = np.zeros((n_labels, n_bins))
    # The vertices of one label and bin are consecutive.
    first = np.empty(n_labels * n_bins + 1, np.int32)
    vertex_cost = np.empty(costs.size)
    for label in range(n_labels):
        for b in range(n_bins):
            first[label * n_bins + b] = n_vertices
            if movable[label, b] == 0:
                continue
            least = histogram[label, b] - (0.0 if label == alpha else movable[label, b])
            for knot in range(n_knots):
                room = caps[label, b, knot] - least
                cost = costs[label, b, knot]
                if room >= movable[label, b]:
                    slope[label, b] += cost
                elif room > 0 and cost > 0:
                    rise[n_vertices] = cost * room if label == alpha else -cost * room
                    vertex_cost[n_vertices - len(nodes)] = cost
                    n_vertices += 1
    first[n_labels * n_bins] = n_vertices

    for v in range(len(nodes)):
        p = nodes[v]
        for slot in range(start[p], start[p + 1]):
            b = bins[slot]
            rise[v] += amount[slot] * (slope[alpha, b] - slope[labels[p], b])
            for end in range(2):
                label = labels[p] if end else alpha
                for extra in range(first[label * n_bins + b], first[label * n_bins + b + 1]):
                    tail[n_arcs] = extra if label == alpha else v
                    head[n_arcs] = v if label == alpha else extra
                    forward[n_arcs] = amount[slot] * vertex_cost[extra - len(nodes)]
                    backward[n_arcs] = 0.0
                    n_arcs += 1
    return n_vertices, n_arcs
