"""The latent CRF as a structural SVM sees it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from skpmg.latent._energy import Labelling, Scene, Terms, potentials
from skpmg.latent._inference import Inference
from skpmg.structured import StructuredModel

# What one unit of the learner's weight is worth in each term. A larger unit is regularised less
# and moves faster.
UNITS = {
    "unary": 1.0,
    "pairwise": 1.0,
    "label": 30.0,
    "words": 1.0,
    "knots": 0.5,
    "dictionary": 1.0,
    "structure": 0.06,  # a larger ρ hides the best labelling from the alternation
}
_NEVER_NEGATIVE = ("unary", "pairwise", "label", "knots")  # the others can be shifted freely
_TRAINING_CYCLES = 1


class LatentCRF(StructuredModel):
    """The energy on pystruct's protocol: the only place where it turns into a score, ``-energy``.

    Parameters
    ----------
    like : Terms
        Weights whose shapes say which terms there are.
    pairwise_weight : float, optional
        Holds λ_P at this multiple of λ_U.
    size : float
        Divides energies and losses, as in equation 21: the cells of an image.
    """

    def __init__(self, like: Terms, pairwise_weight: float | None = None, size: float = 1.0):
        self.like, self.pairwise_weight, self.size = like, pairwise_weight, size
        lengths = [np.size(term) for term in like]
        self._bounds = np.cumsum(lengths)
        self._units = np.repeat([UNITS[name] for name in Terms._fields], lengths)
        self.size_joint_feature = len(self._units)
        is_signed = np.repeat([name in _NEVER_NEGATIVE for name in Terms._fields], lengths)
        self.negativity_constraint = np.flatnonzero(is_signed)

    def to_vector(self, weights: Terms) -> np.ndarray:
        """Return the learner's ``w`` for these weights of the energy."""
        return -_flatten(weights) / self._units

    def to_weights(self, w: np.ndarray) -> Terms:
        """Return the weights of the energy for the learner's ``w``."""
        values = -w * self._units
        # A learner without sign constraints must not break the graph cut.
        values[self.negativity_constraint] = values[self.negativity_constraint].clip(0)
        parts = zip(np.split(values, self._bounds[:-1]), self.like, strict=True)
        weights = Terms(*(part.reshape(np.shape(term)) for part, term in parts))
        if self.pairwise_weight is None:
            return weights
        return weights._replace(pairwise=np.array(self.pairwise_weight * weights.unary))

    def joint_feature(self, x: Scene, y: Labelling) -> np.ndarray:
        """Return Ψ."""
        found = potentials(x, y, self.like)
        if self.pairwise_weight is not None:
            tied = found.unary + self.pairwise_weight * found.pairwise
            found = found._replace(unary=tied, pairwise=np.zeros(()))
        return _flatten(found) * self._units / self.size

    def inference(self, x: Scene, w: np.ndarray, relaxed: bool | None = None) -> Labelling:
        """Minimise the energy."""
        return Inference(x, self.to_weights(w)).minimize()

    def loss_augmented_inference(
        self, x: Scene, y: Labelling, w: np.ndarray, relaxed: bool | None = None
    ) -> Labelling:
        """Lower the energy less the loss, with less effort than ``inference`` spends."""
        return Inference(x, self.to_weights(w), y.losses, _TRAINING_CYCLES).minimize(max_rounds=0)

    def loss(self, y: Labelling, y_hat: Labelling) -> float:
        """Return equation 21, counted in pixels; the words carry no loss."""
        assert y.losses is not None
        return y.losses[np.arange(len(y.labels)), y_hat.labels].sum(dtype=float) / self.size

    base_loss = loss

    def max_loss(self, y: Labelling) -> float:
        """Return the loss of the worst labelling."""
        assert y.losses is not None
        return y.losses.max(axis=1).sum(dtype=float) / self.size

    def init_latent(self, X: Sequence[Scene], Y: Sequence[Labelling]) -> list[Labelling]:
        """Start from the K-means words."""
        return [replace(y, words=x.words) for x, y in zip(X, Y, strict=True)]

    def latent(self, x: Scene, y: Labelling, w: np.ndarray) -> Labelling:
        """Complete a true labelling by equation 19."""
        return replace(y, words=Inference(x, self.to_weights(w)).words_given(y.labels))

    def label_from_latent(self, h: Labelling) -> Labelling:
        """Return the labelling as it is; ``loss`` reads only its labels."""
        return h


def _flatten(terms: Terms) -> np.ndarray:
    return np.concatenate([np.ravel(term) for term in terms], dtype=float)
