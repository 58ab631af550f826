"""Write label maps to files."""

import os
from pathlib import Path

import numpy as np
from PIL import Image

from skpmg.inputs._files import TEXT_SUFFIXES, TIFF_SUFFIXES, suffix_of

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


def with_alpha(array: np.ndarray, is_void: np.ndarray) -> np.ndarray:
    """Add a channel that is transparent at void pixels, if there are any."""
    if not is_void.any():
        return array
    alpha = np.where(is_void, 0, np.iinfo(array.dtype).max).astype(array.dtype)
    return np.dstack([array, alpha])


def write_array(
    path: str | os.PathLike, array: np.ndarray, table: np.ndarray | None = None
) -> None:
    """Write ids (H, W) or colours (H, W, 3), either with alpha as a further channel.

    With a `table` (256, 3), ids are written as a palette image.
    """
    suffix = suffix_of(path)
    if not can_hold(suffix, int(array.min()), int(array.max())):
        raise ValueError(
            f"{os.fspath(path)}: a {suffix or 'nameless'} file cannot hold labels from "
            f"{array.min()} to {array.max()} exactly. Name it .tif."
        )
    has_alpha = array.shape[2:] in ((2,), (4,))
    if has_alpha and suffix == ".bmp":
        raise ValueError(
            "A .bmp file cannot hold no-data pixels unless void has a value of its own. "
            "Fit with an ignore_label from 0 to 255, or with a void colour in the palette."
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
    elif has_alpha:  # Pillow has no 16-bit mode with alpha
        import imagecodecs

        Path(path).write_bytes(imagecodecs.png_encode(array))
    else:
        image = Image.fromarray(array)
        if table is not None:
            image.putpalette(table.tobytes())
        image.save(path)
