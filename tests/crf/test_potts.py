import itertools

import numpy as np
import pytest
import scipy.sparse
from scipy.ndimage import gaussian_filter

from skpmg.crf import CountCosts, alpha_expansion, energy, grid_edges
from skpmg.crf._count_costs import check_count_terms
from skpmg.crf._expansion import Expansion
from skpmg.crf._graph import build_graph


def random_model(seed, n=7, n_labels=3):
    """Odd seeds have whole-number costs, and so ties; the next two bits add the optional terms."""
    rng = np.random.default_rng(seed)

    def draw(high, *shape):
        values = rng.uniform(0, high, shape)
        return values.round() if seed & 1 else values

    edges = rng.integers(n, size=(2 * n, 2))
    edges = edges[edges[:, 0] != edges[:, 1]]
    model = {"unary": draw(8, n, n_labels) - 3, "edges": edges, "weights": draw(1.5, len(edges))}
    if seed & 2:
        model |= {"label_costs": draw(5, n_labels), "members": rng.random(n) < 0.7}
    if seed & 4:
        counts = draw(2, n, 3) * (rng.random((n, 3)) < 0.6)
        model["count_costs"] = CountCosts(counts, draw(4, n_labels, 3, 2), draw(1, n_labels, 3, 2))
    return model


def naive_energy(labels, unary, edges, weights, label_costs=None, members=None, count_costs=None):
    total = sum(unary[p, label] for p, label in enumerate(labels))
    total += sum(w for (p, q), w in zip(edges, weights, strict=True) if labels[p] != labels[q])
    if label_costs is not None:
        total += sum(label_costs[label] for label in set(labels[members]))
    if count_costs is not None:
        for label, (caps, costs) in enumerate(zip(*count_costs[1:], strict=True)):
            histogram = count_costs.counts[labels == label].sum(axis=0)
            total += (costs * np.minimum(histogram[:, None], caps)).sum()
    return total


@pytest.mark.parametrize("seed", range(48))
def test_no_expansion_improves_the_result(seed):
    model = random_model(seed)
    init = np.random.default_rng(seed).integers(3, size=7)
    labels = alpha_expansion(**model, init=init)
    reached = naive_energy(labels, **model)
    assert energy(labels, **model) == pytest.approx(reached)
    assert reached <= naive_energy(init, **model)
    for alpha, switched in itertools.product(range(3), itertools.product([0, 1], repeat=7)):
        assert naive_energy(np.where(switched, alpha, labels), **model) >= reached - 1e-9


@pytest.mark.parametrize("seed", range(48))
def test_two_labels_reach_the_global_minimum(seed):
    model = random_model(seed, n_labels=2)
    lowest = min(naive_energy(np.array(x), **model) for x in itertools.product([0, 1], repeat=7))
    assert naive_energy(alpha_expansion(**model), **model) == pytest.approx(lowest)


def test_sparse_counts_equal_dense_counts():
    model = random_model(6, n=60)
    dense = alpha_expansion(**model)
    terms = model["count_costs"]
    model["count_costs"] = terms._replace(counts=scipy.sparse.coo_array(terms.counts))
    np.testing.assert_array_equal(alpha_expansion(**model), dense)


@pytest.mark.parametrize("seed", range(48))
def test_each_move_is_the_best_within_its_window(seed):
    model, rng = random_model(seed), np.random.default_rng(seed)
    labels = rng.integers(3, size=7, dtype=np.int32)
    optional = [model.get(name) for name in ("label_costs", "members", "count_costs")]
    graph = build_graph(7, model["edges"].astype(np.int32), model["weights"])
    terms = check_count_terms(model["unary"], *optional)
    expansion = Expansion(model["unary"], graph, labels, terms)
    for alpha, size in zip(rng.integers(3, size=5).tolist(), [3, 7, 5, 7, 7], strict=True):
        window = rng.permutation(7)[:size].astype(np.uint32)
        lowest = np.inf
        for switched in itertools.product([False, True], repeat=size):
            moved = labels.copy()
            moved[window[list(switched)]] = alpha
            lowest = min(lowest, naive_energy(moved, **model))
        expansion.move(alpha, window)
        assert naive_energy(labels, **model) == pytest.approx(lowest)


@pytest.mark.parametrize("seed", range(8))
def test_the_energy_never_rises_from_cycle_to_cycle(seed):
    model = random_model(seed, n=200, n_labels=6)
    model["weights"] *= 2
    init = np.random.default_rng(seed).integers(6, size=200)
    results = [alpha_expansion(**model, init=init, max_cycles=n) for n in (1, 2, 3, None)]
    energies = [energy(labels, **model) for labels in [init, *results]]
    assert energies == sorted(energies, reverse=True)
    np.testing.assert_array_equal(
        alpha_expansion(**model, init=results[0], max_cycles=1), results[1]
    )


def test_only_members_pay_label_costs():
    model = [[[0, 1], [0, 1], [9, 0]], [], []]
    assert alpha_expansion(*model, label_costs=[5, 0]).tolist() == [1, 1, 1]
    members = [False, True, True]
    assert alpha_expansion(*model, label_costs=[5, 0], members=members).tolist() == [0, 1, 1]


def test_ties_hidden_by_rounding_change_nothing():
    # Node 0 is torn between 0.1 + 0.2 and 0.3.
    unary, edges = [[0, 0], [0, 9], [0, 9], [9, 0]], [[0, 1], [0, 2], [0, 3]]
    for init in ([0, 0, 0, 1], [1, 0, 0, 1]):
        assert alpha_expansion(unary, edges, [0.1, 0.2, 0.3], init=init).tolist() == init


def test_no_nodes_and_one_label():
    assert alpha_expansion(np.zeros((0, 3)), [], []).shape == (0,)
    assert alpha_expansion([[1], [2]], [[0, 1]], [1]).tolist() == [0, 0]


@pytest.mark.parametrize("seed", range(4))
def test_a_coarse_start_ends_near_the_energy_of_offering_every_label(seed):
    rng = np.random.default_rng(seed)
    unary = gaussian_filter(rng.normal(0, 20, (40, 50, 30)), (4, 4, 0)).reshape(-1, 30)
    unary += rng.random(unary.shape)
    model = unary - unary.min(axis=1, keepdims=True), *grid_edges(rng.random((2, 40, 50)) * 3)
    costs = {"label_costs": rng.uniform(0, 20, 30)}
    quick = alpha_expansion(*model, init="coarse", **costs)
    assert energy(quick, *model, **costs) < 1.02 * energy(
        alpha_expansion(*model, **costs), *model, **costs
    )


def test_a_coarse_start_changes_nothing_on_a_small_graph():
    model = random_model(6, n=60, n_labels=5)
    np.testing.assert_array_equal(alpha_expansion(**model, init="coarse"), alpha_expansion(**model))


def test_a_coarse_start_finds_a_label_that_wins_only_by_its_label_cost():
    model = np.tile([0, 0.001, 5], (900, 1)), *grid_edges(np.ones((2, 30, 30)))
    assert set(alpha_expansion(*model, label_costs=[100, 0, 0], init="coarse")) == {1}
