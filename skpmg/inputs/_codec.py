"""Translate between users' masks and class indices."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, overload

import numpy as np

from skpmg.inputs._files import TEXT_SUFFIXES, suffix_of
from skpmg.inputs._limits import MAX_CLASSES, MAX_LABEL
from skpmg.inputs._masks import GREY, MISSING, Mask, decode_mask
from skpmg.inputs._palette import Colour, check_palette, unpack
from skpmg.inputs._sources import Source, describe
from skpmg.inputs._survey import (
    MIN_BLENDS,
    Survey,
    Tally,
    check_top_value,
    check_value_count,
    greys_are_labels,
    is_smeared,
    smeared_error,
)
from skpmg.inputs._writing import can_hold, smallest_integer_type, with_alpha, write_array

# A colour that the training masks lacked is read as this plus its packed value.
_UNSEEN_COLOUR = 2**24
_JPEG_DRIFT = 24  # how far compression may move the colour of a solid region


@dataclass(frozen=True)
class LabelCodec:
    """How masks become class indices, and predictions become masks. It is fixed at `fit`.

    Attributes
    ----------
    labels : tuple of int
        The classes, sorted, in the user's values.
    ignore_label : int or None
        The void value. Negative values are void as well, unless it is None.
    colours : tuple of (r, g, b, label)
        Empty unless the masks have colours.
    form : {"grey", "bool", "indexed", "rgb"}
        How the training masks were stored.
    suffix : str
        The extension for files of predicted masks.
    meaning : {"ids", "inferred", "given"}
        Whether masks hold ids, or colours that were numbered at `fit` or by the user's palette.
    has_fixed_classes : bool
        Whether the user listed the classes.
    asks : bool
        Whether ambiguous masks are an error, as with ``ignore_label="auto"``.

    Examples
    --------
    >>> codec = LabelCodec.from_masks([np.array([[8, 2035, -1]])])
    >>> codec.classes
    array([   8, 2035], dtype=uint16)
    >>> codec.encode(np.array([[2035, -1, 8]]), "mask 0")
    array([[ 1, -1,  0]], dtype=int16)
    """

    labels: tuple[int, ...]
    ignore_label: int | None = -1
    colours: tuple[tuple[int, ...], ...] = ()
    form: str = "grey"
    suffix: str = ".png"
    meaning: str = "ids"
    has_fixed_classes: bool = False
    asks: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "labels", tuple(self.labels))  # JSON gives lists back
        object.__setattr__(self, "colours", tuple(map(tuple, self.colours)))

    @property
    def classes(self) -> np.ndarray:
        """The classes, in the smallest integer type that fits."""
        return np.array(self.labels, smallest_integer_type(*self._bounds))

    @property
    def palette(self) -> dict[Colour, int] | None:
        """The label of each colour, or None if the masks have no colours."""
        return {(r, g, b): label for r, g, b, label in self.colours} or None

    @classmethod
    def from_masks(
        cls,
        masks: Iterable[Source | None],
        *,
        ignore_label: Any = "auto",
        classes: Any = None,
        palette: Any = None,
        for_training: bool = True,
    ) -> "LabelCodec":
        """Find the classes and the form of a set of masks, reading each once.

        With ``for_training=False``, masks may hold scribbles, instances or no class at all.
        """
        asks = isinstance(ignore_label, str) and ignore_label == "auto"
        if not (asks or ignore_label is None or isinstance(ignore_label, Integral)):
            raise ValueError(
                f'ignore_label must be "auto", an integer or None; got {ignore_label!r}. '
                "To ignore a colour, map it to -1 in `palette`."
            )
        void = -1 if asks else None if ignore_label is None else int(ignore_label)
        codec = cls((), void, asks=asks and classes is None and palette is None)
        if palette is not None:
            colours, named_void = check_palette(palette)
            void = named_void if asks and named_void is not None else void
            rows = tuple((*colour, label) for colour, label in colours.items())
            codec = replace(codec, ignore_label=void, colours=rows, meaning="given")
        if classes is not None:
            codec = replace(codec, labels=codec._check_classes(classes), has_fixed_classes=True)
        if palette is None:
            codec, first_seen = codec._fitted_to(masks, for_training)
        else:
            codec, first_seen = codec._fitted_with_palette(masks)
        codec = codec._with_labels(first_seen)
        if for_training and not codec.labels:
            raise ValueError(
                "The masks hold no labelled pixel: each is None or wholly void "
                f"(ignore_label={ignore_label!r}). Pass at least one mask with labels."
            )
        return codec

    def extended(self, masks: Iterable[Source | None]) -> "LabelCodec":
        """Return a codec that also knows the classes of further masks.

        Label values keep their meaning. Class indices shift if a new class sorts before an old one.
        """
        codec, tally = self, Tally()
        for mask in _decode_all(masks):
            check_value_count(len(mask.distinct), mask.name)
            codec = codec._with_colours_of(mask)
            tally.add(mask, codec._interpret(mask))
        if tally.totals and self.meaning != "given" and not self.has_fixed_classes:
            tally.check_not_smeared()
        if self.asks and tally.first_seen.keys() - {*self.labels, -1}:
            tally.check_not_instances()
            if self.meaning == "ids":
                check_top_value(dict.fromkeys(self.labels, "An earlier mask") | tally.first_seen)
        return codec._with_labels(tally.first_seen)

    @overload
    def read(self, mask: Source, name: str, *, is_prediction: bool = False) -> np.ndarray: ...
    @overload
    def read(self, mask: None, name: str, *, is_prediction: bool = False) -> None: ...
    def read(self, mask: Any, name: str, *, is_prediction: bool = False) -> np.ndarray | None:
        """Return a mask (H, W) in the user's label values, with -1 for void; None for None.

        Classes that the training masks lacked are allowed, unless they look like blends in a true
        mask. If `ignore_label` is None there is no void, and a negative value is a class.
        """
        if mask is None:
            return None
        decoded = decode_mask(mask, name)
        if is_prediction and self.meaning == "inferred" and decoded.form == "grey":
            raise ValueError(
                f"The true masks are colour-coded but {name} holds ids. "
                "Pass palette=estimator.palette_, or use get_scorer."
            )
        labels = self._interpret(decoded)
        known = {*self.labels, *(row[3] for row in self.colours)}
        is_doubtful = not is_prediction and len(set(labels.tolist()) - known) >= MIN_BLENDS
        if is_doubtful and is_smeared(decoded.extents):
            raise smeared_error(name)
        return decoded.paint(labels.astype(smallest_integer_type(labels.min(), labels.max())))

    @overload
    def encode(self, mask: Source, name: str) -> np.ndarray: ...
    @overload
    def encode(self, mask: None, name: str) -> None: ...
    def encode(self, mask: Any, name: str) -> np.ndarray | None:
        """Return a mask as int16 indices (H, W) into `classes`, with -1 for void; None for None."""
        if mask is None:
            return None
        decoded = decode_mask(mask, name)
        labels = self._interpret(decoded)
        is_void = self._is_void(labels)
        if unknown := set(labels[~is_void].tolist()).difference(self.labels):
            raise self._unknown_label_error(min(unknown), name)
        indices = np.where(is_void, -1, np.searchsorted(self.labels, labels))
        return decoded.paint(indices.astype(np.int16))

    def decode(self, indices: np.ndarray) -> np.ndarray:
        """Return the label values of class indices; an index of -1 gives the void value."""
        if indices.min(initial=0) >= 0:
            return self.classes[indices]
        values = [*self.labels, -1 if self.ignore_label is None else self.ignore_label]
        return np.array(values, smallest_integer_type(min(values), max(values)))[indices]

    def write(self, path: str | os.PathLike, labels: np.ndarray) -> None:
        """Write a map (H, W) of label values in the form of the training masks.

        Void is transparent where that form has no value or colour for it.
        """
        mask, suffix = decode_mask(np.asarray(labels), "labels"), suffix_of(path)
        low, high = min(mask.distinct[0], self._bounds[0]), max(mask.distinct[-1], self._bounds[1])
        ids = mask.values.astype(smallest_integer_type(low, high))
        colour_of = {row[3]: row[:3] for row in reversed(self.colours)}
        if suffix in TEXT_SUFFIXES:
            write_array(path, ids)
        elif self.form == "indexed" and ids.dtype == np.uint8 and self.meaning != "given":
            table = unpack(np.arange(256) * GREY)
            for label in colour_of.keys() & range(256):
                table[label] = colour_of[label]
            write_array(path, ids, table)
        elif self.meaning != "ids":
            self._write_colours(path, mask, colour_of)
        elif low < 0 and self.ignore_label is not None and not can_hold(suffix, low, high):
            write_array(path, with_alpha(ids.clip(0).astype(np.min_scalar_type(high)), ids < 0))
        elif self.form == "rgb" and ids.dtype == np.uint8:
            write_array(path, np.repeat(ids[..., None], 3, axis=2))
        elif self.form == "bool" and low >= 0 and high <= 1:
            write_array(path, ids.astype(bool))
        else:
            write_array(path, ids)

    def _write_colours(self, path: Any, mask: Mask, colour_of: dict[int, tuple[int, ...]]) -> None:
        is_lacking = ~np.isin(mask.distinct, list(colour_of))
        if len(strays := mask.distinct[is_lacking & ~self._is_void(mask.distinct)]):
            raise ValueError(f"Cannot write label {strays[0]}: it is not in the palette.")
        colours = np.array([colour_of.get(i, (0, 0, 0)) for i in mask.distinct.tolist()], np.uint8)
        if is_lacking.any():
            write_array(path, with_alpha(mask.paint(colours), mask.paint(is_lacking)))
        elif self.form == "indexed" and len(colours) <= 256:
            write_array(path, mask.paint(np.arange(len(colours), dtype=np.uint8)), colours)
        elif self.form in ("grey", "bool") and (colours == colours[:, :1]).all():
            write_array(path, mask.paint(colours[:, 0]))
        else:
            write_array(path, mask.paint(colours))

    @property
    def _bounds(self) -> tuple[int, int]:
        return min(self.labels, default=0), max(self.labels, default=0)

    @property
    def _label_of_colour(self) -> dict[int, int]:
        return {r << 16 | g << 8 | b: label for r, g, b, label in self.colours}

    def _is_void(self, labels: np.ndarray) -> np.ndarray:
        if self.ignore_label is None:
            return np.zeros(labels.shape, bool)
        return (labels < 0) | (labels == self.ignore_label)

    def _interpret(self, mask: Mask) -> np.ndarray:
        """Return the label of each of a mask's distinct values, with -1 for void."""
        if mask.is_lossy and self.meaning != "given":
            raise smeared_error(mask.name, is_jpeg=True)
        if self._is_read_by_colour(mask):
            labels = self._labels_of_colours(mask)
        elif self._is_read_by_grey(mask):
            labels = np.asarray(mask.greys)
        elif mask.ids is not None:
            labels = mask.ids
        else:
            raise ValueError(
                f"{mask.name} is colour-coded, but the other masks hold ids. "
                "Pass palette={(r, g, b): id} to say which colour is which id."
            )
        if self.ignore_label is None and MISSING in labels:
            if not mask.has_alpha or 0 in labels:
                raise ValueError(
                    f"{mask.name} has pixels without a class (NaN, masked, transparent or "
                    "blended), but ignore_label=None allows no void. Pass ignore_label=-1."
                )
            return np.where(labels == MISSING, 0, labels)
        return np.where(self._is_void(labels), -1, labels)

    def _is_read_by_grey(self, mask: Mask) -> bool:
        if self.colours or mask.form not in ("indexed", "bool") or mask.greys is None:
            return False
        pairs = zip(mask.distinct.tolist(), mask.greys.tolist(), strict=True)
        return greys_are_labels(pairs, self.labels)

    def _is_read_by_colour(self, mask: Mask) -> bool:
        known = self._label_of_colour
        if not known or mask.colours is None:
            return False
        pairs = list(zip(mask.distinct.tolist(), mask.colours.tolist(), strict=True))
        if mask.form == "indexed" and self.meaning == "ids":
            # A file may number the same colours in another order than the training masks did.
            taken = set(known.values())
            return any(known[c] != i if c in known else i in taken for i, c in pairs)
        if self.meaning == "ids":
            return mask.ids is None
        if mask.form in ("rgb", "indexed") or mask.is_lossy:
            return True
        labels = {*known.values(), self.ignore_label, MISSING}
        are_labels = all(value in labels for value, _ in pairs)
        are_greys = all(colour in known or colour == MISSING for _, colour in pairs)
        if are_labels and are_greys:
            # Such as a mask of 0 alone. Only a picture with a palette of greys shows colours.
            is_picture = mask.suffix not in ("", ".npy", *TEXT_SUFFIXES)
            return is_picture and all(colour % GREY == 0 for colour in known)
        return are_greys or (not are_labels and is_smeared(mask.extents))

    def _labels_of_colours(self, mask: Mask) -> np.ndarray:
        assert mask.colours is not None
        known = self._label_of_colour | {MISSING: MISSING}
        unknown = [colour for colour in mask.colours.tolist() if colour not in known]
        if unknown and self.meaning == "given":
            if mask.is_lossy or is_smeared(mask.extents):
                return self._snap(mask)
            raise _not_in_palette_error(mask.name, unknown[0])
        return np.array([known.get(c, _UNSEEN_COLOUR + c) for c in mask.colours.tolist()])

    def _snap(self, mask: Mask) -> np.ndarray:
        """Give blended colours the label of the nearest palette colour, or none if it is far."""
        from scipy.spatial import KDTree

        packed, table = np.asarray(mask.colours), np.array(self.colours)
        tree = KDTree(table[:, :3])
        distance, nearest = tree.query(unpack(packed))
        areas, outlines, _ = mask.extents.T
        is_foreign = (distance > _JPEG_DRIFT) & (areas > 4 * outlines) & (packed != MISSING)
        if is_foreign.any():  # a solid region is no blend
            raise _not_in_palette_error(mask.name, packed[is_foreign][0])
        # A blend of two colours can lie nearest to a third.
        reach = tree.query(table[:, :3], k=2)[0][:, 1] / 3 if len(table) > 2 else np.full(2, np.inf)
        is_near = (distance <= reach[nearest]) & (packed != MISSING)
        return np.where(is_near, table[nearest, 3], MISSING)

    def _fitted_to(self, masks: Any, for_training: bool) -> tuple["LabelCodec", dict[int, str]]:
        """Settle the form of masks that came without a palette; also say where each label is."""
        asks = self.asks and for_training
        survey = Survey(find_strokes=asks)
        for mask in _decode_all(masks):
            survey.add(mask)
        tally = survey.colours if survey.is_coloured or survey.shows_greys else survey.ids
        if tally.totals and not self.has_fixed_classes:
            tally.check_not_smeared()
        if asks and tally.totals:
            tally.check_not_scribbles()
            tally.check_not_instances()
            if survey.transparent and tally.share(MISSING) > 0.25:
                raise ValueError(
                    f"Much of the masks, such as {survey.transparent}, is transparent. Pass "
                    "ignore_label=-1 if that means unlabelled, or ignore_label=None if it is the "
                    "background class."
                )
        first_seen = dict(tally.first_seen)
        if first_seen.pop(MISSING, None) and survey.transparent and self.ignore_label is None:
            first_seen.setdefault(0, survey.transparent)
        codec = self._stored_like(survey.forms, survey.suffixes)
        if survey.shows_greys or not survey.is_coloured:
            rows = [_row(colour, index) for index, colour in sorted(survey.index_colours.items())]
            if survey.shows_greys:
                first_seen = {colour // GREY: name for colour, name in first_seen.items()}
                codec, rows = replace(codec, form="grey"), []
            if self.asks:
                check_top_value(first_seen)
            return replace(codec, colours=tuple(rows)), first_seen
        survey.check_not_mixed()
        # The numbers of inferred colours change from fold to fold, so only black has a fixed one.
        if self.has_fixed_classes or (self.ignore_label or 0) > 0:
            argument = "`classes`" if self.has_fixed_classes else "`ignore_label`"
            raise ValueError(
                f"The masks are colour-coded, so {argument} does not say which colour is meant. "
                "Pass palette={(r, g, b): label} as well, with -1 for a void colour."
            )
        colours = sorted({*first_seen, 0} if self.ignore_label == 0 else first_seen)
        rows = [_row(colour, label) for label, colour in enumerate(colours)]
        form = "indexed" if codec.form == "indexed" else "rgb"
        codec = replace(codec, colours=tuple(rows), meaning="inferred", form=form)
        return codec, {i: first_seen[c] for i, c in enumerate(colours) if c in first_seen}

    def _fitted_with_palette(self, masks: Any) -> tuple["LabelCodec", dict[int, str]]:
        first_seen: dict[int, str] = {}
        forms: Counter[str] = Counter()
        suffixes: Counter[str] = Counter()
        for mask in _decode_all(masks):
            first_seen = dict.fromkeys(self._interpret(mask).tolist(), mask.name) | first_seen
            check_value_count(len(first_seen), mask.name)
            # Masks of labels that come with a palette are written in its colours.
            forms[mask.form if self._is_read_by_colour(mask) else "rgb"] += 1
            suffixes[mask.suffix] += 1
        return self._stored_like(forms, suffixes), first_seen

    def _stored_like(self, forms: Counter[str], suffixes: Counter[str]) -> "LabelCodec":
        return replace(
            self,
            form=max(sorted(forms), key=forms.__getitem__, default=self.form),
            suffix=max(sorted(suffixes), key=suffixes.__getitem__, default=self.suffix),
        )

    def _with_labels(self, first_seen: dict[int, str]) -> "LabelCodec":
        found = np.array(list(first_seen), np.int64)
        new = set(found[~self._is_void(found)].tolist()).difference(self.labels)
        if new and self.has_fixed_classes:
            raise self._unknown_label_error(min(new), first_seen[min(new)])
        if self.meaning == "given" and (lacking := new - {row[3] for row in self.colours}):
            label = min(lacking)
            raise ValueError(
                f"{first_seen[label]} holds {label}, which the palette has neither as a label nor "
                f"as a grey. Add it, or pass ignore_label={label} if it is void."
            )
        codec = replace(self, labels=tuple(sorted(new.union(self.labels))))
        if len(codec.labels) > MAX_CLASSES:
            raise ValueError(
                f"There are {len(codec.labels):,} classes; the limit is {MAX_CLASSES:,}. "
                "Merge the rare ones."
            )
        stored = codec._bounds if codec.meaning == "ids" else (0, 255)
        suffix = next(s for s in (codec.suffix, ".png", ".tif") if can_hold(s, *stored))
        return replace(codec, suffix=suffix)

    def _with_colours_of(self, mask: Mask) -> "LabelCodec":
        """Add a mask's new colours to a palette that was not the user's."""
        by_colour = self._is_read_by_colour(mask)
        if self.meaning == "given" or not (by_colour or (self.colours and mask.form == "indexed")):
            return self
        assert mask.colours is not None
        rows = list(self.colours)
        fresh = max(self._bounds[1], *(row[3] for row in rows if row[3] != self.ignore_label), -1)
        for index, colour in zip(mask.distinct.tolist(), mask.colours.tolist(), strict=True):
            if colour != MISSING and colour not in self._label_of_colour:
                fresh += 2 if fresh + 1 == self.ignore_label else 1
                rows.append(_row(colour, fresh if by_colour else index))
        check_value_count(len(rows), mask.name)
        return replace(self, colours=tuple(rows))

    def _check_classes(self, classes: Any) -> tuple[int, ...]:
        values = np.asarray(list(classes) if isinstance(classes, set) else classes)
        if (
            values.ndim != 1
            or values.dtype.kind not in "buif"
            or not 0 < len(values) == len(np.unique(values))
            or not (np.abs(values.astype(float)) <= MAX_LABEL).all()
            or (values % 1).any()
        ):
            raise ValueError(f"classes must be a list of distinct integers; got {classes!r}.")
        values = np.sort(values.astype(np.int64))
        if self._is_void(values).any():
            raise ValueError(
                f"classes holds {values[self._is_void(values)][0]}, which is void. "
                "Leave it out, or pass ignore_label=None."
            )
        return tuple(values.tolist())

    def _unknown_label_error(self, label: int, name: str) -> ValueError:
        if self.colours and label >= _UNSEEN_COLOUR:
            colour = tuple(unpack(label - _UNSEEN_COLOUR).tolist())
            return ValueError(f"{name} has the colour {colour}, which no training mask has.")
        return ValueError(
            f"{name} holds the label {label}, which is not among the classes "
            f"{np.array2string(self.classes, threshold=20, separator=', ')}. "
            f"List it in `classes`, or pass ignore_label={label} if it is void."
        )


def _decode_all(masks: Iterable[Source | None]) -> Iterator[Mask]:
    for index, source in enumerate(masks):
        if source is not None:
            yield decode_mask(source, describe(source, index, "mask"))


def _not_in_palette_error(name: str, packed: int) -> ValueError:
    return ValueError(
        f"{name} has the colour {tuple(unpack(packed).tolist())}, which is not in the palette. "
        "Add it, with the label -1 if it is void."
    )


def _row(packed: int, label: int) -> tuple[int, ...]:
    return (*unpack(packed).tolist(), label)
