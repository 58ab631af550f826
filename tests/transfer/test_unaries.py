import numpy as np
import pytest
from sklearn.linear_model import RidgeClassifier
from sklearn.tree import DecisionTreeClassifier

from skpmg import LabelTransferClassifier, PatchMatchGraphTransformer
from skpmg.datasets import make_scenes

X, Y = make_scenes(16, shape=(64, 80))


@pytest.fixture(scope="module")
def fields():
    return PatchMatchGraphTransformer().fit(X[:12]).transform(X)


def score(fields, **params):
    return LabelTransferClassifier(**params).fit(fields[:12], Y[:12]).score(fields[12:], Y[12:])


@pytest.mark.parametrize("unary", ["stacked", "linear", "boosted"])
def test_learning_beats_the_votes(fields, unary):
    assert score(fields, unary=unary) > score(fields, unary="votes", pairwise_weight=0) + 0.03


@pytest.mark.parametrize(
    "unary", [RidgeClassifier(), DecisionTreeClassifier(max_depth=8, max_features=10)], ids=str
)
def test_any_classifier_serves_and_is_left_unfitted(fields, unary):
    assert score(fields, unary=unary, pairwise_weight=1) > 0.35  # chance is about 0.1
    assert not hasattr(unary, "classes_")


def test_the_crf_smooths_and_its_weight_is_learnt(fields):
    def borders(weight):
        model = LabelTransferClassifier(unary="votes", pairwise_weight=weight).fit(
            fields[:12], Y[:12]
        )
        return np.count_nonzero(np.diff(model.predict(fields[12:13])[0]))

    assert borders(0) > borders(4) > borders(1e4)
    assert score(fields, unary="votes") > score(fields, unary="votes", pairwise_weight=0)


def test_out_of_fold_maps_know_nothing_of_their_own_labels():
    labels = [np.full(image.shape[:2], index) for index, image in enumerate(X[:6])]
    maps = LabelTransferClassifier(pairwise_weight=0).fit_out_of_fold(
        [*X[:6], X[6]], [*labels, None]
    )
    assert maps[6] is None
    assert max(maps[index][..., index].mean() for index in range(6)) < 0.2
