import dataclasses
import pickle

import numpy as np
import pytest
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import ExtraTreeClassifier

from skpmg.datasets import make_scenes
from skpmg.latent import LatentCRFBoFSegmenter, _preparation, _segmenter
from skpmg.latent._learning import MODELS
from skpmg.metrics import pixel_accuracy

pytestmark = pytest.mark.filterwarnings("error")
X, Y = make_scenes(14, shape=(40, 48), random_state=0)
TRAIN, TEST = (X[:10], Y[:10]), (X[10:], Y[10:])


def small(model="latent", **settings):
    defaults = {"unary": RidgeClassifier(0.1), "n_words": 16, "neighborhood": 1}
    return LatentCRFBoFSegmenter(model, **defaults | settings)


def same_maps(first, second):
    return all(np.array_equal(a, b) for a, b in zip(first, second, strict=True))


def halves(shape=(24, 32), bands=3, seed=0):
    """Flat on the left, class 0, and noisy on the right, class 7."""
    labels = np.zeros(shape, np.int16)
    labels[:, shape[1] // 2 :] = 7
    noise = np.random.default_rng(seed).integers(120, 256, (*shape, bands))
    return np.where(labels[..., None], noise, 30).astype(np.uint8), labels


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.mark.parametrize("model", MODELS)
def test_every_model_learns_with_the_papers_unary(model, cache):
    fitted = small(model, unary="chi2_svm", memory=cache).fit(*TRAIN)
    commonest = np.bincount(np.ravel(TEST[1])).max() / np.size(TEST[1])
    assert pixel_accuracy(TEST[1], fitted.predict(TEST[0])) > commonest + 0.15
    terms = fitted.weights_._asdict()
    assert {name for name, term in terms.items() if term.ndim and term.size} == set(MODELS[model])
    assert all((term >= 0).all() for term in terms.values())
    assert fitted.dictionary_.shape == (16, 129)
    if model != "unary":
        assert fitted.objective_curve_[-1] < fitted.objective_curve_[0]
    (probabilities,) = fitted.predict_proba(TEST[0][:1])
    assert probabilities.shape == (40, 48, 6)
    assert probabilities.dtype == np.float32
    np.testing.assert_allclose(probabilities.sum(axis=2), 1, atol=1e-5)
    agreement = np.mean(probabilities.argmax(axis=2) == fitted.predict(TEST[0][:1])[0])
    assert agreement == 1 if model == "unary" else agreement > 0.6


@pytest.mark.parametrize("solver", ["cutting_plane", "frank_wolfe"])
@pytest.mark.parametrize("model", ["bof", "latent"])
def test_the_solvers_reach_like_objectives(model, solver):
    settings = {"C": 1.0, "n_words": 4}
    reference = small(model, **settings).fit(*TRAIN).objective_curve_[-1]
    found = small(model, solver=solver, **settings).fit(*TRAIN).objective_curve_[-1]
    assert found == pytest.approx(reference, rel=0.1)


def test_a_poor_unary_is_not_weighted_away():
    shuffled = [np.random.default_rng(i).permutation(6)[mask] for i, mask in enumerate(TRAIN[1])]
    assert small("pairwise").fit(TRAIN[0], shuffled).weights_.unary == pytest.approx(0.5, abs=0.01)


def test_running_out_of_passes_warns():
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        small(max_iter=1).fit(*TRAIN)


def test_threads_order_batch_and_pickling_change_nothing():
    fitted = small("structured", unary=ExtraTreeClassifier(min_samples_leaf=20), tol=0.05).fit(
        *TRAIN
    )
    other = clone(fitted).set_params(n_jobs=2).fit(TRAIN[0][::-1], TRAIN[1][::-1])
    assert same_maps(fitted.weights_, other.weights_)
    alone = [pickle.loads(pickle.dumps(fitted)).predict([image])[0] for image in TEST[0]]
    assert same_maps(alone, other.predict(TEST[0][::-1])[::-1])


def test_a_given_pairwise_weight_is_held():
    def boundary(weight):
        fitted = small("bof", pairwise_weight=weight).fit(*TRAIN)
        assert fitted.pairwise_weight_ == pytest.approx(weight)
        return np.count_nonzero(np.diff(np.stack(fitted.predict(TEST[0]))))

    assert boundary(20) < boundary(0) / 2


@pytest.mark.parametrize("are_copies", [True, False])
def test_weights_are_learnt_from_unaries_that_saw_no_copy_of_the_image(monkeypatch, are_copies):
    """Labels are random per pair of images, so only a leak lets a unary beat chance."""
    rng, seen = np.random.default_rng(0), []
    images = make_scenes(20, shape=(40, 48), random_state=1)[0]
    twins = [image ^ 1 if are_copies else np.roll(image, 4, axis=1) for image in images]
    masks = [np.full((40, 48), label) for label in rng.permutation(20) % 4] * 2
    monkeypatch.setattr(_segmenter, "fit_temperature", lambda examples, _: seen.extend(examples))
    estimator = small("unary", unary=KNeighborsClassifier(1), neighborhood=4, n_words=64)
    estimator.fit(images + twins, masks, None if are_copies else list(range(20)) * 2)
    assert np.mean([np.mean(e.scene.unary.argmin(1) == e.truth.argmax(1)) for e in seen]) < 0.4
    if not are_copies:
        seen.clear()
        estimator.fit(images + twins, masks, range(40))
        assert np.mean([np.mean(e.scene.unary.argmin(1) == e.truth.argmax(1)) for e in seen]) > 0.4


def test_class_weight_moves_the_decision():
    def share(weight):
        fitted = small(class_weight={3: weight}).fit(*TRAIN)
        return np.mean(np.stack(fitted.predict(TEST[0])) == 3)

    assert share(0) < share(1) < share(30)


def test_memory_spares_the_unary_until_something_that_it_needs_changes(tmp_path, monkeypatch):
    calls, fit = [], _preparation.fit_histogram_unary
    monkeypatch.setattr(_preparation, "fit_histogram_unary", lambda *a: calls.append(1) or fit(*a))
    estimator = small("pairwise", memory=tmp_path)
    estimator.fit(*TRAIN).set_params(pairwise_weight=2.0).fit(*TRAIN)
    assert len(calls) == 1
    fresh = small("pairwise", pairwise_weight=2.0).fit(*TRAIN)
    assert same_maps(estimator.predict_proba(TEST[0]), fresh.predict_proba(TEST[0]))
    estimator.set_params(unary__alpha=1).fit(*TRAIN)
    estimator.set_params(neighborhood=2).fit(*TRAIN)
    estimator.fit(TRAIN[0], [mask[::-1] for mask in TRAIN[1]])
    assert len(calls) == 5


def test_grid_search_over_models_on_images_of_many_sizes():
    images, masks = make_scenes(6, shape=(24, 32), size_jitter=0.3, random_state=0)
    search = GridSearchCV(small(), {"model": ["unary", "bof"]}, cv=2, error_score="raise")
    assert search.fit(images, masks).best_score_ > 0.1
    assert [m.shape for m in search.predict(images)] == [m.shape for m in masks]


def test_callbacks_see_each_step_and_can_end_the_fit():
    class Recorder:
        def __init__(self):
            self.tasks = []

        def setup(self, estimator, context): ...
        def teardown(self, estimator, context): ...
        def on_fit_task_begin(self, estimator, context): ...

        def on_fit_task_end(self, estimator, context):
            self.tasks.append(context.task_name)
            return self.tasks.count("weights") == 2

    recorder = Recorder()
    fitted = small().set_callbacks(recorder).fit(*TRAIN)
    assert recorder.tasks == ["dictionary", "unary", "weights", "weights", "fit"]
    assert fitted.n_iter_ == 2


@pytest.mark.parametrize("model", ["pairwise", "bof_intersection", "structured"])
@pytest.mark.parametrize("bands", [1, 3, 6])
def test_one_training_image_beside_one_without_labels(model, bands):
    (image, labels), (new, _) = halves(bands=bands), halves(bands=bands, seed=1)
    fitted = small(model, unary="chi2_svm").fit([image, new], [labels, None])
    assert np.mean(fitted.predict([new])[0] == labels) > 0.85


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("shape", [(1, 1), (2, 9), (12, 12)])
def test_one_class_and_tiny_flat_images(model, shape):
    image = np.full(shape, 9, np.uint8)
    fitted = small(model, unary="chi2_svm").fit([image] * 2, [np.full(shape, 4)] * 2)
    assert (fitted.predict([image, np.zeros((30, 3), np.uint8)])[1] == 4).all()
    assert (fitted.predict_proba([image])[0] == 1).all()


@pytest.mark.parametrize("superpixels", ["quickshift", "slic"])
def test_two_classes_on_two_pixels(superpixels):
    image, labels = np.array([[0, 255]], np.uint8), np.array([[0, 1]])
    fitted = small("structured", superpixels=superpixels).fit([image], [labels])
    assert fitted.predict([image])[0].shape == (1, 2)


def test_void_and_no_data_pixels():
    pairs = [halves(seed=seed) for seed in range(4)]
    images, masks = [image / 255 for image, _ in pairs], [labels for _, labels in pairs]
    images[0][:8], images[1][:], masks[2][:] = np.nan, np.nan, -1
    masks[3][4:] = -1
    fitted = small("structured").fit(images, masks)
    partly, blank = fitted.predict(images[:2])
    assert (partly[:8] == -1).all()
    assert (blank == -1).all()
    assert np.mean(partly[8:] == masks[0][8:]) > 0.85
    words = fitted.predict_words(images[:2])
    assert words[0].positions[:, 0].min() >= 8
    assert len(words[1].words) == 0


def test_a_listed_class_without_pixels_is_not_predicted():
    image, labels = halves()
    fitted = small(classes=[0, 3, 7]).fit([image], [labels])
    assert fitted.predict_proba([image])[0].shape == (24, 32, 3)
    assert set(np.unique(fitted.predict([image])[0])) == {0, 7}


@pytest.mark.parametrize("resolution", [{"scale": 0.5}, {"max_size": 32}])
def test_words_and_labels_come_back_at_the_images_size(resolution):
    image, labels = halves((48, 64))
    fitted = small(**resolution).fit([image], [labels])
    assert np.mean(fitted.predict([image])[0] == labels) > 0.85
    ((positions, words, spacing),) = fitted.predict_words([image])
    assert (spacing, len(words)) == (8, 48)
    assert positions[[0, -1]].tolist() == [[4.5, 4.5], [44.5, 60.5]]
    assert len(set(words[positions[:, 1] < 8])) == 1  # the flat side


class HalfSizeColours(BaseEstimator):
    def fit(self, X, y=None):
        self.n_images_ = len(X)
        return self

    def transform(self, X):
        assert self.n_images_ and all(image.dtype == np.uint8 for image in X)
        return [image[::2, ::2] / 255 for image in X]


def test_a_transformer_is_cloned_and_fitted_and_equals_its_callable():
    transformer = HalfSizeColours()
    fitted = small(descriptor=transformer).fit(*TRAIN)
    assert not hasattr(transformer, "n_images_")
    assert fitted.dictionary_.shape == (16, 4)
    called = small(descriptor=lambda image: image[::2, ::2] / 255).fit(*TRAIN)
    assert same_maps(fitted.predict(TEST[0]), called.predict(TEST[0]))


def test_fitted_state_is_plain_data():
    def check(value):
        if isinstance(value, BaseEstimator) or dataclasses.is_dataclass(value):
            assert type(value).__module__.startswith(("skpmg.", "sklearn."))
            value = vars(value)
        if isinstance(value, dict | tuple | list):
            for part in value.values() if isinstance(value, dict) else value:
                check(part)
        else:
            assert isinstance(value, np.ndarray | np.generic | str | int | float | None)

    check(small("structured", unary="chi2_svm").fit(X[:2], Y[:2]))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": "crf"}, "model must be"),
        ({"unary": "svm"}, "unary must be"),
        ({"unary": LogisticRegression}, "unary must be"),
        ({"superpixels": "grid"}, "superpixels must be"),
        ({"descriptor": None}, "descriptor must be"),
        ({"n_words": 0}, "n_words must be"),
        ({"C": 0}, "C must be"),
        ({"pairwise_weight": -1}, "pairwise_weight must be"),
        ({"class_weight": "even"}, "class_weight must be 'auto'"),
        ({"scale": 1, "max_size": 9}, "only one"),
        ({"scale": 100}, "limits are"),
        ({"model": "unary", "C": 3}, "C=3 cannot apply"),
        ({"model": "unary", "pairwise_weight": 1}, "pairwise_weight=1 cannot apply"),
        ({"n_keypoint_neighbors": 8}, "no structure cost"),
        ({"unary": "transfer"}, "neighborhood=1 cannot apply"),
        ({"unary": "transfer", "model": "pairwise"}, "n_words=16 cannot apply"),
        ({"superpixels": lambda image: image[..., 0], "superpixel_size": 9}, "callable"),
        ({"superpixels": lambda image: image}, "superpixels returned"),
        ({"descriptor": lambda image: image.ravel()}, "from descriptor, have type"),
        ({"descriptor": lambda image: image * np.nan}, "from descriptor, hold NaN"),
    ],
)
def test_bad_and_idle_settings_are_refused(settings, message):
    estimator = small(**settings)
    with pytest.raises(ValueError, match=message):
        estimator.fit(*TRAIN)
    with pytest.raises(NotFittedError):
        estimator.predict(TEST[0])
