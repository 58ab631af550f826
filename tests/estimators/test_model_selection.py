"""Pipelines, searches, cross-validation and metadata routing."""

import numpy as np
import pytest
import sklearn
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.metrics import make_scorer
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    HalvingGridSearchCV,
    KFold,
    RandomizedSearchCV,
    cross_val_predict,
    cross_val_score,
    cross_validate,
    learning_curve,
    validation_curve,
)

from skpmg.metrics import get_scorer, mean_iou, pixel_accuracy
from tests.estimators.kit import (
    NEW,
    TRAIN,
    X,
    Y,
    latent,
    outputs,
    piped,
    piped_latent,
    piped_votes,
    same,
    stacked,
    votes,
    write_files,
)

EACH_ROUTE = pytest.mark.parametrize(
    ("make", "knob"),
    [
        (votes, "matcher__n_neighbors"),
        (latent, "unary__matcher__n_neighbors"),
        (piped_votes, "predictor__n_neighbors"),
        (piped_latent, "graph__n_neighbors"),
    ],
)


@pytest.fixture(params=["ragged", "equal heights", "stacked", "paths", "array of paths"])
def data(request, tmp_path):
    images, masks = X[:6], Y[:6]
    if request.param == "stacked":
        return np.stack(images), np.stack(masks)
    if "paths" in request.param:
        pair = write_files(tmp_path / "x", images), write_files(tmp_path / "y", masks)
        return pair if request.param == "paths" else [np.array(paths, str) for paths in pair]
    step = request.param == "ragged"
    return [[a[i * step :, i:] for i, a in enumerate(part)] for part in (images, masks)]


@EACH_ROUTE
def test_cross_validation_equals_a_loop_over_the_folds(make, knob, data):
    images, masks = data
    scores, predictions = [], []
    for train, test in KFold(3).split(images):
        model = make().fit([images[i] for i in train], [masks[i] for i in train])
        predicted = model.predict([images[i] for i in test])
        scores.append(mean_iou([masks[i] for i in test], predicted))
        predictions += list(predicted)
    assert cross_val_score(make(), images, masks, cv=3) == pytest.approx(scores)
    assert same(cross_val_predict(make(), images, masks, cv=3), predictions)


def test_halving_search_takes_every_container(data):
    search = HalvingGridSearchCV(
        votes(), {"n_neighbors": [1, 3]}, cv=2, factor=2, min_resources=4, error_score="raise"
    )
    assert search.fit(*data).best_score_ > 0


@EACH_ROUTE
def test_searches_and_curves_agree(make, knob):
    options = {"cv": 3, "error_score": "raise"}
    grid = GridSearchCV(make(), {knob: [1, 4]}, **options).fit(*TRAIN)
    means = grid.cv_results_["mean_test_score"]
    assert means[0] != means[1]
    random = RandomizedSearchCV(make(), {knob: [1, 4]}, n_iter=2, **options).fit(*TRAIN)
    assert random.best_score_ == grid.best_score_
    _, curve = validation_curve(make(), *TRAIN, param_name=knob, param_range=[1, 4], **options)
    assert curve.mean(axis=1) == pytest.approx(means)
    refitted = make().set_params(**grid.best_params_).fit(*TRAIN)
    assert same(outputs(grid), outputs(refitted))


@pytest.mark.parametrize("make", [votes, latent, piped_votes, stacked])
def test_a_learning_curve_starts_at_one_image(make):
    cv = [(np.arange(8), np.arange(8, 12))]
    _, _, scores = learning_curve(make(), X, Y, train_sizes=[1, 8], cv=cv, error_score="raise")
    assert 0 < scores[0, 0] < scores[1, 0]


