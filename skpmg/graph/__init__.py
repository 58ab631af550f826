"""The PatchMatchGraph of Gould and Zhang (ECCV 2012), section 3."""

from skpmg.graph._field import Catalog, MatchField, MatchLevel
from skpmg.graph._transformer import PatchMatchGraphTransformer

__all__ = ["Catalog", "MatchField", "MatchLevel", "PatchMatchGraphTransformer"]
