"""A smaller Potts model whose nodes are groups of nodes that probably share a label."""

from typing import NamedTuple

import numpy as np

from skpmg._jit import kernel
from skpmg.crf._graph import Graph, empty_graph

# A border between groups is more ragged, and so longer, than the best one between their members.
BORDER_DISCOUNT = 0.95
# Larger groups would straddle edges of the image that no finer level can find again.
LARGEST_GROUP = 4
# A node whose closest neighbour is in a full group takes another only if it is nearly as close.
NEARLY = 0.8


class Level(NamedTuple):
    """A Potts model, and the label that each of its nodes would take alone."""

    unary: np.ndarray
    graph: Graph
    cheapest: np.ndarray


def make_level(unary: np.ndarray, graph: Graph) -> Level:
    """Complete a model with its cheapest labels."""
    return Level(unary, graph, unary.argmin(axis=1).astype(np.int32))


def coarsen(level: Level) -> tuple[Level, np.ndarray]:
    """Return the coarser model, and the node of it that each node of ``level`` belongs to."""
    n_nodes, n_labels = level.unary.shape
    group = np.full(n_nodes, -1, np.int32)
    members = np.empty((n_nodes, LARGEST_GROUP), np.uint32)
    size = np.zeros(n_nodes, np.uint8)
    n_groups = _join_neighbors(level, group, members, size)

    unary = np.zeros((n_groups, n_labels), level.unary.dtype)
    _sum_regrets(level, group, np.finfo(unary.dtype).max, unary)
    graph = empty_graph(n_groups, int(level.graph.start[-1]) + 1)
    _sum_edges(level.graph, group, members, size, np.full(n_groups, -1, np.int32), graph)
    return make_level(unary, graph), group


@kernel
def _join_neighbors(level: Level, group: np.ndarray, members: np.ndarray, size: np.ndarray) -> int:
    """Put each node with the neighbour that it gains most from agreeing with; count the groups."""
    unary, (start, neighbor, weight, _), cheapest = level
    n_groups = 0
    for p in range(len(group)):
        if group[p] >= 0:
            continue
        mate, mate_gain, top_gain = p, -1.0, 0.0
        for slot in range(start[p], start[p + 1]):
            q, gain = neighbor[slot], weight[slot]
            mine, theirs = cheapest[p], cheapest[q]
            if mine != theirs:
                gain -= min(unary[p, theirs] - unary[p, mine], unary[q, mine] - unary[q, theirs])
            top_gain = max(top_gain, gain)
            # No group, -1, reads the last size, which is 0 while any node is left.
            if (gain > mate_gain) & (size[group[q]] < LARGEST_GROUP):
                mate, mate_gain = int(q), gain
        if mate_gain < NEARLY * top_gain:
            mate = p
        if group[mate] < 0:
            group[mate], members[n_groups, 0], size[n_groups] = n_groups, mate, 1
            n_groups += 1
        if mate != p:
            joined = group[mate]
            group[p], members[joined, size[joined]] = joined, p
            size[joined] += 1
    return n_groups


@kernel
def _sum_regrets(level: Level, group: np.ndarray, ceiling: float, total: np.ndarray) -> None:
    # Costs count from each node's cheapest, so that a large offset takes no float32 digits away.
    unary, _, cheapest = level
    for p in range(len(group)):
        row, lowest = np.uint32(group[p]), unary[p, cheapest[p]]
        for label in range(unary.shape[1]):
            cost = total[row, label] + (unary[p, label] - lowest)
            total[row, label] = cost if cost < ceiling else ceiling


@kernel
def _sum_edges(
    fine: Graph,
    group: np.ndarray,
    members: np.ndarray,
    size: np.ndarray,
    latest_slot: np.ndarray,
    coarse: Graph,
) -> None:
    fine_start, fine_neighbor, fine_weight, _ = fine
    start, neighbor, weight, degree = coarse
    # Edges inside a group go to a spare slot: the loop then has no branch to mispredict.
    spare = len(weight) - 1
    n_slots = 0
    for own in range(len(degree)):
        first = n_slots
        latest_slot[own], weight[spare] = spare, 0.0
        for member in range(size[own]):
            p = members[own, member]
            for fine_slot in range(fine_start[p], fine_start[p + 1]):
                other = np.uint32(group[fine_neighbor[fine_slot]])
                is_new = latest_slot[other] < first
                slot = np.uint32(n_slots if is_new else latest_slot[other])
                weight[n_slots] = 0.0
                latest_slot[other], neighbor[slot] = slot, other
                weight[slot] += BORDER_DISCOUNT * fine_weight[fine_slot]
                n_slots += is_new
        latest_slot[own], start[own + 1] = -1, n_slots
        for i in range(start[own], start[own + 1]):
            degree[own] += weight[i]
