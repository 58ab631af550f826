"""Libraries gain and lose images, and labels change, without a new fit."""

import copy

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

from skpmg import LabelTransferClassifier, PatchMatchGraphTransformer
from skpmg.datasets import make_scenes
from skpmg.graph._duplicates import lookalikes, thumbnail
from skpmg.graph._graph import Graph

X, y = make_scenes(30, shape=(32, 40), random_state=0)
X, y = list(X), list(y)
shardings = pytest.mark.parametrize("shard_size", [None, 5])


def transformer(**parameters):
    return PatchMatchGraphTransformer(3, features="lab_edge_row", scale=1, **parameters)


def voter(**parameters):
    parameters = {"unary": "votes", "pairwise_weight": 0, "matcher": transformer(), **parameters}
    return LabelTransferClassifier(**parameters)


def check_fields(graph, library, images):
    """Every list is full and sorted, shuns its own group, and holds the true costs."""
    members = graph.transform(library)
    assert graph.library_.ids == tuple(field.image_id for field in members)
    groups = graph.library_.groups
    patches = [
        sliding_window_view(field.levels[0].features.astype(int), (8, 8), (0, 1))
        for field in members
    ]
    for field in graph.transform(images):
        (level,) = field.levels
        index, cost = level.image_index, level.cost
        assert index.min() >= 0
        assert (np.diff(cost) >= 0).all()
        assert (np.diff(np.sort(index)) > 0).all()
        own = graph.library_.positions.get(field.image_id, [])
        assert not np.isin(groups[index], groups[own]).any()
        found = np.array(patches)[index, level.row, level.col]
        found = np.where(level.flip[..., None, None, None] == 1, found[..., ::-1], found)
        asked = sliding_window_view(level.features.astype(int), (8, 8), (0, 1))
        asked = asked[:: level.stride, :: level.stride, None]
        assert_array_equal(np.abs(found - asked).sum(axis=(3, 4, 5)), cost)


def mean_cost(graph, images):
    return np.mean([field.levels[0].cost.mean() for field in graph.transform(images)])


@shardings
def test_a_grown_graph_is_as_good_as_one_fit(shard_size):
    grown = transformer(shard_size=shard_size)
    for start, stop in [(0, 1), (1, 2), (2, 9), (9, 22), (22, 23), (23, 24)]:
        grown.partial_fit(X[start:stop])
    check_fields(grown, X[:24], X[:26])
    whole = transformer(shard_size=shard_size).fit(X[:24])
    for images in (X[:24], X[24:]):
        assert mean_cost(grown, images) < 1.05 * mean_cost(whole, images)


def test_old_images_gain_matches_without_searching_again(monkeypatch):
    graph, searched, iterated = transformer().fit(X[:28]), set(), Graph.iterated

    def spy(self, iteration, images, workers):
        searched.update(images)
        return iterated(self, iteration, images, workers)

    monkeypatch.setattr(Graph, "iterated", spy)
    graph.partial_fit(X[28:29])
    assert searched == {28}
    assert np.count_nonzero(graph.image_similarity()[:28, 28]) > 14


def test_full_shards_are_not_touched_by_growth():
    graph = transformer(shard_size=4).fit(X[:9])
    before = graph.index_.graphs
    after = graph.partial_fit(X[9:14]).index_.graphs
    assert [len(shard.library) for shard in after] == [4, 4, 4, 2]
    assert after[:2] == before[:2]


def test_shards_find_matches_as_good_as_one_library():
    whole, sharded = (transformer(shard_size=size).fit(X[:12]) for size in (None, 5))
    assert mean_cost(sharded, X[10:16]) < 1.02 * mean_cost(whole, X[10:16])


@shardings
def test_groups_reach_across_calls(shard_size):
    graph = transformer(shard_size=shard_size).fit(X[:8], groups=list("aabbccdd"))
    graph.partial_fit([*X[8:10], X[2]], groups=["a", "e", "d"])
    groups = graph.library_.groups
    assert groups[8] == groups[0] != groups[9]
    assert groups[2] == groups[6]  # the copy of a "b" is a "d"
    check_fields(graph, [*X[:10], X[2]], X[:11])


@shardings
@pytest.mark.parametrize("gone", [[0], [3, 11], [5, 6, 7, 8, 9]])
def test_removal_leaves_full_lists_into_the_rest(shard_size, gone):
    graph = transformer(shard_size=shard_size).fit(X[:12]).remove([X[i] for i in gone])
    rest = [image for i, image in enumerate(X[:12]) if i not in gone]
    check_fields(graph, rest, X[:13])
    assert mean_cost(graph, rest) < 1.05 * mean_cost(transformer().fit(rest), rest)
    check_fields(graph.partial_fit(X[12:14]), rest + X[12:14], X[:15])


def test_a_small_removal_only_mends_the_lists_that_lost_a_match():
    graph = transformer().fit(X).remove([7])
    rest = X[:7] + X[8:]
    assert graph.n_iter_ == 0
    check_fields(graph, rest, X[:9])
    assert mean_cost(graph, rest) < 1.02 * mean_cost(transformer().fit(rest), rest)


