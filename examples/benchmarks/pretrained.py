"""Label transfer on DINOv2 features, beside a linear probe and exact k-NN on the same features.

    python examples/benchmarks/pretrained.py DATA stanford --cache FOLDER

The network runs once, into the cache, and is timed apart: add its time to each method's. With a
cache that is already full, the time printed for it is only that of reading the maps.
"""

import argparse
import tempfile
import time

import numpy as np
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import normalize

from skpmg import LabelTransferClassifier, PatchMatchGraphTransformer
from skpmg._maps import resize_labels, upsampled_best
from skpmg.datasets import load_camvid, load_msrc, load_stanford
from skpmg.features import PrecomputedFeatures, PretrainedFeatures
from skpmg.metrics import class_accuracy, mean_iou, pixel_accuracy

LOADERS = {"stanford": load_stanford, "msrc": load_msrc, "camvid": load_camvid}
PROBE_C = 0.001  # the best of 0.01, 0.001 and 0.0002 on held-out Stanford training images
N_TIMED = 5


def labelled_cells(maps, masks):
    """Return the features of every cell whose centre has a label, and those labels."""
    cells = np.vstack([values.reshape(-1, values.shape[2]) for values in maps])
    pairs = zip(maps, masks, strict=True)
    labels = np.concatenate([resize_labels(mask, values.shape).ravel() for values, mask in pairs])
    return cells[labels >= 0], labels[labels >= 0]


def linear_probe(maps, masks, new_maps, shapes):
    """Fit a logistic regression on cells, and enlarge its scores bilinearly."""
    cells, labels = labelled_cells(maps, masks)
    # Whitening lets the solver converge in a few dozen steps. Layer norm leaves one axis empty.
    whiten = PCA(cells.shape[1] - 1, whiten=True, svd_solver="covariance_eigh")
    probe = make_pipeline(whiten, LogisticRegression(C=PROBE_C, tol=3e-4)).fit(
        cells.astype(float), labels
    )
    predictions = []
    for values, shape in zip(new_maps, shapes, strict=True):
        scores = probe.decision_function(values.reshape(-1, values.shape[2]))
        best, _ = upsampled_best(scores.reshape(*values.shape[:2], -1).astype(np.float32), shape)
        predictions.append(probe.classes_[best])
    return predictions


def time_matching(images, maps, n_library):
    """Print the seconds to match one image, with its map at hand: by the graph, and exactly."""
    features = PrecomputedFeatures(images, maps)
    graph = PatchMatchGraphTransformer(features=features).fit(images[:n_library])
    graph.transform(images[-1:])
    start = time.process_time()
    graph.transform(images[n_library:])
    ours = (time.process_time() - start) / N_TIMED
    cells = [normalize(values.reshape(-1, values.shape[2])) for values in maps]
    library = np.vstack(cells[:n_library])
    start = time.process_time()
    for queries in cells[n_library:]:
        np.argpartition(queries @ library.T, -30, axis=1)
    exact = (time.process_time() - start) / N_TIMED
    print(f"Matching an image: graph {ours:.3f} s, exact 30-NN {exact:.3f} s, {exact / ours:.0f} ×")


def report(name, truths, predictions, start):
    seconds = time.process_time() - start
    scores = (100 * f(truths, predictions) for f in (pixel_accuracy, class_accuracy, mean_iou))
    print(f"| {name} |", " | ".join(f"{score:.1f}" for score in scores), f"| {seconds:.0f} |")


def main(cache):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the folder that holds the data sets")
    parser.add_argument("dataset", choices=LOADERS)
    parser.add_argument("--cache", default=cache, help="a folder for the network's maps")
    parser.add_argument("--time-matching", action="store_true")
    args = parser.parse_args()
    train, test = (LOADERS[args.dataset](args.data, split) for split in ("train", "test"))

    start = time.process_time()
    features = PretrainedFeatures("facebook/dinov2-small", memory=args.cache).fit()
    maps, new_maps = features.transform(train.images), features.transform(test.images)
    print(f"The network: {time.process_time() - start:.0f} s\n")
    print("| Method | Pixel accuracy | Class accuracy | Mean IoU | Fit and predict, s |")
    print("|---|---|---|---|---|")

    start = time.process_time()
    shapes = [mask.shape for mask in test.label_maps]
    predictions = linear_probe(maps, train.label_maps, new_maps, shapes)
    report("Linear probe", test.label_maps, predictions, start)

    start = time.process_time()
    model = LabelTransferClassifier(matcher=PatchMatchGraphTransformer(features=features))
    model.fit(train.images, train.label_maps, groups=train.groups)
    report("Label transfer", test.label_maps, model.predict(test.images), start)

    if args.time_matching:
        images = [*train.images, *test.images[:N_TIMED]]
        time_matching(images, maps + new_maps[:N_TIMED], len(maps))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(folder)
