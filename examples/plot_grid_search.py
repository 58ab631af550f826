"""Tune the graph and the classifier in one search.

In a pipeline, the graph is a transformer like any other. With `memory`, each image is matched once
for each fold and patch size, however many settings of the classifier are tried.
"""

import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

from skpmg import LabelTransferClassifier, PatchMatchGraphTransformer
from skpmg.datasets import make_scenes

X, y = make_scenes(16, shape=(64, 80))
sizes, weights = [4, 8], [0, 4, 16, 64]
with tempfile.TemporaryDirectory() as cache:
    steps = [
        ("graph", PatchMatchGraphTransformer(memory=cache)),
        ("transfer", LabelTransferClassifier(unary="votes")),
    ]
    grid = {"graph__patch_size": sizes, "transfer__pairwise_weight": weights}
    search = GridSearchCV(Pipeline(steps), grid, cv=2, refit=False).fit(X, y)
print(search.best_params_)

scores = search.cv_results_["mean_test_score"].reshape(len(sizes), len(weights))
_, ax = plt.subplots(figsize=(6, 4))
for size, curve in zip(sizes, scores, strict=True):
    ax.plot(curve, marker="o", label=f"{size} × {size} patches")
ax.set(xlabel="pairwise_weight", ylabel="Mean IoU, cross-validated")
ax.set_xticks(range(len(weights)), weights)
ax.legend(frameon=False)

Path("skpmg-output").mkdir(exist_ok=True)
plt.savefig("skpmg-output/grid_search.png", dpi=120, bbox_inches="tight")
