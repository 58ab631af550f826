import numpy as np
import pytest

from skpmg.latent._energy import Labelling, energy
from skpmg.latent._inference import Inference
from skpmg.latent._learning import MODELS, Example, _non_negative, training_pair
from skpmg.latent._model import LatentCRF
from tests.latent.tiny import all_labellings, naive_energy, random_problem


def naive(scene, labelling, weights):
    return naive_energy(scene, labelling.labels, labelling.words, weights)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("held", [None, 0.7])
def test_score_is_minus_the_energy_written_out(model, held):
    scene, weights = random_problem(model, 0, n_sites=6, n_points=90, n_classes=3, n_words=3)
    if held:
        weights = weights._replace(pairwise=held * weights.unary)
    crf, rng = LatentCRF(weights, held), np.random.default_rng(0)
    w = crf.to_vector(weights)
    for restored, term in zip(crf.to_weights(w), weights, strict=True):
        np.testing.assert_allclose(restored, term)
    for _ in range(10):
        labelling = Labelling(rng.integers(3, size=6), rng.integers(3, size=90))
        expected = naive(scene, labelling, weights)
        assert -w @ crf.joint_feature(scene, labelling) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("model", ["pairwise", "bof", "bof_intersection", "latent"])
@pytest.mark.parametrize("seed", range(8))
def test_two_classes_are_solved_exactly_with_and_without_the_loss(model, seed):
    scene, weights = random_problem(model, seed)
    crf, rng = LatentCRF(weights), np.random.default_rng(seed)
    w, truth = crf.to_vector(weights), Labelling(np.zeros(4, int), scene.words, rng.random((4, 2)))
    every = list(all_labellings(scene, weights))
    energies = np.array([naive(scene, labelling, weights) for labelling in every])
    assert naive(scene, crf.inference(scene, w), weights) == pytest.approx(min(energies), abs=1e-5)
    found = crf.loss_augmented_inference(scene, truth, w)
    lowest = min(energies - [crf.loss(truth, labelling) for labelling in every])
    assert naive(scene, found, weights) - crf.loss(truth, found) == pytest.approx(lowest, abs=1e-5)


@pytest.mark.parametrize("model", ["latent", "structured"])
@pytest.mark.parametrize("seed", range(5))
def test_words_given_labels_are_exact_on_trees(model, seed):
    scene, weights = random_problem(model, seed, n_sites=2, n_words=3)
    labels = np.array([1, 0])
    found = LatentCRF(weights).latent(
        scene, Labelling(labels, scene.words), LatentCRF(weights).to_vector(weights)
    )
    rivals = [h for h in all_labellings(scene, weights) if (h.labels == labels).all()]
    lowest = min(naive(scene, h, weights) for h in rivals)
    assert naive(scene, found, weights) == pytest.approx(lowest, abs=1e-5)


def test_structured_inference_nearly_always_finds_the_minimum():
    excess = []
    for seed in range(30):
        scene, weights = random_problem("structured", seed, n_sites=3)
        lowest = min(naive(scene, h, weights) for h in all_labellings(scene, weights))
        excess.append(naive(scene, Inference(scene, weights).minimize(), weights) - lowest)
    assert np.mean(np.array(excess) < 1e-5) >= 0.8
    assert max(excess) < 0.5


def test_alternation_never_raises_the_energy():
    lengths = []
    for seed in range(20):
        scene, weights = random_problem("structured", seed, 40, 120, 4, 12, loops=True)
        steps = [naive(scene, h, weights) for h in Inference(scene, weights).descend()]
        assert (np.diff(steps) < 0).all()
        lengths.append(len(steps))
    assert max(lengths) > 1


@pytest.mark.parametrize("model", ["latent", "structured"])
def test_neither_half_step_raises_the_energy(model):
    scene, weights = random_problem(model, 0, 40, 120, 4, 12, loops=True)
    inference, labels, words = Inference(scene, weights), np.arange(40) % 4, scene.words
    steps = [naive_energy(scene, labels, words, weights)]
    for _ in range(4):
        labels = inference.labels_given(words, labels)
        steps.append(naive_energy(scene, labels, words, weights))
        words = inference.words_given(labels, words)
        steps.append(naive_energy(scene, labels, words, weights))
    assert (np.diff(steps) < 1e-5).all()
    assert steps[2] < steps[1] < steps[0]


def test_shifting_weights_to_be_non_negative_adds_a_constant():
    scene, weights = random_problem("structured", 0, n_sites=2)
    free = {name: getattr(weights, name) - 0.8 for name in ("words", "dictionary", "structure")}
    weights = weights._replace(**free)
    shifted = _non_negative(weights)
    assert all((np.asarray(term) >= 0).all() for term in shifted)
    rises = [
        energy(scene, h, shifted) - energy(scene, h, weights)
        for h in all_labellings(scene, weights)
    ]
    assert np.ptp(rises) < 1e-5


def test_void_sites_leave_the_problem_and_class_weights_scale_the_loss():
    scene, _ = random_problem("bof", 0)
    truth = np.array([[0, 0], [4, 0], [3, 1], [0, 2]], np.float32)
    kept, y = training_pair(Example(scene, np.full((4, 1), 4.0), truth), np.array([1.0, 5.0]))
    assert y.labels.tolist() == [0, 1, 1]
    assert y.losses.tolist() == [[0, 4], [2, 0], [10, 0]]
    np.testing.assert_allclose(kept.unary, scene.unary[1:] * [[1], [2], [2.5]])
    np.testing.assert_array_equal(kept.sites, scene.sites[scene.sites > 0] - 1)
    np.testing.assert_array_equal(kept.edges, scene.edges[(scene.edges > 0).all(axis=1)] - 1)
