"""Palettes: which colour of a mask stands for which label."""

import csv
import os
import re
from collections.abc import Iterator, Mapping
from itertools import groupby
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from skpmg.inputs._limits import MAX_LABEL
from skpmg.inputs._sources import is_path

_VOID_NAMES = ("void", "unlabeled", "unlabelled", "ignore")
_HEADINGS = {
    **dict.fromkeys(("r", "red"), "r"),
    **dict.fromkeys(("g", "green"), "g"),
    **dict.fromkeys(("b", "blue"), "b"),
    **dict.fromkeys(("id", "index", "value", "class_id", "label_id"), "id"),
    **dict.fromkeys(("name", "class_name", "class_names", "class", "label"), "name"),
}
_NUMBER = re.compile(r"[+-]?\d+(?:[.,]\d+)?(?:[eE][+-]\d\d?)?")
_HEX_COLOUR = re.compile(r"#[0-9a-fA-F]{6}")

Colour = tuple[int, int, int]


class Legend(NamedTuple):
    """The content of a palette file."""

    palette: dict[Colour, int]
    names: dict[int, str]


def pack(colours: Any) -> np.ndarray:
    """Turn colours (..., 3) into one integer each, 0xRRGGBB."""
    colours = np.asarray(colours)
    packed = colours[..., 0].astype(np.int32)
    for channel in (1, 2):
        packed <<= 8
        packed |= colours[..., channel].astype(np.int32)
    return packed


def unpack(packed: Any) -> np.ndarray:
    """Undo `pack`."""
    return (np.asarray(packed)[..., None] >> np.array([16, 8, 0]) & 255).astype(np.uint8)


def check_palette(palette: Any) -> tuple[dict[Colour, int], int | None]:
    """Return a user's palette as a dict, and the label that its file calls void, if any."""
    if is_path(palette):
        legend = read_palette(palette)
        void = [label for label, name in legend.names.items() if name.lower() in _VOID_NAMES]
        # Beside a single class, "unlabelled" is the background.
        return legend.palette, void[0] if void and len(legend.names) > 2 else None
    if isinstance(palette, Mapping):
        entries = list(palette.items())
    elif isinstance(palette, list | tuple | np.ndarray):
        entries = [(colour, label) for label, colour in enumerate(palette)]
    else:
        entries = []
    if not entries:
        raise ValueError(
            "palette must be a dict {(r, g, b): label}, a list of colours or the path of a "
            f"table of them; got {palette!r}."
        )
    checked: dict[Colour, int] = {}
    for colour, label in entries:
        if not isinstance(label, Integral) or abs(int(label)) > MAX_LABEL:
            raise ValueError(
                f"palette maps {colour!r} to {label!r}. Pass {{(r, g, b): integer label}}."
            )
        _add(checked, colour, int(label), "palette")
    return checked, None


def read_palette(path: str | os.PathLike) -> Legend:
    """Read a table of class colours such as ``label_colors.txt`` or ``class_dict.csv``.

    Each row has red, green and blue, or ``#rrggbb``, and may have a name and an id. Without ids,
    rows are numbered from 0. A heading row may put the columns in any order.

    Returns
    -------
    palette : dict of (r, g, b) to label
    names : dict of label to str

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = Path(folder, "class_dict.csv")
    ...     _ = path.write_text("name,r,g,b\\nsky,0,0,255\\ngrass,0,128,0\\n")
    ...     read_palette(path)
    Legend(palette={(0, 0, 255): 0, (0, 128, 0): 1}, names={0: 'sky', 1: 'grass'})
    """
    legend = Legend({}, {})
    columns: list[str | None] = []
    n_rows = 0
    for where, line, cells in _rows(path):
        headings = [_HEADINGS.get(cell.lower()) for cell in (cells if cells[1:] else line.split())]
        if {"r", "g", "b"} <= set(headings):
            columns = headings
        elif not any(cells) or re.match(r"\s*#(?![0-9a-fA-F]{6})", line):
            continue
        elif entry := _parse_row(cells, columns):
            colour, label, name = entry
            label = n_rows if label is None else label
            _add(legend.palette, colour, label, where)
            legend.names.setdefault(label, name)
            n_rows += 1
        elif n_rows or columns or re.search(r"(?<![\d/:-])\d+[\s,;|]+\d+", line):
            # Skipping it would renumber the classes below. Only a title may be skipped.
            raise ValueError(
                f"{where} is not a class colour: {line!r}. Give each row red, green, blue and a "
                "name, under the headings r, g, b and id if it has further numbers."
            )
    if not n_rows:
        raise ValueError(
            f"{os.fspath(path)} holds no colours. Save it as UTF-8 text, with red, green, blue "
            "and a name in each row."
        )
    return legend


