"""A predictor that reads labels off the image, for testing what is built around predictors."""

import numpy as np
from sklearn.base import BaseEstimator

from skpmg.inputs import ImageFormat, LabelCodec, check_images, describe, object_array
from skpmg.metrics import get_scorer

STEP = 40


def make_pairs(n_images, labels=(0, 1, 2), shape=(12, 20), seed=0):
    """Return grey images in which level STEP × i marks `labels[i]`, and their masks."""
    rng = np.random.default_rng(seed)
    blocks = rng.integers(len(labels), size=(n_images, shape[0] // 4, shape[1] // 4))
    blocks[:, 0, : len(labels)] = range(len(labels))
    indices = blocks.repeat(4, axis=1).repeat(4, axis=2)
    return list((STEP * indices).astype(np.uint8)), list(np.array(labels)[indices])


class StandIn(BaseEstimator):
    """Predicts the class whose index is an image's level over STEP, moved by `shift`."""

    def __init__(self, shift=0, ignore_label="auto", palette=None):
        self.shift = shift
        self.ignore_label = ignore_label
        self.palette = palette

    def fit(self, X, y):
        self.format_ = ImageFormat.from_images(check_images(X))
        self.label_codec_ = LabelCodec.from_masks(
            y, ignore_label=self.ignore_label, palette=self.palette
        )
        self.batch_sizes_ = []
        return self

    def _indices(self, X):
        self.batch_sizes_.append(len(X))
        for index, image in enumerate(check_images(X)):
            picture = self.format_.convert(image, describe(image, index))
            levels = picture.pixels[..., 0].astype(int) // STEP
            indices = (levels + self.shift) % len(self.label_codec_.labels)
            yield indices if picture.valid is None else np.where(picture.valid, indices, -1)

    def predict(self, X):
        return object_array(map(self.label_codec_.decode, self._indices(X)))

    def predict_proba(self, X):
        one_hot = np.eye(len(self.label_codec_.labels), dtype=np.float32)
        return object_array(one_hot[indices] for indices in self._indices(X))

    def predict_uncertainty(self, X):
        return object_array(np.float32(indices / 7) for indices in self._indices(X))

    def score(self, X, y, sample_weight=None):
        return get_scorer("mean_iou")(self, X, y, sample_weight)
