"""A small multi-layer perceptron on columns of maps.

scikit-learn's cannot do what the speed rests on: train from 16-bit rows, and apply its first layer
to each map at that map's own resolution.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from skpmg._jit import float_kernel, kernel_input
from skpmg._maps import resize_map
from skpmg.transfer._columns import restore

_BATCH, _RATE = 256, 3e-3
_STATISTICS_ROWS = 20_000
_CLIP = 6.0  # spreads from the mean, beyond which a feature says no more


class Schedule(NamedTuple):
    hidden: tuple[int, ...]
    n_steps: int
    decay: float
    dropout: float  # of the inputs, one by one
    blackout: float  # of each block of inputs, as a whole


def statistics(halves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each feature's mean, and the factor that gives it unit spread; 0 if it has none."""
    sample = restore(halves[:: len(halves) // _STATISTICS_ROWS + 1]).astype(np.float64)
    spread = sample.std(axis=0)
    gain = (spread > 1e-6) / (spread + 0.02)
    return sample.mean(axis=0).astype(np.float32), gain.astype(np.float32)


@dataclass(frozen=True, eq=False)
class Network:
    mean: np.ndarray
    gain: np.ndarray
    weights: tuple[np.ndarray, ...]  # each layer's matrix, with its bias as the last row
    has_skip: bool  # the first inputs are logits, to which it adds a correction

    @classmethod
    def start(
        cls, mean: np.ndarray, gain: np.ndarray, sizes: Sequence[int], has_skip: bool, seed: int
    ) -> "Network":
        random, weights = np.random.default_rng(seed), []
        for n_in, n_out in pairwise([len(mean), *sizes]):
            weights.append(
                random.standard_normal((n_in + 1, n_out), np.float32) / np.float32(n_in**0.5)
            )
            weights[-1][-1] = 0
        weights[0][:-1] *= (gain > 0)[:, None]
        weights[-1] *= np.float32(0.1 if has_skip else 1)
        return cls(mean, gain, tuple(weights), has_skip)

    def trained(
        self,
        halves: np.ndarray,
        labels: np.ndarray,
        rows: np.ndarray,
        blocks: np.ndarray,
        schedule: Schedule,
        seed: int,
    ) -> "Network":
        """Minimise the cross-entropy of some `rows` with AdamW. `blocks` bounds each map."""
        random = np.random.default_rng(seed)
        weights = [layer.copy() for layer in self.weights]
        moments = [np.zeros((2, layer.size), np.float32) for layer in weights]
        gradients = [np.empty_like(layer) for layer in weights]
        batch = np.ones((_BATCH, len(self.mean) + 1), np.float32)
        noise = (random.random(1 << 16) >= schedule.dropout) / (1 - schedule.dropout)
        noise = np.resize(noise.astype(np.float32), len(noise) + len(self.mean))
        order = np.zeros(0, np.int64)
        for step in range(schedule.n_steps):
            while len(order) < _BATCH:
                order = np.concatenate([order, random.permutation(rows)])
            chosen, order = order[:_BATCH], order[_BATCH:]
            is_shown = random.random((_BATCH, len(blocks) - 1), np.float32) >= schedule.blackout
            shown = is_shown * np.float32(1 / (1 - schedule.blackout))
            shifts = random.integers(1 << 16, size=_BATCH)
            _load_batch(halves, chosen, self.mean, self.gain, blocks, shown, noise, shifts, batch)
            skipped = restore(halves[chosen, : weights[-1].shape[1]]) if self.has_skip else 0
            _backpropagate(weights, batch, skipped, labels[chosen], gradients)
            progress = (step + 1) / schedule.n_steps
            rate = _RATE * min(progress / 0.05, (1.01 - progress) / 0.96)
            scale = np.sqrt(1 - 0.99 ** (step + 1)) / (1 - 0.9 ** (step + 1))
            stride, keep = np.float32(rate * scale), np.float32(1 - rate * schedule.decay)
            for layer, gradient, state in zip(weights, gradients, moments, strict=True):
                _adam(layer.ravel(), gradient.ravel(), state[0], state[1], stride, keep)
        return replace(self, weights=tuple(weights))

    def scores(self, maps: Sequence[np.ndarray], shape: Sequence[int]) -> np.ndarray:
        """Return the logits of every cell of a grid, from maps that are no finer than it."""
        logits = self.logits(self.standardized(maps), shape)
        if self.has_skip:
            logits += resize_map(maps[0][..., : logits.shape[2]], logits.shape)
        return logits

    def standardized(self, maps: Sequence[np.ndarray]) -> list[tuple[np.ndarray, np.ndarray]]:
        """Scale the maps and join those of one size; say which inputs each result holds."""
        bounds = np.cumsum([0, *(part.shape[2] for part in maps)])
        joined = []
        for size in dict.fromkeys(part.shape[:2] for part in maps):
            members = [i for i, part in enumerate(maps) if part.shape[:2] == size]
            inputs = np.concatenate([np.arange(bounds[i], bounds[i + 1]) for i in members])
            values, first = np.empty((size[0] * size[1], len(inputs)), np.float32), 0
            for i in members:
                flat = kernel_input(maps[i], np.float32).reshape(len(values), -1)
                span = slice(bounds[i], bounds[i + 1])
                _standardize(flat, self.mean[span].copy(), self.gain[span].copy(), values, first)
                first += flat.shape[1]
            joined.append((inputs, values.reshape(*size, -1)))
        return joined

    def logits(
        self, standardized: Sequence[tuple[np.ndarray, np.ndarray]], shape: Sequence[int]
    ) -> np.ndarray:
        """Run the layers, the first of them on each map at its own size."""
        sums = [
            (part.reshape(-1, len(inputs)) @ self.weights[0][inputs]).reshape(*part.shape[:2], -1)
            for inputs, part in standardized
        ]
        values, *finer = sorted(sums, key=np.size)
        values += self.weights[0][-1]
        for product in finer:
            values = np.add(product, resize_map(values, product.shape), out=product)
        values = resize_map(values, tuple(shape)).reshape(shape[0] * shape[1], -1)
        for layer in self.weights[1:]:
            values = np.maximum(values, 0, out=values) @ layer[:-1]
            values += layer[-1]
        return values.reshape(shape[0], shape[1], -1)


def softmax(logits: np.ndarray) -> np.ndarray:
    """Turn contiguous float32 logits into probabilities, in place."""
    flat = logits.reshape(-1, logits.shape[-1])
    _subtract_max(flat)
    np.exp(flat, out=flat)
    _divide_by_sum(flat)
    return logits


def _backpropagate(
    weights: list[np.ndarray],
    batch: np.ndarray,
    skipped: Any,
    labels: np.ndarray,
    gradients: list[np.ndarray],
) -> None:
    values, activations = batch @ weights[0], []
    for layer in weights[1:]:
        activations.append(np.maximum(values, 0, out=values))
        values = values @ layer[:-1]
        values += layer[-1]
    errors = softmax(values + skipped)
    errors[np.arange(len(labels)), labels] -= 1
    for layer, gradient, activation in zip(
        weights[:0:-1], gradients[:0:-1], activations[::-1], strict=True
    ):
        np.matmul(activation.T, errors, out=gradient[:-1])
        errors.sum(axis=0, out=gradient[-1])
        errors = errors @ layer[:-1].T
        errors *= activation > 0
    np.matmul(batch.T, errors, out=gradients[0])


@float_kernel
def _load_batch(
    halves: np.ndarray,
    chosen: np.ndarray,
    mean: np.ndarray,
    gain: np.ndarray,
    blocks: np.ndarray,
    shown: np.ndarray,
    noise: np.ndarray,
    shifts: np.ndarray,
    batch: np.ndarray,
) -> None:
    limit = np.float32(_CLIP)
    for index in range(len(chosen)):
        source, target, dropped = halves[chosen[index]], batch[index], noise[shifts[index] :]
        for block in range(len(blocks) - 1):
            factor = shown[index, block]
            for column in range(np.uint64(blocks[block]), np.uint64(blocks[block + 1])):
                value = np.uint32(np.uint32(source[column]) << np.uint32(16)).view(np.float32)
                value = min(max((value - mean[column]) * gain[column], -limit), limit)
                target[column] = value * factor * dropped[column]


@float_kernel
def _standardize(
    values: np.ndarray, mean: np.ndarray, gain: np.ndarray, out: np.ndarray, first: int
) -> None:
    limit = np.float32(_CLIP)
    for row in range(len(values)):
        source, target = values[row], out[row, first:]
        for column in range(len(mean)):
            target[column] = min(max((source[column] - mean[column]) * gain[column], -limit), limit)


@float_kernel
def _adam(
    weights: np.ndarray,
    gradient: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    rate: float,
    keep: float,
) -> None:
    # The tiny terms keep idle weights and moments clear of denormal numbers, which are slow.
    tiny = np.float32(1e-12)
    for index in range(len(weights)):
        slope = gradient[index]
        first[index] = mean = np.float32(0.9) * first[index] + np.float32(0.1) * slope + tiny
        second[index] = square = (
            np.float32(0.99) * second[index] + np.float32(0.01) * slope * slope + np.float32(1e-10)
        )
        weights[index] = keep * weights[index] - rate * mean / np.sqrt(square)


@float_kernel
def _subtract_max(values: np.ndarray) -> None:
    for row in range(len(values)):
        highest = values[row, 0]
        for column in range(1, values.shape[1]):
            highest = max(highest, values[row, column])
        for column in range(values.shape[1]):
            values[row, column] = max(values[row, column] - highest, np.float32(-25))


@float_kernel
def _divide_by_sum(values: np.ndarray) -> None:
    for row in range(len(values)):
        total = np.float32(0)
        for column in range(values.shape[1]):
            total += values[row, column]
        for column in range(values.shape[1]):
            values[row, column] /= total
