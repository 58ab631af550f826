"""Min-sum loopy belief propagation with one table of pairwise costs for all edges."""

import numpy as np
from numpy.typing import ArrayLike

from skpmg._jit import kernel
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
    unary = check_unary(unary)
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
        total = unary[np.arange(n_nodes), labels].sum(dtype=np.float64)
        return total + pairwise[labels[edges[:, 0]], labels[edges[:, 1]]].sum()

    links = _link(n_nodes, edges, pairwise)
    states = _viable_states(unary, edges, pairwise, cheapest, best, max_states)
    order = breadth_first(links)
    rank = np.argsort(order)
    inbox = np.append(0, np.diff(states.start).repeat(np.diff(links.start)).cumsum())
    messages, beliefs = np.zeros(inbox[-1]), states.cost.copy()
    lowest, previous = energy(best), None
    for sweep in range(max_iter):
        if sweep:
            send_messages(links, states, order, rank, inbox, messages, beliefs)
        send_messages(links, states, order[::-1].copy(), -rank, inbox, messages, beliefs)
        labels = decode(links, states, order, rank, inbox, messages)
        if (reached := energy(labels)) < lowest:
            best, lowest = labels, reached
        if previous is not None and np.array_equal(labels, previous):
            break
        previous = labels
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
    degrees = np.stack([np.bincount(end, minlength=len(unary)) for end in edges.T], axis=1)
    worst = np.stack([pairwise.max(axis=1), pairwise.max(axis=0)], axis=1)
    limits = unary[np.arange(len(unary)), cheapest] + (degrees * worst[cheapest]).sum(axis=1)
    floors = np.stack([pairwise.min(axis=1), pairwise.min(axis=0)], axis=1)
    most = min(max_states or unary.shape[1], unary.shape[1])
    return States(*_list_states(unary, degrees, floors, limits, cheapest, kept, most))


@kernel
def _list_states(
    unary: np.ndarray,
    degrees: np.ndarray,
    floors: np.ndarray,
    limits: np.ndarray,
    cheapest: np.ndarray,
    kept: np.ndarray,
    most: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """List the two given states, and the ``most`` cheapest whose best case is under the limit."""
    n_nodes, n_states = unary.shape
    start = np.zeros(n_nodes + 1, np.int64)
    state, cost = np.empty(n_nodes * (most + 1), np.uint32), np.empty(n_nodes * (most + 1))
    for p in range(n_nodes):
        row, first = unary[p], start[p]
        state[first], cost[first] = cheapest[p], row[cheapest[p]]
        end, bar = first + 1, np.inf if most > 1 else -np.inf
        for s in range(n_states):
            if row[s] >= bar or s == cheapest[p]:
                continue
            if row[s] + degrees[p, 0] * floors[s, 0] + degrees[p, 1] * floors[s, 1] >= limits[p]:
                continue
            end = min(end + 1, first + most)
            slot = end - 1
            while most < n_states and cost[slot - 1] > row[s]:  # in order, so the dearest drops out
                state[slot], cost[slot] = state[slot - 1], cost[slot - 1]
                slot -= 1
            state[slot], cost[slot] = s, row[s]
            if end == first + most:
                bar = cost[end - 1]
        is_listed = False
        for slot in range(first, end):
            is_listed |= state[slot] == kept[p]
        if not is_listed:
            state[end], cost[end] = kept[p], row[kept[p]]
            end += 1
        start[p + 1] = end
    return start, state[: start[-1]], cost[: start[-1]]