def _rows(path: str | os.PathLike) -> Iterator[tuple[str, str, list[str]]]:
    """Yield the place, the text and the cells of each row."""
    lines = Path(path).read_text(encoding="utf-8-sig", errors="replace").splitlines()
    delimiter = max("\t;|,", key=lambda mark: sum(mark in line for line in lines))
    rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for row in rows:
            yield f"{os.fspath(path)}, line {rows.line_num}", delimiter.join(row), _split(row)
    except csv.Error as error:
        raise ValueError(
            f"Cannot read {os.fspath(path)}: {error}. Save it as CSV, with its quotes in pairs."
        ) from error


def _split(row: list[str]) -> list[str]:
    """Split the cells that hold several values, as in ``64 128 64`` or ``(64, 128, 64)``."""
    cells: list[str] = []
    for cell in row:
        parts = re.findall(r"[^\s,()\[\]]+", cell)
        if len(row) == 1:
            # Words that follow each other are one name.
            for is_value, run in groupby(parts, _is_value):
                words = list(run)
                cells += words if is_value else [" ".join(words)]
        elif len(parts) >= 3 and all(_is_value(p) or p.lower() in _HEADINGS for p in parts):
            cells += parts
        else:
            cells.append(cell.strip())
    return cells


def _is_value(word: str) -> bool:
    return bool(_NUMBER.fullmatch(word) or _HEX_COLOUR.fullmatch(word))


def _parse_row(cells: list[str], columns: list[str | None]) -> tuple[Any, int | None, str] | None:
    """Return a row's colour, its id if it has one, and its name; None if it is not a colour."""
    values = [float(cell.replace(",", ".")) for cell in cells if _NUMBER.fullmatch(cell)]
    if any(value % 1 or abs(value) > MAX_LABEL for value in values):
        return None
    numbers = [int(value) for value in values]
    codes = [cell for cell in cells if _HEX_COLOUR.fullmatch(cell)]
    words = [cell for cell in cells if cell and not _NUMBER.fullmatch(cell) and cell not in codes]
    name = dict(zip(columns, cells, strict=False)).get("name") or (words[0] if words else "")
    if len(numbers) <= 1 and len(codes) == 1:
        return codes[0], numbers[0] if numbers else None, name
    order = [column for column in columns if column in ("r", "g", "b", "id")] or ["r", "g", "b"]
    if len(numbers) != len(order):
        return None
    row = dict(zip(order, numbers, strict=True))
    return (row["r"], row["g"], row["b"]), row.get("id"), name


def _add(palette: dict[Colour, int], colour: Any, label: int, where: str) -> None:
    if isinstance(colour, str) and _HEX_COLOUR.fullmatch(colour):
        colour = tuple(bytes.fromhex(colour[1:]))
    if np.shape(colour) != (3,) or not all(
        isinstance(v, Integral) and 0 <= int(v) <= 255 for v in colour
    ):
        raise ValueError(
            f"{where}: {colour!r} is not a colour. Pass (r, g, b) as integers from 0 to 255, "
            'or "#rrggbb".'
        )
    key = (int(colour[0]), int(colour[1]), int(colour[2]))
    if palette.setdefault(key, label) != label:
        raise ValueError(
            f"{where}: the colour {key} stands for both {palette[key]} and {label}. "
            "Give each colour one label."
        )
