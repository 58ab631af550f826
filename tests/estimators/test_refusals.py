"""Parameters that are wrong, contradictory or idle, and jobs past a limit."""

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression

from tests.estimators.kit import NEW, TRAIN, X, Y, graph, latent, outputs, same, stacked, votes


@pytest.mark.parametrize("value", ["nonsense", -7.5, np.nan, np.zeros((3, 3, 3)), object()])
@pytest.mark.parametrize("make", [graph, votes, latent])
def test_every_parameter_is_checked_and_named(make, value):
    takes_a_path = {"memory", "storage", "palette"} if isinstance(value, str) else set()
    for name in make().get_params(deep=False).keys() - takes_a_path:
        with pytest.raises((ValueError, TypeError), match=name):
            make(**{name: value}).fit(X[:2], Y[:2])


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (graph(n_neighbors=501), "n_neighbors.*500"),
        (graph(patch_size=65), "patch_size.*64"),
        (graph(stride=257), "stride.*256"),
        (graph(scale=1e4), "smaller scale"),
        (graph(scale=1e300), "smaller scale"),
        (graph(scale=0.5, max_size=9), "only one"),
        (graph(flat_threshold=3), "no effect"),
        (votes(n_neighbors=501), "n_neighbors.*500"),
        (votes(n_neighbors=3, matcher=graph(n_neighbors=4)), "contradicts"),
        (votes(patch_size=4, matcher=graph(patch_size=(4, 6))), "contradicts"),
        (votes(matcher=graph(ignore_label=0)), "not to its matcher"),
        (votes(matcher=graph(n_jobs=0)), "n_jobs"),
        (votes(matcher=FrozenEstimator(graph())), "not fitted"),
        (votes(unary=LogisticRegression), "unary must be"),
        (votes(class_weight={77: 2}), "class_weight names"),
        (votes(classes=[0, 1]), "classes"),
    ],
)
def test_refused_settings(estimator, message):
    with pytest.raises((ValueError, MemoryError), match=message):
        estimator.fit(*TRAIN)


def test_two_spellings_of_one_patch_size_agree():
    assert votes(patch_size=6, matcher=graph(patch_size=[6, 6])).fit(*TRAIN).matcher_.stride_ == 3


@pytest.fixture(scope="module")
def fields():
    return graph(n_neighbors=4).fit(TRAIN[0]).transform(X)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"n_neighbors": 5}, "Raise the transformer's"),
        ({"patch_size": 6}, "transformer's patch_size"),
        ({"matcher": graph()}, "would not be used"),
    ],
)
def test_search_settings_cannot_apply_to_fields(fields, params, message):
    with pytest.raises(ValueError, match=message):
        votes(**params).fit(fields[:8], Y[:8])


@pytest.mark.parametrize("make", [votes, latent])
def test_fields_of_another_library_and_images_in_their_place_are_refused(fields, make):
    fitted, foreign = make().fit(fields[:8], Y[:8]), graph().fit(X[:5]).transform(NEW)
    with pytest.raises(ValueError, match=r"image 1 .*another library"):
        fitted.predict([fields[8], foreign[0]])
    with pytest.raises(ValueError, match="another library"):
        make().fit([fields[0], foreign[0]], Y[:2])
    with pytest.raises(TypeError, match="fitted on match fields"):
        fitted.predict(NEW)
    with pytest.raises(TypeError, match="mixes"):
        make().fit([fields[0], X[1]], Y[:2])
    with pytest.raises(ValueError, match="nothing could vote"):
        make().fit(fields[8:], Y[8:])


@pytest.mark.parametrize(
    ("make", "change"),
    [
        (graph, {"n_neighbors": 3}),
        (votes, {"weights": "rank"}),
        (votes, {"unary": "stacked"}),
        (votes, {"matcher__stride": 2}),
    ],
)
def test_partial_fit_refuses_a_parameter_that_changed_since_fit(make, change):
    fitted = make().fit(X[:4], Y[:4]).set_params(n_jobs=2).partial_fit(X[4:6], Y[4:6])
    with pytest.raises(ValueError, match="has changed"):
        fitted.set_params(**change).partial_fit(X[6:8], Y[6:8])


@pytest.mark.parametrize(
    ("make", "methods"),
    [
        (graph, "transform remove kneighbors_graph image_similarity"),
        (stacked, "predict predict_proba predict_uncertainty rank_for_labeling remove"),
        (latent, "predict predict_proba predict_uncertainty predict_words"),
    ],
)
def test_methods_need_a_fit(make, methods):
    for method in methods.split():
        with pytest.raises(NotFittedError):
            getattr(make(), method)(NEW)


@pytest.mark.parametrize("make", [graph, votes, latent])
def test_an_oversized_image_is_refused_before_it_is_copied(make):
    huge = np.broadcast_to(np.uint8(0), (70_000, 70_000))
    with pytest.raises(ValueError, match="tiles"):
        make().fit([huge], [huge])


@pytest.mark.parametrize(
    ("estimator", "advice"),
    [(graph(n_neighbors=500, stride=1), "stride"), (votes(classes=range(4000)), "classes")],
)
def test_an_image_whose_work_cannot_fit_in_memory_is_refused(estimator, advice, monkeypatch):
    expected = outputs(estimator.fit(X[:2], Y[:2]), NEW[:1])
    monkeypatch.setattr("skpmg._resources.physical_memory", lambda: 2**27)
    with pytest.raises(MemoryError, match=advice):
        outputs(estimator, [np.tile(NEW[0], (20, 20, 1))])
    assert same(outputs(estimator, NEW[:1]), expected)
