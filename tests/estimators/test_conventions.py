"""scikit-learn's conventions: its checks, clone, pickling, callbacks, and repeatable results."""

import copy
import pickle

import joblib
import numpy as np
import pytest
from sklearn.base import BaseEstimator, clone
from sklearn.callback import ScoringMonitor
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.utils import estimator_checks

from skpmg import LatentCRFBoFSegmenter
from skpmg.datasets import make_scenes
from skpmg.metrics import get_scorer
from tests.estimators.kit import (
    NEW,
    TRAIN,
    X,
    Y,
    graph,
    latent,
    outputs,
    piped,
    piped_votes,
    same,
    stacked,
    votes,
)

CHECKS_WITHOUT_DATA = """
    estimator_cloneable estimator_tags_renamed valid_tag_types estimator_repr mixin_order
    no_attributes_set_in_init do_not_raise_errors_in_init_or_set_params get_params_invariance
    parameters_default_constructible set_params
"""
CHECKS_ON_ROWS = """
    fit_score_takes_y estimators_overwrite_params dont_overwrite_parameters fit_check_is_fitted
    estimators_fit_returns_self readonly_memmap_input estimators_unfitted estimators_dtypes
    pipeline_consistency estimators_pickle f_contiguous_array_estimator dict_unchanged
    methods_sample_order_invariance methods_subset_invariance fit2d_1sample fit2d_1feature
    fit_idempotent
"""


def words(**params):
    return latent(model="structured", n_words=6, tol=0.5, **params)


def as_images(rows):
    rows = np.asarray(rows, float)
    return [np.resize(128 + 120 * np.tanh(row / 3), (9, 9)).astype(np.uint8) for row in rows]


class OnRows(BaseEstimator):
    """Shows an estimator each row of a table as a tiny image of one class."""

    def __init__(self, estimator):
        self.estimator = estimator

    def fit(self, X, y):
        masks = [np.full((9, 9), int(label) + 9) for label in np.asarray(y)]
        # The inner estimator is fitted in place of a clone, so that the checks see what it does.
        self.fitted_ = copy.deepcopy(self.estimator).fit(as_images(X), masks)
        assert joblib.hash(self.fitted_.get_params()) == joblib.hash(self.estimator.get_params())
        return self

    def predict(self, X):
        estimator = getattr(self, "fitted_", self.estimator)
        state = dict(vars(estimator))
        result = [np.concatenate(outputs(estimator, [image]), axis=None) for image in as_images(X)]
        assert all(value is state[name] for name, value in vars(estimator).items())
        return np.nan_to_num(result, posinf=-1)


@pytest.mark.parametrize("name", CHECKS_WITHOUT_DATA.split())
@pytest.mark.parametrize("make", [graph, stacked, LatentCRFBoFSegmenter])
def test_estimator_checks_that_need_no_data(make, name):
    getattr(estimator_checks, f"check_{name}")(type(make()).__name__, make())


@pytest.mark.parametrize("name", CHECKS_ON_ROWS.split())
@pytest.mark.parametrize("make", [graph, votes, latent])
def test_estimator_checks_on_rows_made_into_images(make, name):
    getattr(estimator_checks, f"check_{name}")("OnRows", OnRows(make()))


@pytest.fixture(scope="module", params=[graph, votes, stacked, words])
def case(request):
    fitted = request.param().fit(*TRAIN)
    return request.param, fitted, outputs(fitted)


def test_threads_and_progress_bars_change_nothing(case, capsys):
    make, _, expected = case
    assert same(outputs(make(n_jobs=3, verbose=1).fit(*TRAIN)), expected)
    assert capsys.readouterr().err


def test_the_batch_and_its_order_change_nothing(case, capsys):
    _, fitted, _ = case
    images = [NEW[0], X[0], NEW[1]]
    alone = [array for image in images for array in outputs(fitted, [image])]
    together = outputs(fitted, images[::-1])
    assert sorted(map(joblib.hash, alone)) == sorted(map(joblib.hash, together))
    assert capsys.readouterr() == ("", "")


def test_copies_behave_like_the_original(case, tmp_path):
    _, fitted, expected = case
    joblib.dump(fitted, tmp_path / "model")
    for other in (
        pickle.loads(pickle.dumps(fitted)),
        copy.deepcopy(fitted),
        joblib.load(tmp_path / "model", mmap_mode="r"),
    ):
        assert same(outputs(other), expected)
    with pytest.raises(NotFittedError):
        outputs(clone(fitted))


def test_a_second_fit_forgets_the_first(case):
    make, _, expected = case
    grey = [image[..., 0] for image in NEW[:2]]
    assert same(outputs(make().fit(grey, [mask + 9 for mask in Y[8:10]]).fit(*TRAIN)), expected)


def test_random_state_matters(case):
    make, _, expected = case
    assert not same(outputs(make(random_state=1).fit(*TRAIN)), expected)


@pytest.mark.parametrize("make", [graph, votes, latent])
def test_a_random_state_object_is_repeatable_and_none_is_fixed_at_fit(make):
    first, second = (make(random_state=np.random.RandomState(0)).fit(*TRAIN) for _ in range(2))
    assert same(outputs(first), outputs(second))
    unseeded = make(random_state=None).fit(*TRAIN)
    assert same(outputs(unseeded), outputs(unseeded))


def test_images_and_fields_give_the_same_result(case):
    make, fitted, expected = case
    if make is graph:
        fields, again = graph().fit_transform(*TRAIN), fitted.transform(TRAIN[0])
        assert same([f.levels[0].cost for f in fields], [f.levels[0].cost for f in again])
    else:
        assert same(outputs(piped(make()).fit(*TRAIN)), expected)


