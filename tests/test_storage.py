"""With `storage`, what grows with the library is on disk; large images go tile by tile."""

import gc
import pickle
import tracemalloc

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.model_selection import GridSearchCV

from skpmg import LabelTransferClassifier, PatchMatchGraphTransformer
from skpmg._store import Store
from skpmg._tiles import blend_tiles, cut_into_tiles
from skpmg.datasets import make_scenes

X, y = make_scenes(9, shape=(32, 40), random_state=0)


def voter(storage, **parameters):
    matcher = PatchMatchGraphTransformer(3, storage=storage, **parameters)
    return LabelTransferClassifier(matcher=matcher, unary="votes", pairwise_weight=1)


def files(folder):
    gc.collect()
    return list(folder.iterdir())


@pytest.mark.parametrize("unary", ["votes", "stacked"])
def test_storage_changes_no_result(unary, tmp_path):
    models = [voter(folder).set_params(unary=unary) for folder in (None, tmp_path)]
    for model in models:
        model.fit(X[:5], y[:5]).partial_fit(X[5:7], y[5:7]).remove(X[:1])
    assert files(tmp_path)
    models.append(pickle.loads(pickle.dumps(models.pop())))
    for other in (model, models[1]):
        assert_array_equal(other.predict_proba(X[8:])[0], models[0].predict_proba(X[8:])[0])


def test_files_last_as_long_as_the_model_and_its_fields(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    graph = PatchMatchGraphTransformer(storage=tmp_path).fit(X[:5])
    (field,) = graph.transform(X[5:6])
    cost = field.levels[0].cost
    del graph
    assert len(files(tmp_path)) > 1
    assert_array_equal(field.levels[0].cost, cost)
    del field
    assert files(tmp_path) == [tmp_path / "notes.txt"]


def test_the_heap_holds_little_of_a_library_read_from_paths(tmp_path):
    images, masks = make_scenes(12, shape=(96, 128), random_state=0)
    paths = [[tmp_path / f"{kind}{i}.png" for i in range(12)] for kind in "xy"]
    for array, path in zip([*images, *masks], paths[0] + paths[1], strict=True):
        Image.fromarray(array).save(path)

    def held(storage):
        tracemalloc.start()
        model = voter(storage).fit(*paths)
        gc.collect()
        size = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        assert len(model.matcher_.library_) == 12
        return size

    voter(tmp_path / "warm").fit(*(part[:3] for part in paths))
    assert held(tmp_path / "store") < held(None) / 5


def test_repeated_growth_leaves_no_outdated_graphs(tmp_path, monkeypatch):
    monkeypatch.setattr("skpmg._store._FIRST_CHUNK", 1 << 16)
    images = make_scenes(30, shape=(32, 40), random_state=0)[0]
    whole = PatchMatchGraphTransformer(stride=1, storage=tmp_path / "whole").fit(images)
    grown = PatchMatchGraphTransformer(stride=1, storage=tmp_path / "grown").fit(images[:20])
    for image in images[20:]:
        grown.partial_fit([image])
    assert len(grown.library_) == len(whole.library_)
    sizes = [sum(p.stat().st_size for p in files(tmp_path / name)) for name in ("grown", "whole")]
    assert sizes[0] < 2 * sizes[1]


def test_many_small_calls_share_a_file(tmp_path):
    kept = [Store(tmp_path).keep(np.full(10, value)) for value in range(2000)]
    assert len(files(tmp_path)) == 1
    assert_array_equal(np.array(kept)[:, -1], np.arange(2000))


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_clones_in_a_search_share_a_folder(backend, tmp_path):
    def scores(storage, n_jobs):
        search = GridSearchCV(
            voter(storage), {"matcher__patch_size": [6, 8]}, cv=2, n_jobs=n_jobs, refit=False
        )
        return search.fit(X, y).cv_results_["mean_test_score"]

    with joblib.parallel_config(backend):
        found = scores(tmp_path, 2)
    assert np.isfinite(found).all()
    assert_array_equal(found, scores(None, None))


def test_tiles_of_one_map_blend_back_into_it():
    whole = np.random.default_rng(0).dirichlet(np.ones(3), (90, 200)).astype(np.float32)
    windows = cut_into_tiles(whole.shape, 40, 0.3)
    assert len(windows) > 10
    assert_allclose(blend_tiles((w, whole[w.slices(whole.shape)]) for w in windows), whole, 1e-4)


def test_tiles_that_disagree_leave_no_step():
    windows = cut_into_tiles((100, 400), 100, 0.3)
    tiles = (np.tile(np.float32([i % 2, 1 - i % 2]), (100, 100, 1)) for i in range(len(windows)))
    blended = blend_tiles(zip(windows, tiles, strict=True))[..., 0]
    assert np.ptp(blended) == 1
    assert np.abs(np.diff(blended, axis=1)).max() < 0.1


def test_a_mosaic_is_labelled_as_its_pieces_are():
    def stripes(seed, shape):
        labels = np.add.outer(np.arange(shape[0]), np.arange(shape[1]) + 7 * seed) // 30 % 2
        noise = np.random.default_rng(seed).integers(0, 60, (*shape, 3))
        return (60 + 100 * labels[..., None] + noise).astype(np.uint8), labels

    images, masks = zip(*(stripes(seed, (64, 64)) for seed in range(4)), strict=True)
    model = LabelTransferClassifier().set_params(matcher__scale=1).fit(images, masks)
    image, truth = stripes(9, (300, 420))
    assert len(cut_into_tiles(truth.shape, model.model_.resolution.tile, 0)) > 6
    is_right = model.predict([image])[0] == truth
    assert min(is_right.mean(axis=0).min(), is_right.mean(axis=1).min()) > 0.85
