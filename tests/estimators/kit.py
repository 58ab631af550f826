"""Tiny data and quick configurations of the three estimators."""

import numpy as np
from sklearn.pipeline import Pipeline

from skpmg import LabelTransferClassifier, LatentCRFBoFSegmenter, PatchMatchGraphTransformer
from skpmg.datasets import make_scenes

X, Y = make_scenes(12, shape=(24, 32))
TRAIN, NEW = (X[:8], Y[:8]), X[8:]


def graph(**params):
    return PatchMatchGraphTransformer(**params)


def votes(**params):
    return LabelTransferClassifier(**{"unary": "votes", "pairwise_weight": 0, **params})


def stacked(**params):
    return LabelTransferClassifier(**params)


def latent(**params):
    return LatentCRFBoFSegmenter(**{"model": "pairwise", "unary": votes(), **params})


def piped(predictor, **params):
    return Pipeline([("graph", graph(**params)), ("predictor", predictor)])


def piped_votes():
    return piped(votes())


def piped_latent():
    return piped(latent())


def outputs(estimator, images=NEW):
    """Return arrays that pin down what a fitted estimator does."""
    if isinstance(estimator, PatchMatchGraphTransformer):
        levels = [level for field in estimator.transform(images) for level in field.levels]
        names = "features", "cost", "image_index", "level", "row", "col", "flip"
        return [getattr(level, name) for level in levels for name in names]
    return [*estimator.predict(images), *estimator.predict_proba(images)]


def same(first, second):
    return all(np.array_equal(a, b) for a, b in zip(first, second, strict=True))


def accuracy(truths, predictions):
    return np.mean([np.mean(a == b) for a, b in zip(truths, predictions, strict=True)])


def write_files(folder, arrays, suffix=".png"):
    from PIL import Image

    folder.mkdir(exist_ok=True)
    paths = [folder / f"{index:02}{suffix}" for index in range(len(arrays))]
    for path, array in zip(paths, arrays, strict=True):
        (array if isinstance(array, Image.Image) else Image.fromarray(array)).save(path)
    return paths