@shardings
def test_refining_lowers_the_cost(shard_size):
    graph = transformer(init="random", max_iter=1, shard_size=shard_size).fit(X[:10])
    before = graph.objective_[-1]
    graph.refine(max_iter=3, tol=0)
    assert graph.objective_[0] == before > graph.objective_[-1]
    assert (np.diff(graph.objective_) <= 0).all()
    check_fields(graph, X[:10], X[:11])


def test_the_cache_follows_the_library(tmp_path):
    cached, plain = (transformer(memory=memory).fit(X[:6]) for memory in (tmp_path, None))
    for change in (lambda g: g.partial_fit(X[6:9]), lambda g: g.remove([1]), lambda g: g.refine()):
        cached.transform(X[8:10])
        fields = (change(graph).transform(X[8:10]) for graph in (cached, plain))
        for first, second in zip(*fields, strict=True):
            assert_array_equal(first.levels[0].matches.words, second.levels[0].matches.words)


def test_a_failed_addition_loses_nothing():
    model = voter().fit(X[:5], y[:5])
    before = model.predict_proba(X[7:8])[0]
    with pytest.raises(ValueError, match="mask"):
        model.partial_fit(X[5:7], [y[5], y[6][:20]])
    assert len(model.matcher_.library_) == 5
    assert_array_equal(model.predict_proba(X[7:8])[0], before)


@pytest.mark.parametrize("unary", ["votes", "stacked"])
def test_growing_in_steps_is_as_accurate_as_one_fit(unary):
    grown = voter(unary=unary)
    for start in range(0, 18, 9):
        grown.partial_fit(X[start : start + 9], y[start : start + 9])
    whole = voter(unary=unary).fit(X[:18], y[:18])
    first, second = (np.mean(np.stack(m.predict(X[18:])) == y[18:]) for m in (grown, whole))
    assert first > second - 0.02


@pytest.mark.parametrize(("unary", "label"), [("votes", 5), ("votes", 999), ("stacked", 5)])
def test_a_new_class_is_learnt_and_the_old_ones_are_kept(unary, label):
    masks = [10 * labels.astype(int) for labels in y]

    def marked(index):
        image, labels = X[index].copy(), masks[index].copy()
        noise = np.random.default_rng(index).integers(0, 40, (16, 18, 3))
        image[8:24, 10:28], labels[8:24, 10:28] = noise + np.array([215, 0, 215]), label
        return image, labels

    model = voter(unary=unary).fit(X[:13], masks[:13])
    old, before = model.classes_, np.stack(model.predict(X[28:]))
    model.partial_fit(*zip(marked(25), strict=True))
    assert model.classes_.tolist() == sorted([*old.tolist(), label])
    assert np.mean(model.predict([marked(27)[0]])[0][11:21, 13:25] == label) > 0.8
    assert np.mean(np.stack(model.predict(X[28:])) == before) > 0.85


def test_relabelling_equals_a_fit_on_the_right_labels_and_matches_nothing():
    wrong = [labels[::-1] for labels in y[:3]]
    model, right = (voter().fit(X[:6], first + y[3:6]) for first in (wrong, y[:3]))
    index = model.matcher_.index_
    model.relabel(X[:3], y[:3])
    assert model.matcher_.index_ is index
    assert_allclose(*(m.predict_proba(X[6:7])[0] for m in (model, right)), atol=1e-6)
    with pytest.raises(ValueError, match="Add it with partial_fit"):
        model.relabel(X[7:8], y[7:8])


def test_a_removed_image_no_longer_votes():
    model = voter().fit(X[:6], [np.full((32, 40), 77), *y[1:6]])
    original = copy.copy(model)
    assert model.remove(X[:1]).predict_proba(X[6:7])[0][..., -1].max() == 0
    assert original.predict_proba(X[6:7])[0][..., -1].max() > 0.1


def test_a_classifier_on_fields_grows_after_its_transformer():
    graph = transformer().fit(X[:6])
    on_fields = voter(matcher=None).fit(graph.transform(X[:6]), y[:6])
    on_fields.partial_fit(graph.partial_fit(X[6:9]).transform(X[6:9]), y[6:9])
    on_images = voter().fit(X[:6], y[:6]).partial_fit(X[6:9], y[6:9])
    assert_array_equal(
        on_fields.predict(graph.transform(X[9:10]))[0], on_images.predict(X[9:10])[0]
    )


def test_near_copies_are_found_across_blocks_and_flips(monkeypatch):
    monkeypatch.setattr("skpmg.graph._duplicates._BLOCK", 4)
    images = [*X[:10], X[1][::-1], X[9][:, ::-1], X[1][::-1, ::-1]]
    thumbnails = np.array([thumbnail(image) for image in images])
    assert sorted(lookalikes(thumbnails)) == [(1, 10), (1, 12), (9, 11), (10, 12)]
    assert sorted(lookalikes(thumbnails, first=12)) == [(1, 12), (10, 12)]
