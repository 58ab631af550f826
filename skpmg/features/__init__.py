"""What patches are compared on: pixel features, a pretrained network's, or a user's own."""

from skpmg.features._pixels import lab_edge_row
from skpmg.features._precomputed import PrecomputedFeatures
from skpmg.features._pretrained import PretrainedFeatures

__all__ = ["PrecomputedFeatures", "PretrainedFeatures", "lab_edge_row"]
