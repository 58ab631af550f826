"""The steps from training images to examples with out-of-fold unary potentials."""

from dataclasses import replace
from typing import Any

import joblib
import numpy as np
from sklearn.model_selection import GroupKFold

from skpmg._base import TrainingSet
from skpmg._cache import fingerprint, random_seed, remember
from skpmg._maps import resize_labels, resize_map
from skpmg._parallel import parallel_map
from skpmg._parameters import is_one_of
from skpmg._resources import check_fits_in_memory
from skpmg.features._maps import fit_feature_source
from skpmg.graph._duplicates import lookalikes, number_groups, thumbnail
from skpmg.latent._codebook import Codebook, fit_codebook
from skpmg.latent._histogram_unary import (
    LEAST_PROBABILITY,
    N_FOLDS,
    HistogramUnary,
    fit_histogram_unary,
)
from skpmg.latent._learning import Example, spread_sample
from skpmg.latent._scenes import Geometry, Observer
from skpmg.latent._settings import uses_transfer
from skpmg.latent._sites import Sites

_AUTO_MAX_SIZE = 640
_AUTO_KEYPOINTS = 4800
_DESCRIPTORS_PER_WORD = 100


def in_fixed_order(data: TrainingSet, n_jobs: int | None) -> TrainingSet:
    """Sort the images by a hash of their content, so that their order in X has no effect."""
    keys = list(parallel_map(_content_key, range(len(data)), shared=(data,), n_jobs=n_jobs))
    order = np.argsort(keys, kind="stable")
    names = ("items", "masks", "positions", *(["groups"] if data.groups else []))
    columns: dict[str, Any] = {name: [getattr(data, name)[i] for i in order] for name in names}
    return replace(data, **columns)


def _content_key(data: TrainingSet, index: int) -> str:
    picture, labels = data.read(index)
    return picture.id + fingerprint(labels)


def _sample(data: TrainingSet) -> list[int]:
    return spread_sample(list(range(len(data))))


