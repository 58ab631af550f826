"""Synthetic outdoor scenes with known labels."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from skpmg.inputs._limits import check_size

SCENE_CLASSES = ("sky", "grass", "water", "building", "tree", "road")
_SKY, _GRASS, _WATER, _BUILDING, _TREE, _ROAD = range(6)

# Classes draw from shared colours, so that texture and layout have to tell them apart.
_BLUE, _GREY, _GREEN, _BROWN = (95, 135, 185), (140, 140, 145), (80, 130, 70), (160, 125, 80)
_COLOURS = {
    _SKY: (_BLUE, _BLUE, _GREY),
    _GRASS: (_GREEN, _GREEN, _BROWN),
    _WATER: (_BLUE, _BLUE, _GREY, _GREEN),
    _BUILDING: (_GREY, _BROWN, _BLUE),
    _TREE: (_GREEN, _GREEN, _BROWN),
    _ROAD: (_GREY, _GREY, _BROWN),
}


def make_scenes(
    n_images: int = 20,
    *,
    shape: tuple[int, int] = (96, 128),
    size_jitter: float = 0.0,
    noise: float = 4.0,
    random_state: Any = 0,
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Draw textured landscapes of sky, grass, water, buildings, trees and roads.

    The classes share their colours, so a pixel's colour does not give its class.

    Parameters
    ----------
    n_images : int
    shape : (int, int)
        Height and width, each at least 8.
    size_jitter : float in [0, 0.5]
        Each side of each image varies by up to this share.
    noise : float
        Standard deviation of the sensor noise, in grey levels.
    random_state : int, RandomState or None
        With one seed, a larger set begins with the images of a smaller one.

    Returns
    -------
    X : list of ndarray of shape (H, W, 3), uint8
    y : list of ndarray of shape (H, W), uint8
        Indices into `SCENE_CLASSES`.

    Examples
    --------
    >>> X, y = make_scenes(3, random_state=0)
    >>> X[0].shape, y[0].shape
    ((96, 128, 3), (96, 128))
    """
    if not isinstance(n_images, Integral) or n_images < 1:
        raise ValueError(f"n_images must be an integer ≥ 1; got {n_images!r}.")
    if np.shape(shape) != (2,) or not all(isinstance(n, Integral) and n >= 8 for n in shape):
        raise ValueError(f"shape must be (height, width), each an integer ≥ 8; got {shape!r}.")
    if not 0 <= size_jitter <= 0.5:
        raise ValueError(f"size_jitter must be from 0 to 0.5; got {size_jitter!r}.")
    if not noise >= 0:
        raise ValueError(f"noise must be ≥ 0; got {noise!r}.")
    check_size(*shape, "shape")
    images, label_maps = [], []
    for seed in check_random_state(random_state).randint(2**31 - 1, size=n_images):
        rng = np.random.default_rng(seed)
        height, width = np.rint(shape * rng.uniform(1 - size_jitter, 1 + size_jitter, 2))
        scene = _Scene(int(height), int(width), rng)
        scene.draw()
        images.append(scene.photograph(noise))
        label_maps.append(scene.labels)
    return images, label_maps


class _Scene:
    """A canvas on which things are painted from back to front."""

    def __init__(self, height: int, width: int, rng: np.random.Generator) -> None:
        self.rng = rng
        self.rows, self.columns = np.ogrid[:height, :width]
        self.y, self.x = self.rows / height, self.columns / width
        self.labels = np.zeros((height, width), np.uint8)
        self.light = np.zeros((height, width, 3), np.float32)

    def draw(self) -> None:
        uniform, y, x = self.rng.uniform, self.y, self.x
        level = uniform(0.3, 0.6)
        horizon = level + uniform(-0.12, 0.12) * (x - 0.5) + 0.015 * self._blobs(1e6, 24)[:1]
        self._paint(
            _SKY, np.ones(self.labels.shape, bool), 9 * self._blobs(14, 36) + 30 * (y - 0.2)
        )
        self._paint(_GRASS, y > horizon, 17 * self._blobs(3.5, 1))
        side = self.rng.choice([-1, 1])
        if uniform() < 0.75:
            across = (x - 0.5 - side * uniform(0.15, 0.45)) / uniform(0.3, 0.55)
            down = (y - uniform(level + 0.2, 0.95)) / uniform(0.15, 0.3)
            lake = across**2 + down**2 + 0.12 * self._blobs(10, 16) < 1
            self._paint(_WATER, lake & (y > horizon), 18 * self._blobs(1.2, 10))
        if uniform() < 0.75:
            nearness = (y - level) / (1 - level)
            middle = 0.5 - side * (uniform(-0.05, 0.25) + uniform(0, 0.25) * nearness)
            road = np.abs(x - middle) < 0.04 + uniform(0.15, 0.3) * nearness
            dashes = (np.abs(x - middle) < 0.012 * nearness) & (self.rows % 10 < 6)
            self._paint(_ROAD, road & (y > horizon), 7 * self._blobs(1, 1) + 70 * dashes)
        things = [self._building] * self.rng.integers(1, 3) + [self._tree] * self.rng.integers(1, 4)
        for index in self.rng.permutation(len(things)):
            things[index](uniform(0.05, 0.95), level + uniform(0.04, 0.16))

    def _building(self, centre: float, base: float) -> None:
        half_width, height = self.rng.uniform(0.08, 0.17), self.rng.uniform(0.22, 0.45)
        offset = np.abs(self.x - centre)
        roof = base - height + self.rng.choice([0, 0.6]) * offset
        storey, bay = self.rng.integers(6, 10, size=2)
        windows = (self.rows % storey < storey // 2) & (self.columns % bay < bay // 2)
        walls = (offset < half_width) & (self.y > roof) & (self.y < base)
        self._paint(_BUILDING, walls, 10 - self.rng.uniform(35, 60) * windows)

    def _tree(self, centre: float, base: float) -> None:
        radius = self.rng.uniform(0.1, 0.19)
        across, down = (self.x - centre) / (0.7 * radius), (self.y - base) / radius + 1.4
        crown = across**2 + down**2 + 0.16 * self._blobs(5, 5) < 1
        trunk = (np.abs(across) < 0.14) & (down > 0) & (self.y < base)
        self._paint(_TREE, crown | trunk, 24 * self._blobs(3, 3) - 5)

    def _paint(self, label: int, region: np.ndarray, texture: np.ndarray) -> None:
        colour = self.rng.choice(_COLOURS[label]) + self.rng.normal(0, 8, 3)
        self.light[region] = colour * self.rng.uniform(0.85, 1.15) + texture[region][:, None]
        self.labels[region] = label

    def _blobs(self, height: float, width: float) -> np.ndarray:
        """Return smooth noise (H, W) of about unit spread, with features of the given size."""
        row, down = np.divmod(self.rows / height, 1)
        column, across = np.divmod(self.columns[0] / width, 1)
        row, column = row[:, 0].astype(int), column.astype(int)
        knots = 1.4 * self.rng.standard_normal((row[-1] + 2, column[-1] + 2))
        lines = knots[:, column] * (1 - across) + knots[:, column + 1] * across
        return lines[row] * (1 - down) + lines[row + 1] * down

    def photograph(self, noise: float) -> np.ndarray:
        exposure = self.rng.uniform(0.85, 1.15) * self.rng.uniform(0.95, 1.05, 3)
        grain = noise * self.rng.standard_normal(self.light.shape, np.float32)
        return np.rint(self.light * exposure + grain).clip(0, 255).astype(np.uint8)
