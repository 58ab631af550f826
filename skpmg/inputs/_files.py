"""Decode files and PIL images into upright arrays."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import ExifTags, Image

from skpmg.inputs._limits import MAX_CHANNELS, SIZE_ADVICE, check_size
from skpmg.inputs._sources import Source, describe, is_path

TIFF_SUFFIXES = (".tif", ".tiff")
TEXT_SUFFIXES = (".txt", ".csv", ".tsv")
_PILLOW_SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".webp"),
    *(".avif", ".jp2", ".pbm", ".pgm", ".ppm", ".pnm", ".tga"),
)
IMAGE_SUFFIXES = (*_PILLOW_SUFFIXES, *TIFF_SUFFIXES, ".npy")

# Pillow modes whose arrays are not grey or RGB values, and the mode that each is read in.
_READ_AS = {
    "CMYK": "RGB",
    "YCbCr": "RGB",
    "HSV": "RGB",
    "LAB": "RGB",
    "RGBX": "RGB",
    "RGBa": "RGBA",
    "PA": "RGBA",
    "La": "LA",
}


class Decoded(NamedTuple):
    """An array, and what its file says about it."""

    array: np.ndarray  # masked where the file marks no-data
    colour_table: np.ndarray | None = None  # (256, 3 or 4) when `array` holds palette indices
    is_lossy: bool = False
    has_alpha: bool = False


def read_image(source: Source, name: str | None = None) -> np.ndarray:
    """Read an image as the estimators do, keeping its bit depth and bands.

    Parameters
    ----------
    source : path, PIL image or ndarray
    name : str, optional
        What to call the image in an error.

    Returns
    -------
    ndarray of shape (H, W) or (H, W, C)
        Upright according to its EXIF tag. Palette and CMYK images become RGB. A GeoTIFF with a
        no-data value gives a masked array.

    Examples
    --------
    >>> read_image(Image.new("CMYK", (6, 4))).shape
    (4, 6, 3)
    """
    return decode_image(source, name or describe(source, 0)).array


def decode_image(source: Source, name: str) -> Decoded:
    """Decode a source, with palette indices replaced by their colours."""
    decoded = decode(source, name)
    if decoded.colour_table is None:
        return decoded
    return Decoded(decoded.colour_table[decoded.array], has_alpha=decoded.has_alpha)


def decode(source: Any, name: str) -> Decoded:
    """Decode a source and check its shape, size and type."""
    if isinstance(source, np.ndarray):
        decoded = Decoded(source)
    else:
        try:
            decoded = _decode_file(Path(source)) if is_path(source) else _from_pillow(source)
        except (FileNotFoundError, PermissionError, MemoryError):
            raise
        except Image.DecompressionBombError as error:
            raise ValueError(f"{name} is too large. {SIZE_ADVICE}") from error
        except Exception as error:  # each codec has exception types of its own
            raise ValueError(f"Cannot read {name}: {error}") from error
    _check_array(decoded.array, name)
    return decoded


def suffix_of(source: Any) -> str:
    """Return the lower-case extension of a source's file, or "" if it has none."""
    path = source if is_path(source) else getattr(source, "filename", None) or ""
    return os.path.splitext(os.fsdecode(path))[1].lower()


def _check_array(array: np.ndarray, name: str) -> None:
    if array.dtype.kind not in "buif":
        raise ValueError(f"{name} has dtype {array.dtype}. Pass integers, floats or booleans.")
    if array.ndim not in (2, 3):
        raise ValueError(f"{name} has shape {array.shape}. Pass an array (H, W) or (H, W, C).")
    height, width, depth = (*array.shape, 1)[:3]
    check_size(height, width, name)
    if height <= 16 <= depth and 2 * height <= min(width, depth):
        raise ValueError(
            f"{name} has shape {array.shape}, which looks like channels first. "
            "Pass np.moveaxis(array, 0, -1), of shape (H, W, C)."
        )
    if not 1 <= depth <= MAX_CHANNELS:
        raise ValueError(
            f"{name} has shape {array.shape}, so {depth} channels. "
            f"Pass (H, W, C) with C from 1 to {MAX_CHANNELS}."
        )


def _decode_file(path: Path) -> Decoded:
    suffix = suffix_of(path)
    if suffix in TIFF_SUFFIXES:
        return _decode_tiff(path)
    if suffix in TEXT_SUFFIXES:
        return Decoded(_parse_matrix(path.read_text(encoding="utf-8-sig")))
    if suffix == ".npy":
        return Decoded(np.load(path, allow_pickle=False))
    with Image.open(path) as image:
        # A phone's JPEG may carry previews as further frames.
        if getattr(image, "is_animated", False) and image.format != "MPO":
            raise ValueError("it holds several frames. Pass them as separate images.")
        return _from_pillow(image, path if _is_deep_colour_png(image) else None)


