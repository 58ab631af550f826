"""What is loaded behaves as what was saved."""

import functools
import json
import mmap
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import skpmg
from skpmg import LabelTransferClassifier, LatentCRFBoFSegmenter, PatchMatchGraphTransformer
from skpmg.datasets import make_scenes
from skpmg.features import PrecomputedFeatures
from skpmg.persistence import ModelFileError
from skpmg.persistence._types import HOMES, type_named

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X, y = make_scenes(7, shape=(32, 40), random_state=0)
Votes = functools.partial(LabelTransferClassifier, unary="votes", pairwise_weight=1)
Latent = functools.partial(LatentCRFBoFSegmenter, n_words=8, max_iter=1)


class NearestMean(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.classes_ = np.unique(y)
        self.means_ = np.array([X[y == label].mean(axis=0) for label in self.classes_])
        return self

    def predict(self, X):
        return self.classes_[np.square(X[:, None] - self.means_).sum(axis=2).argmin(axis=1)]


def halved(image):
    return image[::2, ::2].astype(float)


def assert_same_answers(first, second):
    for method in ("predict", "predict_proba"):
        for a, b in zip(*(getattr(m, method)(X[4:]) for m in (first, second)), strict=True):
            assert_array_equal(a, b, strict=True)


MODELS = {
    "stacked": lambda: LabelTransferClassifier(class_weight={0: 2.0}),
    "linear": lambda: LabelTransferClassifier(unary="linear", pairwise_weight=0),
    "scikit-learn unary": lambda: Votes(unary=GaussianNB()),
    "shards": lambda: Votes(matcher=PatchMatchGraphTransformer(shard_size=2)),
    "frozen": lambda: Votes(matcher=FrozenEstimator(PatchMatchGraphTransformer().fit(X[:5]))),
    "pipeline": lambda: make_pipeline(PatchMatchGraphTransformer(n_neighbors=3), Votes()),
    "precomputed": lambda: Votes().set_params(
        matcher__features=PrecomputedFeatures(X, [halved(image) for image in X])
    ),
    "latent": lambda: Latent(model="structured", unary=Votes(pairwise_weight="auto")),
    "chi2": lambda: Latent(model="bof", unary="chi2_svm"),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_loaded_model_gives_the_same_answers(name, tmp_path):
    model = MODELS[name]().fit(X[:5], y[:5])
    skpmg.save(model, tmp_path)
    loaded = skpmg.load(tmp_path)
    assert_same_answers(model, loaded)
    assert repr(loaded) == repr(model)


def test_boosted_trees_need_no_trust(tmp_path):
    sparse = [np.where(np.arange(40) % 8 == 0, labels > 0, -1) for labels in y[:3]]
    model = Votes(unary="boosted").fit(X[:3], sparse)
    skpmg.save(model, tmp_path)
    assert_same_answers(model, skpmg.load(tmp_path))


def test_a_loaded_transformer_is_mapped_and_feeds_the_same_predictor(tmp_path):
    graph = PatchMatchGraphTransformer(np.int64(3), tol=np.float32(0.05)).fit(X[:5])
    classifier = Votes().fit(graph.transform(X[:5]), y[:5])
    skpmg.save(graph, tmp_path)
    loaded = skpmg.load(tmp_path)
    assert_array_equal(*(classifier.predict(g.transform(X[5:]))[0] for g in (graph, loaded)))
    (shard,) = loaded.index_.graphs
    for array in (shard.library.segments[0].data, shard.matches[0].words):
        assert isinstance(array.base.base.obj, mmap.mmap)


def test_a_loaded_model_grows_as_the_original_does(tmp_path):
    model = Votes().fit(X[:4], y[:4])
    skpmg.save(model, tmp_path)
    loaded = skpmg.load(tmp_path)
    for each in (model, loaded):
        each.partial_fit(X[4:6], y[4:6]).relabel(X[:1], [y[0][::-1]]).remove(X[1:2])
    skpmg.save(loaded, tmp_path)
    assert_same_answers(model, loaded)  # whose files have just been replaced
    assert_same_answers(model, skpmg.load(tmp_path))


def test_parameters_keep_their_types(tmp_path):
    parameters = {"classes": range(12), "random_state": np.random.RandomState(3)}
    model = Votes(**parameters).set_params(matcher__storage=tmp_path / "store").fit(X[:3], y[:3])
    skpmg.save(model, tmp_path / "model")
    loaded = skpmg.load(tmp_path / "model")
    assert loaded.classes == range(12)
    assert loaded.matcher.storage == tmp_path / "store"
    assert loaded.random_state.rand() == model.random_state.rand()
    assert clone(loaded).fit(X[:3], y[:3]).classes_.tolist() == list(range(12))


def test_another_process_loads_without_pickle_or_skops(tmp_path):
    model = Votes().fit(X[:5], y[:5])
    skpmg.save(model, tmp_path / "model")
    np.save(tmp_path / "image.npy", X[6])
    script = """if True:
        import os, sys, numpy as np, skpmg, skpmg.transfer, skpmg.persistence
        os.chdir(sys.argv[1])
        events = []
        sys.addaudithook(lambda event, _: event == "pickle.find_class" and events.append(event))
        model = skpmg.load("model")
        assert not events and "skops" not in sys.modules
        np.save("labels.npy", model.predict([np.load("image.npy")])[0])
    """
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)
    assert_array_equal(np.load(tmp_path / "labels.npy"), model.predict(X[6:])[0])


def test_the_files_are_plain_arrays_and_json(tmp_path):
    model = Votes().fit(X[:3], y[:3])
    skpmg.save(model, tmp_path)
    manifest = json.loads((tmp_path / "skpmg-model.json").read_text())["model"]
    (values,) = (values for name, values, _ in manifest["objects"] if name == "graph.Segment")
    reference = values[manifest["types"]["graph.Segment"].index("data")]
    file, offset, dtype, shape, _ = manifest["arrays"][reference["array"]]
    path = tmp_path / manifest["files"][file]["name"]
    assert np.load(path).dtype == np.uint8
    expected = model.matcher_.index_.graphs[0].library.segments[0].data
    assert_array_equal(np.memmap(path, dtype, "r", offset, tuple(shape)), expected)


def test_a_users_type_is_loaded_only_when_named(tmp_path):
    model = Votes(unary=NearestMean()).fit(X[:5], y[:5])
    skpmg.save(model, tmp_path)
    with pytest.raises(ModelFileError, match=r"pass trusted=\[.*NearestMean'\]"):
        skpmg.load(tmp_path)
    with pytest.raises(ValueError, match="list of full type names"):
        skpmg.load(tmp_path, trusted=True)
    assert_same_answers(model, skpmg.load(tmp_path, trusted=[f"{__name__}.NearestMean"]))


@pytest.mark.parametrize("function", [halved, functools.partial(halved)], ids=["plain", "partial"])
def test_a_function_is_passed_at_load(function, tmp_path):
    model = Votes().set_params(matcher__features=function).fit(X[:5], y[:5])
    skpmg.save(model, tmp_path)
    with pytest.raises(ValueError, match=r"Pass functions=\{'features': \w+\}"):
        skpmg.load(tmp_path)
    assert_same_answers(model, skpmg.load(tmp_path, functions={"features": function}))


def test_the_cache_is_chosen_at_load(tmp_path):
    skpmg.save(Votes(memory=tmp_path / "old").fit(X[:3], y[:3]), tmp_path / "model")
    assert skpmg.load(tmp_path / "model").matcher_.memory is None
    skpmg.load(tmp_path / "model", memory=tmp_path / "new").predict(X[3:4])
    assert list((tmp_path / "new").rglob("*.pkl"))


def test_what_cannot_be_saved_leaves_no_folder(tmp_path):
    with pytest.raises(NotFittedError):
        skpmg.save(Votes(), tmp_path / "model")
    search = GridSearchCV(Votes(), {"n_neighbors": [2]}, cv=2).fit(X[:4], y[:4])
    with pytest.raises(TypeError, match="best_estimator_"):
        skpmg.save(search, tmp_path / "model")
    pipeline = make_pipeline(FunctionTransformer(lambda images: images), Votes()).fit(X[:3], y[:3])
    with pytest.raises(TypeError, match="FunctionTransformer, which cannot be stored"):
        skpmg.save(pipeline, tmp_path / "model")
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize("name", HOMES)
def test_every_listed_type_is_at_its_home(name):
    assert f"{type_named(name).__module__}.{type_named(name).__qualname__}" == HOMES[name]
