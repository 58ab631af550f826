"""With `memory`, each piece of work is done once, and no result changes."""

from collections import Counter

import joblib
import numpy as np
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.tree import DecisionTreeClassifier

import skpmg
from skpmg.graph._index import Index
from skpmg.transfer import _training
from skpmg.transfer._model import Model
from tests.estimators.kit import (
    NEW,
    TRAIN,
    X,
    Y,
    graph,
    latent,
    outputs,
    piped,
    same,
    stacked,
    votes,
    write_files,
)


@pytest.fixture
def work(monkeypatch):
    """Count the graphs built, the images matched, the unaries trained and the images scored."""
    counts = Counter()

    def count(owner, method, name):
        original = getattr(owner, method)

        def counted(*arguments):
            counts[name] += 1
            return original(*arguments)

        monkeypatch.setattr(owner, method, counted)

    count(Index, "_grow", "graphs")
    count(Index, "search", "matchings")
    count(_training, "_train_unary", "unaries")
    count(Model, "_tiled", "scorings")
    return counts


def test_a_search_does_each_piece_of_work_once(work, tmp_path):
    grid = {"predictor__n_neighbors": [1, 3, 5], "predictor__pairwise_weight": [0, 2]}
    cached = GridSearchCV(piped(votes(memory=tmp_path), memory=tmp_path), grid, cv=3, refit=False)
    cached.fit(X, Y)
    assert work == {"graphs": 3, "matchings": 3 * 12, "unaries": 3 * 3, "scorings": 3 * 12}
    plain = GridSearchCV(piped(votes()), grid, cv=3, refit=False).fit(X, Y)
    assert same(cached.cv_results_["mean_test_score"], plain.cv_results_["mean_test_score"])


@pytest.mark.parametrize("make", [stacked, latent])
def test_memory_flows_inward_and_another_crf_weight_repeats_nothing(make, work, tmp_path):
    outputs(make(memory=tmp_path, pairwise_weight=1).fit(*TRAIN))
    assert work["graphs"] == work["unaries"] == 1
    work.clear()
    found = outputs(make(memory=tmp_path, pairwise_weight=4).fit(*TRAIN))
    assert not work
    assert same(found, outputs(make(pairwise_weight=4).fit(*TRAIN)))


def test_memory_reaches_a_frozen_matcher(work, tmp_path):
    frozen = FrozenEstimator(graph().fit(TRAIN[0]))
    for k in (2, 3):
        votes(matcher=frozen, n_neighbors=k, memory=tmp_path).fit(*TRAIN).predict(NEW)
    assert work["matchings"] == len(X)
    assert frozen.estimator.memory is None


@pytest.mark.parametrize("make", [graph, votes, latent])
def test_a_fitted_estimator_obeys_a_change_of_memory(make, work, tmp_path):
    fitted = make(memory=tmp_path).fit(*TRAIN)
    files = set(tmp_path.rglob("*"))
    outputs(fitted.set_params(memory=None))
    assert set(tmp_path.rglob("*")) == files


def test_another_version_starts_afresh(work, tmp_path, monkeypatch):
    votes(memory=tmp_path).fit(*TRAIN).predict(NEW)
    once = work.copy()
    monkeypatch.setattr(skpmg, "__version__", "99")
    votes(memory=tmp_path).fit(*TRAIN).predict(NEW)
    assert work == once + once


@pytest.mark.parametrize("changed", ["x/00.png", "y/00.png", "x/11.png"])
def test_a_changed_file_is_noticed(changed, tmp_path):
    images, masks = write_files(tmp_path / "x", X), write_files(tmp_path / "y", Y)

    def run(memory):
        return outputs(votes(memory=memory).fit(images[:8], masks[:8]), images[8:])

    before = run(tmp_path / "cache")
    (tmp_path / changed).write_bytes((tmp_path / changed).with_name("09.png").read_bytes())
    after = run(tmp_path / "cache")
    assert not same(after, before)
    assert same(after, run(None))


SEARCH_SETTINGS = [
    {"n_neighbors": 3},
    {"patch_size": 6},
    {"metric": "ssd"},
    {"features": "raw"},
    {"features": "lab_edge_row"},
    {"scale": 0.75},
    {"max_size": 20},
    {"min_size": 8},
    {"stride": 3},
    {"flips": "both"},
    {"init": "random"},
    {"moves": ("propagation",)},
    {"max_iter": 0},
    {"tol": 0},
    {"flat_neighbors": 1, "flat_threshold": 255},
    {"intensity_range": (50, 200)},
    {"shard_size": 3},
    {"random_state": 1},
]
LEARNING_SETTINGS = [
    {"n_neighbors": 2},
    {"patch_size": (4, 6)},
    {"weights": "rank"},
    {"weights": "uniform"},
    {"weights": "cost"},
    {"unary": "linear"},
    {"unary": DecisionTreeClassifier(max_depth=1)},
    {"unary": DecisionTreeClassifier(max_depth=2)},
    {"pairwise_weight": 3},
    {"pairwise_weight": "auto"},
    {"class_weight": "balanced"},
    {"class_weight": {0: 9}},
    {"classes": range(8)},
    {"ignore_label": 0},
]


def test_every_parameter_has_an_effect_and_a_cache_entry_of_its_own(tmp_path):
    memory, seen = joblib.Memory(tmp_path, mmap_mode="r", verbose=0), {}
    for params in [{}, *({"matcher": graph(**p)} for p in SEARCH_SETTINGS), *LEARNING_SETTINGS]:
        expected = outputs(votes(**params).fit(*TRAIN), NEW[:2])
        assert same(outputs(votes(memory=memory, **params).fit(*TRAIN), NEW[:2]), expected), params
        assert seen.setdefault(joblib.hash(expected), params) is params


def test_groups_order_and_growth_have_cache_entries_of_their_own(tmp_path):
    steps = [
        lambda model: model.fit(*TRAIN),
        lambda model: model.fit(*TRAIN, groups=np.arange(8) // 4),
        lambda model: model.fit(X[:8], [np.full((24, 32), -1), *Y[1:8]]),
        lambda model: model.fit([255 - X[0], *X[1:8]], [np.full((24, 32), -1), *Y[1:8]]),
        lambda model: model.fit(X[7::-1], Y[7::-1]),
        lambda model: model.fit(X[:4], Y[:4]).partial_fit(X[4:8], Y[4:8]),
        lambda model: model.fit(*TRAIN).relabel(X[:1], Y[1:2]),
        lambda model: model.fit(*TRAIN).remove(X[:1]),
    ]
    for step in steps:
        assert same(outputs(step(votes(memory=tmp_path)), X[6:]), outputs(step(votes()), X[6:]))


def test_without_a_cache_a_unary_need_not_be_picklable():
    class Local(DecisionTreeClassifier):
        pass

    fitted = votes(unary=Local(max_depth=3)).fit(*TRAIN)
    assert same(
        outputs(fitted), outputs(votes(unary=DecisionTreeClassifier(max_depth=3)).fit(*TRAIN))
    )
