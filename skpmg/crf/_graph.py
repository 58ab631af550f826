"""The adjacency lists that every solver walks."""

from typing import NamedTuple

import numpy as np

from skpmg._jit import kernel


class Graph(NamedTuple):
    """Node ``p`` has the neighbours and edge weights at ``start[p]:start[p + 1]``.

    ``degree`` is the sum of those weights. Indices are unsigned, which spares numba a test each.
    """

    start: np.ndarray
    neighbor: np.ndarray
    weight: np.ndarray
    degree: np.ndarray


def empty_graph(n_nodes: int, n_slots: int) -> Graph:
    """Allocate lists with room for so many neighbours in all."""
    return Graph(
        np.zeros(n_nodes + 1, np.uint32),
        np.empty(n_slots, np.uint32),
        np.empty(n_slots),
        np.zeros(n_nodes),
    )


def build_graph(n_nodes: int, edges: np.ndarray, weights: np.ndarray) -> Graph:
    """List each edge under both of its ends."""
    graph = empty_graph(n_nodes, edges.size)
    _fill_lists(edges, weights.astype(np.float64, copy=False), graph)
    return graph


@kernel
def _fill_lists(edges: np.ndarray, weights: np.ndarray, graph: Graph) -> None:
    # A counting sort: each list fills from its end, which leaves `start` at its beginning.
    start, neighbor, weight, degree = graph
    for edge in range(len(edges)):
        start[edges[edge, 0]] += 1
        start[edges[edge, 1]] += 1
    for node in range(1, len(start)):
        start[node] += start[node - 1]
    for edge in range(len(edges)):
        for end in range(2):
            node = edges[edge, end]
            start[node] -= 1
            neighbor[start[node]] = edges[edge, 1 - end]
            weight[start[node]] = weights[edge]
            degree[node] += weights[edge]
