"""Compare the moves of the search.

Propagation and local search improve a patch's matches from its neighbours in the image. The two
enrichments also follow the graph, to the matches of a match, and so get further in each iteration.
Starting from a tree in place of random matches does most of the work before the first.
"""

from pathlib import Path

import matplotlib.pyplot as plt

from skpmg import PatchMatchGraphTransformer
from skpmg.datasets import make_scenes
from skpmg.plotting import ConvergenceDisplay

X, _ = make_scenes(24)
settings = {
    "random start, no enrichment": {"init": "random", "moves": ("propagation", "local")},
    "random start": {"init": "random"},
    "tree start (default)": {},
}
_, ax = plt.subplots(figsize=(6, 4))
for name, params in settings.items():
    graph = PatchMatchGraphTransformer(n_neighbors=5, max_iter=6, tol=0, **params).fit(X)
    ConvergenceDisplay.from_estimator(graph, name=name, ax=ax)

Path("skpmg-output").mkdir(exist_ok=True)
plt.savefig("skpmg-output/convergence.png", dpi=120, bbox_inches="tight")