def choose_observer(estimator: Any, data: TrainingSet) -> Observer:
    """Settle the automatic sizes, and fit the descriptor, on a sample of the images."""
    max_size = estimator.max_size or (None if estimator.scale else _AUTO_MAX_SIZE)
    geometry = Geometry(float(estimator.scale or 1), max_size, 1, 1)
    area = np.median([np.prod(geometry.shape(data.read(i)[1].shape)) for i in _sample(data)])
    step, size = estimator.keypoint_step, estimator.superpixel_size
    if step == "auto":
        step = max(4, round(np.sqrt(area / _AUTO_KEYPOINTS)))
    if size == "auto":
        size = max(6, np.sqrt(area) // 20) if uses_transfer(estimator) else max(16, area // 2000)
    check_fits_in_memory(
        len(data) * area * ((16 * len(data.codec.classes) + 80) / size + 170 / step**2),
        f"The superpixels and key-points of {len(data)} images",
        "Raise superpixel_size or keypoint_step, lower max_size, or pass fewer images.",
    )
    observer = Observer(
        replace(geometry, keypoint_step=int(step), superpixel_size=int(size)),
        estimator.superpixels,
        estimator.descriptor,
        estimator.n_words,
        estimator.n_keypoint_neighbors if estimator.model == "structured" else 0,
    )
    if not hasattr(estimator.descriptor, "fit"):
        return observer
    sample = [observer.pixels(data.read(i)[0], data.name(i)) for i in _sample(data)]
    descriptor = fit_feature_source(estimator.descriptor, sample, estimator.memory)
    return replace(observer, descriptor=descriptor)


def learn_codebook(estimator: Any, observer: Observer, data: TrainingSet, seed: int) -> Codebook:
    """Run K-means on descriptors drawn from a sample of the images."""
    indices = _sample(data)
    per_image = -(-_DESCRIPTORS_PER_WORD * max(observer.n_words, 100) // len(indices))
    shared = (observer, data, per_image, seed)
    drawn = list(parallel_map(_draw_descriptors, indices, shared=shared, n_jobs=estimator.n_jobs))
    if len(widths := {part.shape[1] for part in drawn}) > 1:
        raise ValueError(
            f"descriptor returned {min(widths)} features for one image and {max(widths)} for "
            "another. Return the same features for every image."
        )
    sample = np.vstack(drawn) if any(map(len, drawn)) else np.zeros((1, *widths), np.float32)
    key = fingerprint("codebook", sample, observer.n_words, seed)
    return remember(estimator.memory, key, lambda: fit_codebook(sample, observer.n_words, seed))


def _draw_descriptors(
    observer: Observer, data: TrainingSet, size: int, seed: int, index: int
) -> np.ndarray:
    picture, _ = data.read(index)
    _, descriptors = observer.describe(picture, observer.pixels(picture, data.name(index)))
    rng = np.random.default_rng(random_seed(seed, picture.id))
    return descriptors[rng.permutation(len(descriptors))[:size]]


def pooled_costs(sites: Sites, probabilities: np.ndarray) -> np.ndarray:
    """Return the negative log of each site's mean in a map (h, w, n_classes)."""
    full = resize_map(np.asarray(probabilities, np.float32), sites.segments.shape)
    return -np.log(sites.mean(full).clip(LEAST_PROBABILITY))


def class_offsets(estimator: Any, unary: Any, class_weights: np.ndarray) -> np.ndarray:
    """Return the costs that weigh label transfer's probabilities. "auto" defers to its own."""
    if unary.class_weight is not None and is_one_of(estimator.class_weight, ("auto",)):
        return np.zeros(len(class_weights), np.float32)
    return -np.log((class_weights / class_weights.max()).clip(1e-12), dtype=np.float32)


def with_unary(example: Example, unary: np.ndarray) -> Example:
    """Replace an example's unary potentials."""
    return example._replace(scene=example.scene._replace(unary=unary))


def read_examples(
    estimator: Any, observer: Observer, codebook: Codebook | None, data: TrainingSet, maps: Any
) -> list[Example]:
    """Observe every training image; ``maps`` are its out-of-fold probabilities, or None."""
    # Label transfer gives no map for an image whose labels are all void.
    kept = [index for index in range(len(data)) if maps is None or maps[index] is not None]
    examples = parallel_map(
        _read_example,
        kept,
        [None] * len(kept) if maps is None else maps[kept],
        shared=(observer, codebook, data),
        n_jobs=estimator.n_jobs,
        title=estimator._title("Finding superpixels"),
    )
    return list(examples)


def _read_example(
    observer: Observer, codebook: Codebook | None, data: TrainingSet, index: int, scores: Any
) -> Example:
    picture, labels = data.read(index)
    sites, _, scene = observer.observe(picture, data.name(index), codebook)
    cells = observer.cells(sites)
    if scores is not None:
        scene = scene._replace(unary=pooled_costs(sites, scores) * cells)
    # Counting at the finer of the two resolutions loses neither thin strokes nor small sites.
    shape = max(labels.shape, sites.segments.shape)
    fine = sites._replace(segments=resize_labels(sites.segments, shape))
    counts = fine.label_counts(resize_labels(labels, shape), len(data.codec.classes))
    return Example(scene, cells, (counts * (cells.sum() / fine.segments.size)).astype(np.float32))


def with_histogram_unary(
    estimator: Any,
    classifier: Any,
    data: TrainingSet,
    examples: list[Example],
    class_weights: np.ndarray,
    seed: int,
) -> tuple[HistogramUnary, list[Example]]:
    """Fit a classifier of histograms, and give the examples its out-of-fold costs."""
    folds = _folds(_groups(data))
    settings = (folds, class_weights, (estimator.n_words, estimator.neighborhood), seed)
    key = ""
    if estimator.memory is not None:
        seen = [a for e in examples for a in (e.scene.edges, e.scene.sites, e.scene.words, e.truth)]
        key = fingerprint("histogram unary", joblib.hash(classifier), *settings, *seen)
    unary, costs = remember(
        estimator.memory,
        key,
        lambda: fit_histogram_unary(classifier, examples, *settings, estimator.n_jobs),
    )
    return unary, [with_unary(e, c * e.cells) for e, c in zip(examples, costs, strict=True)]


def _groups(data: TrainingSet) -> np.ndarray:
    """Number the user's groups, or else those of near copies."""
    pictures = (data.read(index)[0] for index in range(len(data)))
    ids, thumbnails = zip(*((p.id, thumbnail(p.pixels)) for p in pictures), strict=True)
    links = [] if data.groups else list(lookalikes(np.array(thumbnails)))
    return number_groups(ids, data.groups or [None] * len(data), links)


def _folds(groups: np.ndarray) -> np.ndarray:
    folds, n_folds = np.zeros(len(groups), int), min(N_FOLDS, len(set(groups)))
    if n_folds > 1:
        for fold, (_, members) in enumerate(GroupKFold(n_folds).split(folds, groups=groups)):
            folds[members] = fold
    return folds
