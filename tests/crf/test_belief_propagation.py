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


@pytest.mark.parametrize("max_states", [None, 1, 3])
@pytest.mark.parametrize("seed", range(10))
def test_never_worse_than_init_on_graphs_with_loops(seed, max_states):
    rng = np.random.default_rng(seed)
    model = rng.normal(size=(6, 4)), np.transpose(np.triu_indices(6, 1)), rng.normal(size=(4, 4))
    everything = np.array(list(itertools.product(range(4), repeat=6)))
    ranked = everything[energies(everything, *model).argsort()]
    for init in ranked[[0, 5, -1]]:
        labels = belief_propagation(*model, init=init, max_states=max_states)
        assert energies(labels, *model) <= energies(init, *model)
    assert energies(labels, *model) < energies(ranked[-1], *model)


def test_max_states_keeps_the_cheapest_states():
    model = [[0, 1, 2], [0, 1, 2]], [[0, 1]], np.diag([0, -10, -20])
    found = [belief_propagation(*model, max_states=n).tolist() for n in (1, 2, 3, None)]
    assert found == [[0, 0], [1, 1], [2, 2], [2, 2]]


def test_without_edges_each_node_takes_its_cheapest_state():
    assert belief_propagation([[1, 0], [0, 1]], [], np.eye(2), init=[0, 1]).tolist() == [1, 0]
