"""Labels that are random per image can be known only by cheating, so must score at chance."""

import numpy as np
import pytest
import sklearn
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict
from sklearn.pipeline import Pipeline

from skpmg.datasets import make_scenes
from tests.estimators.kit import accuracy, graph, latent, piped, piped_votes, stacked, votes

N = 18
IMAGES, _ = make_scenes(N, shape=(24, 32), random_state=1)
# Each image is a class of its own, so any pixel that is right was leaked.
MASKS = [np.full((24, 32), index) for index in range(N)]
CV = KFold(3, shuffle=True, random_state=0)


def with_twins(noise):
    """Return each image and a noisy copy, their shared labels, and their groups."""
    rng = np.random.default_rng(0)
    twins = [(a + rng.normal(0, noise, a.shape)).clip(0, 255).astype(np.uint8) for a in IMAGES]
    return IMAGES + twins, MASKS * 2, np.tile(np.arange(N), 2)


def with_halves():
    """Return the same for pairs that look alike but share no pixel, so need `groups`."""
    rng = np.random.default_rng(0)
    colours = np.tile(rng.integers(20, 230, (N, 3)), (2, 1))
    images = [(colour + rng.integers(-9, 9, (24, 32, 3))).astype(np.uint8) for colour in colours]
    return images, MASKS * 2, np.tile(np.arange(N), 2)


def frozen_pipeline(images=IMAGES, groups=None):
    frozen = FrozenEstimator(graph().fit(images, groups=groups))
    return Pipeline([("graph", frozen), ("predictor", votes())])


def frozen_matcher():
    return votes(matcher=FrozenEstimator(graph().fit(IMAGES)))


def cached(tmp_path):
    return piped(votes(memory=tmp_path), memory=tmp_path)


@pytest.mark.parametrize("make", [votes, piped_votes, frozen_pipeline, frozen_matcher])
def test_no_image_votes_on_itself(make):
    assert accuracy(MASKS, make().fit(IMAGES, MASKS).predict(IMAGES)) == 0


@pytest.mark.parametrize("make", [votes, latent, piped_votes, frozen_pipeline, frozen_matcher])
def test_no_held_out_image_is_known(make):
    assert accuracy(MASKS, cross_val_predict(make(), IMAGES, MASKS, cv=CV)) == 0


def test_a_shared_cache_carries_no_label_between_folds(tmp_path):
    cached(tmp_path).fit(IMAGES, MASKS).predict(IMAGES)
    search = GridSearchCV(cached(tmp_path), {"predictor__n_neighbors": [1, 5]}, cv=CV)
    assert search.fit(IMAGES, MASKS).best_score_ == 0


@pytest.mark.parametrize("make", [frozen_pipeline, frozen_matcher])
def test_a_frozen_graph_finds_the_labels_of_a_shuffled_subset_by_id(make):
    subset = np.random.default_rng(0).permutation(N)[:7]
    model = make().fit([IMAGES[i] for i in subset], [MASKS[i] for i in subset])
    brighter = [np.minimum(IMAGES[i], 254) + 1 for i in subset]
    assert accuracy([MASKS[i] for i in subset], model.predict(brighter)) > 0.95


@pytest.mark.parametrize("noise", [0, 2])
@pytest.mark.parametrize("make", [votes, piped_votes])
def test_copies_are_grouped_without_being_told(make, noise):
    images, masks, _ = with_twins(noise)
    assert accuracy(masks, make().fit(images, masks).predict(images)) == 0


@pytest.mark.parametrize("route", ["direct", "graph", "predictor", "routed", "frozen", "none"])
def test_a_group_never_votes_on_itself(route):
    images, masks, groups = with_halves()
    if route in ("direct", "none"):
        model = votes().fit(images, masks, groups if route == "direct" else None)
    elif route == "frozen":
        model = frozen_pipeline(images, groups).fit(images, masks)
    else:
        with sklearn.config_context(enable_metadata_routing=route == "routed"):
            name = "groups" if route == "routed" else f"{route}__groups"
            model = piped_votes().fit(images, masks, **{name: groups})
    score = accuracy(masks, model.predict(images))
    assert score > 0.9 if route == "none" else score == 0


@pytest.mark.parametrize("is_in_library", [True, False])
def test_out_of_fold_votes_come_from_other_groups(is_in_library):
    images, masks, groups = with_halves()
    fields = graph().fit(images if is_in_library else images[:N]).transform(images)
    maps = votes().fit_out_of_fold(fields, masks, groups)
    assert max(part[..., group].max() for part, group in zip(maps, groups, strict=True)) < 0.01


def test_out_of_fold_probabilities_of_the_default_unary_know_nothing():
    maps = stacked().fit_out_of_fold(IMAGES, MASKS)
    assert np.mean([np.mean(part.argmax(axis=2) == i) for i, part in enumerate(maps)]) <= 1 / N
