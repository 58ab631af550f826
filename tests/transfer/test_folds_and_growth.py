import numpy as np
import pytest
from sklearn.frozen import FrozenEstimator

from skpmg import LabelTransferClassifier, PatchMatchGraphTransformer
from skpmg._maps import resize_labels
from skpmg.datasets import make_scenes
from tests.estimators.kit import X, Y, stacked, votes
from tests.graph.naive import textures


def coin_flips(shape, side):
    flips = np.random.default_rng(0).integers(2, size=(shape[0] // side, shape[1] // side))
    return resize_labels(flips, shape)


def out_of_fold_accuracy(model, images, masks):
    pairs = zip(model.fit_out_of_fold(images, masks), masks, strict=True)
    return np.mean([np.mean(p.argmax(axis=2) == resize_labels(mask, p.shape)) for p, mask in pairs])


def test_frames_of_a_fixed_camera_share_their_blocks_folds():
    frame, random = textures(1, (96, 96))[0][:96, :96], np.random.default_rng(0)
    frames = [
        (frame + random.normal(0, 2, frame.shape)).clip(0, 255).astype(np.uint8) for _ in range(4)
    ]
    assert (
        out_of_fold_accuracy(stacked(pairwise_weight=0), frames, [coin_flips((96, 96), 12)] * 4)
        < 0.8
    )


def test_overlapping_crops_do_not_vote_on_each_other_in_training():
    ground, labels = textures(1, (104, 104))[0], coin_flips((104, 104), 8)
    windows = [
        np.s_[top : top + 64, left : left + 64]
        for top in range(0, 41, 8)
        for left in range(0, 41, 8)
    ]
    assert (
        out_of_fold_accuracy(votes(), [ground[w] for w in windows], [labels[w] for w in windows])
        < 0.65
    )


def test_a_listed_class_is_learnt_when_it_first_appears():
    images, masks = make_scenes(16, shape=(24, 32))
    for image, mask in zip(images[14:], masks[14:], strict=True):
        image[4:20, 8:24], mask[4:20, 8:24] = (250, 20, 240), 9
    model = stacked(classes=[*range(6), 9], pairwise_weight=0).fit(images[:14], masks[:14])
    predicted = model.partial_fit(images[14:15], masks[14:15]).predict(images[15:])[0]
    assert np.mean(predicted[4:20, 8:24] == 9) > 0.8


def test_images_outside_a_frozen_library_stay_examples():
    frozen = FrozenEstimator(PatchMatchGraphTransformer().fit(X[:6]))
    model = votes(matcher=frozen).fit(X[:10], Y[:10]).partial_fit(X[10:11], Y[10:11])
    assert len(model.relabel(X[8:9], Y[8:9]).lessons_.examples) == 11


def test_a_classifier_removes_images_and_not_positions():
    with pytest.raises(TypeError, match="Pass an array"):
        votes().fit(X[:3], Y[:3]).remove([0])


def test_votes_warn_when_nothing_may_vote():
    with pytest.warns(UserWarning, match='unary="stacked"'):
        votes().fit(X[:1], Y[:1]).predict(X[:1])


@pytest.mark.parametrize("flips", [None, "vertical"])
def test_training_is_not_mirrored_against_the_users_word(flips):
    model = LabelTransferClassifier(pairwise_weight=0).set_params(matcher__flips=flips)
    assert model.fit(X[:4], Y[:4]).model_.unary.coarse.layout.flips == (0,)
