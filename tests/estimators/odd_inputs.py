"""Seeded random odd inputs and extreme parameters. Run as a script, it checks a range of seeds."""

import sys
import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from skpmg import LabelTransferClassifier, LatentCRFBoFSegmenter, PatchMatchGraphTransformer

SHAPES = [(1, 1), (1, 40), (37, 1), (2, 3), (7, 7), (8, 8), (9, 31), (33, 20), (3, 300)]
SEARCH = {
    "n_neighbors": [1, 2, 500],
    "patch_size": [1, 3, (1, 9), 21],
    "metric": ["ssd"],
    "features": ["raw"],
    "scale": [1e-9, 0.3, 2.5],
    "min_size": [1, 10**9],
    "stride": [1, 11, 256],
    "flips": [None, "vertical", "both"],
    "init": ["random"],
    "moves": [(), ("random",), ("exhaustive",), ("inverse", "forward")],
    "max_iter": [0, 1],
    "tol": [0, 1e300],
    "flat_neighbors": [1],
    "shard_size": [1, 2],
}
# Each shape of patch compiles a kernel of its own.
FEW_KERNELS = {k: v for k, v in SEARCH.items() if k not in ("patch_size", "metric", "features")}
LEARNING = {"weights": ["cost", "uniform"], "class_weight": ["balanced"], "n_jobs": [2]}


def check(seed, search=SEARCH, bands=(1, 3, 8, 40)):
    rng = np.random.default_rng(seed)

    def pick(options):
        return options[rng.integers(len(options))]

    def some(choices):
        return {name: pick(options) for name, options in choices.items() if rng.random() < 0.3}

    depth, n_classes = pick(bands), pick([1, 2, 5, 150])

    def draw():
        # A flat strip of many bands would be refused as channels first.
        shape = pick(SHAPES) if depth < 16 else tuple(sorted(pick(SHAPES), reverse=True))
        low, high = pick([(0, 256), (0, 256), (0, 1), (255, 256), (100, 102)])
        image = rng.integers(low, high, (*shape, depth), np.uint8)
        mask = rng.integers(n_classes, size=shape)
        mask[rng.random(shape) < pick([0, 0, 0.9, 1])] = -1
        return image, mask

    images, masks = map(list, zip(*(draw() for _ in range(pick([1, 2, 5]) + 2)), strict=True))
    masks[0].flat[0] = 0
    matcher = PatchMatchGraphTransformer(**some(search))
    unary = pick(["votes", "votes", "stacked", "stacked", "linear"][: 4 if n_classes > 9 else 5])
    model = LabelTransferClassifier(matcher=matcher, unary=unary, **some(LEARNING))
    weight = pick([0, "auto", 1e-300, 3, 1e300])
    if rng.random() < 0.3:
        kind = pick(["pairwise", "bof_intersection", "structured"])
        sizes = {} if kind == "pairwise" else {"n_words": 3}
        model = LatentCRFBoFSegmenter(kind, unary=model, max_iter=2, **sizes)
        weight = pick([0, "auto", 1e6])
    model.set_params(pairwise_weight=weight, classes=range(n_classes), ignore_label=-1)
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        warnings.simplefilter("ignore", ConvergenceWarning)
        model.fit(images[:-2], masks[:-2])
        _check_outputs(model, [images[0], *images[-2:]])


def _check_outputs(model, images):
    results = model.predict(images), model.predict_proba(images), model.predict_uncertainty(images)
    for image, labels, probabilities, doubt in zip(images, *results, strict=True):
        assert labels.shape == doubt.shape == image.shape[:2]
        assert np.isin(labels, model.classes_).all()
        assert probabilities.shape == (*labels.shape, len(model.classes_))
        assert probabilities.dtype == np.float32
        np.testing.assert_allclose(probabilities.sum(axis=2), 1, atol=1e-3)
        assert ((doubt >= 0) & (doubt <= 1)).all()
    if isinstance(model, LabelTransferClassifier):
        assert sorted(model.rank_for_labeling(images)) == list(range(len(images)))
        found = model.explain(images[-1], images[-1].shape[0] - 1, images[-1].shape[1] // 2)
        assert not found or abs(sum(vote.weight for vote in found) - 1) < 1e-6


if __name__ == "__main__":
    for number in range(*map(int, sys.argv[1:])):
        check(number)
