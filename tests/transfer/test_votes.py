import numpy as np
import pytest

from skpmg import LabelTransferClassifier, PatchMatchGraphTransformer
from skpmg._maps import resize_labels
from skpmg._tiles import WHOLE, Window
from skpmg.datasets import make_scenes
from tests.graph import naive

WEIGHTS = {
    "rank_squared": lambda rank, cost, best: 1 / (rank + 1) ** 2,
    "rank": lambda rank, cost, best: 1 / (rank + 1),
    "uniform": lambda rank, cost, best: 1,
    "cost": lambda rank, cost, best: ((best + 1) / (cost + 1)) ** 8,
}


def fitted(stride, **params):
    images, random = naive.textures(6), np.random.default_rng(0)
    masks = [random.integers(-1, 3, image.shape[:2]) for image in images[:5]]
    graph = PatchMatchGraphTransformer(
        4, patch_size=(7, 4), features="raw", min_size=14, stride=stride, flips="both"
    )
    fields = graph.fit(images[:5]).transform(images)
    model = LabelTransferClassifier(unary="votes", pairwise_weight=0, classes=[0, 1, 2], **params)
    return model.fit(fields[:5], masks).model_.voters, fields, masks


@pytest.mark.parametrize(
    ("weights", "stride", "k"),
    [("rank_squared", 1, 4), ("rank", 2, 2), ("uniform", 3, 4), ("cost", 6, 3)],
)
def test_votes_are_equation_3(weights, stride, k):
    voters, fields, masks = fitted(stride, weights=weights, n_neighbors=k)
    for level in fields[5].levels:
        sums, best = np.zeros((*level.features.shape[:2], 4)), level.cost[..., 0]
        for (r, c), rank, cost, image, depth, row, col, flip in naive.matches_of(level):
            labels = resize_labels(masks[image], fields[image].levels[depth].features.shape)
            patch = naive.flipped(labels[row : row + 7, col : col + 4], flip)
            weight = WEIGHTS[weights](rank, cost, best[r // stride, c // stride]) * (rank < k)
            sums[r : r + 7, c : c + 4] += weight * np.eye(4)[patch]
        covered = sums.sum(axis=2) > 0
        votes = voters.votes(level, WHOLE, np.zeros(5, bool))
        assert np.allclose(
            votes[covered], sums[covered, :3] / sums[covered].sum(axis=1)[:, None], atol=1e-5
        )


@pytest.mark.parametrize("stride", [1, 3, 9])
def test_a_window_gets_the_votes_of_the_whole(stride):
    voters, fields, _ = fitted(stride)
    level, silent = fields[5].levels[0], np.zeros(5, bool)
    whole = voters.votes(level, WHOLE, silent)
    for window in (Window(0.3, 0.7, 0, 0.5), Window(0.95, 1, 0.6, 1), Window(0, 0.01, 0.5, 0.51)):
        assert np.allclose(
            voters.votes(level, window, silent), whole[window.slices(whole.shape)], atol=1e-6
        )


def test_one_graph_serves_two_label_sets():
    X, y = make_scenes(12, shape=(48, 64))
    graph = PatchMatchGraphTransformer().fit(X[:10])
    fields, model = graph.transform(X), LabelTransferClassifier(unary="votes", pairwise_weight=0)
    fine = model.fit(fields[:10], y[:10]).predict_proba(fields[10:])[0]
    is_sky = model.fit(fields[:10], [mask == 0 for mask in y[:10]]).predict_proba(fields[10:])[0]
    assert np.allclose(is_sky[..., 1], fine[..., 0], atol=1e-5)
    assert np.mean((is_sky[..., 1] > 0.5) == (y[10] == 0)) > 0.9
