"""Users' own feature maps, in the graph, the unary and the latent CRF."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from sklearn.base import clone

from skpmg import LabelTransferClassifier, LatentCRFBoFSegmenter, PatchMatchGraphTransformer
from skpmg._parameters import spell
from skpmg._tiles import Window
from skpmg.datasets import make_scenes
from skpmg.features import PrecomputedFeatures
from skpmg.features._maps import Quantizer
from skpmg.transfer._view import View

# The images of X are noise, so only the maps can tell the classes apart.
SCENES, y = make_scenes(10, shape=(48, 64))
RANDOM = np.random.default_rng(0)
X = list(RANDOM.integers(256, size=(10, 48, 64, 3), dtype=np.uint8))
CODES = RANDOM.normal(size=(6, 40))
MAPS = [CODES[mask].reshape(12, 4, 16, 4, 40).mean(axis=(1, 3)) for mask in y]
MAPS = [values + RANDOM.normal(0, 0.3, values.shape) for values in MAPS]


def look_up(image):
    return MAPS[next(i for i, known in enumerate(X) if np.array_equal(image, known))]


def transfer(features, **params):
    return LabelTransferClassifier(matcher=PatchMatchGraphTransformer(features=features), **params)


def test_coarse_maps_label_images_whose_pixels_say_nothing():
    model = transfer(PrecomputedFeatures(X, MAPS), unary="votes", pairwise_weight=0)
    copy = pickle.loads(pickle.dumps(model.fit(X[:8], y[:8])))
    assert np.mean(np.stack(copy.predict(X[8:])) == y[8:]) > 0.85


def test_the_stacked_unary_reads_the_map_itself():
    model = transfer(PrecomputedFeatures(SCENES, MAPS), pairwise_weight=0).fit(SCENES[:8], y[:8])
    fields = model.matcher_.transform(SCENES[8:])
    misled = [replace(field, embedding=255 - field.embedding) for field in fields]
    right, wrong = (np.mean(np.stack(model.predict(part)) == y[8:]) for part in (fields, misled))
    assert right > 0.8 and wrong < right - 0.02


def test_the_latent_crf_takes_them_as_descriptors():
    blocks = np.arange(12 * 16).reshape(12, 16).repeat(4, 0).repeat(4, 1)
    model = LatentCRFBoFSegmenter(
        "unary", unary="chi2_svm", superpixels=lambda _: blocks, n_words=12, neighborhood=0
    )
    model.set_params(descriptor=PrecomputedFeatures(X, MAPS)).fit(X[:8], y[:8])
    assert model.dictionary_.shape == (12, 41)
    assert np.mean(np.stack(model.predict(X[8:])) == y[8:]) > 0.8


def test_a_function_and_arrays_give_the_same_field():
    first, second = (
        PatchMatchGraphTransformer(features=features).fit(X[:8]).transform(X[8:9])[0]
        for features in (look_up, PrecomputedFeatures(X[::-1], MAPS[::-1]))
    )
    assert first.embedding.shape == (12, 16, 40)
    assert first.levels[0].features.shape == (12, 16, 32)
    np.testing.assert_array_equal(first.levels[0].cost, second.levels[0].cost)


def test_a_map_finer_than_the_finest_level_is_shrunk_to_it():
    def enlarged(image):
        return image[..., 0].repeat(4, 0).repeat(4, 1)

    graph = PatchMatchGraphTransformer(features=enlarged, scale=0.5).fit(X[:3])
    assert graph.transform(X[3:4])[0].embedding.shape == (24, 32, 1)
    assert graph.patch_size_ == (8, 8)


def test_near_copies_are_found_by_their_pixels_and_not_by_their_maps():
    images = [*X[:4], X[0] // 2]
    features = PrecomputedFeatures(images, [MAPS[0]] * 4 + [MAPS[1]])
    graph = PatchMatchGraphTransformer(features=features).fit(images)
    assert graph.library_.groups.tolist() == [0, 1, 2, 3, 0]
    assert graph.remove([1]).library_.groups.tolist() == [0, 1, 2, 0]


@pytest.mark.parametrize("flip", [0, 3])
def test_a_tile_that_cuts_through_cells_sees_them_in_place(flip):
    (field,) = PatchMatchGraphTransformer(features=look_up).fit(X[:3]).transform(X[3:4])
    whole = View(field, None, None, (48, 64)).embedding((48, 64))
    tile = View(field, None, None, (48, 64), Window(6 / 48, 30 / 48, 9 / 64, 63 / 64), flip)
    np.testing.assert_allclose(tile.embedding((24, 54)), tile.crop(whole), atol=1e-4)


def test_quantising_keeps_distances_whatever_the_scale():
    values = (1e4 + 1e3 * MAPS[0]).astype(np.float32)
    cells = Quantizer.fit([values], 40)(values, "a").reshape(-1, 40).astype(float)
    before, after = (
        np.linalg.norm(part - part[0], axis=1) for part in (values.reshape(-1, 40), cells)
    )
    assert np.corrcoef(before, after)[0, 1] > 0.99


def test_a_function_cannot_change_the_users_images():
    def destructive(image):
        result = image.copy()
        image[:] = 0
        return result

    images = [image.copy() for image in X[:3]]
    PatchMatchGraphTransformer(features=destructive).fit(images)
    np.testing.assert_array_equal(images, X[:3])


def test_precomputed_maps_are_not_copied_and_allow_no_data():
    image = np.ma.masked_array(X[0], np.indices(X[0].shape)[0] < 5)
    features = PrecomputedFeatures([image, X[1]], MAPS[:2])
    assert clone(features).maps is features.maps
    assert len(PatchMatchGraphTransformer(features=features).fit([image, X[1]]).library_) == 2


def test_the_record_of_fitted_parameters_does_not_spell_out_the_maps():
    assert len(spell(MAPS)) < 50 * len(MAPS)
    assert spell(MAPS) == spell(pickle.loads(pickle.dumps(MAPS))) != spell(MAPS[::-1])


@pytest.mark.parametrize(
    ("features", "message"),
    [
        (lambda image: np.ones(5), r"image \d have type float64 and shape \(5,\)"),
        (lambda image: np.full((4, 4), np.nan), "NaN"),
        (lambda image: np.ones((4, 4, 1 + image[0, 0, 0])), "one depth"),
        (PrecomputedFeatures(X[:2], MAPS[:2]), "not among those given"),
        (PrecomputedFeatures(X, MAPS[:2]), "10 images but 2"),
    ],
)
def test_bad_maps_are_refused(features, message):
    with pytest.raises(ValueError, match=message):
        PatchMatchGraphTransformer(features=features).fit(X[:3])


@pytest.mark.parametrize("shape", [(384, 3, 4), (384, 16, 16), (3, 48, 64)])
def test_a_map_with_its_channels_first_is_refused(shape):
    graph = PatchMatchGraphTransformer(features=lambda image: np.ones(shape))
    with pytest.raises(ValueError, match="channels first"):
        graph.fit([np.zeros((48, 64, 3), np.uint8)])
