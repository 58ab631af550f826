import numpy as np
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from skpmg.datasets import make_scenes
from skpmg.graph import PatchMatchGraphTransformer
from skpmg.latent import LatentCRFBoFSegmenter
from skpmg.transfer import LabelTransferClassifier

pytestmark = pytest.mark.filterwarnings("error")
X, Y = make_scenes(11, shape=(40, 48), random_state=0)


def files_in(folder):
    return set(folder.rglob("output.pkl"))


def test_images_and_a_pipelines_fields_give_the_same_labels():
    masks = [*Y[:3], None, *Y[4:8]]
    direct = LatentCRFBoFSegmenter(n_words=8).fit(X[:8], masks)
    piped = make_pipeline(PatchMatchGraphTransformer(), LatentCRFBoFSegmenter(n_words=8))
    np.testing.assert_array_equal(
        np.stack(piped.fit(X[:8], masks).predict(X[8:])), np.stack(direct.predict(X[8:]))
    )
    assert direct.score(X[8:], Y[8:]) > direct.unary_.score(X[8:], Y[8:]) - 0.05


def test_another_pairwise_weight_adds_nothing_to_the_cache(tmp_path):
    estimator = LatentCRFBoFSegmenter("pairwise", memory=tmp_path)
    estimator.set_params(unary__unary="linear").fit(X[:4], Y[:4]).predict(X[8:])
    before = files_in(tmp_path)
    estimator.set_params(pairwise_weight=3).fit(X[:4], Y[:4]).predict(X[8:])
    assert before
    assert files_in(tmp_path) == before
    assert estimator.dictionary_ is None
    with pytest.raises(ValueError, match="without a dictionary"):
        estimator.predict_words(X[8:])


def test_label_values_and_void_reach_the_unary():
    masks = [np.where(mask == 0, 255, 10 * mask).astype(np.uint8) for mask in Y[:3]]
    unary = LabelTransferClassifier(unary="votes")
    fitted = LatentCRFBoFSegmenter("unary", unary=unary, ignore_label=255).fit(X[:3], masks)
    np.testing.assert_array_equal(fitted.unary_.classes_, fitted.classes_)
    assert 255 not in fitted.classes_
    assert not hasattr(unary, "classes_")


def test_class_weight_acts_on_label_transfer():
    def share(weight):
        unary = LabelTransferClassifier(unary="votes")
        fitted = LatentCRFBoFSegmenter("unary", unary=unary, class_weight={1: weight})
        return np.mean(np.stack(fitted.fit(X[:5], Y[:5]).predict(X[8:])) == 1)

    assert 0 == share(0) < share(1) < share(30)


def test_one_small_grey_image():
    image, mask = X[0][:12, :14, 0], (np.arange(14) > 6) * np.ones((12, 1), int)
    assert LatentCRFBoFSegmenter(n_words=4).fit([image], [mask]).predict([image])[0].shape == (
        12,
        14,
    )


@pytest.mark.parametrize("setting", [{"pairwise_weight": 2}, {"ignore_label": 3}])
def test_settings_that_the_unary_cannot_keep_are_refused(setting):
    with pytest.raises(ValueError, match=f"Pass {next(iter(setting))} to the Latent"):
        LatentCRFBoFSegmenter(unary=LabelTransferClassifier(**setting)).fit(X, Y)


def test_class_weight_counts_beside_the_unarys_own():
    images, masks = make_scenes(5, shape=(32, 40))
    unary = LabelTransferClassifier(unary="votes", class_weight="balanced")
    model = LatentCRFBoFSegmenter("unary", unary=unary)
    assert 0 in model.fit(images[:4], masks[:4]).predict(images[4:])[0]
    model.set_params(class_weight={0: 0})
    assert 0 not in model.fit(images[:4], masks[:4]).predict(images[4:])[0]


def test_a_one_against_one_svm_scores_as_one_against_the_rest():
    images, masks = make_scenes(3, shape=(24, 32))
    first, second = (
        LatentCRFBoFSegmenter("unary", unary=SVC(decision_function_shape=shape), n_words=8)
        .fit(images, masks)
        .predict_proba(images[:1])[0]
        for shape in ("ovo", "ovr")
    )
    np.testing.assert_array_equal(first, second)
