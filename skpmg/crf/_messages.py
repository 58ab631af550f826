"""The kernels of belief propagation."""

from typing import NamedTuple

import numpy as np

from skpmg._jit import kernel


class Links(NamedTuple):
    """Node ``p`` has the links ``start[p]:start[p + 1]``; ``reverse`` is each one's twin.

    A link costs ``tables[kind][own state, neighbour's state]``; ``floors`` are the row minima.
    """

    start: np.ndarray
    neighbor: np.ndarray
    reverse: np.ndarray
    kind: np.ndarray
    tables: np.ndarray
    floors: np.ndarray


class States(NamedTuple):
    """Node ``p`` may take the states, with their unary costs, at ``start[p]:start[p + 1]``."""

    start: np.ndarray
    state: np.ndarray
    cost: np.ndarray


@kernel
def breadth_first(links: Links) -> np.ndarray:
    """Order the nodes so that, in a tree, only a node's parent comes before it."""
    n_nodes = len(links.start) - 1
    order = np.empty(n_nodes, np.int64)
    seen = np.zeros(n_nodes, np.bool_)
    n_seen = root = 0
    for position in range(n_nodes):
        if position == n_seen:
            while seen[root]:
                root += 1
            seen[root] = True
            order[n_seen] = root
            n_seen += 1
        p = order[position]
        for link in range(links.start[p], links.start[p + 1]):
            q = links.neighbor[link]
            if not seen[q]:
                seen[q] = True
                order[n_seen] = q
                n_seen += 1
    return order


@kernel
def send_messages(
    links: Links,
    states: States,
    order: np.ndarray,
    rank: np.ndarray,
    inbox: np.ndarray,
    messages: np.ndarray,
    beliefs: np.ndarray,
) -> None:
    """Visit the nodes in order, each sending to its neighbours of higher rank.

    What a node has received along a link starts at ``messages[inbox[link]]``.
    """
    start, state, _ = states
    own = np.empty(links.tables.shape[1])
    message = np.empty(links.tables.shape[1])
    for p in order:
        for link in range(links.start[p], links.start[p + 1]):
            q = links.neighbor[link]
            if rank[q] < rank[p]:
                continue
            kind = links.kind[link]
            n_own, n_other = start[p + 1] - start[p], start[q + 1] - start[q]
            best = 0
            for i in range(n_own):
                own[i] = beliefs[start[p] + i] - messages[inbox[link] + i]
                if own[i] < own[best]:
                    best = i
            for j in range(n_other):
                message[j] = np.inf
            # The best state goes first: few others can then lower any entry of the message.
            ceiling = np.inf
            for turn in range(n_own):
                i = best if turn == 0 else 0 if turn == best else turn
                row, offset = state[start[p] + i], own[i] - own[best]
                if offset + links.floors[kind, row] < ceiling:
                    ceiling = -np.inf
                    for j in range(n_other):
                        cost = offset + links.tables[kind, row, state[start[q] + j]]
                        message[j] = min(message[j], cost)
                        ceiling = max(ceiling, message[j])
            sent = inbox[links.reverse[link]]
            for j in range(n_other):
                beliefs[start[q] + j] += message[j] - messages[sent + j]
                messages[sent + j] = message[j]


@kernel
def decode(
    links: Links,
    states: States,
    order: np.ndarray,
    rank: np.ndarray,
    inbox: np.ndarray,
    messages: np.ndarray,
) -> np.ndarray:
    """Choose each state given those already chosen, so that ties are broken consistently."""
    labels = np.empty(len(order), np.int32)
    for p in order:
        lowest = np.inf
        labels[p] = states.state[states.start[p]]
        for i in range(states.start[p + 1] - states.start[p]):
            state, cost = states.state[states.start[p] + i], states.cost[states.start[p] + i]
            for link in range(links.start[p], links.start[p + 1]):
                q = links.neighbor[link]
                if rank[q] < rank[p]:
                    cost += links.tables[links.kind[links.reverse[link]], labels[q], state]
                else:
                    cost += messages[inbox[link] + i]
            if cost < lowest:
                lowest = cost
                labels[p] = state
    return labels
