"""Scribbles, mosaics, unlabelled images, one group, and rare, missing or single classes."""

import numpy as np
import pytest
from sklearn.model_selection import cross_val_score

from skpmg.datasets import make_scenes
from tests.estimators.kit import (
    NEW,
    TRAIN,
    X,
    Y,
    accuracy,
    latent,
    outputs,
    piped,
    piped_votes,
    same,
    stacked,
    votes,
)


def textures(seed, side=48, cell=24):
    """Return an image of smooth and of striped squares, of one mean colour, and its mask."""
    rng = np.random.default_rng(seed)
    n = side // cell
    layout = rng.permutation(np.arange(n * n) % 2).reshape(n, n)
    mask = np.roll(np.kron(layout, np.ones((cell, cell), int)), rng.integers(cell, size=2), (0, 1))
    stripes = np.where(np.arange(side) // 2 % 2, 40, -40)
    image = 128 + (mask * stripes)[..., None] + rng.normal(0, 6, (side, side, 3))
    return image.astype(np.uint8), mask


def scribbled(mask, void=-1):
    strokes = np.full(mask.shape, void)
    strokes[5::16] = mask[5::16]
    return strokes


IMAGES, MASKS = map(list, zip(*map(textures, range(7)), strict=True))


def held_out_accuracy(model):
    return accuracy(MASKS[5:], model.predict(IMAGES[5:]))


def latent_on_stacked():
    return latent(unary="transfer")


@pytest.mark.parametrize("make", [votes, piped_votes, stacked, latent])
def test_scribbles_label_whole_images(make):
    assert held_out_accuracy(make().fit(IMAGES[:5], list(map(scribbled, MASKS[:5])))) > 0.8


def test_scribbles_on_a_ground_of_zero():
    strokes = [scribbled(mask + 1, 0) for mask in MASKS[:5]]
    with pytest.raises(ValueError, match="ignore_label=0"):
        votes().fit(IMAGES[:5], strokes)
    expected = outputs(votes().fit(IMAGES[:5], [np.where(s, s, -1) for s in strokes]), IMAGES[5:])
    for model in votes(ignore_label=0), piped(votes(ignore_label=0), ignore_label=0):
        assert same(outputs(model.fit(IMAGES[:5], strokes), IMAGES[5:]), expected)


@pytest.mark.parametrize("make", [stacked, latent_on_stacked])
def test_one_scribbled_image_labels_itself(make):
    model = make().fit(IMAGES[:1], [scribbled(MASKS[0])])
    assert accuracy(MASKS[:1], model.predict(IMAGES[:1])) > 0.9


def test_three_mosaics_label_crops_and_a_larger_mosaic():
    images, masks = zip(*(textures(seed, 144) for seed in range(3)), strict=True)
    model = stacked().fit(images, masks)
    larger, truth = textures(9, 288)
    assert held_out_accuracy(model) > 0.9
    assert accuracy([truth], model.predict([larger])) > 0.9


@pytest.mark.parametrize("make", [votes, piped_votes, latent])
def test_unlabelled_images_change_nothing(make):
    others, _ = make_scenes(40, shape=(24, 32), random_state=5)
    images = others[:20] + X[:4] + others[20:]
    masks = [None] * 20 + Y[:4] + [None] * 20
    model, alone = make().fit(images, masks), make().fit(X[:4], Y[:4])
    assert same(outputs(model), outputs(alone))
    assert model.score(images, masks) == alone.score(X[:4], Y[:4])


def test_unlabelled_files_are_not_opened():
    assert votes().fit([*X[:2], "missing.png"], [*Y[:2], None]).score(NEW, Y[8:]) > 0


@pytest.mark.parametrize("unary", ["votes", "linear", "stacked"])
def test_all_images_in_one_group(unary):
    model = stacked(unary=unary).fit(IMAGES[:4], MASKS[:4], groups=["video"] * 4)
    assert held_out_accuracy(model) > 0.85


@pytest.mark.parametrize("make", [votes, stacked, latent])
def test_class_weight_moves_the_decision(make):
    rare = np.bincount(np.ravel(TRAIN[1])).argmin()
    none, plain, balanced, heavy = (
        np.mean(np.stack(make(class_weight=weight).fit(*TRAIN).predict(NEW)) == rare)
        for weight in ({rare: 0}, {rare: 1}, "balanced", {rare: 1e300})
    )
    assert 0 == none <= plain < balanced < heavy


@pytest.mark.parametrize("make", [votes, stacked, latent])
def test_a_class_that_is_missing_from_a_fold(make):
    masks = [np.where(np.arange(48) < 9, 7, MASKS[0]), *MASKS[1:4]]
    model = make(classes=[0, 1, 7], class_weight="balanced").fit(IMAGES[1:4], masks[1:])
    (probabilities,) = model.predict_proba(IMAGES[:1])
    assert probabilities.shape == (48, 48, 3)
    assert probabilities[..., 2].max() < 1e-3
    assert 0.3 < model.score(IMAGES[:1], masks[:1]) < 2 / 3


def test_cross_validation_with_a_weight_for_a_class_that_a_fold_lacks():
    masks = [np.where(np.arange(48) < 9, 7, MASKS[0]), *MASKS[1:4]]
    model = votes(class_weight={0: 1, 1: 1, 7: 2})
    assert cross_val_score(model, IMAGES[:4], masks, cv=2, error_score="raise").min() > 0.3


@pytest.mark.parametrize("make", [votes, stacked, latent_on_stacked])
def test_a_single_class(make):
    model = make().fit(X[:3], [np.full((24, 32), 7)] * 3)
    assert (model.predict(NEW)[0] == 7).all()
    assert model.predict_proba(NEW)[0] == pytest.approx(np.ones((24, 32, 1)))
    assert model.predict_uncertainty(NEW)[0].max() < 1e-6
