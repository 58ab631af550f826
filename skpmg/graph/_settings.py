"""Check the transformer's parameters, and settle the automatic ones on a sample of its images."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np

from skpmg._cache import fingerprint
from skpmg._parameters import check_choice, check_integer, check_real, is_one_of, refuse
from skpmg.features._maps import is_feature_source
from skpmg.graph._cost import PatchShape
from skpmg.graph._index import Index
from skpmg.graph._probe import Probe
from skpmg.graph._pyramid import Extractor, Pyramid
from skpmg.graph._search import FLIPS, MOVES, Settings
from skpmg.graph._tree import Projection
from skpmg.inputs._sources import is_path

MAX_NEIGHBORS = 500
MAX_PATCH_SIDE = 64
MAX_PATCH_VALUES = 32_768  # so that an SSD fits in 31 bits
MAX_STRIDE = 256
_FEATURE_NAMES = ("auto", "lab_edge_row", "raw")
_FLAT_THRESHOLD = 12
_PROJECTION_SAMPLE = 2000


def check_patch_size(size: Any) -> None:
    size = size.tolist() if isinstance(size, np.ndarray) else size
    is_pair = isinstance(size, tuple | list) and len(size) == 2
    for side in size if is_pair else [size]:
        check_integer("patch_size", side, 1, MAX_PATCH_SIDE, also=() if is_pair else ["auto"])


def check_parameters(params: Any) -> None:
    check_integer("n_neighbors", params.n_neighbors, 1, MAX_NEIGHBORS)
    check_patch_size(params.patch_size)
    check_choice("metric", params.metric, ("sad", "ssd"))
    if not (is_one_of(params.features, _FEATURE_NAMES) or is_feature_source(params.features)):
        allowed = *map(repr, _FEATURE_NAMES), "a transformer", "a function"
        raise refuse("features", params.features, *allowed)
    check_real("scale", params.scale, positive=True, also=[None])
    check_integer("max_size", params.max_size, 1, also=[None])
    if params.scale is not None and params.max_size is not None:
        raise ValueError("scale and max_size both set the finest level. Pass only one of them.")
    check_integer("min_size", params.min_size, 1)
    check_integer("stride", params.stride, 1, MAX_STRIDE, also=["auto"])
    check_choice("flips", params.flips, tuple(FLIPS))
    check_choice("init", params.init, ("tree", "random"))
    is_collection = isinstance(params.moves, tuple | list | set | frozenset)
    if not (is_collection and all(is_one_of(move, MOVES) for move in params.moves)):
        raise refuse("moves", params.moves, f"a tuple of names from {MOVES}")
    check_integer("max_iter", params.max_iter, 0)
    check_real("tol", params.tol)
    check_integer("flat_neighbors", params.flat_neighbors, 1, params.n_neighbors, also=[None])
    check_real("flat_threshold", params.flat_threshold, also=[None])
    if params.flat_neighbors is None and params.flat_threshold is not None:
        raise ValueError("flat_threshold has no effect unless flat_neighbors is set too.")
    if not (params.storage is None or is_path(params.storage)):
        raise refuse("storage", params.storage, "None", "a folder's path")
    check_integer("shard_size", params.shard_size, 1, also=[None])
    if not (params.ignore_label is None or isinstance(params.ignore_label, Integral)):
        raise refuse("ignore_label", params.ignore_label, "None", "an integer")


def empty_index(params: Any, extractor: Extractor, sample: Sequence[Pyramid], seed: int) -> Index:
    height, width = extractor.patch
    channels = sample[0].levels[0].shape[2]
    if height * width * (channels + extractor.has_ramp) > MAX_PATCH_VALUES:
        raise ValueError(
            f"A patch of {height} × {width} × {channels} values passes the limit of "
            f"{MAX_PATCH_VALUES:,}. Pass a smaller patch_size."
        )
    power = 2 if params.metric == "ssd" else 1
    shape = PatchShape(height, width, channels, power, extractor.has_ramp, masked=False)
    side = min(height, width)
    stride = max(1, side // 2) if isinstance(params.stride, str) else int(params.stride)
    # Patches that overlap by less than half say too little about those between them.
    has_backbone = "propagation" in params.moves and 4 * stride <= side
    settings = Settings(
        k=int(params.n_neighbors),
        stride=stride,
        spacing=2 * stride if has_backbone else stride,
        flips=FLIPS[params.flips],
        init=params.init,
        moves=tuple(move for move in MOVES if move in params.moves),
        max_iter=int(params.max_iter),
        tol=float(params.tol),
        flat_k=None if params.flat_neighbors is None else int(params.flat_neighbors),
        flat_threshold=float(
            _FLAT_THRESHOLD if params.flat_threshold is None else params.flat_threshold
        ),
        seed=seed,
    )
    shard_size = None if params.shard_size is None else int(params.shard_size)
    projection = _fit_projection(sample, shape)
    # The sample may hold images that do not enter the library, so the cache has to know of it.
    history = fingerprint(projection.axes, projection.offset)
    return Index(extractor, settings, shape, projection, shard_size, history=history)


def _fit_projection(sample: Sequence[Pyramid], shape: PatchShape) -> Projection:
    probes = [Probe(level, shape, (0,)) for pyramid in sample for level in pyramid.levels[:2]]
    n_pixel_values = shape.height * shape.width * shape.channels
    wanted = _PROJECTION_SAMPLE if n_pixel_values <= 512 else _PROJECTION_SAMPLE // 4
    spacing = int(np.sqrt(sum(np.prod(probe.corners) for probe in probes) / wanted)) + 1
    patches = []
    for index, probe in enumerate(probes):
        rows = np.arange(index % min(spacing, probe.corners[0]), probe.corners[0], spacing)
        patches.append(probe.patches(rows, np.zeros_like(rows), spacing))
    counts = np.repeat([1, shape.width], [n_pixel_values, shape.height * shape.ramp])
    return Projection.fit(np.concatenate(patches), counts)
