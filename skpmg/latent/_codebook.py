"""The K-means dictionary, in the leading principal components of the descriptors."""

from typing import NamedTuple

import numpy as np
from sklearn.cluster import MiniBatchKMeans

from skpmg.features._axes import principal_axes

CODE_UNIT = 1 / 32  # codes are stored as int8 multiples of this
_MAX_COMPONENTS = 63


class Codebook(NamedTuple):
    """A descriptor's code is its projection, scaled to a mean square length of 1, and then a 1."""

    mean: np.ndarray  # (n_features,)
    projection: np.ndarray  # (n_features, n_components)
    centers: np.ndarray  # (n_words, n_components)

    def encode(self, descriptors: np.ndarray) -> np.ndarray:
        """Return int8 codes (n, n_components + 1)."""
        if descriptors.shape[1] != len(self.mean):
            raise ValueError(
                f"descriptor returned {descriptors.shape[1]} features, but {len(self.mean)} for "
                "other images. Return the same features for every image."
            )
        codes = np.ones((len(descriptors), self.centers.shape[1] + 1), np.float32)
        codes[:, :-1] = (descriptors - self.mean) @ self.projection
        return np.rint(codes / CODE_UNIT).clip(-127, 127).astype(np.int8)

    def classifiers(self) -> np.ndarray:
        """Return the θ under which equation 10 picks the nearest centre, as equation 9 does."""
        return np.column_stack([-self.centers, (self.centers**2).sum(axis=1) / 2])

    def on_descriptors(self, dictionary: np.ndarray) -> np.ndarray:
        """Rewrite classifiers of codes as classifiers of descriptors followed by a 1.

        An empty ``dictionary`` stands for that of K-means.
        """
        dictionary = dictionary if dictionary.size else self.classifiers()
        slopes = dictionary[:, :-1] @ self.projection.T
        return np.column_stack([slopes, dictionary[:, -1] - slopes @ self.mean])


def word_costs(codes: np.ndarray, dictionary: np.ndarray) -> np.ndarray:
    """Return θ_k · d_p as float32 (n_keypoints, n_words)."""
    return codes.astype(np.float32) @ (CODE_UNIT * dictionary).astype(np.float32).T


def fit_codebook(descriptors: np.ndarray, n_words: int, seed: int) -> Codebook:
    """Cluster a sample of descriptors, repeating it if it is smaller than the dictionary."""
    mean, axes, variances = principal_axes(descriptors.astype(float), _MAX_COMPONENTS)
    mean = mean.astype(np.float32)
    projection = (axes / (np.sqrt(variances.sum()) or 1.0)).astype(np.float32)
    points = np.tile((descriptors - mean) @ projection, (-(-n_words // len(descriptors)), 1))
    # Its steps are short calls, so Ctrl-C is heard.
    kmeans = MiniBatchKMeans(n_words, batch_size=2048, max_iter=10, compute_labels=False)
    return Codebook(
        mean, projection, kmeans.set_params(random_state=seed).fit(points).cluster_centers_
    )
