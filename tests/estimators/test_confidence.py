"""Calibration, uncertainty, what to label next, and who voted."""

import numpy as np
import pytest

from skpmg.datasets import make_scenes
from tests.estimators.kit import graph, latent, same, stacked, votes

X, Y = make_scenes(36, shape=(48, 64))
TRAIN, NEW, TRUTH = (X[:16], Y[:16]), X[16:], np.stack(Y[16:])


@pytest.fixture(scope="module")
def model():
    return stacked(pairwise_weight=0).fit(*TRAIN)


def test_without_the_crf_predict_and_uncertainty_follow_from_the_probabilities(model):
    probabilities = np.stack(model.predict_proba(NEW[:3]))
    assert np.mean(probabilities.argmax(axis=3) == np.stack(model.predict(NEW[:3]))) > 0.9999
    doubt = np.stack(model.predict_uncertainty(NEW[:3]))
    assert doubt.dtype == np.float32
    np.testing.assert_allclose(doubt, 1 - probabilities.max(axis=3), atol=1e-5)


@pytest.mark.parametrize("is_latent", [False, True])
def test_uncertainty_is_the_chance_of_being_wrong(model, is_latent):
    model = latent(unary="transfer").fit(*TRAIN) if is_latent else model
    probabilities = np.stack(model.predict_proba(NEW))
    doubt, is_wrong = 1 - probabilities.max(axis=3), probabilities.argmax(axis=3) != TRUTH
    bins = (doubt * 10).astype(int).ravel()
    assert np.abs(np.bincount(bins, (doubt - is_wrong).ravel())).sum() / doubt.size < 0.06
    assert doubt[is_wrong].mean() > 2 * doubt[~is_wrong].mean()


def unseen(kind):
    rng = np.random.default_rng(0)
    rows, cols = np.indices((48, 64))
    return {
        "flat magenta": np.full((48, 64, 3), (230, 20, 230), np.uint8),
        "chessboard": np.dstack([(rows // 6 + cols // 6) % 2 * 255] * 3).astype(np.uint8),
        "noise": rng.integers(256, size=(48, 64, 3), dtype=np.uint8),
        "night": NEW[0] // 6,
        "other colours": NEW[0][..., [1, 2, 0]],
    }[kind]


@pytest.mark.parametrize("kind", ["flat magenta", "chessboard", "noise", "night", "other colours"])
def test_an_image_of_an_unseen_kind_is_the_first_to_label(model, kind):
    assert model.rank_for_labeling([*NEW[:5], unseen(kind), *NEW[5:10]])[0] == 5


def test_so_it_is_beside_one_usual_image(model):
    assert list(model.rank_for_labeling([NEW[0], unseen("flat magenta")])) == [1, 0]


def test_labelled_and_empty_images_are_the_last_to_label(model):
    order = model.rank_for_labeling([X[0], np.full((48, 64, 3), np.nan), *NEW[:4], X[1]])
    assert set(order[-3:]) == {0, 1, 6}
    assert list(model.rank_for_labeling(NEW[:1])) == [0]


def cells(image):
    return image[::4, ::4]


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"weights": "cost", "n_neighbors": 3},
        {"matcher": graph(scale=0.7, min_size=12, flips="both")},
        {"matcher": graph(stride=11, min_size=12)},
        {"matcher": graph(features=cells)},
    ],
)
@pytest.mark.parametrize("void", [False, True])
def test_the_weights_of_an_explanation_add_up_to_the_votes(params, void):
    masks = [np.where(void & (np.arange(64) % 9 == 0), -1, 10 * mask.astype(int)) for mask in Y[:6]]
    model = votes(**params).fit(X[:6], masks)
    (probabilities,) = model.predict_proba(NEW[:1])
    pixels = np.random.default_rng(0).integers((48, 64), size=(12, 2)).tolist()
    for row, col in [(0, 0), (47, 63), *pixels]:
        found = model.explain(NEW[0], row, col)
        sums = [sum(v.weight for v in found if v.label == label) for label in model.classes_]
        assert sums == pytest.approx(probabilities[row, col], abs=0.01)
        assert [v.weight for v in found] == sorted((v.weight for v in found), reverse=True)


def test_an_explanation_points_at_the_source_of_a_mirrored_piece():
    fitted = votes().fit([X[9], *X[:4]], [None, *Y[:4]])
    best = fitted.explain(X[2][:, ::-1], 20, 10)[0]
    top, left, bottom, right = best.box
    assert (best.image, best.flip, best.label) == (3, 1, Y[2][20, 53])
    assert top * 48 <= 20 < bottom * 48
    assert left * 64 <= 53 < right * 64
    assert 3 not in {vote.image for vote in fitted.explain(X[2], 20, 10)}
    with pytest.raises(ValueError, match="row must be an integer from 0 to 47"):
        fitted.explain(X[2], 48, 0)


def test_fields_are_explained_and_ranked_like_images():
    direct, fields = votes().fit(X[:5], Y[:5]), graph().fit(X[:5]).transform(X[:9])
    on_fields = votes().fit(fields[:5], Y[:5])
    assert direct.explain(X[5], 3, 4) == on_fields.explain(fields[5], 3, 4)
    assert same(direct.rank_for_labeling(X[5:9]), on_fields.rank_for_labeling(fields[5:]))
