"""Pictures of predictions, matches and training, in the manner of scikit-learn's displays."""

try:
    import matplotlib  # noqa: F401
except ModuleNotFoundError as error:
    raise ImportError('skpmg.plotting needs matplotlib. Run: pip install "skpmg[plot]"') from error

from skpmg.plotting._convergence import ConvergenceDisplay
from skpmg.plotting._explanation import ExplanationDisplay
from skpmg.plotting._matches import MatchDisplay, ReconstructionDisplay
from skpmg.plotting._segmentation import SegmentationDisplay, UncertaintyDisplay
from skpmg.plotting._words import VisualWordsDisplay

__all__ = [
    "ConvergenceDisplay",
    "ExplanationDisplay",
    "MatchDisplay",
    "ReconstructionDisplay",
    "SegmentationDisplay",
    "UncertaintyDisplay",
    "VisualWordsDisplay",
]