@pytest.mark.parametrize("make", [stacked, words])
def test_so_they_do_with_groups_void_and_a_working_size_below_the_images(make):
    images, masks = make_scenes(5, shape=(60, 80), size_jitter=0.2)
    masks = [None, np.full(masks[1].shape, -1), *masks[2:]]
    groups, name = [0, 1, 2, 2, 3], "matcher__scale" if make is stacked else "unary__matcher__scale"
    direct = make().set_params(**{name: 0.5}).fit(images, masks, groups)
    pipe = piped(make(), scale=0.5)
    pipe.fit(images, masks, graph__groups=groups, predictor__groups=groups)
    assert same(outputs(direct, images[:3]), outputs(pipe, images[:3]))


@pytest.mark.parametrize("make", [lambda: graph(features="raw"), stacked, words])
def test_inputs_are_neither_changed_nor_kept(make):
    images, masks = [image.copy() for image in X[:4]], [mask.astype(np.int16) for mask in Y[:4]]
    for array in images + masks:
        array.flags.writeable = False
    fitted = make().fit(images, masks)
    fields = fitted.transform(NEW[:1] + images) if hasattr(fitted, "transform") else None
    before = joblib.hash([fitted, fields])
    assert same(images + masks, X[:4] + Y[:4])
    for array in images + masks:
        array.flags.writeable = True
        array[:] = 0
    assert joblib.hash([fitted, fields]) == before


def test_a_field_does_not_follow_its_array():
    image = NEW[0].copy()
    (field,) = graph(features="raw").fit(X[:3]).transform([image])
    image[:] = 0
    assert same([field.image, field.levels[0].features], [NEW[0], NEW[0]])


@pytest.mark.parametrize("make", [votes, latent, piped_votes])
def test_a_frozen_predictor_ignores_fit_and_can_be_scored(make):
    fitted = make().fit(*TRAIN)
    frozen = clone(FrozenEstimator(fitted)).fit(NEW, Y[8:])
    assert get_scorer("mean_iou")(frozen, NEW, Y[8:]) == fitted.score(NEW, Y[8:])


class Recorder:
    """A callback that notes each task's end, and there calls `react` with all the names so far."""

    def __init__(self, react=lambda tasks: False):
        self.tasks, self.react = [], react

    def setup(self, estimator, context): ...
    def teardown(self, estimator, context): ...
    def on_fit_task_begin(self, estimator, context): ...

    def on_fit_task_end(self, estimator, context):
        self.tasks.append(context.task_name)
        return self.react(self.tasks)


def test_callbacks_see_the_classifiers_steps():
    recorder = Recorder()
    votes().set_callbacks(recorder).fit(*TRAIN)
    assert recorder.tasks == ["match", "unary", "pairwise", "fit"]


@pytest.mark.parametrize("order", [(True, False), (False, True)])
def test_a_callback_can_end_the_search_whatever_is_in_the_cache(order, tmp_path):
    def fit(stops, **params):
        callbacks = [Recorder(lambda tasks: True)] * stops
        return graph(init="random", **params).set_callbacks(*callbacks).fit(X[:8])

    for stops in order:
        fitted = fit(stops, memory=tmp_path)
        assert (fitted.n_iter_ == 1) == stops
        assert same(outputs(fitted, X[6:]), outputs(fit(stops), X[6:]))


@pytest.mark.parametrize("make", [votes, latent])
def test_a_scoring_monitor_scores_the_fitted_predictor(make):
    monitor = ScoringMonitor(scoring={"score": get_scorer("mean_iou")})
    fitted = make().set_callbacks(monitor).fit(*TRAIN)
    scores = [row["score"] for row in monitor.get_logs().data if row.get("score") is not None]
    assert scores == [fitted.score(*TRAIN)]


def test_a_searchs_callbacks_reach_the_steps_of_a_pipeline():
    seen = []

    class Propagated(Recorder):
        max_propagation_depth = None

        def on_fit_task_end(self, estimator, context):
            seen.append(context.task_name)

    search = GridSearchCV(piped_votes(), {"predictor__n_neighbors": [2]}, cv=2)
    search.set_callbacks(Propagated()).fit(*TRAIN)
    assert seen.count("unary") == 3
    assert "iteration" in seen


def interrupt(tasks):
    if tasks[-1] in ("iteration", "pairwise", "weights"):
        raise KeyboardInterrupt


@pytest.mark.parametrize("cause", ["file", "mask", "interrupt"])
@pytest.mark.parametrize(
    ("make", "method"),
    [
        (graph, "fit"),
        (graph, "partial_fit"),
        (votes, "fit"),
        (votes, "partial_fit"),
        (latent, "fit"),
    ],
)
def test_a_failure_leaves_a_fitted_estimator_as_it_was(make, method, cause, tmp_path):
    fitted = make().fit(X[:4], Y[:4])
    expected, state = outputs(fitted), dict(vars(fitted))
    images, masks = X[4:8], [mask + 1 for mask in Y[4:8]]
    if cause == "file":
        images[-1] = tmp_path / "bad.png"
        images[-1].write_bytes(b"no image")
    elif cause == "mask":
        masks[-1] = masks[-1][1:]
    else:
        fitted.set_callbacks(Recorder(interrupt))
    with pytest.raises(KeyboardInterrupt if cause == "interrupt" else ValueError):
        getattr(fitted, method)(images, masks)
    assert vars(fitted.set_callbacks()).keys() == state.keys()
    assert all(value is state[name] for name, value in vars(fitted).items())
    assert same(outputs(fitted), expected)
