"""Label transfer along the PatchMatchGraph (Gould and Zhang, ECCV 2012), sections 4 and 5."""

from skpmg.transfer._classifier import LabelTransferClassifier
from skpmg.transfer._explanation import Vote

__all__ = ["LabelTransferClassifier", "Vote"]
