"""The lasting model format: plain arrays and JSON, from which no code is run."""

from skpmg.persistence._api import load, save
from skpmg.persistence._errors import ModelFileError

__all__ = ["ModelFileError", "load", "save"]
