"""What the transformer returns: the matches of one image."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skpmg.features._pixels import with_row_channel
from skpmg.graph._library import Tabled
from skpmg.graph._packing import PackedMatches
from skpmg.inputs import Picture


@dataclass(frozen=True, eq=False, repr=False)
class Catalog(Tabled):
    """Which library a field's matches point into.

    Attributes
    ----------
    fingerprint : str
        A hash of the library's content, groups and search settings.
    ids : tuple of str
        The content hash of each image, in the order of `MatchLevel.image_index`.
    groups : ndarray of shape (n_images,)
        Images with the same number never match each other.
    first_plane : ndarray of shape (n_images + 1,)
        Level `l` of image `i` has the shape ``shapes[first_plane[i] + l]``.
    shapes : ndarray of shape (n_planes, 2)
    patch_size : (int, int)
    has_row_channel : bool
    flips : tuple of int
        The values that `MatchLevel.flip` may take.
    """

    fingerprint: str
    ids: tuple[str, ...]
    groups: np.ndarray
    first_plane: np.ndarray
    shapes: np.ndarray
    patch_size: tuple[int, int]
    has_row_channel: bool
    flips: tuple[int, ...]

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"<Catalog {self.fingerprint[:8]} of {len(self)} images>"

    @cached_property
    def positions(self) -> dict[str, list[int]]:
        """Where each id is. Copies of an image are all kept, since their labels may differ."""
        positions: dict[str, list[int]] = {}
        for position, image_id in enumerate(self.ids):
            positions.setdefault(image_id, []).append(position)
        return positions

    @cached_property
    def plane_images(self) -> np.ndarray:
        """The image of each plane, then -1, which the plane -1 of a missing match finds."""
        return np.append(np.arange(len(self)).repeat(np.diff(self.first_plane)), -1)


@dataclass(frozen=True, eq=False, repr=False)
class MatchLevel:
    """The matches of one pyramid level.

    Entry ``[r, c]`` of each ``(rows, cols, k)`` array belongs to the patch whose top-left corner is
    ``(r * stride, c * stride)``. Its k matches are sorted by cost. The arrays are decoded on each
    access, so keep the result where you index it often.
    """

    pixels: np.ndarray  # the features, without the row channel
    matches: PackedMatches
    library: Catalog

    def __repr__(self) -> str:
        return f"<MatchLevel of shape {self.matches.words.shape}, stride {self.stride}>"

    @property
    def features(self) -> np.ndarray:
        """The uint8 ``(h, w, c)`` values that costs are computed on."""
        return with_row_channel(self.pixels) if self.library.has_row_channel else self.pixels

    @property
    def stride(self) -> int:
        """The spacing of the patches' corners."""
        return self.matches.spacing

    @property
    def cost(self) -> np.ndarray:
        """The SAD or SSD of each match, as float64; infinite where there is none."""
        return np.where(self.matches.words, self.matches.costs, np.inf)

    @property
    def image_index(self) -> np.ndarray:
        """The library image of each match; -1 where there is none, as in the arrays below."""
        return self.library.plane_images[self.matches.split()[0]]

    @property
    def level(self) -> np.ndarray:
        """The level of the library image."""
        planes = self.matches.split()[0]
        return self._or_missing(
            planes - self.library.first_plane[self.library.plane_images[planes]]
        )

    @property
    def row(self) -> np.ndarray:
        """The top row of the matched patch, in the unflipped library level."""
        return self._or_missing(self.matches.split()[2])

    @property
    def col(self) -> np.ndarray:
        """The left column of the matched patch, in the unflipped library level."""
        return self._or_missing(self.matches.split()[3])

    @property
    def flip(self) -> np.ndarray:
        """Bit 0 is set if the matched patch is mirrored left to right, bit 1 if top to bottom."""
        return self._or_missing(self.matches.split()[1])

    def _or_missing(self, values: np.ndarray) -> np.ndarray:
        return np.where(self.matches.words, values, -1)


@dataclass(frozen=True, eq=False, repr=False)
class MatchField:
    """The k nearest library patches of the patches of one image.

    Attributes
    ----------
    image_id : str
        A hash of the image's content.
    levels : tuple of MatchLevel
        Finest first.
    library : Catalog
    zoom : float
        The factor that brings `image` to the scale of the library's images.
    embedding : uint8 ndarray of shape (h, w, c), or None
        With a feature transformer, its map, reduced less than it is for matching.
    overlaps : int ndarray
        For an image of the library, the others that hold a copy of a large piece of it.
    key : str
        A hash of all that the matches depend on.
    """

    picture: Picture
    image_id: str
    levels: tuple[MatchLevel, ...]
    library: Catalog
    zoom: float
    embedding: np.ndarray | None
    overlaps: np.ndarray
    key: str

    def __repr__(self) -> str:
        height, width = self.image.shape[:2]
        return f"<MatchField of a {height} × {width} image, {len(self.levels)} levels>"

    @property
    def image(self) -> np.ndarray:
        """The image at its own size, as uint8 ``(H, W, C)``."""
        return self.picture.pixels