@pytest.mark.parametrize("make", [piped_votes, latent])
def test_processes_give_the_same_scores_with_several_scorers(make):
    scoring = {
        "iou": get_scorer("mean_iou"),
        "pixels": get_scorer("pixel_accuracy"),
        "custom": make_scorer(pixel_accuracy),
    }
    knob = "pairwise_weight" if make is latent else "predictor__pairwise_weight"
    results = [
        GridSearchCV(make(), {knob: [0, 2]}, scoring=scoring, refit="iou", cv=3, n_jobs=n_jobs)
        .fit(*TRAIN)
        .cv_results_
        for n_jobs in (1, 2)
    ]
    for name in scoring:
        assert list(results[0][f"mean_test_{name}"]) == list(results[1][f"mean_test_{name}"])
    assert results[0]["mean_test_custom"] == pytest.approx(results[0]["mean_test_pixels"])


@pytest.mark.parametrize("predictor", [votes, latent])
def test_a_pipelines_own_memory_changes_nothing(predictor, tmp_path):
    expected = outputs(piped(predictor()).fit(*TRAIN))
    for _ in range(2):
        pipe = piped(predictor()).set_params(memory=str(tmp_path))
        assert same(outputs(pipe.fit(*TRAIN)), expected)


def test_a_pipeline_can_be_shown_and_asked_for_its_default_output():
    pipe = piped_votes().set_output(transform="default").fit(*TRAIN)
    assert "PatchMatchGraphTransformer" in pipe._repr_html_()
    assert list(pipe.classes_) == list(np.unique(TRAIN[1]))
    with pytest.raises(ValueError, match="transform must be"):
        pipe.set_output(transform="pandas")


def test_out_of_fold_probabilities_by_the_documented_way():
    folds = cross_validate(
        votes(classes=range(6)), X, Y, cv=3, return_estimator=True, return_indices=True
    )
    probabilities = {}
    for model, test in zip(folds["estimator"], folds["indices"]["test"], strict=True):
        probabilities.update(zip(test, model.predict_proba([X[i] for i in test]), strict=True))
    labels = cross_val_predict(votes(), X, Y, cv=3)
    assert same([probabilities[i].argmax(axis=2) for i in range(len(X))], labels)


def _library_groups(model):
    model = model[0] if hasattr(model, "steps") else getattr(model, "unary_", model).matcher_
    return len(set(model.library_.groups))


@pytest.mark.parametrize("is_routed", [False, True])
@EACH_ROUTE
def test_groups_reach_the_splitter_and_the_graph(make, knob, is_routed):
    groups = np.arange(12) // 2
    name = "graph__groups" if hasattr(make(), "steps") else "groups"
    options = {"cv": GroupKFold(3), "return_estimator": True, "error_score": "raise"}
    with sklearn.config_context(enable_metadata_routing=is_routed):
        if is_routed:
            folds = cross_validate(make(), X, Y, params={"groups": groups}, **options)
        else:
            folds = cross_validate(make(), X, Y, groups=groups, params={name: groups}, **options)
    assert [_library_groups(model) for model in folds["estimator"]] == [4, 4, 4]


@pytest.mark.parametrize("scoring", [None, get_scorer("mean_iou"), {"a": get_scorer("mean_iou")}])
@pytest.mark.parametrize(
    ("make", "knob"), [(votes, "weights"), (piped_votes, "predictor__weights")]
)
def test_a_routed_search_refits_with_groups(make, knob, scoring):
    refit = "a" if isinstance(scoring, dict) else True
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(
            make(), {knob: ["rank"]}, scoring=scoring, refit=refit, cv=GroupKFold(2)
        )
        search.set_params(error_score="raise").fit(X, Y, groups=np.arange(12) // 3)
        assert search.score(NEW, Y[8:]) > 0
    assert _library_groups(search.best_estimator_) == 4


def test_sample_weight_is_routed_to_score():
    weights = [1, 0, 0, 0]
    with sklearn.config_context(enable_metadata_routing=True):
        pipe = piped(votes().set_score_request(sample_weight=True)).fit(*TRAIN)
        assert pipe.score(NEW, Y[8:], sample_weight=weights) == pipe.score(NEW[:1], Y[8:9])
