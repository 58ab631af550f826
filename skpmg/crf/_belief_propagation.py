"""Min-sum loopy belief propagation with one table of pairwise costs for all edges."""

import numpy as np
from numpy.typing import ArrayLike

from skpmg.crf._checks import (
    check_count,
    check_edges,
    check_labels,
    check_reals,
    check_shape,
    check_unary,
)
from skpmg.crf._messages import Links, States, breadth_first, decode, send_messages


def belief_propagation(
    unary: ArrayLike,
    edges: ArrayLike,
    pairwise: ArrayLike,
    *,
    max_iter: int = 10,
    init: ArrayLike | None = None,
    max_states: int | None = None,
) -> np.ndarray:
    """Minimise an energy with arbitrary pairwise costs by min-sum belief propagation.

    The result is exact on trees. On other graphs it is the best assignment met, and never worse
    than ``init``. States that provably cannot win are dropped first.

    Parameters
    ----------
    unary : array of shape (n_nodes, n_states)
        The cost of each state at each node.
    edges : int array of shape (n_edges, 2)
        Edge ``(i, j)`` costs ``pairwise[labels[i], labels[j]]``. Edges between the same two nodes,
        in either direction, add up and do not count as a loop.
    pairwise : array of shape (n_states, n_states)
        Any costs: they need be neither symmetric, positive nor submodular.
    max_iter : int, default=10
        The most sweeps there and back. They end sooner once the assignment repeats.
    init : int array of shape (n_nodes,), optional
        An assignment to improve on.
    max_states : int, optional
        Keep only so many of each node's cheapest states, and its state in ``init``. This bounds
        the time when pairwise costs dwarf the unary ones, but gives up exactness on trees.

    Returns
    -------
    labels : int32 array of shape (n_nodes,)

    Examples
    --------
    Neighbours that prefer to differ:

    >>> from skpmg.crf import belief_propagation
    >>> belief_propagation([[0, 3], [0, 1], [0, 3]], [[0, 1], [1, 2]], [[2, 0], [0, 2]]).tolist()
    [0, 1, 0]
    """
    unary = check_unary(unary).astype(np.float64, copy=False)
    n_nodes, n_states = unary.shape
    edges = check_edges(edges, n_nodes)
    pairwise = check_reals("pairwise", pairwise).astype(np.float64, copy=False)
    check_shape("pairwise", pairwise, (n_states, n_states), "one cost per pair of states")
    check_count("max_iter", max_iter)
    if max_states is not None:
        check_count("max_states", max_states)
    cheapest = unary.argmin(axis=1).astype(np.int32)
    best = cheapest if init is None else check_labels("init", init, unary)
    if not len(edges):
        return cheapest

    def energy(labels: np.ndarray) -> float:
        total = unary[np.arange(n_nodes), labels].sum()
        return total + pairwise[labels[edges[:, 0]], labels[edges[:, 1]]].sum()

    links = _link(n_nodes, edges, pairwise)
    states = _viable_states(unary, edges, pairwise, cheapest, best, max_states)
    order = breadth_first(links)
    rank = np.argsort(order)
    inbox = np.append(0, np.diff(states.start).repeat(np.diff(links.start)).cumsum())
    messages, beliefs = np.zeros(inbox[-1]), states.cost.copy()
    lowest, previous = energy(best), None
    for _ in range(max_iter):
        send_messages(links, states, order[::-1].copy(), -rank, inbox, messages, beliefs)
        labels = decode(links, states, order, rank, inbox, messages)
        if (reached := energy(labels)) < lowest:
            best, lowest = labels, reached
        if previous is not None and np.array_equal(labels, previous):
            break
        previous = labels
        send_messages(links, states, order, rank, inbox, messages, beliefs)
    return best


def _link(n_nodes: int, edges: np.ndarray, pairwise: np.ndarray) -> Links:
    """Merge the edges between each two nodes into one link, listed under both."""
    first, second = edges.T.astype(np.int64)
    keys = np.concatenate([first * n_nodes + second, second * n_nodes + first])
    keys, link = np.unique(keys, return_inverse=True)
    outgoing = np.bincount(link[: len(edges)], minlength=len(keys))
    reverse = np.empty(len(keys), np.int64)
    reverse[link] = np.roll(link, len(edges))
    base = outgoing.max() + 1
    kinds, kind = np.unique(outgoing * base + outgoing[reverse], return_inverse=True)
    tables = np.array([k // base * pairwise + k % base * pairwise.T for k in kinds], order="C")
    start = np.searchsorted(keys, np.arange(n_nodes + 1) * n_nodes)
    return Links(start, keys % n_nodes, reverse, kind, tables, tables.min(axis=2))


def _viable_states(
    unary: np.ndarray,
    edges: np.ndarray,
    pairwise: np.ndarray,
    cheapest: np.ndarray,
    kept: np.ndarray,
    max_states: int | None,
) -> States:
    """Drop each state that loses to the node's cheapest whatever its neighbours do."""
    n_nodes, n_states = unary.shape
    nodes = np.arange(n_nodes)
    degrees = np.stack([np.bincount(end, minlength=n_nodes) for end in edges.T], axis=1)
    best_case = unary + degrees @ np.stack([pairwise.min(axis=1), pairwise.min(axis=0)])
    worst = np.stack([pairwise.max(axis=1), pairwise.max(axis=0)], axis=1)
    limit = unary[nodes, cheapest] + (degrees * worst[cheapest]).sum(axis=1)
    viable = best_case < limit[:, None]
    if max_states is not None and max_states < n_states:
        crowded = np.flatnonzero(viable.sum(axis=1) >= max_states)
        surplus = np.argpartition(unary[crowded], max_states, axis=1)[:, max_states:]
        viable[crowded[:, None], surplus] = False
    viable[nodes, kept] = viable[nodes, cheapest] = True
    flat = np.flatnonzero(viable)
    start = np.searchsorted(flat, np.arange(n_nodes + 1) * n_states)
    return States(start, (flat % n_states).astype(np.uint32), unary.ravel()[flat])
