"""The latent CRF bag-of-features model of Jain, Zappella, McClure and Vidal (2012)."""

from skpmg.latent._energy import Terms
from skpmg.latent._segmenter import LatentCRFBoFSegmenter, VisualWords

__all__ = ["LatentCRFBoFSegmenter", "Terms", "VisualWords"]
