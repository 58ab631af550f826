import pickle

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn import metrics as reference
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skpmg.metrics import class_accuracy, confusion_matrix, get_scorer, mean_iou, pixel_accuracy
from tests.stand_in import StandIn, make_pairs

NAMES = ["pixel_accuracy", "class_accuracy", "mean_iou"]
COLOURS = np.uint8([(0, 0, 0), (0, 128, 0), (128, 0, 0)])


@pytest.mark.parametrize("seed", range(12))
def test_against_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    values = rng.choice(3000, rng.integers(3, 9), replace=False)
    shapes = rng.integers(2, 20, (4, 2))
    # Some classes are only true, and some only predicted.
    y_true = [rng.choice([-1, -5, 9999, *values[1:]], shape) for shape in shapes]
    y_pred = [rng.choice(values[:-1], shape) for shape in shapes]
    weights = rng.uniform(0.1, 2, 4) if seed % 2 else None
    options = {"ignore_label": 9999, "sample_weight": weights}

    true, predicted = np.concatenate(y_true, axis=None), np.concatenate(y_pred, axis=None)
    kept = np.isin(true, values)
    flat = {"y_true": true[kept], "y_pred": predicted[kept]}
    if weights is not None:
        flat["sample_weight"] = weights.repeat(shapes.prod(axis=1))[kept]

    assert_allclose(confusion_matrix(y_true, y_pred, **options), reference.confusion_matrix(**flat))
    assert_allclose(pixel_accuracy(y_true, y_pred, **options), reference.accuracy_score(**flat))
    for ours, theirs in (
        (class_accuracy, reference.recall_score),
        (mean_iou, reference.jaccard_score),
    ):
        per_class = theirs(**flat, labels=np.unique(true[kept]), average=None)
        assert_allclose(ours(y_true, y_pred, average=None, **options), per_class)
        assert_allclose(ours(y_true, y_pred, **options), per_class.mean())


def test_confusion_matrix_against_a_loop():
    y_true, y_pred = np.random.default_rng(0).integers(-1, 4, (2, 3, 9, 7))
    expected = np.zeros((5, 5), np.int64)
    for true, predicted in zip(y_true.flat, y_pred.flat, strict=True):
        expected[true + 1, predicted + 1] += 1
    assert_array_equal(confusion_matrix(y_true, y_pred, ignore_label=None), expected, strict=True)
    chosen = confusion_matrix(y_true, y_pred, labels=[3, 0, 8])
    assert chosen.tolist() == [[*expected[4, [4, 1]], 0], [*expected[1, [4, 1]], 0], [0, 0, 0]]


@pytest.mark.parametrize("shape", [(2, 2, 2), (3, 4, 3), (20, 4, 4), (2, 12, 20)])
def test_containers(shape):
    y_true, y_pred = np.random.default_rng(0).integers(3, size=(2, *shape))
    for wrap in (np.asarray, list, np.ndarray.tolist):
        assert pixel_accuracy(wrap(y_true), wrap(y_pred)) == np.mean(y_true == y_pred)
        assert pixel_accuracy(y_true, wrap(y_pred)) == np.mean(y_true == y_pred)
        assert pixel_accuracy(y_true[0].tolist(), y_pred[0]) == np.mean(y_true[0] == y_pred[0])


def test_files_and_colours(tmp_path):
    true, predicted = make_pairs(2)[1]
    Image.fromarray(COLOURS[true]).save(tmp_path / "a.png")
    expected = mean_iou(true, predicted)
    assert 0 < expected < 1
    assert mean_iou([tmp_path / "a.png", None], [COLOURS[predicted], None]) == expected
    assert mean_iou(COLOURS[true], COLOURS[predicted]) == expected
    assert mean_iou(COLOURS[true], predicted, palette=COLOURS) == expected
    with pytest.raises(ValueError, match=r"prediction 0 holds ids.*palette="):
        mean_iou(tmp_path / "a.png", predicted)


def test_abstaining_counts_as_wrong():
    assert pixel_accuracy([[0, 0, 1, 1]], [[0, -1, -1, 1]]) == 0.5


