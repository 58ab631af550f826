"""Label every pixel of an image from a few labelled ones, on a CPU."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

if TYPE_CHECKING:
    from skpmg._batch import iter_predict
    from skpmg._mask_folder import predict_to_folder
    from skpmg.graph import MatchField, PatchMatchGraphTransformer
    from skpmg.latent import LatentCRFBoFSegmenter
    from skpmg.persistence import load, save
    from skpmg.transfer import LabelTransferClassifier

__all__ = [
    "LabelTransferClassifier",
    "LatentCRFBoFSegmenter",
    "MatchField",
    "PatchMatchGraphTransformer",
    "iter_predict",
    "load",
    "predict_to_folder",
    "save",
]

# Names are imported on first use, so that a program pays only for the parts that it calls.
_HOMES = {
    "LabelTransferClassifier": "transfer",
    "LatentCRFBoFSegmenter": "latent",
    "MatchField": "graph",
    "PatchMatchGraphTransformer": "graph",
    "iter_predict": "_batch",
    "load": "persistence",
    "predict_to_folder": "_mask_folder",
    "save": "persistence",
}
_MODULES = ("crf", "datasets", "features", "metrics", "persistence", "plotting", "structured")


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"skpmg.{name}")
    if name in _HOMES:
        return getattr(import_module(f"skpmg.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'skpmg' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, *_MODULES, "__version__"])
