import itertools
import tracemalloc
from unittest.mock import Mock

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from skpmg.crf import (
    _expansion,
    _grid,
    alpha_expansion,
    alpha_expansion_grid,
    contrast_weights,
    energy_grid,
    grid_edges,
)
from skpmg.crf._coarsening import BORDER_DISCOUNT, coarsen, make_level
from skpmg.crf._grid import _grid_graph

both_connectivities = pytest.mark.parametrize("connectivity", [4, 8])


def naive_edges(shape, connectivity):
    """Yield each edge's plane and its two pixels."""
    for plane, (dy, dx) in enumerate([(0, 1), (1, 0), (1, 1), (1, -1)][: connectivity // 2]):
        for y, x in np.ndindex(shape):
            if y + dy < shape[0] and 0 <= x + dx < shape[1]:
                yield plane, (y, x), (y + dy, x + dx)


def naive_energies(maps, unary, weights):
    shape = unary.shape[:2]
    total = sum(unary[p][maps[..., *p]] for p in np.ndindex(shape))
    for plane, p, q in naive_edges(shape, 2 * len(weights)):
        total = total + weights[plane][p] * (maps[..., *p] != maps[..., *q])
    return total


def all_masks(shape):
    return np.array(list(itertools.product([0, 1], repeat=np.prod(shape)))).reshape(-1, *shape)


def scene(seed, shape=(60, 80), n_labels=5, connectivity=4):
    """Return noisy costs of blobs, and the contrast weights of a picture of them."""
    rng = np.random.default_rng(seed)

    def noise(sigma):
        return sigma * gaussian_filter(rng.normal(size=(*shape, n_labels)), (sigma, sigma, 0))

    truth = noise(8).argmax(axis=2)
    image = rng.normal(size=(n_labels, 3))[truth] + 0.3 * rng.normal(size=(*shape, 3))
    unary = 3 - np.eye(n_labels)[truth] + 2 * noise(3) + noise(0.5)
    return unary.astype(np.float32), contrast_weights(image, connectivity)


@both_connectivities
@pytest.mark.parametrize("shape", [(3, 4), (4, 3), (1, 6), (6, 1), (1, 1)])
@pytest.mark.parametrize("n_labels", [2, 4])
@pytest.mark.parametrize("seed", range(4))
def test_small_grids_against_brute_force(seed, n_labels, shape, connectivity):
    rng = np.random.default_rng(seed)
    model = rng.normal(size=(*shape, n_labels)), rng.random((connectivity // 2, *shape))
    init = rng.integers(n_labels, size=shape) if seed % 2 else None
    labels = alpha_expansion_grid(*model, connectivity=connectivity, init=init)
    reached = naive_energies(labels, *model)
    assert energy_grid(labels, *model, connectivity=connectivity) == pytest.approx(reached)
    masks = all_masks(shape)
    moves = [np.where(masks, alpha, labels) for alpha in range(n_labels)]
    rivals = masks if n_labels == 2 else np.concatenate(moves)
    assert naive_energies(rivals, *model).min() == pytest.approx(reached)


@both_connectivities
@pytest.mark.parametrize("strength", [0.3, 1, 4])
@pytest.mark.parametrize(("max_cycles", "tolerance"), [(None, 0.001), (1, 0.003)])
def test_the_pyramid_comes_close_to_whole_moves(strength, connectivity, max_cycles, tolerance):
    ours = whole = 0
    for seed in range(3):
        unary, weights = scene(seed, connectivity=connectivity)
        model = unary - unary.min(axis=2, keepdims=True) + 1, strength * weights
        found = alpha_expansion_grid(*model, connectivity=connectivity, max_cycles=max_cycles)
        exact = alpha_expansion_grid(*model, connectivity=connectivity, init=unary.argmin(axis=2))
        ours += energy_grid(found, *model, connectivity=connectivity)
        whole += energy_grid(exact, *model, connectivity=connectivity)
    assert ours < whole * (1 + tolerance)


@both_connectivities
@pytest.mark.parametrize("seed", range(3))
def test_no_single_pixel_improves_the_result(seed, connectivity):
    unary, weights = scene(seed, connectivity=connectivity)
    labels = alpha_expansion_grid(unary, weights / 2, connectivity=connectivity).ravel()
    local = unary.reshape(len(labels), -1).astype(float)
    edges, values = grid_edges(weights / 2)
    for p, q in (edges.T, edges.T[::-1]):
        np.subtract.at(local, (p, labels[q]), values)
    np.testing.assert_allclose(local[np.arange(len(labels)), labels], local.min(axis=1), atol=1e-9)


@both_connectivities
def test_a_coarse_level_has_the_energy_of_its_groups(connectivity):
    unary, weights = scene(0, (20, 30), connectivity=connectivity)
    coarse, group = coarsen(make_level(unary.reshape(600, -1), _grid_graph(weights)))
    start, neighbor, weight, degree = coarse.graph
    nodes = np.arange(len(degree))
    owner = nodes.repeat(np.diff(start))
    neighbor, weight = neighbor[: len(owner)], weight[: len(owner)]
    assert len(nodes) < 300
    np.testing.assert_allclose(degree, np.bincount(owner, weight))
    labels = np.random.default_rng(0).integers(5, size=len(nodes))
    total = coarse.unary[nodes, labels].sum() + weight[labels[owner] != labels[neighbor]].sum() / 2
    model = unary - unary.min(axis=2, keepdims=True), BORDER_DISCOUNT * weights
    expected = energy_grid(labels[group].reshape(20, 30), *model, connectivity=connectivity)
    assert total == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("n_labels", [2, 5])
def test_with_init_a_grid_is_solved_like_any_graph(n_labels):
    unary, weights = scene(0, n_labels=n_labels)
    init = np.random.default_rng(0).integers(n_labels, size=(60, 80))
    graph = unary.reshape(-1, n_labels), *grid_edges(weights)
    expected = alpha_expansion(*graph, init=init.ravel(), max_cycles=1).reshape(60, 80)
    found = alpha_expansion_grid(unary, weights, init=init, max_cycles=1)
    np.testing.assert_array_equal(found, expected)
    if n_labels == 2:  # the global minimum does not depend on the start
        np.testing.assert_array_equal(alpha_expansion_grid(unary, weights), expected)


def test_two_labels_take_the_pyramid_only_when_cycles_are_capped(monkeypatch):
    spy = Mock(wraps=_grid.coarse_to_fine)
    monkeypatch.setattr(_grid, "coarse_to_fine", spy)
    model = scene(0, n_labels=2)
    lowest = energy_grid(alpha_expansion_grid(*model), *model)
    assert spy.call_count == 0
    reached = energy_grid(alpha_expansion_grid(*model, max_cycles=1), *model)
    assert spy.call_count == 1
    assert lowest <= reached < 1.001 * lowest


def test_no_smoothing_and_overwhelming_smoothing():
    unary, _ = scene(0)
    np.testing.assert_array_equal(alpha_expansion_grid(unary, 0), unary.argmin(axis=2))
    assert (alpha_expansion_grid(unary, 1e5) == unary.sum(axis=(0, 1)).argmin()).all()


def test_a_label_that_is_nowhere_the_cheapest_can_win():
    unary = np.full((40, 40, 3), 0.1)
    unary[..., 0] = np.indices((40, 40)).sum(axis=0) % 2
    unary[..., 1] = 1 - unary[..., 0]
    assert (alpha_expansion_grid(unary, 0.2) == 2).all()


def test_thin_structures_survive_the_pyramid():
    truth = np.zeros((64, 64), int)
    truth[:, 21], truth[40, 30:60], truth[7, 50] = 1, 2, 2
    weights = 8 * contrast_weights(truth)
    np.testing.assert_array_equal(alpha_expansion_grid(1 - np.eye(3)[truth], weights), truth)


def test_the_largest_float32_forbids_a_label():
    unary, weights = scene(0)
    allowed = np.random.default_rng(0).random(unary.shape) < 0.9
    allowed[..., 0] = True
    unary[~allowed] = np.finfo(np.float32).max
    labels = alpha_expansion_grid(unary, weights)
    assert np.take_along_axis(allowed, labels[..., None], axis=2).all()
    exact = alpha_expansion_grid(unary, weights, init=labels)
    assert energy_grid(labels, unary, weights) < 1.005 * energy_grid(exact, unary, weights)


def test_labels_that_cannot_win_change_nothing():
    unary, weights = scene(0)
    padded = np.dstack([np.full((60, 80, 300), 1e4, np.float32), unary])
    expected = alpha_expansion_grid(unary, weights) + 300
    np.testing.assert_array_equal(alpha_expansion_grid(padded, weights), expected)


@pytest.mark.parametrize("shape", [(0, 4, 3), (4, 0, 2), (30, 30, 1), (1, 2000, 3), (2000, 1, 3)])
def test_degenerate_shapes(shape):
    labels = alpha_expansion_grid(np.broadcast_to(np.arange(shape[2]), shape), 1)
    np.testing.assert_array_equal(labels, np.zeros(shape[:2], np.int32), strict=True)


def test_work_and_memory_grow_with_the_pixels(monkeypatch):
    unary, weights = scene(0)
    alpha_expansion_grid(unary, weights)
    solve, vertices, peaks = _expansion.minimum_cut, [], []

    def counting(network, n_vertices, n_arcs):
        vertices[-1] += n_vertices
        return solve(network, n_vertices, n_arcs)

    monkeypatch.setattr(_expansion, "minimum_cut", counting)
    for n in (2, 6):
        model = np.tile(unary, (n, n, 1)), np.tile(weights, (1, n, n))
        vertices.append(0)
        tracemalloc.start()
        alpha_expansion_grid(*model)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert vertices[1] < 12 * vertices[0]
    assert peaks[1] < 10 * peaks[0]


def test_grids_never_call_the_count_cost_kernels(monkeypatch):
    model = scene(0)
    expected = alpha_expansion_grid(*model)
    for name in ("add_count_terms", "label_histograms", "largest_savings"):
        monkeypatch.delattr(_expansion, name)
    np.testing.assert_array_equal(alpha_expansion_grid(*model), expected)


@both_connectivities
@pytest.mark.parametrize("shape", [(4, 5), (4, 5, 3), (1, 5, 2)])
def test_contrast_weights_follow_the_formula(shape, connectivity):
    image = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    squares = {
        (plane, *p): np.sum((image[p].astype(float) - image[q]) ** 2)
        for plane, p, q in naive_edges(shape[:2], connectivity)
    }
    beta = np.mean(list(squares.values()))
    expected = np.zeros((connectivity // 2, *shape[:2]))
    for edge, square in squares.items():
        expected[edge] = np.exp(-square / (2 * beta)) / (1 if edge[0] < 2 else np.sqrt(2))
    for pixels in (image, image / 255, np.float32(image) * np.float32(1e30)):
        np.testing.assert_allclose(contrast_weights(pixels, connectivity), expected, rtol=1e-5)


def test_contrast_weights_of_a_flat_image():
    assert contrast_weights(np.ones((2, 2))).tolist() == [[[1, 0], [1, 0]], [[1, 1], [0, 0]]]
    assert not contrast_weights([[5]]).any()
