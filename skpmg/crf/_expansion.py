"""The cycle of expansion moves (Boykov, Veksler and Zabih 2001), for graphs and grids alike."""

import itertools
from collections.abc import Sequence

import numpy as np

from skpmg.crf._count_costs import CountTerms, add_count_terms, label_histograms, largest_savings
from skpmg.crf._graph import Graph
from skpmg.crf._move import (
    add_potts_terms,
    empty_network,
    empty_scratch,
    minimum_cut,
    select_nodes,
)


class Expansion:
    """Improves ``labels`` in place, one move at a time."""

    def __init__(
        self, unary: np.ndarray, graph: Graph, labels: np.ndarray, terms: CountTerms | None = None
    ) -> None:
        self.unary, self.graph, self.labels, self.terms = unary, graph, labels, terms
        n_vertices, n_arcs = len(labels), int(graph.start[-1]) // 2
        if terms is not None:
            n_vertices += terms.costs.size
            n_arcs += 2 * len(terms.bin) * terms.costs.shape[2]
        self.network = empty_network(n_vertices, n_arcs)
        self.scratch = empty_scratch(len(labels))
        self.reach = graph.degree
        self._recount()

    def run(self, max_cycles: int | None, offered: Sequence[int] | None = None) -> None:
        """Offer each label, or each of some, to all nodes, until no move lowers the energy."""
        offered = range(self.unary.shape[1]) if offered is None else offered
        everything, n_labels = np.arange(len(self.unary), dtype=np.uint32), len(offered)
        if n_labels == 2:  # the energy is submodular: one cycle reaches its minimum
            max_cycles = 1
        n_settled = 0
        for step in itertools.count() if max_cycles is None else range(max_cycles * n_labels):
            n_settled = 1 if len(self.move(offered[step % n_labels], everything)) else n_settled + 1
            if n_settled == n_labels:
                break

    def move(self, alpha: int, window: np.ndarray) -> np.ndarray:
        """Give ``alpha`` to the best subset of the nodes in ``window``, and return that subset."""
        changed = self.best_move(alpha, window)
        if len(changed):
            self.labels[changed] = alpha
            self._recount()
        return changed

    def best_move(self, alpha: int, window: np.ndarray) -> np.ndarray:
        """Return the subset of ``window`` that lowers the energy most by taking ``alpha``."""
        model = alpha, self.unary, self.labels, self.graph
        n_vertices = select_nodes(*model, self.reach, window, self.scratch)
        nodes, vertex = self.scratch.nodes[:n_vertices], self.scratch.vertex
        if not n_vertices:
            return nodes
        n_arcs = add_potts_terms(*model, nodes, vertex, self.network)
        vertex[nodes] = -1
        if self.terms is not None:
            n_vertices, n_arcs = add_count_terms(
                alpha, self.terms, self.labels, self.histogram, nodes, self.network, n_arcs
            )
        switched, gain = minimum_cut(self.network, n_vertices, n_arcs)
        return nodes[switched[: len(nodes)]] if gain else nodes[:0]

    def _recount(self) -> None:
        if self.terms is not None:
            self.histogram = label_histograms(self.terms, self.labels)
            self.reach = self.graph.degree + largest_savings(self.terms, self.labels)
