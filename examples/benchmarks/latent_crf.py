"""Accuracy and CPU time of the latent CRF's models, on a data set's test split.

    python examples/benchmarks/latent_crf.py DATA camvid --unary chi2_svm --max-size 320
    python examples/benchmarks/latent_crf.py DATA camvid --models latent transfer

The model "transfer" is LabelTransferClassifier alone. With --memory, the models share their matches
and their unary, so only the first one's time includes them.
"""

import argparse
import resource
import time

import numpy as np

from skpmg.datasets import load_camvid, load_msrc
from skpmg.latent import LatentCRFBoFSegmenter
from skpmg.transfer import LabelTransferClassifier

LOADERS = {"camvid": load_camvid, "msrc": load_msrc}
MODELS = ["unary", "pairwise", "bof", "bof_intersection", "latent", "structured"]


def confusions(truths, predictions, n_classes):
    """Return one confusion matrix per image."""
    cells = (
        t[t >= 0].astype(int) * n_classes + p[t >= 0]
        for t, p in zip(truths, predictions, strict=True)
    )
    return np.array([np.bincount(c, minlength=n_classes**2).reshape(n_classes, -1) for c in cells])


def per_class(matrices):
    """Return the measures in per cent. A mean over images skips those where it is 0 / 0."""
    hits, true = np.diagonal(matrices, axis1=1, axis2=2), matrices.sum(axis=2)
    measures = {}
    for name, total in [("IoU", true + matrices.sum(axis=1) - hits), ("accuracy", true)]:
        measures[f"{name}, pooled"] = 100 * hits.sum(axis=0) / total.sum(axis=0)
        shares = (hits / total.clip(1)).sum(axis=0) / np.count_nonzero(total, axis=0)
        measures[f"{name}, per image"] = 100 * shares
    return measures


def row(*cells):
    print("|", " | ".join(f"{c:.1f}" if isinstance(c, float) else str(c) for c in cells), "|")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the folder that holds the data sets")
    parser.add_argument("dataset", choices=LOADERS)
    parser.add_argument("--models", nargs="+", default=MODELS, choices=[*MODELS, "transfer"])
    parser.add_argument("--unary", default="transfer", choices=["transfer", "chi2_svm"])
    parser.add_argument("--max-size", type=int)
    parser.add_argument("--max-iter", type=int, help="for the models with word costs")
    parser.add_argument("--memory", help="a cache folder")
    args = parser.parse_args()
    train, test = (LOADERS[args.dataset](args.data, split) for split in ("train", "test"))

    results = {}
    header = ["Mean IoU", "Pixel accuracy", "Fit, s", "Predict, ms an image", "Passes", "Peak GiB"]
    row("Model", *header)
    row(*["---"] * (1 + len(header)))
    for name in args.models:
        model = LatentCRFBoFSegmenter(name, unary=args.unary, max_size=args.max_size)
        if args.max_iter and name not in ("unary", "pairwise"):
            model.set_params(max_iter=args.max_iter)
        if name == "transfer":
            model = LabelTransferClassifier()
        start = time.process_time()
        model.set_params(memory=args.memory).fit(train.images, train.label_maps)
        fitted = time.process_time()
        predictions = model.predict(test.images)
        milliseconds = 1000 * (time.process_time() - fitted) / len(predictions)
        matrices = confusions(test.label_maps, predictions, len(test.class_names))
        results[name] = per_class(matrices)
        row(
            name,
            results[name]["IoU, pooled"].mean(),
            100 * np.trace(matrices.sum(axis=0)) / matrices.sum(),
            round(fitted - start),
            round(milliseconds),
            getattr(model, "n_iter_", ""),
            resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20,
        )
    for measure in results[name]:
        print()
        row(measure, *test.class_names, "mean")
        row(*["---"] * (2 + len(test.class_names)))
        for name, measures in results.items():
            row(name, *measures[measure], measures[measure].mean())


if __name__ == "__main__":
    main()
