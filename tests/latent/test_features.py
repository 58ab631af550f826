import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import shortest_path
from skimage.measure import label as connected_pieces
from sklearn.metrics.pairwise import additive_chi2_kernel
from sklearn.svm import SVC

from skpmg.datasets import make_scenes
from skpmg.latent._chi2_svm import Chi2SVM, chi2_distances
from skpmg.latent._codebook import fit_codebook, word_costs
from skpmg.latent._histograms import neighborhood_histograms
from skpmg.latent._keypoints import describe_keypoints, grid_positions, nearest_links
from skpmg.latent._sift import dense_sift
from skpmg.latent._sites import build_sites
from skpmg.latent._superpixels import find_sites, luv
from skpmg.latent._words import lowest_costs
from tests.latent.tiny import random_problem


def test_sites_of_a_known_picture():
    segments = np.array([[0, 0, 1], [0, 0, 1], [2, 2, 2]], np.int32)
    colors = np.array([[0, 0], [3, 4], [0, 1]], np.float32)[segments]
    sites = build_sites(segments, colors)
    assert sites.areas.tolist() == [4, 2, 3]
    assert sites.edges.tolist() == [[0, 1], [0, 2], [1, 2]]
    np.testing.assert_allclose(sites.affinities, [2 / 6, 2 / 2, 1 / (1 + 18**0.5)], rtol=1e-6)
    labels = np.array([[0, 1, 1], [0, -1, 1], [-1, -1, -1]])
    assert sites.label_counts(labels, 2).tolist() == [[2, 1], [0, 2], [0, 0]]


def test_luv_of_red():
    red = np.array([[[255, 0, 0]]], np.uint8)
    np.testing.assert_allclose(luv(red)[0, 0], [53.24, 175.01, 37.76], atol=0.1)


@pytest.mark.parametrize("method", ["quickshift", "slic"])
@pytest.mark.parametrize("n_bands", [1, 3, 5])
def test_superpixels_follow_edges_and_have_about_the_size_asked(method, n_bands):
    rows, cols = np.mgrid[:60, :80]
    disc = np.hypot(rows - 30, cols - 35) < 22
    noise = np.random.default_rng(0).integers(0, 6, (60, 80, n_bands))
    sites = find_sites((60 + 120 * disc[..., None] + noise).astype(np.uint8), method, 40)
    assert sites.label_counts(disc.astype(int), 2).min(axis=1).sum() <= 10
    assert 20 < sites.areas.mean() < 90
    assert connected_pieces(sites.segments + 1).max() < 3 * len(sites.areas)


def test_sift_sees_the_direction_of_a_ramp_but_not_its_brightness():
    ramp = np.tile(np.arange(40) * 3.0, (40, 1))
    for image, direction in [(ramp, 0), (ramp.T, 2), (ramp[:, ::-1], 4)]:
        histograms = dense_sift(image, 4)[5, 5].reshape(16, 8)
        assert (histograms[:, direction] == 128).all()
        assert np.delete(histograms, direction, axis=1).max() <= 1
    texture = np.random.default_rng(0).random((21, 30)) * 100
    assert np.abs(dense_sift(texture, 4).astype(int) - dense_sift(2 * texture + 9, 4)).max() <= 1
    assert not dense_sift(np.full((9, 9), 80), 4).any()


def test_keypoints_read_a_coarser_map_at_their_position():
    assert grid_positions((5, 9), 4).tolist() == [[2, 2], [2, 6], [2, 8], [4, 2], [4, 6], [4, 8]]
    found = describe_keypoints(np.zeros((8, 16, 1), np.uint8), lambda _: np.array([[1, 2]]), 4)
    assert found.ravel().tolist() == [1, 1, 2, 2] * 2


def test_links_join_each_keypoint_to_its_nearest():
    links = nearest_links((12, 12), 4, 4)
    assert sorted(links[links[:, 0] == 4, 1]) == [1, 3, 5, 7]
    assert len(links) == 36
    assert nearest_links((4, 8), 4, 4).tolist() == [[0, 1], [1, 0]]


def test_the_starting_dictionary_picks_the_nearest_centre():
    image = make_scenes(1, random_state=0)[0][0]
    descriptors = describe_keypoints(image, "sift", 4)
    codebook = fit_codebook(descriptors, 12, 0)
    points = (descriptors - codebook.mean) @ codebook.projection
    nearest = np.linalg.norm(points[:, None] - codebook.centers, axis=2).argmin(axis=1)
    words = word_costs(codebook.encode(descriptors), codebook.classifiers()).argmin(axis=1)
    assert np.mean(words == nearest) > 0.95  # codes are rounded
    public = codebook.on_descriptors(codebook.classifiers())
    assert np.mean((descriptors @ public[:, :-1].T + public[:, -1]).argmin(1) == nearest) > 0.995


@pytest.mark.parametrize("tau", [0, 1, 3])
def test_histograms_count_the_sites_within_tau_steps(tau):
    scene, _ = random_problem("bof", 0, n_sites=30, n_points=100, n_words=5)
    steps = shortest_path(
        coo_array((np.ones(len(scene.edges)), scene.edges.T), (30, 30)), "D", False
    )
    counts = (steps <= tau)[:, scene.sites] @ np.eye(5)[scene.words]
    expected = counts / counts.sum(axis=1, keepdims=True).clip(1)
    np.testing.assert_allclose(neighborhood_histograms(scene, 5, tau), expected, rtol=1e-6)


def test_chi2_svm_has_the_papers_kernel_and_agrees_with_an_exact_svm():
    rng = np.random.default_rng(0)
    y = np.arange(600) % 3
    X = (rng.multinomial(12, rng.dirichlet(np.ones(15) * 2, 3)[y]) / 12).astype(np.float32)
    distances = -additive_chi2_kernel(X)
    np.testing.assert_allclose(chi2_distances(X, X), distances, atol=1e-5)
    fitted = Chi2SVM().fit(X[:300], y[:300])
    quartile = np.quantile(distances[np.triu_indices(300, 1)], 0.25)
    assert fitted.gamma_ == pytest.approx(1 / quartile, rel=0.01)
    kernel = np.exp(-distances[:, :300] / quartile)
    exact = SVC(kernel="precomputed").fit(kernel[:300], y[:300]).predict(kernel[300:])
    assert np.mean(fitted.decision_function(X[300:]).argmax(axis=1) == exact) > 0.93


def test_lowest_costs_of_either_sign():
    costs, alpha = np.split(np.random.default_rng(0).normal(1, 1, (60, 37)).astype("f4"), [50])
    np.testing.assert_array_equal(lowest_costs(costs, alpha), (costs[:, None] + alpha).min(axis=2))
