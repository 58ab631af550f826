"""Feature maps from a pretrained vision network."""

import os
from functools import partial
from typing import Any, Self

import cv2
import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skpmg._cache import fingerprint, open_memory, remember
from skpmg._maps import scaled_shape
from skpmg._parallel import parallel_map
from skpmg._parameters import check_choice, check_integer, refuse
from skpmg._resources import check_fits_in_memory
from skpmg._tiles import cut_into_tiles
from skpmg.inputs import MAX_SIDE, ImageFormat, check_images, describe

# Attention's cost is quadratic in the area, so a larger image is run in tiles.
_TILE_PIXELS, _TILE_OVERLAP = 518, 0.25


class PretrainedFeatures(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """The last feature map of a pretrained vision network, such as DINOv2.

    Pass it as a graph's `features` or as the latent CRF's `descriptor`. It needs
    ``pip install "skpmg[pretrained]"``. A process loads each network once, and a pickled or saved
    model holds only its name and a hash of its weights.

    Parameters
    ----------
    model_name_or_folder : str or path
        A vision transformer or convolutional network that ``transformers.AutoModel`` loads: its
        name on the Hugging Face hub, or a folder. Code that comes with a model is never run.
    size : int or None, default=322
        The long side that each image is resized to. The time grows with its square. None keeps the
        pixels as they are, which suits micrographs and maps.
    device : str, default="cpu"
        A PyTorch device, such as "cuda" or "mps".
    dtype : {"float32", "bfloat16", "float16"}, default="float32"
        What the network computes in. The maps are float32 either way.
    memory : path or joblib.Memory, optional
        A cache for each image's map. Inside an estimator, it is by default the estimator's.
    n_jobs : int, optional
        Threads for `transform`. Each image takes one, so they do not change the result.

    Attributes
    ----------
    cell_size_ : int
        The pixels, after resizing, to a side of one cell of a map.
    n_channels_ : int
    fingerprint_ : str
        A hash of the weights and of the way in which pixels are normalised.

    Examples
    --------
    >>> from skpmg import LabelTransferClassifier, PatchMatchGraphTransformer
    >>> from skpmg.features import PretrainedFeatures
    >>> features = PretrainedFeatures("facebook/dinov2-small")
    >>> model = LabelTransferClassifier(matcher=PatchMatchGraphTransformer(features=features))
    >>> features.fit_transform([np.zeros((240, 320, 3), np.uint8)])[0].shape  # doctest: +SKIP
    (17, 23, 384)
    """

    def __init__(
        self,
        model_name_or_folder: Any,
        *,
        size: int | None = 322,
        device: str = "cpu",
        dtype: str = "float32",
        memory: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.model_name_or_folder = model_name_or_folder
        self.size = size
        self.device = device
        self.dtype = dtype
        self.memory = memory
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        return tags

    def fit(self, X: Any = None, y: Any = None) -> Self:
        """Load the network. The images only settle which of their values map to 0–255.

        Parameters
        ----------
        X : sequence of RGB or grey images, optional
        y : ignored

        Returns
        -------
        self
        """
        if not isinstance(self.model_name_or_folder, str | os.PathLike):
            raise refuse("model_name_or_folder", self.model_name_or_folder, "a name", "a path")
        check_integer("size", self.size, 1, MAX_SIDE, also=[None])
        check_choice("dtype", self.dtype, ("float32", "bfloat16", "float16"))
        open_memory(self.memory)
        self.image_format_ = None if X is None else ImageFormat.from_images(check_images(X))
        network = self._network()
        self.cell_size_, self.n_channels_ = network.cell_size, network.n_channels
        self.fingerprint_ = network.fingerprint
        return self

    def transform(self, X: Any) -> list[np.ndarray]:
        """Run the network on each image.

        Parameters
        ----------
        X : sequence of RGB or grey images

        Returns
        -------
        list of float32 ndarray of shape (h, w, n_channels_)
            Each map covers the whole of its image.
        """
        check_is_fitted(self, "fingerprint_")
        sources = check_images(X)
        names = [describe(source, index) for index, source in enumerate(sources)]
        return list(parallel_map(self._map_of, sources, names, n_jobs=self.n_jobs))

    def _network(self) -> Any:
        try:
            from skpmg.features._backbone import load_backbone
        except ModuleNotFoundError as error:
            raise ImportError(
                f"PretrainedFeatures needs torch and transformers ({error}). "
                'Run: pip install "skpmg[pretrained]"'
            ) from error
        return load_backbone(os.fspath(self.model_name_or_folder), str(self.device), self.dtype)

    def _map_of(self, source: Any, name: str) -> np.ndarray:
        image_format = self.image_format_ or ImageFormat.from_images([source])
        pixels = image_format.convert(source, name).pixels
        if pixels.shape[2] not in (1, 3):
            raise ValueError(
                f"PretrainedFeatures needs RGB or grey images, but {name} has {pixels.shape[2]} "
                "bands. Pass three of them, or a function that computes features from all."
            )
        key = fingerprint(self.fingerprint_, self.size, str(self.device), self.dtype, pixels)
        return remember(self.memory, key, partial(self._compute, pixels, name))

    def _compute(self, pixels: np.ndarray, name: str) -> np.ndarray:
        network, cell = self._network(), self.cell_size_
        if network.fingerprint != self.fingerprint_:
            raise ValueError(
                f"{self.model_name_or_folder} holds other weights than it did at fit. Restore "
                "them, or fit again."
            )
        factor = 1 if self.size is None else self.size / max(pixels.shape[:2])
        grid = scaled_shape(pixels.shape, factor / cell)
        check_fits_in_memory(
            grid[0] * grid[1] * (8 * self.n_channels_ + 3 * cell**2),
            f"The features of {name}",
            "Pass a smaller size.",
        )
        method = cv2.INTER_AREA if factor < 1 else cv2.INTER_CUBIC
        resized = cv2.resize(pixels, (grid[1] * cell, grid[0] * cell), interpolation=method)
        return _in_tiles(network, np.atleast_3d(resized), grid)


def _in_tiles(network: Any, pixels: np.ndarray, grid: tuple[int, int]) -> np.ndarray:
    """Run the network on overlapping tiles, whose maps fade into each other."""
    cell = network.cell_size
    windows = cut_into_tiles(grid, max(_TILE_PIXELS // cell, 1), _TILE_OVERLAP)
    if len(windows) == 1:
        return network(pixels)
    total = np.zeros((*grid, network.n_channels), np.float32)
    weights = np.zeros((*grid, 1), np.float32)
    for at in (window.slices(grid) for window in windows):
        values = network(pixels[*(slice(s.start * cell, s.stop * cell) for s in at)])
        fade = np.outer(*(np.hanning(side + 2)[1:-1] for side in values.shape[:2]))[..., None]
        total[at] += values * fade
        weights[at] += fade
    total /= weights
    return total
