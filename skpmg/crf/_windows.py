"""Expansion moves confined to where they are likely to pay, for labels that are nearly right."""

import itertools
from typing import NamedTuple

import numpy as np

from skpmg._jit import kernel
from skpmg.crf._coarsening import Level
from skpmg.crf._expansion import Expansion
from skpmg.crf._graph import Graph

# How many edges a window reaches beyond its seeds.
RADIUS = 2


class Hints(NamedTuple):
    """Node ``p`` should try the labels at ``start[row[p]]:start[row[p] + 1]``."""

    row: np.ndarray
    start: np.ndarray
    label: np.ndarray


def no_hints(n_nodes: int) -> Hints:
    """Point every node to one empty row."""
    return Hints(np.zeros(n_nodes, np.uint32), np.zeros(2, np.int64), np.empty(0, np.int64))


def refine(level: Level, labels: np.ndarray, hints: Hints, max_cycles: int | None) -> None:
    """Improve ``labels`` in place, at a cost that follows the length of their borders.

    A node is offered the labels of nearby nodes, its hints and its cheapest label. After the
    first cycle, offers are made only around the nodes that have changed.
    """
    n_nodes, n_labels = level.unary.shape
    expansion = Expansion(level.unary, level.graph, labels)
    stale, seen = np.ones(n_nodes, bool), np.zeros(n_nodes, bool)
    window = np.empty(n_nodes + 1, np.uint32)
    room = level.graph.start[-1] + n_nodes + np.diff(hints.start)[hints.row].sum()
    offers, seeds = np.empty((room + 1, 2), np.uint32), np.empty(room, np.uint32)
    for _ in itertools.count() if max_cycles is None else range(max_cycles):
        bounds = np.zeros(2 * n_labels + 2, np.int64)
        n_offers = _list_offers(level, labels, hints, np.flatnonzero(stale), offers)
        _sort_offers(offers[:n_offers], bounds, seeds)
        stale[:] = False
        for alpha in np.flatnonzero(np.diff(bounds[:-1:2])).tolist():
            size = _grow_window(alpha, level, labels, bounds, seeds, seen, window)
            _mark_around(level.graph, expansion.move(alpha, window[:size]), stale)
        if not stale.any():
            break


@kernel
def _list_offers(
    level: Level, labels: np.ndarray, hints: Hints, nodes: np.ndarray, offers: np.ndarray
) -> int:
    """List pairs of a bucket and a node, and count them.

    Bucket ``2 * label`` has the seeds that the label's window grows from. The next has the nodes
    whose cheapest label it is: they are scattered like noise, and join without their surroundings.
    """
    _, (start, neighbor, _, _), cheapest = level
    row, hint_start, hint_label = hints
    n = 0
    for i in range(len(nodes)):
        p = np.uint32(nodes[i])
        own = labels[p]
        offers[n, 0], offers[n, 1] = 2 * cheapest[p] + 1, p
        n += cheapest[p] != own
        for slot in range(start[p], start[p + 1]):
            if labels[neighbor[slot]] != own:
                offers[n, 0], offers[n, 1] = 2 * labels[neighbor[slot]], p
                n += 1
        for slot in range(hint_start[row[p]], hint_start[row[p] + 1]):
            offers[n, 0], offers[n, 1] = 2 * hint_label[slot], p
            n += hint_label[slot] != own
    return n


@kernel
def _sort_offers(offers: np.ndarray, bounds: np.ndarray, seeds: np.ndarray) -> None:
    """Put the nodes of bucket ``b`` at ``seeds[bounds[b]:bounds[b + 1]]``."""
    # A counting sort. The counts sit two places late, so that filling moves them into place.
    for i in range(len(offers)):
        bounds[offers[i, 0] + 2] += 1
    for bucket in range(1, len(bounds)):
        bounds[bucket] += bounds[bucket - 1]
    for i in range(len(offers)):
        seeds[bounds[offers[i, 0] + 1]] = offers[i, 1]
        bounds[offers[i, 0] + 1] += 1


@kernel
def _grow_window(
    alpha: int,
    level: Level,
    labels: np.ndarray,
    bounds: np.ndarray,
    seeds: np.ndarray,
    seen: np.ndarray,
    window: np.ndarray,
) -> int:
    """List once each the nodes to offer ``alpha`` to, and count them. ``seen`` is left blank."""
    unary, (start, neighbor, _, degree), _ = level
    size = done = 0
    for bucket in range(2 * alpha, 2 * alpha + 2):
        for i in range(bounds[bucket], bounds[bucket + 1]):
            window[size] = seeds[i]
            size += not seen[seeds[i]]
            seen[seeds[i]] = True
        for _ in range(RADIUS if bucket == 2 * alpha else 0):
            ring, done = range(done, size), size
            for i in ring:
                p = window[i]
                if unary[p, alpha] - unary[p, labels[p]] < degree[p]:
                    for slot in range(start[p], start[p + 1]):
                        q = window[size] = neighbor[slot]
                        is_new = (labels[q] != alpha) & (not seen[q])
                        seen[q] |= is_new
                        size += is_new
    for i in range(size):
        seen[window[i]] = False
    return size


@kernel
def _mark_around(graph: Graph, nodes: np.ndarray, marks: np.ndarray) -> None:
    start, neighbor, _, _ = graph
    for p in nodes:
        marks[p] = True
        for slot in range(start[p], start[p + 1]):
            marks[neighbor[slot]] = True
