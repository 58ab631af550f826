"""α-expansion from coarse to fine: whole regions are settled on small graphs, borders on large."""

import numpy as np

from skpmg.crf._coarsening import Level, coarsen, make_level
from skpmg.crf._expansion import Expansion
from skpmg.crf._graph import Graph
from skpmg.crf._windows import Hints, no_hints, refine

# Up to this many nodes, moves over the whole graph cost less than another level.
SMALL_GRAPH = 500
# Coarsening ends when it keeps more than this share of the nodes, which bounds the total size.
STALLED = 0.8
# Hints come from this level, where a node stands for about 20 of the finest.
HINT_DEPTH = 3
# A region is a hint if it would switch with its new border at this share of the price.
HINT_PRICE = 0.75


def coarse_to_fine(unary: np.ndarray, graph: Graph, max_cycles: int | None) -> np.ndarray:
    """Return labels of nearly the energy that moves over the whole graph reach."""
    return _solve(make_level(unary, graph), 0, max_cycles)[0]


def _solve(level: Level, depth: int, max_cycles: int | None) -> tuple[np.ndarray, Hints]:
    """Return the labels of a level, and hints for the finer ones."""
    n_nodes = len(level.unary)
    is_top = n_nodes <= SMALL_GRAPH
    if not is_top:
        coarser, group = coarsen(level)
        is_top = len(coarser.unary) > STALLED * n_nodes
    if is_top:
        labels, hints = level.cheapest.copy(), no_hints(n_nodes)
        Expansion(level.unary, level.graph, labels).run(max_cycles)
    else:
        labels, hints = _solve(coarser, depth + 1, max_cycles)
        del coarser  # before the moves, whose room is the peak of memory
        labels, hints = labels[group], hints._replace(row=hints.row[group])
        if max_cycles != 1 or depth % 2 == 0:  # one cycle asks for speed: a fifth less time
            refine(level, labels, hints, max_cycles)
    if depth == HINT_DEPTH or (is_top and 0 < depth < HINT_DEPTH):
        hints = _near_misses(level, labels)
    return labels, hints


def _near_misses(level: Level, labels: np.ndarray) -> Hints:
    """Find the regions that a finer border might tip to another label."""
    unary, graph, _ = level
    n_nodes, n_labels = unary.shape
    n_slots = graph.start[-1]
    owner = np.repeat(np.arange(n_nodes), np.diff(graph.start))
    is_uncut = labels[owner] == labels[graph.neighbor[:n_slots]]
    weight = graph.weight[:n_slots] * np.where(is_uncut, HINT_PRICE, 1.0)
    # The old degrees are too high, which is safe: they only bound what a node can gain.
    expansion = Expansion(unary, graph._replace(weight=weight), labels)
    everything = np.arange(n_nodes, dtype=np.uint32)
    tempted = np.zeros((n_nodes, n_labels), bool)
    for alpha in range(n_labels):
        tempted[expansion.best_move(alpha, everything), alpha] = True
    node, label = np.divmod(np.flatnonzero(tempted), n_labels)
    return Hints(everything, np.searchsorted(node, np.arange(n_nodes + 1)), label)
