"""Decode one mask into runs of equal values, which is all that later steps look at."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from skpmg.inputs._files import decode, suffix_of
from skpmg.inputs._limits import MAX_LABEL
from skpmg.inputs._palette import pack

# Stands for a NaN, masked or transparent pixel. No label or packed colour has this value.
MISSING = -(2**31)
GREY = 0x010101  # times a grey level gives its packed colour


def find_runs(*maps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the starts and lengths of the stretches over which no flattened map changes."""
    changes = np.zeros(maps[0].size, bool)
    changes[0] = True
    for values in maps:
        flat = values.ravel()
        changes[1:] |= flat[1:] != flat[:-1]
    starts = np.flatnonzero(changes)
    return starts, np.diff(starts, append=changes.size)


def number_values(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted distinct values, and the position of each value among them."""
    values = values.astype(np.int64)
    if values.size == 0 or values.max() - values.min() > 8 * values.size:
        return np.unique(values, return_inverse=True)
    offsets = values - values.min()
    is_present = np.bincount(offsets) > 0
    return np.flatnonzero(is_present) + values.min(), (np.cumsum(is_present) - 1)[offsets]


@dataclass(frozen=True, eq=False)
class Mask:
    """A decoded mask, before its values are given a meaning.

    Attributes
    ----------
    values : ndarray of shape (H, W)
        Ids, palette indices, or packed colours if `form` is "rgb"; `MISSING` where there are none.
    form : {"grey", "bool", "indexed", "rgb"}
    colour_table : ndarray of shape (256,) or None
        The packed colour of each index of an "indexed" mask.
    """

    name: str
    values: np.ndarray
    form: str
    suffix: str
    colour_table: np.ndarray | None = None
    is_lossy: bool = False
    has_alpha: bool = False

    @cached_property
    def _runs(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        starts, lengths = find_runs(self.values)
        return *number_values(self.values.ravel()[starts]), lengths

    @property
    def distinct(self) -> np.ndarray:
        """The sorted values that occur."""
        return self._runs[0]

    @cached_property
    def extents(self) -> np.ndarray:
        """The area, outline and contact of each distinct value, as three columns.

        The outline is half the perimeter: the runs along rows and down columns. The contact is
        the length of its borders with other values than the mask's commonest.
        """
        distinct, runs, lengths = self._runs
        areas = np.bincount(runs, weights=lengths)
        flat, width = self.values.ravel(), self.values.shape[1]
        steps = np.flatnonzero(flat[width:] != flat[:-width])
        before = np.concatenate([runs[:-1], np.searchsorted(distinct, flat[steps])])
        after = np.concatenate([runs[1:], np.searchsorted(distinct, flat[steps + width])])
        firsts = np.searchsorted(distinct, flat[:width])
        outlines = np.bincount(np.concatenate([runs[:1], firsts, after]))
        touch = (before != areas.argmax()) & (after != areas.argmax())
        contacts = np.bincount(np.concatenate([before[touch], after[touch]]), minlength=len(areas))
        return np.column_stack([areas, outlines, contacts])

    @cached_property
    def colours(self) -> np.ndarray | None:
        """The packed colour of each distinct value; None if the values cannot be colours."""
        if self.form == "rgb":
            return self.distinct
        if self.colour_table is not None:
            return self.colour_table[self.distinct].astype(np.int64)
        is_missing = self.distinct == MISSING
        if not (is_missing | ((self.distinct >= 0) & (self.distinct <= 255))).all():
            return None
        return np.where(
            is_missing, MISSING, self.distinct * (0xFFFFFF if self.form == "bool" else GREY)
        )

    @cached_property
    def ids(self) -> np.ndarray | None:
        """The id of each distinct value; None for an RGB mask that is not grey."""
        return self.greys if self.form == "rgb" else self.distinct

    @cached_property
    def greys(self) -> np.ndarray | None:
        """The grey level that each distinct value shows; None unless all show one."""
        if self.colours is None:
            return None
        is_missing = self.colours == MISSING
        is_grey = (is_missing | (self.colours % GREY == 0)).all()
        return np.where(is_missing, MISSING, self.colours // GREY) if is_grey else None

    def paint(self, table: np.ndarray) -> np.ndarray:
        """Return the map (H, W, ...) that has `table[i]` wherever the mask has `distinct[i]`."""
        _, positions, lengths = self._runs
        painted = np.repeat(table[positions], lengths, axis=0)
        return painted.reshape(*self.values.shape, *table.shape[1:])


def decode_mask(source: Any, name: str) -> Mask:
    """Decode a mask in any of the accepted forms."""
    decoded = decode(source, name)
    array = np.atleast_3d(np.asarray(decoded.array))
    depth = array.shape[2]
    gaps: list[Any] = []
    if np.ma.is_masked(decoded.array):
        gaps.append(np.atleast_3d(np.ma.getmaskarray(decoded.array)).any(axis=2))
        array = np.where(gaps[-1][..., None], array.dtype.type(0), array)
    if array.dtype.kind == "f" and np.isnan(array).any():
        gaps.append(np.isnan(array).any(axis=2))
        array = np.nan_to_num(array, posinf=np.inf, neginf=-np.inf)
    _check_not_one_hot(array, name)
    array = _as_integers(array, name)
    has_alpha = depth in (2, 4) and not array[..., -1].all()
    if has_alpha:
        gaps.append(array[..., -1] == 0)

    values, form, table = array[..., 0], "bool" if decoded.array.dtype == bool else "grey", None
    if depth >= 3 and array[..., :3].min() >= 0 and array[..., :3].max() <= 255 and form != "bool":
        values, form = pack(array), "rgb"
    elif depth >= 3 and (array[..., :3] != array[..., :1]).any():
        raise ValueError(f"{name} has colours outside 0–255. Pass 8-bit colours, or ids (H, W).")
    elif decoded.colour_table is not None:
        colours = pack(decoded.colour_table)
        used = colours[np.bincount(values.ravel(), minlength=256) > 0]
        # Where two indices share a colour, only the indices can be the labels.
        if len(set(used.tolist())) == len(used):
            form, table = "indexed", colours
    if gaps:
        values = np.where(np.any(gaps, axis=0), np.int32(MISSING), values.astype(np.int32))
    values = np.ascontiguousarray(values)
    return Mask(name, values, form, suffix_of(source), table, decoded.is_lossy, has_alpha)


def _check_not_one_hot(array: np.ndarray, name: str) -> None:
    depth = array.shape[2]
    if depth > 4 or (depth > 1 and array.max() == 1 and (array.sum(axis=2) <= 1).all()):
        raise ValueError(
            f"{name} has shape {array.shape}, which looks like one channel per class. "
            "Pass ids of shape (H, W), such as mask.argmax(axis=-1)."
        )


def _as_integers(array: np.ndarray, name: str) -> np.ndarray:
    if array.dtype == bool:
        return array.astype(np.uint8)
    if array.dtype.kind != "f" and array.dtype.itemsize <= 2:
        return array
    for extreme in (array.min().item(), array.max().item()):
        if abs(extreme) > MAX_LABEL:
            raise ValueError(
                f"{name} holds the label {extreme}; the limit is ±{MAX_LABEL:,}. "
                "Number the classes from 0, with -1 for void."
            )
    integers = array.astype(np.int32)
    if array.dtype.kind == "f" and (integers != array).any():
        raise ValueError(
            f"{name} holds fractions such as {array[integers != array][0]:.6g}, but labels are "
            "whole numbers. Read masks with skpmg.datasets.read_label_map, and resize them with "
            "nearest-neighbour interpolation only."
        )
    return integers
