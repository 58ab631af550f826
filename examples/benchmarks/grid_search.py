"""Time a cached grid search against one cross-validated candidate, in CPU seconds.

Usage: python examples/benchmarks/grid_search.py DATA_FOLDER [--images 150] [--unary stacked]

The grid is 3 values of k by 4 CRF weights, over 3 folds of Stanford Background training images.
"""

import argparse
import tempfile
import time

from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import Pipeline

from skpmg import LabelTransferClassifier, PatchMatchGraphTransformer
from skpmg.datasets import load_stanford

GRID = {"transfer__n_neighbors": [3, 5, 10], "transfer__pairwise_weight": [0, 2, 4, 8]}
CANDIDATE = {"transfer__n_neighbors": 10, "transfer__pairwise_weight": 4}


def make_pipeline(unary: str, memory: str | None = None) -> Pipeline:
    graph = PatchMatchGraphTransformer(memory=memory)
    transfer = LabelTransferClassifier(unary=unary, memory=memory)
    return Pipeline([("graph", graph), ("transfer", transfer)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder")
    parser.add_argument("--images", type=int, default=150)
    parser.add_argument("--unary", default="stacked")
    options = parser.parse_args()
    X, y = (part[: options.images] for part in load_stanford(options.folder, return_X_y=True))
    candidate = make_pipeline(options.unary).set_params(**CANDIDATE)
    candidate.fit(X[:4], y[:4]).score(X[4:5], y[4:5])  # loads the kernels

    start = time.process_time()
    score = cross_val_score(candidate, X, y, cv=3).mean()
    alone = time.process_time() - start
    print(f"One candidate, no cache: {alone:.1f} s, mean IoU {score:.6f}", flush=True)

    with tempfile.TemporaryDirectory() as cache:
        start = time.process_time()
        search = GridSearchCV(make_pipeline(options.unary, cache), GRID, cv=3, refit=False)
        results = search.fit(X, y).cv_results_
        whole = time.process_time() - start
    score = results["mean_test_score"][results["params"].index(CANDIDATE)]
    print(f"12 candidates, cached: {whole:.1f} s, mean IoU {score:.6f} for the same candidate")
    print(f"Ratio: {whole / alone:.2f}")


if __name__ == "__main__":
    main()
