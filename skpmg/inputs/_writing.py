"""Write label maps to files."""

import os

import numpy as np
from PIL import Image

from ._files import TEXT_SUFFIXES, TIFF_SUFFIXES, suffix_of

# The largest id that each lossless format holds; None if any integer will do.
_LARGEST_ID = {
    ".png": 65535,
    ".bmp": 255,
    **dict.fromkeys((*TIFF_SUFFIXES, *TEXT_SUFFIXES, ".npy")),
}


def smallest_integer_type(low: int, high: int) -> np.dtype:
    """Return the narrowest integer type that holds both numbers."""
    # A signed type holds `high` exactly when it holds -high - 1.
    return np.min_scalar_type(high if low >= 0 else min(low, -high - 1))


def can_hold(suffix: str, low: int, high: int) -> bool:
    """Tell whether files with this extension keep the values from low to high."""
    largest = _LARGEST_ID.get(suffix, -1)
    return largest is None or 0 <= low <= high <= largest


def write_array(
    path: str | os.PathLike, array: np.ndarray, table: np.ndarray | None = None
) -> None:
    """Write ids (H, W) or colours (H, W, 3); with a `table` (256, 3), as a palette image."""
    suffix = suffix_of(path)
    if not can_hold(suffix, int(array.min()), int(array.max())):
        raise ValueError(
            f"{os.fspath(path)}: a {suffix or 'nameless'} file cannot hold labels from "
            f"{array.min()} to {array.max()} exactly. Name it .tif."
        )
    if suffix in TEXT_SUFFIXES:
        delimiter = {".csv": ",", ".tsv": "\t"}.get(suffix, " ")
        np.savetxt(path, array, fmt="%d", delimiter=delimiter)
    elif suffix == ".npy":
        with open(path, "wb") as file:
            np.save(file, array)
    elif suffix in TIFF_SUFFIXES and table is None:
        import tifffile

        photometric = "rgb" if array.ndim == 3 else "minisblack"
        tifffile.imwrite(path, array, photometric=photometric, compression="zlib")
    else:
        image = Image.fromarray(array)
        if table is not None:
            image.putpalette(table.tobytes())
        image.save(path)
