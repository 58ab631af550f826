"""From a picture to its sites and key-points."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from skpmg._maps import resize_labels, resize_map, scaled_shape
from skpmg.inputs import Picture
from skpmg.latent._codebook import Codebook, word_costs
from skpmg.latent._energy import Scene
from skpmg.latent._keypoints import describe_keypoints, grid_positions, nearest_links
from skpmg.latent._sites import Sites
from skpmg.latent._superpixels import find_sites

# Beyond these, single steps take seconds and gigabytes.
MAX_PIXELS = 2**22
MAX_WORD_COSTS = 2**26


@dataclass(frozen=True)
class Geometry:
    """The working resolution, and the sizes that are measured in its pixels."""

    scale: float
    max_size: int | None
    keypoint_step: int
    superpixel_size: int

    def shape(self, original: tuple[int, ...]) -> tuple[int, int]:
        """Return the working size of an image."""
        cap = np.inf if self.max_size is None else self.max_size / max(original[:2])
        return scaled_shape(original, min(self.scale, cap))


class Observation(NamedTuple):
    """One image's sites and key-points."""

    sites: Sites
    positions: np.ndarray  # (n_keypoints, 2), in working pixels
    scene: Scene  # its unary potentials have no columns yet


@dataclass(frozen=True)
class Observer:
    """The settings that turn a picture into a scene."""

    geometry: Geometry
    superpixels: Any
    descriptor: Any
    n_words: int
    n_neighbors: int  # 0 without a structure cost

    def pixels(self, picture: Picture, name: str) -> np.ndarray:
        """Return the image at the working resolution."""
        height, width = self.geometry.shape(picture.pixels.shape)
        n_costs = height * width // self.geometry.keypoint_step**2 * self.n_words
        if height * width > MAX_PIXELS or n_costs > MAX_WORD_COSTS:
            raise ValueError(
                f"{name} has {height}×{width} pixels at the working resolution, and {n_costs:,} "
                f"pairs of key-point and word; the limits are {MAX_PIXELS:,} pixels and "
                f"{MAX_WORD_COSTS:,} pairs. Lower scale, max_size or n_words, raise "
                "keypoint_step, or cut the image into tiles."
            )
        return resize_map(picture.pixels, (height, width))

    def describe(self, picture: Picture, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return which cells of the grid hold data, and the descriptors of those."""
        step = self.geometry.keypoint_step
        descriptors = describe_keypoints(pixels, self.descriptor, step)
        if picture.valid is None:
            return np.ones(len(descriptors), bool), descriptors
        kept = resize_labels(picture.valid, pixels.shape)[*grid_positions(pixels.shape, step).T]
        return kept, descriptors[kept]

    def observe(self, picture: Picture, name: str, codebook: Codebook | None) -> Observation:
        """Find the sites and, if there is a codebook, the key-points."""
        pixels, step = self.pixels(picture, name), self.geometry.keypoint_step
        sites = find_sites(pixels, self.superpixels, self.geometry.superpixel_size)
        positions, links = np.empty((0, 2), np.intp), np.empty((0, 2), np.int32)
        codes, words = np.empty((0, 0), np.int8), np.empty(0, np.intp)
        if codebook is not None:
            kept, descriptors = self.describe(picture, pixels)
            positions = grid_positions(pixels.shape, step)[kept]
            codes = codebook.encode(descriptors)
            words = word_costs(codes, codebook.classifiers()).argmin(axis=1)
            links, _ = restrict_edges(nearest_links(pixels.shape[:2], step, self.n_neighbors), kept)
        scene = Scene(
            unary=np.empty((len(sites.areas), 0), np.float32),
            edges=sites.edges,
            affinities=sites.affinities / step,
            sites=sites.segments[*positions.T],
            importance=np.ones(len(positions), np.float32),
            words=words,
            codes=codes,
            links=links,
        )
        return Observation(sites, positions, scene)

    def cells(self, sites: Sites) -> np.ndarray:
        """Return the sites' areas in cells of the key-point grid, as (n_sites, 1)."""
        return (sites.areas[:, None] / self.geometry.keypoint_step**2).astype(np.float32)


def restrict_edges(edges: np.ndarray, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the edges between kept nodes, renumbered, and which of the edges they are."""
    inside = kept[edges[:, 0]] & kept[edges[:, 1]]
    return (np.cumsum(kept, dtype=np.int32) - 1)[edges[inside]], inside
