import copy

import numpy as np
import pytest

from skpmg.crf import (
    CountCosts,
    alpha_expansion,
    alpha_expansion_grid,
    belief_propagation,
    contrast_weights,
    energy,
    energy_grid,
    grid_edges,
)


def arguments(function):
    """Return valid arguments, already in the types that kernels take so that none is copied."""
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=4, dtype=np.int32)
    label_map = rng.integers(3, size=(30, 40), dtype=np.int32)
    graph = {"unary": rng.random((4, 3)), "edges": np.int32([[0, 1], [1, 2], [2, 3]])}
    potts = graph | {
        "weights": rng.random(3),
        "label_costs": rng.random(3),
        "members": np.array([True, False, True, True]),
        "count_costs": CountCosts(rng.random((4, 2)), np.ones(1), rng.random((3, 2, 1))),
    }
    grid = {"unary": rng.random((30, 40, 3)), "weights": rng.random((2, 30, 40))}
    return {
        alpha_expansion: potts | {"init": labels},
        energy: potts | {"labels": labels},
        alpha_expansion_grid: grid,
        energy_grid: grid | {"labels": label_map},
        belief_propagation: graph | {"pairwise": rng.random((3, 3)), "init": labels},
        contrast_weights: {"image": grid["unary"]},
        grid_edges: {"weights": grid["weights"]},
    }[function]


POTTS = [alpha_expansion, energy, alpha_expansion_grid, energy_grid]
every_function = pytest.mark.parametrize(
    "function", [*POTTS, belief_propagation, contrast_weights, grid_edges]
)


def read_only(value):
    if isinstance(value, CountCosts):
        return CountCosts(*map(read_only, value))
    return np.broadcast_to(value, value.shape)


def strided(value):
    return value if isinstance(value, CountCosts) else np.stack([value, value], axis=-1)[..., 0]


def swapped(value):
    return value if isinstance(value, CountCosts) else value.astype(value.dtype.newbyteorder())


@every_function
def test_inputs_are_never_changed(function):
    given = arguments(function)
    before = copy.deepcopy(given)
    function(**given)
    np.testing.assert_equal(given, before)


def test_the_init_of_a_grid_is_never_changed():
    init = np.zeros((30, 40), np.int32)
    assert alpha_expansion_grid(arguments(energy_grid)["unary"], 0.1, init=init).any()
    assert not init.any()


@every_function
@pytest.mark.parametrize("convert", [read_only, strided, swapped])
def test_any_layout_gives_the_same_result(function, convert):
    given = arguments(function)
    converted = {name: convert(value) for name, value in given.items()}
    np.testing.assert_equal(function(**converted), function(**given))


@every_function
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, 1e300])
def test_non_finite_values_are_named(function, bad):
    for name in {"unary", "weights", "label_costs", "pairwise", "image"} & {*arguments(function)}:
        given = arguments(function)
        given[name].flat[1] = bad
        with pytest.raises(ValueError, match=f"^{name} must be finite"):
            function(**given)


@pytest.mark.parametrize("function", POTTS)
def test_negative_weights_are_refused(function):
    given = arguments(function)
    given["weights"].flat[1] = -0.5
    with pytest.raises(ValueError, match=r"weights must be >= 0 .* -0\.5\. Clip"):
        function(**given)


@pytest.mark.parametrize("field", CountCosts._fields)
@pytest.mark.parametrize("bad", [-1, np.nan])
def test_bad_count_costs_are_named(field, bad):
    given = arguments(alpha_expansion)
    getattr(given["count_costs"], field).flat[0] = bad
    with pytest.raises(ValueError, match=f"^count_costs.{field} must be"):
        alpha_expansion(**given)


@pytest.mark.parametrize(
    ("function", "change", "message"),
    [
        (alpha_expansion, {"unary": np.zeros(4)}, r"unary must have shape \(n_nodes, n_labels\)"),
        (alpha_expansion, {"unary": np.zeros((4, 0))}, "at least one label"),
        (alpha_expansion, {"edges": [0, 1]}, r"edges must have shape \(n_edges, 2\)"),
        (alpha_expansion, {"edges": [[0, 4]]}, "edges must hold node indices from 0 to 3"),
        (alpha_expansion, {"edges": [[0, -1]]}, "but holds -1"),
        (alpha_expansion, {"edges": [[0, 1], [2, 2]]}, r"edges\[1\] joins node 2 to itself"),
        (alpha_expansion, {"weights": [1, 1]}, "one weight per edge"),
        (alpha_expansion, {"label_costs": [1, 1]}, "one cost per label"),
        (alpha_expansion, {"label_costs": [1, -1, 1]}, "label_costs must be >= 0"),
        (alpha_expansion, {"label_costs": None}, "pass label_costs as well"),
        (alpha_expansion, {"members": [True]}, "one flag per node"),
        (alpha_expansion, {"init": [0, 1, 2, 3]}, "init must hold labels from 0 to 2"),
        (alpha_expansion, {"max_cycles": 0}, "max_cycles must be an integer >= 1"),
        (energy, {"labels": [0, 1]}, "one label per node"),
        (alpha_expansion_grid, {"weights": -1}, "weights must be >= 0"),
        (alpha_expansion_grid, {"weights": np.nan}, "weights must be finite"),
        (alpha_expansion_grid, {"connectivity": 6}, "connectivity must be 4 or 8"),
        (alpha_expansion_grid, {"connectivity": 8}, r"shape \(4, 30, 40\).*connectivity=8"),
        (alpha_expansion_grid, {"init": np.zeros((40, 30), int)}, r"init must have shape \(30, 40"),
        (alpha_expansion_grid, {"max_cycles": 1.5}, "max_cycles must be an integer >= 1"),
        (belief_propagation, {"pairwise": np.eye(2)}, "one cost per pair of states"),
        (belief_propagation, {"max_iter": 0}, "max_iter must be an integer >= 1"),
        (belief_propagation, {"max_states": 0}, "max_states must be an integer >= 1"),
        (contrast_weights, {"image": [1, 2]}, "image must have shape"),
        (grid_edges, {"weights": np.ones((3, 2, 2))}, r"weights must have shape \(2, height"),
    ],
)
def test_bad_values_get_a_clear_error(function, change, message):
    with pytest.raises(ValueError, match=message):
        function(**arguments(function) | change)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"unary": np.zeros((4, 3), complex)}, "unary must hold real numbers"),
        ({"edges": [[0.0, 1.0]]}, "edges must hold integers"),
        ({"members": [0, 1, 2, 3]}, "members must be a boolean mask"),
        ({"count_costs": (1, 2, 3)}, "count_costs must be a CountCosts"),
    ],
)
def test_bad_types_get_a_clear_error(change, message):
    with pytest.raises(TypeError, match=message):
        alpha_expansion(**arguments(alpha_expansion) | change)
