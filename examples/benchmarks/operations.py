"""Time every public operation on drawn images of awkward sizes, depths and numbers of classes.

    python examples/benchmarks/operations.py
    python examples/benchmarks/operations.py thousands --parts files classifier

A cell is CPU seconds for the operation as its row names it. "New" images are a fifth as many as the
training images, and at least 2. The set "thousands" exists only as files, and runs only when named.
"""

import argparse
import copy
import resource
import tempfile
import warnings
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import cv2
import matplotlib.pyplot as plt
import numpy as np
import tifffile
from common import clock, row
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import skpmg
from skpmg import (
    LabelTransferClassifier,
    LatentCRFBoFSegmenter,
    PatchMatchGraphTransformer,
    datasets,
    metrics,
    plotting,
)


class Kind(NamedTuple):
    n_images: int
    shape: tuple[int, int]
    n_bands: int
    n_classes: int
    suffix: str  # TIFF files have 16 bits


KINDS = {
    "tiny": Kind(5, (32, 32), 3, 2, ".png"),
    "grey": Kind(30, (256, 256), 1, 2, ".tif"),
    "bands": Kind(30, (256, 256), 8, 6, ".tif"),
    "classes": Kind(30, (256, 256), 3, 150, ".png"),
    "large": Kind(30, (1536, 2048), 3, 6, ".jpg"),
    "thousands": Kind(2000, (768, 1024), 3, 6, ".jpg"),
}


def draw(kind, seed):
    """Return an image of round regions, each with its class's colour and stripes, and its mask."""
    looks, random = np.random.default_rng(0), np.random.default_rng(seed + 1)
    colours = looks.uniform(0.3, 0.7, (kind.n_classes, kind.n_bands)).astype(np.float32)
    waves = looks.normal(0, 90, (kind.n_classes, 2)).astype(np.float32)
    height, width = kind.shape
    heights = cv2.resize(random.random((4, 4, 12), np.float32), (width, height))
    mask = random.integers(kind.n_classes, size=12).astype(np.uint8)[heights.argmax(axis=2)]
    down, across = (np.linspace(0, 1, side, dtype=np.float32) for side in kind.shape)
    stripes = np.sin(waves[mask, 0] * down[:, None] + waves[mask, 1] * across)
    clutter = random.normal(0, 0.08, (48, 48, kind.n_bands)).astype(np.float32)
    image = colours[mask] + np.atleast_3d(cv2.resize(clutter, (width, height)))
    image = (image + 0.1 * stripes[..., None]).clip(0, 1).squeeze()
    depth = np.uint16 if kind.suffix == ".tif" else np.uint8
    return (image * (10_000 if depth is np.uint16 else 255)).astype(depth), mask


