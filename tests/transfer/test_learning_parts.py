import numpy as np
import pytest
from scipy.special import log_softmax
from sklearn.kernel_ridge import KernelRidge

from skpmg import LabelTransferClassifier
from skpmg._maps import resize_map
from skpmg.datasets import make_scenes
from skpmg.transfer._boosting import BoostedTrees
from skpmg.transfer._columns import dense_columns, halve, restore, sample_columns
from skpmg.transfer._network import Network, Schedule, _backpropagate, softmax, statistics
from skpmg.transfer._scene import SceneModel
from skpmg.transfer._training import Trainer
from skpmg.transfer._unary import best_tilt

RANDOM = np.random.default_rng(0)
MAPS = [
    RANDOM.normal(size=shape).astype(np.float32)
    for shape in ((3, 4, 5), (12, 16, 2), (3, 4, 1), (1, 1, 3))
]


def test_sampled_columns_are_the_dense_ones():
    rows, cols = np.indices((12, 16)).reshape(2, -1)
    assert np.allclose(
        sample_columns(MAPS, rows, cols, (12, 16)), dense_columns(MAPS, (12, 16)), atol=1e-5
    )


def test_halved_values_keep_eight_bits():
    assert np.allclose(restore(halve(MAPS[1])), MAPS[1], rtol=2**-8)


@pytest.mark.parametrize("has_skip", [False, True])
def test_the_first_layer_may_run_before_upsampling(has_skip):
    mean, gain = np.full(11, 0.2, np.float32), np.full(11, 0.7, np.float32)
    network = Network.start(mean, gain, (8, 5), has_skip, seed=0)
    first, second = network.weights
    first[-1], second[-1] = 0.3, -0.1
    hidden = np.maximum((dense_columns(MAPS, (12, 16)) - mean) * gain @ first[:-1] + first[-1], 0)
    expected = (hidden @ second[:-1] + second[-1]).reshape(12, 16, 5) + has_skip * resize_map(
        MAPS[0], (12, 16)
    )
    assert np.allclose(network.scores(MAPS, (12, 16)), expected, atol=1e-4)
    assert np.allclose(softmax(expected.copy()), np.exp(log_softmax(expected, axis=2)), atol=1e-6)


def test_gradients_match_finite_differences():
    random = np.random.default_rng(1)
    weights = [random.normal(size=shape).astype(np.float32) for shape in ((4, 5), (6, 3))]
    batch, labels = random.normal(size=(7, 4)).astype(np.float32), random.integers(3, size=7)
    gradients = [np.empty_like(layer) for layer in weights]
    _backpropagate(weights, batch, 0, labels, gradients)

    def loss(first, second):
        logits = np.maximum(batch @ first, 0) @ second[:-1] + second[-1]
        return -log_softmax(logits, axis=1)[np.arange(7), labels].sum()

    for layer, gradient in enumerate(gradients):
        for index in np.ndindex(gradient.shape):
            moved = [part.astype(float) for part in weights]
            before = loss(*moved)
            moved[layer][index] += 1e-6
            assert (loss(*moved) - before) / 1e-6 == pytest.approx(gradient[index], abs=1e-3)


def test_training_learns_what_no_linear_model_can():
    values = np.random.default_rng(0).normal(size=(2000, 2)).astype(np.float32)
    labels, halves = (values.prod(axis=1) > 0).astype(int), halve(values + 5)
    network = Network.start(*statistics(halves), (32, 2), False, seed=0)
    schedule = Schedule((32,), 400, decay=0.1, dropout=0, blackout=0)
    network = network.trained(halves, labels, np.arange(1000), np.array([0, 2]), schedule, seed=0)
    assert (
        np.mean(
            network.scores([values[None, 1000:] + 5], (1, 1000))[0].argmax(axis=1) == labels[1000:]
        )
        > 0.95
    )


def test_scene_scores_of_training_images_leave_their_group_out():
    random = np.random.default_rng(0)
    vectors, groups = random.normal(size=(60, 3)), np.arange(60) // 2
    shares, ids = np.eye(2)[(vectors[:, 0] > 0).astype(int)], [str(i) for i in range(60)]
    scene = SceneModel.fit([[vector] for vector in vectors], shares, groups, ids)
    ridge = KernelRidge(alpha=0.05, kernel="rbf", gamma=1)
    ridge.fit(scene.anchors[2:], (shares - shares.mean(axis=0))[2:])
    assert np.allclose(
        scene.scores([vectors[0]], "0"), ridge.predict(scene.anchors[:1])[0], atol=1e-3
    )
    assert (
        SceneModel.fit([[vector] for vector in vectors], random.permutation(shares), groups, ids)
        is None
    )


def test_boosted_trees_are_walked_rightly_and_learn_interactions():
    values = np.random.default_rng(0).normal(size=(3000, 4)).astype(np.float32)
    labels = np.where(values[:, 0] > 0.5, 0, 1 + (values[:, 1] * (values[:, 2] - 0.3) > 0))
    trees = BoostedTrees.fit(values[:2000], labels[:2000], 3, seed=0)
    scores, expected = trees.scores(values), np.zeros(3)
    for turn, label in np.ndindex(100, 3):
        goes_right = (
            values[-1, trees.features[turn, label]] > trees.thresholds[turn, label]
        ).astype(int)
        expected[label] += trees.leaves[
            turn, label, 2 * goes_right[0] + goes_right[1 + goes_right[0]]
        ]
    assert np.allclose(scores[-1], expected, atol=1e-3)
    assert np.mean(scores[2000:].argmax(axis=1) == labels[2000:]) > 0.93


def test_sampling_rates_undo_to_the_whole_sets_class_shares():
    images, masks = make_scenes(6, shape=(32, 40))
    masks = [np.full_like(masks[0], 9), *masks[1:]]
    model = LabelTransferClassifier(unary="votes").fit(images, masks)
    course = Trainer.prepare(model, model.lessons_, model.matcher_, 0).course
    rows = course.sample(lambda _, __, view, ___: ([view.votes()], None), 10**6, [0, 1])
    totals = np.bincount(rows.labels, 1 / rows.rates[rows.labels], course.n_classes)
    np.testing.assert_allclose(totals[totals > 0], course.counts[totals > 0])


def test_the_tilt_goes_no_further_than_it_gains_much():
    # A tilt of 0.15 finds 95 of the rare class's 100 pixels; the last 5 need 0.6.
    margins = np.repeat([9.0, 0.1, 0.5], [10_000, 95, 5]) * np.log(100)
    logits, labels = np.column_stack([margins, 0 * margins]), np.repeat([0, 1], [10_000, 100])
    tilt = best_tilt(logits, labels, np.ones(len(labels)), np.bincount(labels))
    np.testing.assert_allclose(tilt, [1, 100**0.15], rtol=1e-5)
