"""Word histograms over the τ-neighbourhood of each site."""

import numpy as np

from skpmg._jit import kernel
from skpmg.crf._graph import Graph, build_graph
from skpmg.latent._energy import Scene


def neighborhood_histograms(
    scene: Scene, n_words: int, tau: int, chosen: np.ndarray | None = None
) -> np.ndarray:
    """Return normalised histograms of the key-points within ``tau`` edges of the chosen sites."""
    n_sites = len(scene.unary)
    order = np.argsort(scene.sites, kind="stable")
    starts = np.searchsorted(scene.sites[order], np.arange(n_sites + 1))
    graph = build_graph(n_sites, scene.edges, scene.affinities)
    chosen = np.arange(n_sites) if chosen is None else chosen
    counts = np.zeros((len(chosen), n_words), np.float32)
    _count(graph, starts, scene.words[order], tau, chosen, counts)
    return counts / counts.sum(axis=1, keepdims=True).clip(1e-6)


@kernel
def _count(
    graph: Graph,
    starts: np.ndarray,
    words: np.ndarray,
    tau: int,
    chosen: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Search breadth first from each chosen site."""
    n_sites = len(starts) - 1
    queue, depth = np.empty(n_sites, np.int32), np.empty(n_sites, np.int32)
    seen_by = np.full(n_sites, -1, np.int32)
    for row in range(len(chosen)):
        queue[0], depth[0], seen_by[chosen[row]] = chosen[row], 0, row
        position, n_seen = 0, 1
        while position < n_seen:
            site = queue[position]
            for p in range(starts[site], starts[site + 1]):
                counts[row, words[p]] += 1
            if depth[position] < tau:
                for slot in range(graph.start[site], graph.start[site + 1]):
                    other = graph.neighbor[slot]
                    if seen_by[other] != row:
                        queue[n_seen], depth[n_seen] = other, depth[position] + 1
                        seen_by[other] = row
                        n_seen += 1
            position += 1
