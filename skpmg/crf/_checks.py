"""Input checks. Kernels index without bounds checks, so every array passes through here."""

import numbers

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

# Sums of products of such values still fit a float64; an overflow would stall the max-flow.
LARGEST_VALUE = 1e100


def as_kernel_array(values: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    """Give the one layout that kernels are compiled for, copying only where needed."""
    flags = values.flags
    if values.dtype == dtype and flags.c_contiguous and flags.writeable and flags.aligned:
        return values
    return np.array(values, dtype=dtype, order="C")


def check_reals(name: str, values: ArrayLike, *, non_negative: bool = False) -> np.ndarray:
    """Return finite numbers as float32 if they are so already, and otherwise as float64."""
    array = np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, got dtype {array.dtype}.")
    array = as_kernel_array(array, np.float32 if array.dtype == np.float32 else np.float64)
    if array.size:
        low, high = float(array.min()), float(array.max())
        if not -LARGEST_VALUE <= low <= high <= LARGEST_VALUE:
            found = high if low >= -LARGEST_VALUE else low
            raise ValueError(
                f"{name} must be finite and at most {LARGEST_VALUE:g} in size, but holds {found}. "
                "Replace such values with finite ones; as a cost, 1e9 forbids a choice."
            )
        if non_negative and low < 0:
            raise ValueError(
                f"{name} must be >= 0 for a graph cut, but holds {low:g}. Clip the values at 0."
            )
    return array


def check_shape(name: str, array: np.ndarray, shape: tuple[int, ...], meaning: str) -> None:
    """Refuse an array of any other shape."""
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, {meaning}, got {array.shape}.")


def check_unary(unary: ArrayLike, axes: tuple[str, ...] = ("n_nodes",)) -> np.ndarray:
    """Return costs whose last axis runs over at least one label."""
    costs = check_reals("unary", unary)
    if costs.ndim != len(axes) + 1 or costs.shape[-1] == 0:
        raise ValueError(
            f"unary must have shape ({', '.join(axes)}, n_labels) with at least one label, "
            f"got {costs.shape}."
        )
    return costs


def _check_indices(name: str, array: np.ndarray, count: int, meaning: str) -> np.ndarray:
    if array.size:
        if array.dtype.kind not in "iu":
            raise TypeError(f"{name} must hold integers, got dtype {array.dtype}.")
        low, high = array.min(), array.max()
        if low < 0 or high >= count:
            raise ValueError(
                f"{name} must hold {meaning} from 0 to {count - 1}, "
                f"but holds {low if low < 0 else high}."
            )
    return np.array(array, dtype=np.int32, order="C")


def check_edges(edges: ArrayLike, n_nodes: int) -> np.ndarray:
    """Return pairs of distinct nodes as int32."""
    pairs = np.asarray(edges)
    if pairs.shape == (0,):
        pairs = pairs.reshape(0, 2)
    if pairs.ndim != 2 or pairs.shape[1] != 2:
        raise ValueError(f"edges must have shape (n_edges, 2), got {pairs.shape}.")
    check_size(n_nodes, len(pairs))
    pairs = _check_indices("edges", pairs, n_nodes, "node indices")
    loops = pairs[:, 0] == pairs[:, 1]
    if loops.any():
        edge = loops.argmax()
        raise ValueError(f"edges[{edge}] joins node {pairs[edge, 0]} to itself. Leave it out.")
    return pairs


def check_size(n_nodes: int, n_edges: int) -> None:
    """Refuse a graph that 32-bit indices, ours and PyMaxflow's, cannot address."""
    if max(n_nodes, n_edges) >= 2**30:
        raise ValueError(
            f"The graph has {n_nodes} nodes and {n_edges} edges; the limit is 2**30 of each. "
            "Solve it in parts."
        )


def check_labels(name: str, labels: ArrayLike, unary: np.ndarray) -> np.ndarray:
    """Return a flat int32 copy of one label per node."""
    array = np.asarray(labels)
    check_shape(name, array, unary.shape[:-1], "one label per node")
    return _check_indices(name, array, unary.shape[-1], "labels").ravel()


def check_count(name: str, value: object) -> None:
    """Refuse anything but a positive integer."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < 1:
        raise ValueError(f"{name} must be an integer >= 1, got {value!r}.")


def check_max_cycles(max_cycles: int | None) -> None:
    """Refuse anything but a positive integer or None."""
    if max_cycles is not None:
        check_count("max_cycles", max_cycles)
