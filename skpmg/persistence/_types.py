"""The only types that a model file can name. The names are part of the format; the homes not."""

import dataclasses
import inspect
from functools import cache
from importlib import import_module
from typing import Any

HOMES = {
    "PatchMatchGraphTransformer": "skpmg.graph._transformer.PatchMatchGraphTransformer",
    "LabelTransferClassifier": "skpmg.transfer._classifier.LabelTransferClassifier",
    "LatentCRFBoFSegmenter": "skpmg.latent._segmenter.LatentCRFBoFSegmenter",
    "Pipeline": "sklearn.pipeline.Pipeline",
    "FrozenEstimator": "sklearn.frozen._frozen.FrozenEstimator",
    "inputs.ImageFormat": "skpmg.inputs._images.ImageFormat",
    "inputs.LabelCodec": "skpmg.inputs._codec.LabelCodec",
    "features.Codebook": "skpmg.features._words.Codebook",
    "features.Kind": "skpmg.features._words.Kind",
    "features.Precomputed": "skpmg.features._precomputed.PrecomputedFeatures",
    "features.Pretrained": "skpmg.features._pretrained.PretrainedFeatures",
    "features.Quantizer": "skpmg.features._maps.Quantizer",
    "graph.Catalog": "skpmg.graph._field.Catalog",
    "graph.Extractor": "skpmg.graph._pyramid.Extractor",
    "graph.Framing": "skpmg.graph._framing.Framing",
    "graph.Graph": "skpmg.graph._graph.Graph",
    "graph.Index": "skpmg.graph._index.Index",
    "graph.Library": "skpmg.graph._library.Library",
    "graph.Matches": "skpmg.graph._packing.PackedMatches",
    "graph.PatchShape": "skpmg.graph._cost.PatchShape",
    "graph.Projection": "skpmg.graph._tree.Projection",
    "graph.Segment": "skpmg.graph._library.Segment",
    "graph.Settings": "skpmg.graph._search.Settings",
    "graph.Tree": "skpmg.graph._tree.Tree",
    "transfer.Appearance": "skpmg.transfer._appearance.Appearance",
    "transfer.BoostedTrees": "skpmg.transfer._boosting.BoostedTrees",
    "transfer.Calibration": "skpmg.transfer._classical.Calibration",
    "transfer.ClassicalUnary": "skpmg.transfer._classical.ClassicalUnary",
    "transfer.CoarseStage": "skpmg.transfer._stacked.CoarseStage",
    "transfer.Example": "skpmg.transfer._course.Example",
    "transfer.Layout": "skpmg.transfer._layout.Layout",
    "transfer.Lessons": "skpmg.transfer._lessons.Lessons",
    "transfer.Model": "skpmg.transfer._model.Model",
    "transfer.Network": "skpmg.transfer._network.Network",
    "transfer.Resolution": "skpmg.transfer._view.Resolution",
    "transfer.SceneModel": "skpmg.transfer._scene.SceneModel",
    "transfer.StackedUnary": "skpmg.transfer._stacked.StackedUnary",
    "transfer.VoteUnary": "skpmg.transfer._unary.VoteUnary",
    "transfer.Voters": "skpmg.transfer._votes.Voters",
    "latent.Chi2SVM": "skpmg.latent._chi2_svm.Chi2SVM",
    "latent.Codebook": "skpmg.latent._codebook.Codebook",
    "latent.Geometry": "skpmg.latent._scenes.Geometry",
    "latent.HistogramUnary": "skpmg.latent._histogram_unary.HistogramUnary",
    "latent.Observer": "skpmg.latent._scenes.Observer",
    "latent.Terms": "skpmg.latent._energy.Terms",
}
_NAMES = {home: name for name, home in HOMES.items()}
# The format must not change when scikit-learn adds a parameter.
_FIXED_FIELDS = {
    "Pipeline": ["steps", "transform_input", "memory", "verbose"],
    "FrozenEstimator": ["estimator"],
}

# The arrays of these types and fields grow with the library, so they stay on disk. Those that
# change together share a kind of file, which lets a later save keep the files of the others.
_MAPPED = {
    "graph.Segment": "library",
    "graph.Tree": "library",
    "graph.Matches": "matches",
    "transfer.Example.pixels": "pixels",
    "transfer.Example.labels": "labels",
    "transfer.Example.ballot": "labels",
    "transfer.Voters.labels": "labels",
}
IN_MEMORY = "weights"  # the kind of every other array


def name_of(value: Any) -> str | None:
    """Return the format's name for a value's exact type, if it has one."""
    return _NAMES.get(f"{type(value).__module__}.{type(value).__qualname__}")


@cache
def type_named(name: str) -> Any:
    module, _, attribute = HOMES[name].rpartition(".")
    return getattr(import_module(module), attribute)


@cache
def fields_of(name: str) -> list[str]:
    """The arguments that make an object. They leave out its cached tables of addresses."""
    if name in _FIXED_FIELDS:
        return _FIXED_FIELDS[name]
    kind = type_named(name)
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind)]
    return list(inspect.signature(kind).parameters)


def kind_of_file(name: str, field: str) -> str:
    return _MAPPED.get(name) or _MAPPED.get(f"{name}.{field}", IN_MEMORY)


def is_fitted_attribute(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")
