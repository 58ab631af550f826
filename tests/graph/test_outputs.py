import cv2
import numpy as np
import pytest

from skpmg import PatchMatchGraphTransformer
from skpmg.datasets import make_scenes
from skpmg.features import lab_edge_row
from skpmg.graph._framing import Framing
from tests.graph import naive


def test_levels_shrink_by_root_two_down_to_min_size():
    X, _ = make_scenes(2, shape=(240, 320))
    graph = PatchMatchGraphTransformer(1, features="lab_edge_row", max_size=160, max_iter=0)
    field = graph.fit_transform(X)[0]
    shapes = [level.features.shape for level in field.levels]
    assert shapes == [(120, 160, 5), (84, 113, 5), (60, 80, 5), (42, 56, 5)]
    half = cv2.resize(X[0], (160, 120), interpolation=cv2.INTER_AREA)
    assert np.array_equal(field.levels[0].features, lab_edge_row(half))


@pytest.mark.parametrize("stride", [1, 3])
def test_the_sparse_graph_holds_every_match(stride):
    graph = PatchMatchGraphTransformer(2, features="lab_edge_row", min_size=14, stride=stride)
    fields = graph.fit_transform(naive.textures(3))
    grids = {
        (i, n): level.cost.shape[:2]
        for i, f in enumerate(fields)
        for n, level in enumerate(f.levels)
    }
    first = dict(zip(grids, np.cumsum([0, *map(np.prod, grids.values())]), strict=False))
    matrix, expected = graph.kneighbors_graph(mode="distance"), {}
    for own, depth in grids:
        for (r, c), _, cost, image, level, row, col, _ in naive.matches_of(
            fields[own].levels[depth]
        ):
            source = first[own, depth] + np.ravel_multi_index(
                (r // stride, c // stride), grids[own, depth]
            )
            nearest = round(row / stride), round(col / stride)
            target = first[image, level] + np.ravel_multi_index(
                nearest, grids[image, level], mode="clip"
            )
            expected[source, target] = cost
    assert matrix.shape[0] == matrix.shape[1] == sum(map(np.prod, grids.values()))
    assert dict(matrix.todok().items()) == expected
    assert (graph.kneighbors_graph().sum(axis=1) == 2).all()


def test_similar_images_hold_each_others_matches():
    images = [image // 2 + 100 * (index % 2) for index, image in enumerate(naive.textures(7))]
    graph = PatchMatchGraphTransformer(3, features="lab_edge_row").fit(images[:6])
    similarity = graph.image_similarity()
    assert np.allclose(similarity.sum(axis=1), 1)
    assert not similarity.diagonal().any()
    assert similarity[0, ::2].sum() > 0.85
    assert graph.image_similarity(images[6:])[0, ::2].sum() > 0.95


@pytest.mark.parametrize("groups", [None, range(12)])
def test_copies_are_found_and_other_images_are_not(groups):
    X, _ = make_scenes(8)
    recompressed = cv2.imdecode(cv2.imencode(".jpg", X[0], [cv2.IMWRITE_JPEG_QUALITY, 60])[1], 1)
    X += [recompressed, X[1][:, ::-1], cv2.resize(X[2], (110, 82)), X[3][:80, 20:]]
    graph = PatchMatchGraphTransformer(5, features="auto", scale=1).fit(X, groups=groups)
    assert graph.find_duplicates() == [(0, 8), (1, 9), (2, 10), (3, 11)]
    matches_its_copy = (graph.transform(X[:1])[0].levels[0].image_index == 8).any()
    assert matches_its_copy == (groups is not None)


def test_the_row_is_a_feature_only_where_images_share_a_top():
    X, _ = make_scenes(32, shape=(48, 48))
    X = [(image * np.linspace(1, 0.3, 48)[:, None, None]).astype(np.uint8) for image in X]
    turned = [np.rot90(image, index) for index, image in enumerate(X)]
    for images, n_channels in ((X, 5), (turned, 4)):
        graph = PatchMatchGraphTransformer(1, max_iter=0).fit(images)
        assert graph.transform(images[:1])[0].levels[0].features.shape[2] == n_channels


def test_a_larger_photo_is_shrunk_and_a_larger_frame_is_not():
    X, _ = make_scenes(13, shape=(192, 256))
    crops = [image[32 * (i % 4) :, 40 * (i % 3) :][:64, :64] for i, image in enumerate(X[:12])]
    assert PatchMatchGraphTransformer(1, max_iter=0).fit(crops).transform(X[12:])[0].zoom == 1
    small, _ = make_scenes(13, shape=(64, 64))
    enlarged = cv2.resize(small[12], (192, 192), interpolation=cv2.INTER_CUBIC)
    graph = PatchMatchGraphTransformer(1, max_iter=0).fit(small[:12])
    assert graph.transform([enlarged])[0].zoom == pytest.approx(1 / 3)


@pytest.mark.parametrize(("shape", "finest"), [((240, 320), (120, 160)), ((256, 256), (128, 128))])
def test_a_large_library_is_searched_at_the_papers_size(shape, finest):
    framing = Framing.fit(make_scenes(2, shape=shape)[0], n_images=1000)
    assert np.allclose(np.multiply(shape, framing.scale), finest)
