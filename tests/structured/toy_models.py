"""Small models with exact inference by enumeration."""

import itertools

import numpy as np

from skpmg.structured import StructuredModel


class Chain(StructuredModel):
    """Three nodes of two labels: linear unaries and one weight for disagreeing neighbours."""

    size_joint_feature = 4
    labellings = np.array(list(itertools.product(range(2), repeat=3)))

    def joint_feature(self, x, y):
        return np.append(y @ x, np.count_nonzero(np.diff(y)))

    def scores(self, x, w):
        return self.labellings @ x @ w[:3] + w[3] * np.count_nonzero(np.diff(self.labellings), 1)

    def inference(self, x, w, relaxed=None):
        return self.labellings[self.scores(x, w).argmax()]

    def loss_augmented_inference(self, x, y, w, relaxed=None):
        return self.labellings[(self.scores(x, w) + (self.labellings != y).sum(axis=1)).argmax()]


def make_chains(n_samples=12, alternate=False):
    rng = np.random.default_rng(0)
    Y = rng.integers(2, size=(n_samples, 1)) ^ (np.arange(3) % 2 * alternate)
    X = rng.normal(size=(n_samples, 3, 3)) + (Y[..., None] - 0.5) * [1.5, -1, 0]
    return list(X), list(Y)


class Mixture(StructuredModel):
    """Two classes of two linear components each; a complete label is ``2 * class + component``."""

    size_joint_feature = 8

    def joint_feature(self, x, h):
        return np.outer(np.eye(4)[h], x).ravel()

    def inference(self, x, w, relaxed=None):
        return (w.reshape(4, 2) @ x).argmax()

    def loss_augmented_inference(self, x, h, w, relaxed=None):
        return (w.reshape(4, 2) @ x + (np.arange(4) // 2 != h // 2)).argmax()

    def loss(self, h, h_hat):
        return float(h // 2 != h_hat // 2)

    def base_loss(self, y, y_hat):
        return float(y != y_hat)

    def init_latent(self, X, Y):
        # Right for most samples only, so that the outer loop has work to do.
        return [2 * y + int((x[0] > 0) ^ (i % 5 == 0)) for i, (x, y) in enumerate(zip(X, Y))]  # noqa: B905

    def latent(self, x, y, w):
        return 2 * y + (w.reshape(2, 2, 2)[y] @ x).argmax()

    def label_from_latent(self, h):
        return h // 2


def make_xor(n_samples=40):
    rng = np.random.default_rng(0)
    corners = rng.choice([-1, 1], size=(n_samples, 2))
    return list(corners + rng.normal(0, 0.2, corners.shape)), list((corners.prod(axis=1) > 0) * 1)


def all_constraints(X, Y):
    model = Chain()
    normals = [
        [model.joint_feature(x, y) - model.joint_feature(x, other) for other in model.labellings]
        for x, y in zip(X, Y, strict=True)
    ]
    return np.array(normals), np.array([(model.labellings != y).sum(axis=1) for y in Y])


def objective(w, X, Y, C, prior=0):
    normals, losses = all_constraints(X, Y)
    return np.sum((w - prior) ** 2) / 2 + C * (losses - normals @ w).max(axis=1).sum()


def mixture_objective(w, X, Y):
    scores = np.array(X) @ w.reshape(4, 2).T
    is_own = np.arange(4) // 2 == np.array(Y)[:, None]
    slacks = (scores + ~is_own).max(axis=1) - np.where(is_own, scores, -np.inf).max(axis=1)
    return w @ w / 2 + slacks.sum()
