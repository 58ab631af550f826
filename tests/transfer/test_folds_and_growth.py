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
    model = votes(matcher=frozen).fit(X[:10], Y[:10])
    assert len(model.relabel(X[8:9], Y[8:9]).lessons_.examples) == 10


def test_a_frozen_matcher_must_hold_the_added_images_and_then_they_vote():
    graph, masks = PatchMatchGraphTransformer().fit(X[:4]), [np.full_like(Y[4], 77)]
    model = votes(matcher=FrozenEstimator(graph)).fit(X[:5], Y[:5])
    with pytest.raises(ValueError, match="Image 0 is not in the transformer's library"):
        model.partial_fit(X[4:5], masks)
    graph.partial_fit(X[4:5])
    assert model.partial_fit(X[4:5], masks).predict_proba(X[6:7])[0][..., -1].max() > 0.1


def test_labels_of_copies_are_not_mixed_up_after_one_is_removed():
    graph = PatchMatchGraphTransformer().fit([X[0], *X[:3]])
    model = votes().fit(graph.transform([X[0], *X[:3]]), [Y[1], *Y[:3]])
    graph.remove(iter([0])).partial_fit(X[3:4])
    with pytest.raises(ValueError, match="lost one of the copies"):
        model.partial_fit(graph.transform(X[3:4]), Y[3:4])


def test_labels_corrected_after_a_renumbering_are_not_taken_from_the_cache(tmp_path):
    wrong = [np.where(mask == mask[0, 0], 0, 2) for mask in Y[:6]]
    right = [mask // 2 for mask in wrong]
    model = votes(memory=tmp_path).fit(X[:6], wrong).relabel(X[:1], right[:1])
    assert 2 in model.predict(X[6:7])[0]
    assert 2 not in model.relabel(X[1:6], right[1:]).predict(X[6:7])[0]


@pytest.mark.parametrize("change", ["remove", "relabel"])
def test_a_class_is_forgotten_with_its_last_pixels(change):
    images, masks = make_scenes(16, shape=(24, 32))
    for image, mask in zip(images[14:], masks[14:], strict=True):
        image[4:20, 8:24], mask[4:20, 8:24] = (250, 20, 240), 9
    model = stacked(pairwise_weight=0).fit(images[:15], masks[:15])
    assert 9 in model.predict(images[15:])[0]
    arguments = [images[14:15], [masks[14] % 9]][: 1 + (change == "relabel")]
    assert 9 not in getattr(model, change)(*arguments).predict(images[15:])[0]


def test_retraining_after_a_small_correction_equals_a_fit_on_the_right_labels():
    images, masks = make_scenes(14, shape=(24, 32))
    model = stacked(pairwise_weight=0).fit(images, [masks[0][::-1], *masks[1:]])
    right = stacked(pairwise_weight=0).fit(images, masks).predict_proba(X[:1])[0]
    assert not np.allclose(model.relabel(images[:1], masks[:1]).predict_proba(X[:1])[0], right)
    np.testing.assert_allclose(model.retrain().predict_proba(X[:1])[0], right, atol=1e-6)


def test_removing_the_last_labelled_pixels_is_refused():
    model = votes().fit(X[:2], Y[:2]).relabel(X[:1], [np.full(Y[0].shape, -1)])
    with pytest.raises(ValueError, match="no labelled pixel"):
        model.remove(X[1:2])
    assert len(model.matcher_.library_) == 2


def test_storage_can_be_set_and_moved_after_fit_but_not_the_search(tmp_path):
    model = votes().fit(X[:3], Y[:3])
    for index, name in enumerate(["first", "second"], 3):
        model.set_params(matcher__storage=tmp_path / name).partial_fit([X[index]], [Y[index]])
        assert any((tmp_path / name).iterdir())
    with pytest.raises(ValueError, match="matcher__stride has changed"):
        model.set_params(matcher__stride=3).partial_fit(X[5:6], Y[5:6])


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