def plain_depth(source: Any) -> int | None:
    """Return 1 or 3 if a file's header shows it to be 8-bit grey or RGB."""
    if not is_path(source) or suffix_of(source) not in _PILLOW_SUFFIXES:
        return None
    try:
        with Image.open(source) as image:
            return None if _is_deep_colour_png(image) else {"L": 1, "RGB": 3}.get(image.mode)
    except (OSError, ValueError, Image.DecompressionBombError):
        return None  # decoding it gives the full message


def _from_pillow(image: Any, deep_png: Path | None = None) -> Decoded:
    check_size(image.height, image.width, "it")
    is_lossy = image.format in ("JPEG", "MPO")
    has_alpha = image.mode in ("RGBA", "RGBa", "LA", "La", "PA")
    table = None
    if deep_png:
        import imagecodecs

        array = imagecodecs.png_decode(deep_png.read_bytes())
    elif image.mode in _READ_AS:
        array = np.asarray(image.convert(_READ_AS[image.mode]))
    elif image.mode == "1":
        array = np.asarray(image.convert("L")) > 0  # Pillow's own booleans are bytes of 255
    else:
        array = np.asarray(image)
    if image.mode == "P":
        has_alpha = image.has_transparency_data
        swatch = image.crop((0, 0, 256, 1))
        swatch.frombytes(bytes(range(256)))
        table = np.asarray(swatch.convert("RGBA" if has_alpha else "RGB"))[0]
    orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    return Decoded(_upright(array, orientation), table, is_lossy, has_alpha)


def _is_deep_colour_png(image: Any) -> bool:
    """Tell the one kind of PNG of which Pillow would drop the low byte."""
    return (
        image.format == "PNG"
        and image.mode in ("RGB", "RGBA")
        and any(";16" in tile.args for tile in image.tile)
    )


def _decode_tiff(path: Path) -> Decoded:
    import tifffile

    with tifffile.TiffFile(path) as tiff:
        series = tiff.series[0]
        page, axes = series.keyframe, series.axes
        is_lossy = page.compression == tifffile.COMPRESSION.JPEG
        check_size(page.imagelength, page.imagewidth, "it")
        # tifffile saves an (H, W, C) array of unusual C as H pages, and restores its shape.
        is_saved_array = axes[0] == "Q" and series.shape[0] > series.shape[-1]
        has_bands = len(axes) == 3 and (axes[0] in "YSC" or is_saved_array)
        has_twins = any(other.shape == series.shape for other in tiff.series[1:])
        if has_twins or (len(axes) > 2 and not has_bands):
            raise ValueError(
                "it is a stack of pages. Read it with tifffile, and pass its pages as separate "
                "images, or as bands on the last axis."
            )
        # Grey values count as stored, even if the file asks for 0 to be shown white or in colour.
        kinds = tifffile.PHOTOMETRIC
        is_stored = page.photometric in (kinds.MINISBLACK, kinds.MINISWHITE, kinds.RGB)
        if not is_stored and page.bitspersample <= 8:
            with Image.open(path) as image:
                return _from_pillow(image)._replace(is_lossy=is_lossy)
        array = series.asarray(maxworkers=1)
        if axes[0] in "SC":
            array = np.moveaxis(array, 0, -1)
        if "GDAL_NODATA" in page.tags:
            # A dark pixel may hold the no-data value in one band by chance.
            missing = np.asarray(np.atleast_3d(array == page.nodata).all(axis=2))
            if array.ndim == 3:
                missing = np.repeat(missing[..., None], array.shape[2], axis=2)
            array = np.ma.masked_array(array, missing)
        return Decoded(_upright(array, page.tags.valueof("Orientation", 1)), is_lossy=is_lossy)


def _upright(array: np.ndarray, orientation: int) -> np.ndarray:
    """Undo an EXIF orientation, 1 to 8."""
    if orientation in (5, 6, 7, 8):
        array = array.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        array = array[:, ::-1]
    if orientation in (3, 4, 7, 8):
        array = array[::-1]
    return array


def _parse_matrix(text: str) -> np.ndarray:
    # numpy heads a file with "# ", and Excel with "sep=".
    lines = [line for line in text.splitlines() if not line.startswith(("# ", "sep="))]
    rows = [row for line in lines if (row := line.rstrip(" \t;,"))]
    if not rows:
        raise ValueError("it is empty.")
    delimiter = next((mark for mark in ";," if mark in rows[0]), None)
    # Integers parse twice as fast as floats.
    dtype = np.float64 if any(mark in text for mark in ".eEnN") else np.int64
    return np.loadtxt(rows, dtype, comments=None, delimiter=delimiter, quotechar='"', ndmin=2)
