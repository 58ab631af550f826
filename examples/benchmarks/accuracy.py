"""The default LabelTransferClassifier on each test split, and a random forest beside it."""

import numpy as np
from common import clock, load, parse, row, scores
from skimage.feature import multiscale_basic_features
from skimage.transform import resize
from sklearn.ensemble import RandomForestClassifier

from skpmg import LabelTransferClassifier
from skpmg.datasets import make_scenes

SETS = ("dubai", "isbi", "stanford10", "msrc", "stanford", "camvid", "siftflow")
FOREST_SIDES = {"dubai": None, "isbi": None, "stanford10": 160}


def forest_predictions(X, y, X_test, long_side):
    """The ilastik recipe: multi-scale filters and position, 50 trees on 100,000 pixels."""

    def describe(image):
        image = np.atleast_3d(image)
        if long_side:
            shape = np.round(np.array(image.shape[:2]) * long_side / max(image.shape))
            image = resize(image, shape)
        filters = multiscale_basic_features(
            image, sigma_min=1, sigma_max=16, channel_axis=-1, workers=1
        )
        places = np.indices(image.shape[:2]).transpose(1, 2, 0) / image.shape[:2]
        return np.dstack([filters, places]).astype(np.float32)

    random, values, targets = np.random.default_rng(0), [], []
    for image, labels in zip(X, y, strict=True):
        features = describe(image)
        labels = resize(labels, features.shape[:2], order=0, preserve_range=True).ravel()
        drawn = random.choice(np.flatnonzero(labels >= 0), 100_000 // len(X))
        values.append(features.reshape(len(labels), -1)[drawn])
        targets.append(labels[drawn])
    forest = RandomForestClassifier(50, min_samples_leaf=3, max_samples=0.5, random_state=0)
    forest.fit(np.vstack(values), np.concatenate(targets))
    predictions = []
    for image in X_test:
        features = describe(image)
        labels = forest.predict(features.reshape(-1, features.shape[2])).reshape(features.shape[:2])
        predictions.append(resize(labels, image.shape[:2], order=0, preserve_range=True))
    return predictions


def main():
    data, names = parse(__doc__, SETS)
    X, y = make_scenes(5)
    LabelTransferClassifier().fit(X[:4], y[:4]).predict(X[4:])  # compiles the kernels
    row("Data", "Model", "Pixel / class / IoU", "CPU s", "Of which predicting, per image", "λ")
    for name in names:
        X, y, X_test, y_test = load(data, name)
        with clock() as total:
            model = LabelTransferClassifier().fit(X, y)
            with clock() as predicting:
                predicted = model.predict(X_test)
        times = f"{total.cpu:.0f}", f"{predicting.cpu / len(X_test):.3f}"
        row(name, "skpmg", scores(y_test, predicted), *times, model.pairwise_weight_)
        if name in FOREST_SIDES:
            with clock() as total:
                predicted = forest_predictions(X, y, X_test, FOREST_SIDES[name])
            row(name, "forest", scores(y_test, predicted), f"{total.cpu:.0f}", "", "")


if __name__ == "__main__":
    main()
