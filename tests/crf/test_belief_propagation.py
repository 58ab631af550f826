import itertools

import numpy as np
import pytest

from skpmg.crf import belief_propagation


def energies(labels, unary, edges, pairwise):
    total = unary[np.arange(len(unary)), labels].sum(axis=-1)
    return total + pairwise[labels[..., edges[:, 0]], labels[..., edges[:, 1]]].sum(axis=-1)


@pytest.mark.parametrize("seed", range(60))
def test_exact_on_forests_with_ties_and_mutual_edges(seed):
    rng = np.random.default_rng(seed)
    edges = np.array([rng.permutation([p, rng.integers(p)]) for p in range(1, 7) if p != seed % 9])
    edges = rng.permutation(7)[np.concatenate([edges, edges[:2, ::-1], edges[1:3]])]
    unary = rng.normal(size=(7, 4)) * [0.3, 2, 10][seed % 3]
    pairwise = rng.normal(size=(4, 4))
    if seed & 1:
        unary, pairwise = unary.round(), pairwise.round()
    everything = np.array(list(itertools.product(range(4), repeat=7)))
    labels = belief_propagation(unary, edges, pairwise, max_iter=1 + seed % 4)
    lowest = energies(everything, unary, edges, pairwise).min()
    assert energies(labels, unary, edges, pairwise) == pytest.approx(lowest)
