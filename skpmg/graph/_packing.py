"""Matches at rest: each in the fewest bytes that the library's size allows, six as a rule."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skpmg._jit import inlined, kernel
from skpmg._store import Store
from skpmg.graph._codes import NO_COST, NO_MATCH, PENDING_PROPAGATION, decode, encode


@dataclass(frozen=True)
class PackedMatches:
    """The sorted match lists of one level.

    A word is ``plane + 1 | flip (2 bits) | row | col | pending (1 bit)``; 0 is no match.
    """

    words: np.ndarray  # (rows, cols, k) uint32 or uint64
    costs: np.ndarray  # (rows, cols, k) uint16 or uint32; 0 where there is no match
    spacing: int
    row_bits: int
    col_bits: int

    @classmethod
    def pack(
        cls, codes: np.ndarray, costs: np.ndarray, spacing: int, bits: tuple[int, int, int]
    ) -> "PackedMatches":
        """Pack working arrays, which are overwritten, given the bits of a plane, row and column."""
        _, row_bits, col_bits = bits
        highest = _pack(codes.reshape(-1), costs.reshape(-1), row_bits, col_bits)
        return cls(
            codes.astype(np.uint32 if sum(bits) + 3 <= 32 else np.uint64),
            costs.astype(np.uint16 if highest < 1 << 16 else np.uint32),
            spacing,
            row_bits,
            col_bits,
        )

    def unpack(
        self, flag: int = 0, rows: slice = slice(None), is_all_pending: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return working codes and costs, ``(rows, cols, k)``. Pending matches get `flag`."""
        codes, costs = self.words[rows].astype(np.int64), self.costs[rows].astype(np.int32)
        _unpack(codes.ravel(), costs.ravel(), self.row_bits, self.col_bits, flag, is_all_pending)
        return codes, costs

    def kept_in(self, store: Store) -> "PackedMatches":
        return replace(self, words=store.keep(self.words), costs=store.keep(self.costs))

    @classmethod
    def stack(cls, strips: Sequence["PackedMatches"]) -> "PackedMatches":
        """Join strips of rows."""
        if len(strips) == 1:
            return strips[0]
        words = np.concatenate([strip.words for strip in strips])
        return replace(strips[0], words=words, costs=np.concatenate([s.costs for s in strips]))

    def split(self, at: Any = ...) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Return the plane (-1: no match), flip, row and column of the matches ``[at]``."""
        return split_word.py_func(self.words[at].astype(np.int64), self.row_bits, self.col_bits)


@inlined
def split_word(word: int, row_bits: int, col_bits: int) -> tuple[int, int, int, int]:
    """Return the ``(plane, flip, row, col)`` of a packed match."""
    above = word >> (1 + col_bits + row_bits)
    row = word >> (1 + col_bits) & ((1 << row_bits) - 1)
    return (above >> 2) - 1, above & 3, row, word >> 1 & ((1 << col_bits) - 1)


@kernel
def _pack(codes: np.ndarray, costs: np.ndarray, row_bits: int, col_bits: int) -> int:
    highest = 0
    for index in range(len(codes)):
        code = codes[index]
        plane, flip, row, col = decode(code)
        word = (((plane + 1) << 2 | flip) << row_bits | row) << col_bits | col
        codes[index] = (word << 1 | (code & PENDING_PROPAGATION != 0)) if code != NO_MATCH else 0
        costs[index] = cost = costs[index] if code != NO_MATCH else 0
        highest = max(highest, cost)
    return highest


@kernel
def _unpack(
    codes: np.ndarray, costs: np.ndarray, row_bits: int, col_bits: int, flag: int, always: bool
) -> None:
    for index in range(len(codes)):
        word = codes[index]
        plane, flip, row, col = split_word(word, row_bits, col_bits)
        codes[index] = (
            encode(plane, flip, row, col) | (word & 1 | always) * flag if word else NO_MATCH
        )
        costs[index] = costs[index] if word else NO_COST
