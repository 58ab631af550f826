"""Tasks that only one term of the energy can solve. Each pixel is its own descriptor."""

import numpy as np
import pytest
from sklearn.dummy import DummyClassifier

from skpmg.latent import LatentCRFBoFSegmenter

pytestmark = pytest.mark.filterwarnings("error")
SIDE, BLOCK = 24, 12


def blocks(image):
    rows, cols = np.indices(image.shape[:2]) // BLOCK
    return rows * SIDE + cols


def accuracy(model, draw, n_words, **settings):
    rng = np.random.default_rng(0)
    y = [np.kron(rng.integers(2, size=(2, 2)), np.ones((BLOCK, BLOCK), int)) for _ in range(60)]
    X = [draw(labels, rng).clip(0, 255).astype(np.uint8) for labels in y]
    estimator = LatentCRFBoFSegmenter(
        model,
        unary=DummyClassifier(),
        superpixels=blocks,
        descriptor=lambda image: image,
        keypoint_step=1,
        n_words=n_words,
        pairwise_weight=0,
        **settings,
    )
    return np.mean(np.stack(estimator.fit(X[:40], y[:40]).predict(X[40:])) == y[40:])


def faint_cue(labels, rng):
    """Two bands vary much and mean nothing, so K-means spends every word on them."""
    clutter = rng.uniform(0, 255, (*labels.shape, 2))
    cue = 120 + 16 * labels + rng.normal(0, 3, labels.shape)
    return np.dstack([clutter, cue])


def checks_or_stripes(labels, rng):
    """Both classes are half dark and half bright pixels, in different arrangements."""
    rows, cols = np.indices(labels.shape) + rng.integers(4, size=(2, 1, 1))
    is_bright = np.where(labels, (rows + cols) % 2, cols // 2 % 2)
    return 60 + 130 * is_bright[..., None] + rng.normal(0, 4, (*labels.shape, 3))


def test_only_a_learnt_dictionary_finds_a_faint_cue():
    assert accuracy("bof", faint_cue, 8) < 0.7
    assert accuracy("latent", faint_cue, 8) > 0.95


def test_only_word_structure_tells_checks_from_stripes():
    assert accuracy("latent", checks_or_stripes, 8) < 0.7
    assert accuracy("structured", checks_or_stripes, 8) > 0.95
