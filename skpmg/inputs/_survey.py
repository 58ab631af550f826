"""One pass over a set of masks: what they hold, and whether its meaning is in doubt."""

from collections import Counter
from collections.abc import Container, Iterable
from itertools import pairwise

import numpy as np

from skpmg.inputs._limits import MAX_CLASSES
from skpmg.inputs._masks import GREY, MISSING, Mask

MIN_BLENDS = 6  # thin values from which a mask counts as smeared
_MIN_BLENDS_PER_CLASS = 3  # in a small street scene, most true classes are thin too
_MAX_BLEND_WIDTH = 1.6  # in pixels
_MIN_INSTANCES = 100
_MIN_GROUND_SHARE = 0.7  # of a scribbled mask
_MIN_STROKE_ELONGATION = 9  # a square has 4, a disc 5, a 3:1 ellipse 7 to 8.5, a 7:1 bar 9
_MAX_STROKE_MASKS = 32


def is_smeared(extents: np.ndarray) -> bool:
    """Tell whether most values only line the borders of other values, as blends do.

    Thin strokes and single points are not blends: they touch nothing but the ground.
    """
    areas, outlines, contacts = extents.T
    is_thin = areas < _MAX_BLEND_WIDTH * outlines
    n_blends = np.sum(is_thin & (contacts > outlines / 2))
    is_mostly_solid = areas[~is_thin].sum() > 0.3 * areas.sum()
    return bool(
        is_mostly_solid and n_blends >= max(MIN_BLENDS, _MIN_BLENDS_PER_CLASS * np.sum(~is_thin))
    )


def smeared_error(name: str, is_jpeg: bool = False) -> ValueError:
    """Build the error for a mask whose values have been blended."""
    cause = "is a JPEG" if is_jpeg else "looks anti-aliased or once was a JPEG"
    return ValueError(
        f"{name} {cause}, so its values are not all classes. Save masks as PNG and resize them "
        "with nearest-neighbour interpolation, or pass the true colours to snap to, such as "
        "palette=[(0, 0, 0), (255, 255, 255)]."
        + ("" if is_jpeg else " If every value is a class, list them in the estimator's `classes`.")
    )


def greys_are_labels(greys: Iterable[tuple[int, int]], labels: Container[int]) -> bool:
    """Tell whether palette or 1-bit files stand for the grey levels that they show.

    An optimiser stores a 0/255 mask so. `greys` pairs each stored value with its level.
    """
    return all(grey in labels and (i in (0, grey) or i not in labels) for i, grey in greys)


class Tally:
    """Totals per value over the masks, for one reading of them: as ids, or as colours."""

    def __init__(self) -> None:
        self.totals: dict[int, np.ndarray] = {}  # area, outline, contact, number of masks
        self.first_seen: dict[int, str] = {}
        self.busiest = (0, "")  # the most values in one mask, and its name
        self._strokes: dict[int, np.ndarray] = {}  # area, outline, number of pieces
        self._n_sparse_masks = 0

    def add(self, mask: Mask, values: np.ndarray, find_strokes: bool = False) -> None:
        """Count a mask whose distinct values are read as `values`."""
        rows = np.column_stack([mask.extents, np.ones(len(values))])
        for value, row in zip(values.tolist(), rows, strict=True):
            self.totals[value] = self.totals.get(value, 0) + row
            self.first_seen.setdefault(value, mask.name)
        self.busiest = max(self.busiest, (len(values), mask.name), key=lambda pair: pair[0])
        is_sparse = rows[values == 0, 0].sum() > _MIN_GROUND_SHARE * mask.values.size
        if find_strokes and is_sparse and 1 < len(values) <= 32:
            self._add_strokes(mask, values, rows)

    def _add_strokes(self, mask: Mask, values: np.ndarray, rows: np.ndarray) -> None:
        from scipy import ndimage

        self._n_sparse_masks += 1
        if self._n_sparse_masks > _MAX_STROKE_MASKS:
            return
        for index in np.flatnonzero(values > 0):
            _, n_pieces = ndimage.label(mask.values == mask.distinct[index], np.ones((3, 3)))
            row = np.array([*rows[index, :2], n_pieces])
            self._strokes[int(values[index])] = self._strokes.get(int(values[index]), 0) + row

    def share(self, value: int) -> float:
        """Return the part of all pixels that hold a value."""
        area = self.totals[value][0] if value in self.totals else 0
        return area / sum(row[0] for row in self.totals.values())

    def check_not_smeared(self) -> None:
        """Refuse anti-aliased masks."""
        if is_smeared(np.array(list(self.totals.values()))[:, :3]):
            raise smeared_error(self.busiest[1])

    def check_not_scribbles(self) -> None:
        """Ask about strokes of two or more classes on a ground of 0."""
        strokes = [
            value
            for value, (area, outline, n_pieces) in self._strokes.items()
            if outline**2 >= _MIN_STROKE_ELONGATION * area * n_pieces
        ]
        if len(strokes) >= max(2, len(self._strokes) / 2) and self.share(0) > _MIN_GROUND_SHARE:
            raise ValueError(
                f"The masks, such as {self.first_seen[strokes[0]]}, look like scribbles: strokes "
                f"of {len(strokes)} classes on a ground of 0. Pass ignore_label=0 if 0 means "
                "unlabelled, or ignore_label=None if it is a class."
            )

    def check_not_instances(self) -> None:
        """Ask about hundreds of ids on a ground of 0, in one mask or in one mask each."""
        n_unrepeated = sum(row[3] == 1 for row in self.totals.values())
        count, name = self.busiest
        are_unrepeated = n_unrepeated >= max(2 * _MIN_INSTANCES, 0.9 * len(self.totals))
        if (count >= _MIN_INSTANCES or are_unrepeated) and self.share(0) > 0.1:
            raise ValueError(
                f"The masks, such as {name}, hold {len(self.totals):,} ids on a ground of 0, "
                "which looks like one id per object (instances). Pass `mask > 0` to label "
                "objects against background, or ignore_label=None if every id is a class."
            )


