"""The adjacency lists that every solver walks."""

from typing import NamedTuple

import numpy as np

from skpmg._jit import kernel


class Graph(NamedTuple):
    """Node ``p`` has the neighbours and edge weights at ``start[p]:start[p + 1]``."""

    start: np.ndarray
    neighbor: np.ndarray
    weight: np.ndarray


def build_graph(n_nodes: int, edges: np.ndarray, weights: np.ndarray) -> Graph:
    """List each edge under both of its ends."""
    graph = Graph(
        np.zeros(n_nodes + 2, np.int32), np.empty(edges.size, np.int32), np.empty(edges.size)
    )
    _fill_lists(edges, weights.astype(np.float64, copy=False), *graph)
    return graph._replace(start=graph.start[:-1])


@kernel
def _fill_lists(
    edges: np.ndarray,
    weights: np.ndarray,
    start: np.ndarray,
    neighbor: np.ndarray,
    weight: np.ndarray,
) -> None:
    # A counting sort. The counts sit two places late, so that filling moves them into place.
    for edge in range(len(edges)):
        start[edges[edge, 0] + 2] += 1
        start[edges[edge, 1] + 2] += 1
    for node in range(1, len(start)):
        start[node] += start[node - 1]
    for edge in range(len(edges)):
        for end in range(2):
            node = edges[edge, end]
            slot = start[node + 1]
            start[node + 1] = slot + 1
            neighbor[slot] = edges[edge, 1 - end]
            weight[slot] = weights[edge]
