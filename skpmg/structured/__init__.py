"""Structural SVM learners for any model that speaks pystruct's protocol.

Every learner minimises ``½‖w - prior‖² + C Σ_i ξ_i``, where the slack ``ξ_i`` is the most by
which a labelling's loss exceeds its margin to the true one.
"""

from skpmg.structured._block_coordinate import FrankWolfeSSVM, NSlackSSVM
from skpmg.structured._latent import LatentSSVM
from skpmg.structured._model import StructuredModel
from skpmg.structured._one_slack import OneSlackSSVM
from skpmg.structured._subgradient import SubgradientLatentSSVM, SubgradientSSVM

__all__ = [
    "FrankWolfeSSVM",
    "LatentSSVM",
    "NSlackSSVM",
    "OneSlackSSVM",
    "StructuredModel",
    "SubgradientLatentSSVM",
    "SubgradientSSVM",
]
