"""What a learner asks of a model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np


class StructuredModel(ABC):
    """A model whose score ``w @ joint_feature(x, y)`` is maximised over labellings ``y``.

    The learners need no base class, only these methods. Deriving from this one adds the
    ``batch_`` methods that pystruct's own learners call. A model with latent variables also has
    ``init_latent(X, Y)``, ``latent(x, y, w)`` and ``label_from_latent(h)``.

    Attributes
    ----------
    size_joint_feature : int
        Length of ``w``. It must be set once ``initialize`` has run.

    Examples
    --------
    >>> import numpy as np
    >>> from skpmg.structured import OneSlackSSVM, StructuredModel
    >>> class Sign(StructuredModel):
    ...     size_joint_feature = 2
    ...     def joint_feature(self, x, y):
    ...         return y @ x
    ...     def inference(self, x, w, relaxed=None):
    ...         return (x @ w > 0).astype(int)
    ...     def loss_augmented_inference(self, x, y, w, relaxed=None):
    ...         return (x @ w + 1 - 2 * y > 0).astype(int)
    >>> X, Y = [np.array([[1.0, 0.0], [0.0, 1.0]])], [np.array([1, 0])]
    >>> OneSlackSSVM(Sign(), C=10).fit(X, Y).w.round(1)
    array([ 1., -1.])
    """

    size_joint_feature: int
    inference_calls = 0  # pystruct's learners print it when verbose

    def initialize(self, X: Sequence[Any], Y: Sequence[Any]) -> None:  # noqa: B027
        """Set whatever depends on the training data."""

    @abstractmethod
    def joint_feature(self, x: Any, y: Any) -> np.ndarray:
        """Return the features of a labelling, of shape (size_joint_feature,)."""

    @abstractmethod
    def inference(self, x: Any, w: np.ndarray, relaxed: bool | None = None) -> Any:
        """Return the labelling of highest score; ``relaxed`` allows a fractional one."""

    @abstractmethod
    def loss_augmented_inference(
        self, x: Any, y: Any, w: np.ndarray, relaxed: bool | None = None
    ) -> Any:
        """Return the labelling of highest score plus loss against ``y``."""

    def loss(self, y: Any, y_hat: Any) -> float:
        """Return the number of wrong labels."""
        return float(np.sum(y != y_hat))

    def max_loss(self, y: Any) -> float:
        """Return the loss of the worst labelling."""
        return float(np.size(y))

    def batch_joint_feature(self, X: Sequence[Any], Y: Sequence[Any], Y_true: Any = None) -> Any:
        """Return the sum of the samples' joint features."""
        columns = (X, Y, Y_true) if getattr(self, "rescale_C", False) else (X, Y)
        return sum(self.joint_feature(*sample) for sample in zip(*columns, strict=True))

    def batch_inference(self, X: Sequence[Any], w: np.ndarray, relaxed: bool | None = None) -> list:
        """Run ``inference`` on each sample."""
        return [self.inference(x, w, relaxed) for x in X]

    def batch_loss_augmented_inference(
        self, X: Sequence[Any], Y: Sequence[Any], w: np.ndarray, relaxed: bool | None = None
    ) -> list:
        """Run ``loss_augmented_inference`` on each sample."""
        return [self.loss_augmented_inference(x, y, w, relaxed) for x, y in zip(X, Y, strict=True)]

    def batch_loss(self, Y: Sequence[Any], Y_hat: Sequence[Any]) -> list[float]:
        """Return each sample's loss."""
        return [self.loss(y, y_hat) for y, y_hat in zip(Y, Y_hat, strict=True)]
