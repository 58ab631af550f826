"""The cycle of expansion moves (Boykov, Veksler and Zabih 2001), for graphs and grids alike."""

import itertools

import numpy as np

from skpmg.crf._count_costs import CountTerms, add_count_terms, label_histograms, largest_savings
from skpmg.crf._graph import Graph
from skpmg.crf._move import add_potts_terms, empty_network, minimum_cut, select_nodes


def expand(
    unary: np.ndarray,
    graph: Graph,
    labels: np.ndarray,
    terms: CountTerms | None,
    max_cycles: int | None,
) -> None:
    """Improve ``labels`` in place until no move lowers the energy."""
    n, n_labels = unary.shape
    n_vertices, n_arcs = n, len(graph.neighbor) // 2
    reach = degree = np.bincount(graph.neighbor, graph.weight, n).astype(np.float64)
    if terms is not None:
        n_vertices += terms.costs.size
        n_arcs += 2 * len(terms.bin) * terms.costs.shape[2]
    network = empty_network(n_vertices, n_arcs)
    room, vertex, margin = np.empty(n, np.int32), np.empty(n, np.int32), np.empty(n)
    idle = 0
    for step in itertools.count() if max_cycles is None else range(max_cycles * n_labels):
        alpha = step % n_labels
        if idle == n_labels:
            break
        if terms is not None and idle <= 1:
            histogram = label_histograms(terms, labels)
            reach = degree + largest_savings(terms, labels)
        idle += 1
        n_vertices = select_nodes(alpha, unary, labels, graph, reach, room, vertex, margin)
        if not n_vertices:
            continue
        nodes = room[:n_vertices]
        n_arcs = add_potts_terms(alpha, unary, labels, graph, nodes, vertex, network)
        if terms is not None:
            n_vertices, n_arcs = add_count_terms(
                alpha, terms, labels, histogram, nodes, network, n_arcs
            )
        switched, gain = minimum_cut(network, n_vertices, n_arcs)
        if gain > 0 and switched[: len(nodes)].any():
            labels[nodes[switched[: len(nodes)]]] = alpha
            idle = 1
