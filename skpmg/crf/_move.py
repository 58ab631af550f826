"""One expansion move: which nodes take part, their flow network, and its minimum cut."""

from typing import NamedTuple

import maxflow
import numpy as np

from skpmg._jit import kernel
from skpmg.crf._graph import Graph


class Network(NamedTuple):
    """Room for the binary energy of a move, which is zero when nothing switches.

    A vertex pays ``rise`` if it switches. An arc pays ``forward`` if only its head switches and
    ``backward`` if only its tail does.
    """

    rise: np.ndarray
    tail: np.ndarray
    head: np.ndarray
    forward: np.ndarray
    backward: np.ndarray


class Scratch(NamedTuple):
    """Room for choosing a move's ``nodes``. ``vertex`` numbers them, and is -1 for all others."""

    nodes: np.ndarray
    vertex: np.ndarray
    margin: np.ndarray
    dropped: np.ndarray


def empty_scratch(n_nodes: int) -> Scratch:
    """Allocate the room that all moves on a graph share."""
    nodes, dropped = np.empty((2, n_nodes), np.uint32)
    return Scratch(nodes, np.full(n_nodes, -1, np.int32), np.empty(n_nodes), dropped)


def empty_network(n_vertices: int, n_arcs: int) -> Network:
    """Allocate a network that is filled anew for each move."""
    return Network(
        np.empty(n_vertices),
        np.empty(n_arcs, np.uint32),
        np.empty(n_arcs, np.uint32),
        np.empty(n_arcs),
        np.empty(n_arcs),
    )


@kernel
def select_nodes(
    alpha: int,
    unary: np.ndarray,
    labels: np.ndarray,
    graph: Graph,
    reach: np.ndarray,
    window: np.ndarray,
    scratch: Scratch,
) -> int:
    """List in ``scratch.nodes`` those of the distinct nodes in ``window`` that might switch.

    A node provably keeps its label if its unary rises by more than it could gain from the rest of
    the energy, which is at most ``reach``. Each such node lowers what its neighbours can gain.
    """
    start, neighbor, weight, _ = graph
    nodes, vertex, margin, dropped = scratch
    n_open = 0
    for p in window:
        margin[p] = np.float64(unary[p, alpha]) - unary[p, labels[p]] - reach[p]
        if margin[p] < 0 and labels[p] != alpha:
            vertex[p] = 0
            nodes[n_open] = p
            n_open += 1
    # From the open side, so that the nodes outside the window cost no time.
    n_dropped = 0
    for i in range(n_open):
        p = nodes[i]
        total = margin[p]
        for slot in range(start[p], start[p + 1]):
            q = neighbor[slot]
            fixed = (vertex[q] < 0) & (labels[q] != alpha)
            total += weight[slot] * (fixed * (1 + (labels[q] == labels[p])))
        margin[p] = total
        dropped[n_dropped] = p
        n_dropped += total >= 0
    for i in range(n_dropped):
        vertex[dropped[i]] = -1
    while n_dropped:
        n_dropped -= 1
        p = dropped[n_dropped]
        for slot in range(start[p], start[p + 1]):
            q = neighbor[slot]
            if vertex[q] == 0:
                margin[q] += weight[slot] * (1 + (labels[q] == labels[p]))
                if margin[q] >= 0:
                    vertex[q] = -1
                    dropped[n_dropped] = q
                    n_dropped += 1
    n_nodes = 0
    for i in range(n_open):
        p = nodes[i]
        if vertex[p] == 0:
            vertex[p] = n_nodes
            nodes[n_nodes] = p
            n_nodes += 1
    return n_nodes


@kernel
def add_potts_terms(
    alpha: int,
    unary: np.ndarray,
    labels: np.ndarray,
    graph: Graph,
    nodes: np.ndarray,
    vertex: np.ndarray,
    network: Network,
) -> int:
    """Write the unary and pairwise terms of ``nodes``, and return the number of arcs."""
    start, neighbor, weight, _ = graph
    rise, tail, head, forward, backward = network
    n_arcs = 0
    for v in range(len(nodes)):
        p = nodes[v]
        total = np.float64(unary[p, alpha]) - unary[p, labels[p]]
        size = abs(total)
        for slot in range(start[p], start[p + 1]):
            q = neighbor[slot]
            w = weight[slot]
            if vertex[q] >= 0:
                if labels[q] != labels[p]:
                    # The edge is saved only if both switch: half each, taken back if they part.
                    w *= 0.5
                    total -= w
                    size += w
                if vertex[q] > v:
                    tail[n_arcs] = v
                    head[n_arcs] = vertex[q]
                    forward[n_arcs] = w
                    backward[n_arcs] = w
                    n_arcs += 1
            elif labels[q] == alpha:
                total -= w
                size += w
            elif labels[q] == labels[p]:
                total += w
        # Rounding must never make a tie look like a gain, or moves could go round for ever.
        rise[v] = total + 1e-14 * size
    return n_arcs


def minimum_cut(network: Network, n_vertices: int, n_arcs: int) -> tuple[np.ndarray, float]:
    """Return which vertices switch in the best move, and how far that lowers the energy."""
    rise, forward, backward = _pooled(network, n_vertices, n_arcs)
    solver = maxflow.GraphFloat(n_vertices, n_arcs)
    vertices = solver.add_nodes(n_vertices)
    if n_arcs:
        solver.add_edges(network.tail[:n_arcs], network.head[:n_arcs], forward, backward)
    # Only the difference of a vertex's two terminal capacities counts, and it may be negative.
    solver.add_grid_tedges(vertices, rise, 0.0)
    solver.maxflow()
    switched = solver.get_grid_segments(vertices)
    return switched, _gain(network, n_arcs, switched)


@kernel
def _pooled(network: Network, n_vertices: int, n_arcs: int) -> tuple[np.ndarray, ...]:
    """Return the same energy, with each rise pushed along the arcs as far as they allow.

    Gains and losses cancel on the way, which leaves the solver far fewer paths to find.
    """
    rise, tail, head = network.rise[:n_vertices].copy(), network.tail, network.head
    forward, backward = network.forward[:n_arcs].copy(), network.backward[:n_arcs].copy()
    for step in range(2 * n_arcs):
        arc = step if step < n_arcs else 2 * n_arcs - 1 - step
        wanted = rise[tail[arc]] if step < n_arcs else -rise[head[arc]]
        flow = min(max(wanted, -backward[arc]), forward[arc])
        rise[tail[arc]] -= flow
        rise[head[arc]] += flow
        forward[arc] -= flow
        backward[arc] += flow
    return rise, forward, backward


@kernel
def _gain(network: Network, n_arcs: int, switched: np.ndarray) -> float:
    """Sum the terms of a move; zero if the result could be rounding, which might never end."""
    rise, tail, head, forward, backward = network
    change = 0.0
    size = 0.0
    for v in range(len(switched)):
        if switched[v]:
            change += rise[v]
            size += abs(rise[v])
    for arc in range(n_arcs):
        if switched[head[arc]] != switched[tail[arc]]:
            change += forward[arc] if switched[head[arc]] else backward[arc]
    return -change if -change > 1e-12 * size else 0.0
