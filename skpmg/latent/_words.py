"""The choice of words given the labels: equation 15, and belief propagation for equation 16.

``costs`` holds θ_k · d_p, as float32 (n_keypoints, n_words); ``alpha`` is (n_classes, n_words).
"""

import numpy as np

from skpmg._jit import inlined, kernel
from skpmg.crf import belief_propagation

_CANDIDATES = 6  # words per key-point among which belief propagation chooses
_SWEEPS = 2
_LARGEST = 2**31 - 1


def choose_words(
    costs: np.ndarray, links: np.ndarray, structure: np.ndarray, init: np.ndarray | None = None
) -> np.ndarray:
    """Minimise the key-points' costs plus the structure cost, if there is one."""
    if not structure.size:
        return costs.argmin(axis=1)
    return belief_propagation(
        costs, links, structure, max_iter=_SWEEPS, init=init, max_states=_CANDIDATES
    )


@inlined
def _ordered(bits: np.int32) -> np.int32:
    """Map a float's bits to an integer of the same order, and back."""
    return np.int32(bits ^ ((bits >> 31) & _LARGEST))


@kernel
def lowest_costs(costs: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """Return ``min_k costs[p, k] + alpha[l, k]`` for each p and l."""
    lowest = np.empty((len(costs), len(alpha)), np.float32)
    for p in range(len(costs)):
        for label in range(len(alpha)):
            best = np.int32(_LARGEST)  # a minimum of integers vectorises, one of floats does not
            for k in range(costs.shape[1]):
                best = min(best, _ordered(np.float32(costs[p, k] + alpha[label, k]).view(np.int32)))
            lowest[p, label] = np.int32(_ordered(best)).view(np.float32)
    return lowest


@kernel
def add_neighbor_costs(
    costs: np.ndarray, links: np.ndarray, words: np.ndarray, rho: np.ndarray, rho_t: np.ndarray
) -> None:
    """Add what each word would pay in structure cost beside its neighbours' present words."""
    for link in range(len(links)):
        p, q = links[link, 0], links[link, 1]
        for row, extra in ((costs[p], rho_t[words[q]]), (costs[q], rho[words[p]])):
            for k in range(len(row)):
                row[k] += extra[k]


@kernel
def with_best_label(costs: np.ndarray, alpha: np.ndarray, unary: np.ndarray) -> np.ndarray:
    """Return ``costs[p, k] + min_l alpha[l, k] + unary[p, l]``."""
    out = np.empty_like(costs)
    for p in range(len(costs)):
        row = out[p]
        for k in range(len(row)):
            row[k] = np.inf
        for label in range(len(alpha)):
            own, extra = unary[p, label], alpha[label]
            for k in range(len(row)):
                row[k] = min(row[k], own + extra[k])
        for k in range(len(row)):
            row[k] += costs[p, k]
    return out