def test_a_speckled_prediction_is_not_taken_for_a_jpeg():
    true, predicted = np.zeros((2, 20, 20), int)
    predicted[5, :10] = range(1, 11)
    predicted[6, :10] = range(11, 21)
    assert pixel_accuracy(true, predicted) == 0.95


ONES = np.ones((5, 6), int)


@pytest.mark.parametrize(
    ("y_true", "y_pred", "options", "message"),
    [
        ([ONES, ONES], [ONES], {}, "2 label maps but y_pred has 1"),
        ([ONES, ONES], [ONES, ONES.T], {}, r"mask 1 has shape \(5, 6\)"),
        ([ONES], [None], {}, "prediction 0 is None"),
        ([-ONES], [ONES], {}, "nothing to score"),
        ([], [], {}, "nothing to score"),
        ([ONES], [ONES / 2], {}, "fractions"),
        ([[0, 1, 255]], [[0, 1, 1]], {}, "ignore_label=255"),
        ([ONES], [ONES], {"average": "weighted"}, "average must be"),
        ([ONES], [ONES], {"sample_weight": [1, 2]}, "sample_weight must"),
        ([ONES], [ONES], {"sample_weight": [-1]}, "sample_weight must"),
    ],
)
def test_bad_input(y_true, y_pred, options, message):
    with pytest.raises(ValueError, match=message):
        mean_iou(y_true, y_pred, **options)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: model,
        lambda model: make_pipeline(FunctionTransformer(), model),
        lambda model: GridSearchCV(make_pipeline(model), {"standin__shift": [0, 1]}, cv=2),
    ],
)
def test_scorers_skip_the_void_of_the_estimator(wrap):
    X, y = make_pairs(20, labels=(1, 2, 0))
    model = wrap(StandIn(ignore_label=0)).fit(X, y)
    y[3] = y[4]
    scores = [
        f(y, model.predict(X), ignore_label=0) for f in (pixel_accuracy, class_accuracy, mean_iou)
    ]
    assert 0.8 < min(scores) < 1
    for estimator in (model, FrozenEstimator(model)):
        assert [get_scorer(name)(estimator, X, y) for name in NAMES] == scores
        assert get_scorer(NAMES)(estimator, X, y) == dict(zip(NAMES, scores, strict=True))


def test_scorer_knows_the_colours_of_the_estimator():
    X, y = make_pairs(2)
    model = StandIn().fit(X, [COLOURS[mask] for mask in y])
    assert model.score([X[0].clip(40)], [COLOURS[y[0].clip(1)]]) == 1


def test_scorer_does_not_predict_images_that_do_not_count():
    X, y = make_pairs(4)
    model = StandIn().fit(X, y)
    assert model.score(X, [None, y[1], y[0], y[3]], sample_weight=[1, 1, 0, 2]) == 1
    assert model.batch_sizes_ == [2]
    with pytest.raises(ValueError, match="That is image 1 of X"):
        model.score([X[0], X[1][:0]], [None, y[1]])


def test_scorer_skips_no_data_pixels():
    X, y = make_pairs(1)
    holed = X[0].astype(float)
    holed[5:] = np.nan
    assert StandIn().fit(X, y).score([holed], y) == 1


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("scoring", [get_scorer(NAMES), {name: get_scorer(name) for name in NAMES}])
def test_searches(scoring, routing):
    X, y = make_pairs(6)
    with sklearn.config_context(enable_metadata_routing=routing):
        search = GridSearchCV(StandIn(), {"shift": [1, 0]}, scoring=scoring, refit="mean_iou", cv=3)
        search = pickle.loads(pickle.dumps(search.fit(X, y)))
        assert cross_val_score(StandIn(), X, y, scoring=get_scorer("mean_iou")).min() == 1
    for name in NAMES:
        assert search.cv_results_[f"mean_test_{name}"].tolist() == [0, 1]


@pytest.mark.parametrize("name", ["iou", [], None])
def test_unknown_scorer(name):
    with pytest.raises(ValueError, match="name must be one of"):
        get_scorer(name)
