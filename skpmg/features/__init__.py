"""What patches are compared on: pixel features, a pretrained network's, or a user's own."""

from skpmg.features._pixels import lab_edge_row
from skpmg.features._precomputed import PrecomputedFeatures

__all__ = ["PrecomputedFeatures", "lab_edge_row"]