def check_top_value(first_seen: dict[int, str]) -> None:
    """Ask whether 255 (or 65535) beside small ids is void; among spaced greys it is a class."""
    *others, top = sorted(value for value in first_seen if value >= 0) or [0]
    if top not in (255, 65535) or top - 1 in others:
        return
    if any(second < 32 or second - first < 10 for first, second in pairwise(others)):
        raise ValueError(
            f"{first_seen[top]} holds {top}, beside ids from {others[0]} to {others[-1]}. Pass "
            f"ignore_label={top} if {top} means unlabelled, or ignore_label=None if it is a class."
        )


class Survey:
    """Reads a set of masks both as ids and as colours, to settle afterwards which they are."""

    def __init__(self, find_strokes: bool) -> None:
        self.ids, self.colours = Tally(), Tally()
        self.forms: Counter[str] = Counter()
        self.suffixes: Counter[str] = Counter()
        self.index_colours: dict[int, int] = {}
        self.transparent: str | None = None  # a mask with transparent pixels
        self._find_strokes = find_strokes
        self._coloured: str | None = None  # a mask that only makes sense as colours
        self._plain_greys: dict[int, str] = {}  # ids in masks without colours
        self._shown_colours = {0, 0xFFFFFF, MISSING}
        self._stored_greys: set[tuple[int, int]] = set()  # of palette and 1-bit files
        self._levels: set[int] = set()  # of all other masks

    @property
    def shows_greys(self) -> bool:
        """Whether palette or 1-bit files stand, among grey masks, for the levels they show."""
        return (
            bool(self._stored_greys)
            and all(colour % GREY == 0 for colour in self.colours.totals if colour != MISSING)
            and all(0 <= level <= 255 for level in self._levels - {MISSING})
            and greys_are_labels(self._stored_greys, self._levels)
        )

    @property
    def is_coloured(self) -> bool:
        """Whether classes are told apart by colour.

        Palette indices serve as ids unless files disagree on them, as after an optimiser.
        """
        return self._coloured is not None

    def add(self, mask: Mask) -> None:
        """Count one mask."""
        if mask.is_lossy:
            raise smeared_error(mask.name, is_jpeg=True)
        check_value_count(len(mask.distinct), mask.name)
        self.forms[mask.form] += 1
        self.suffixes[mask.suffix] += 1
        if mask.has_alpha:
            self.transparent = self.transparent or mask.name
        if mask.ids is None:
            self._coloured = self._coloured or mask.name
        else:
            self.ids.add(mask, mask.ids, self._find_strokes)
        if mask.colours is not None:
            self.colours.add(mask, mask.colours, self._find_strokes and mask.form != "grey")
        if mask.form == "indexed":
            self._add_colour_table(mask)
        if mask.form in ("indexed", "bool") and mask.greys is not None:
            self._stored_greys.update(zip(mask.distinct.tolist(), mask.greys.tolist(), strict=True))
        elif mask.form != "indexed" and mask.ids is not None:
            self._levels.update(mask.ids.tolist())
        if mask.form == "grey":
            self._plain_greys.update(dict.fromkeys(mask.distinct.tolist(), mask.name))
        elif mask.colours is not None:
            self._shown_colours.update(mask.colours.tolist())
        check_value_count(max(len(self.ids.totals), len(self.colours.totals)), mask.name)

    def _add_colour_table(self, mask: Mask) -> None:
        assert mask.colours is not None
        for index, colour in zip(mask.distinct.tolist(), mask.colours.tolist(), strict=True):
            if self.index_colours.setdefault(index, colour) != colour:
                self._coloured = self._coloured or mask.name
        if len(set(self.index_colours.values())) < len(self.index_colours):
            self._coloured = self._coloured or mask.name

    def check_not_mixed(self) -> None:
        """Refuse masks of ids among colour-coded ones."""
        for value, name in self._plain_greys.items():
            if value != MISSING and value * GREY not in self._shown_colours:
                raise ValueError(
                    f"{self._coloured} is colour-coded but {name} holds ids such as {value}. "
                    "Pass palette={(r, g, b): id} to say which colour is which id."
                )


def check_value_count(count: int, name: str) -> None:
    """Refuse more values than there can be classes, allowing for one that is void."""
    if count > MAX_CLASSES + 1:
        raise ValueError(
            f"With {name} the masks hold {count:,} different values; the limit is "
            f"{MAX_CLASSES:,} classes. Check that X and y are not swapped. For one id per object "
            "pass `mask > 0`, and for JPEG or anti-aliased masks pass their true `palette`."
        )