def write_set(kind, folder):
    """Write the files that an earlier run has not left."""
    for part in ("images", "masks"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    for index in range(kind.n_images + max(2, kind.n_images // 5)):
        if not (mask_path := folder / "masks" / f"{index:05}.png").exists():
            image, mask = draw(kind, index)
            path = folder / "images" / f"{index:05}{kind.suffix}"
            if kind.suffix == ".tif":
                tifffile.imwrite(path, image, photometric="minisblack", planarconfig="contig")
            else:
                cv2.imwrite(str(path), image)
            cv2.imwrite(str(mask_path), mask)


def shown(display):
    display.figure_.canvas.draw()
    plt.close("all")


def files(d):
    yield "`load_folder`", lambda: datasets.load_folder(d.folder / "images", d.folder / "masks")
    yield "`read_image`, new", lambda: list(map(datasets.read_image, d.new_paths[0]))
    yield "`read_label_map`, new", lambda: list(map(datasets.read_label_map, d.new_paths[1]))
    yield "`mean_iou`, new", lambda: metrics.mean_iou(d.new[1], d.new[1][::-1])
    yield "`mean_iou`, new, paths", lambda: metrics.mean_iou(d.new_paths[1], d.new_paths[1][::-1])


def transformer(d):
    graph = PatchMatchGraphTransformer()
    yield "Transformer: `fit`", lambda: graph.fit(*d.train)
    yield "`transform`, new", lambda: graph.transform(d.new[0])
    yield "`partial_fit`, 2", lambda: copy.copy(graph).partial_fit(d.new[0][:2])
    yield "`remove`, 1", lambda: copy.copy(graph).remove([0])
    yield "`refine`, one iteration", lambda: copy.copy(graph).refine(1)
    yield "`kneighbors_graph`, new", lambda: graph.kneighbors_graph(d.new[0])
    yield "`image_similarity`", graph.image_similarity
    yield "`find_duplicates`", graph.find_duplicates


def predictor(d, model, title):
    image = d.new[0][0]
    yield f"{title}: `fit`", lambda: model.fit(*d.train)
    yield "`predict`, new", lambda: model.predict(d.new[0])
    yield "`predict_proba`, 2", lambda: model.predict_proba(d.new[0][:2])
    yield "`predict_uncertainty`, 2", lambda: model.predict_uncertainty(d.new[0][:2])
    yield "`score`, new", lambda: model.score(*d.new)
    with tempfile.TemporaryDirectory() as folder:
        yield "`save`", lambda: skpmg.save(model, folder)
        yield "`load`", lambda: skpmg.load(folder)
    with tempfile.TemporaryDirectory() as folder:
        yield (
            "`predict_to_folder`, new, paths",
            lambda: skpmg.predict_to_folder(model, d.new_paths[0], folder, verbose=False),
        )
    display = plotting.SegmentationDisplay
    yield "`SegmentationDisplay`", lambda: shown(display.from_estimator(model, image, d.new[1][0]))


def classifier(d):
    model, image = LabelTransferClassifier(), d.new[0][0]
    yield from predictor(d, model, "Classifier")
    yield "`partial_fit`, 2", lambda: copy.copy(model).partial_fit(d.new[0][:2], d.new[1][:2])
    yield "`relabel`, 1", lambda: copy.copy(model).relabel(d.train[0][:1], d.train[1][:1])
    yield "`rank_for_labeling`, 2", lambda: model.rank_for_labeling(d.new[0][:2])
    yield "`explain`", lambda: model.explain(image, 9, 9)
    for display, arguments, options in (
        (plotting.UncertaintyDisplay, (image,), {}),
        (plotting.MatchDisplay, (image,), {}),
        (plotting.ExplanationDisplay, (image, 9, 9), {"library": d.train[0]}),
        (plotting.ReconstructionDisplay, (image,), {"library": d.train[0]}),
        (plotting.ConvergenceDisplay, (), {}),
    ):
        yield (
            f"`{display.__name__}`",
            lambda k=display, a=arguments, o=options: shown(k.from_estimator(model, *a, **o)),
        )


def routes(d):
    pipeline = make_pipeline(PatchMatchGraphTransformer(), LabelTransferClassifier())
    yield "Classifier: `fit`, paths", lambda: LabelTransferClassifier().fit(*d.train_paths)
    yield "Pipeline: `fit`", lambda: pipeline.fit(*d.train)
    yield "`predict`, new", lambda: pipeline.predict(d.new[0])
    with tempfile.TemporaryDirectory() as cache:
        grid = {"pairwise_weight": [0, 2, 8]}
        search = GridSearchCV(LabelTransferClassifier(memory=cache), grid, cv=2, refit=False)
        yield "Cached search, 3 λ × 2 folds, paths", lambda: search.fit(*d.train_paths)


def latent(d):
    model, display = LatentCRFBoFSegmenter(), plotting.VisualWordsDisplay
    yield from predictor(d, model, "Latent CRF")
    yield "`VisualWordsDisplay`", lambda: shown(display.from_estimator(model, d.new[0][0]))


def open_set(name, root):
    kind, folder = KINDS[name], root / name
    write_set(kind, folder)
    X, y = paths = datasets.load_folder(folder / "images", folder / "masks")
    if name != "thousands":
        X, y = list(map(datasets.read_image, X)), list(map(datasets.read_label_map, y))
    n = kind.n_images
    return SimpleNamespace(
        folder=folder,
        train=(X[:n], y[:n]),
        new=(X[n:], y[n:]),
        train_paths=[part[:n] for part in paths],
        new_paths=[part[n:] for part in paths],
    )


def measure(parts, data):
    for part in parts:
        for title, operation in part(data):
            with clock() as spent:
                operation()
            yield title, f"{spent.cpu:.2f}"
    yield "Peak so far, GiB", f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f}"


def main():
    parts = {part.__name__: part for part in (files, transformer, classifier, routes, latent)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=list(KINDS)[:-1], help=", ".join(KINDS))
    parser.add_argument("--parts", nargs="+", default=list(parts), choices=parts)
    parser.add_argument("--folder", type=Path, default=Path("skpmg-output/operations"))
    args = parser.parse_args()
    plt.switch_backend("agg")
    warnings.simplefilter("ignore")
    chosen = [parts[name] for name in args.parts]
    list(measure(chosen, open_set("tiny", args.folder)))  # loads the kernels
    columns = [list(measure(chosen, open_set(name, args.folder))) for name in args.kinds]
    row("Operation", *args.kinds)
    row(*["---"] * (1 + len(columns)))
    for cells in zip(*columns, strict=True):
        row(cells[0][0], *(value for _, value in cells))


if __name__ == "__main__":
    main()
