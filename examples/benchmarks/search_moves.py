"""Figure 2 of Gould and Zhang: the objective against time for each strategy, and against k.

It matches 20 CamVid frames and writes skpmg-output/search_moves.png.
"""

import time
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from common import parse, row
from graph_speed import PAPER, camvid40

from skpmg import PatchMatchGraphTransformer

MOVES = ("propagation", "random", "local", "inverse", "forward", "exhaustive")
# At this stride every strategy searches the same patches, with or without propagation.
SETTINGS = {**PAPER, "stride": 4, "tol": 0, "max_iter": 8}


class Stopwatch:
    """A scikit-learn callback that notes the time before the first iteration and after each."""

    def __init__(self):
        self.times = []

    def setup(self, estimator, context):
        self.began = time.process_time()

    def on_fit_task_begin(self, estimator, context):
        if context.task_name == "iteration" and not self.times:
            self.times.append(time.process_time() - self.began)

    def on_fit_task_end(self, estimator, context):
        if context.task_name == "iteration":
            self.times.append(time.process_time() - self.began)

    def teardown(self, estimator, context):
        pass


def curve(images, **settings):
    stopwatch = Stopwatch()
    graph = PatchMatchGraphTransformer(**SETTINGS, **settings).set_callbacks(stopwatch).fit(images)
    return stopwatch.times, graph.objective_


def pairwise_curve(images):
    """Search every pair of images on its own, and keep each patch's ten best results."""
    times, costs = [], []
    for max_iter in (1, 4):
        began, best = time.process_time(), [[] for _ in images]
        settings = {**SETTINGS, "max_iter": max_iter, "init": "random", "moves": MOVES[:3]}
        for target, image in enumerate(images):
            fields = PatchMatchGraphTransformer(1, **settings).fit([image]).transform(images)
            for source, field in enumerate(fields):
                if source != target:
                    best[source].append(
                        np.concatenate([level.cost.ravel() for level in field.levels])
                    )
        times.append(time.process_time() - began)
        costs.append(np.mean([np.sort(lists, axis=0)[:10] for lists in best]))
    return times, costs


def main():
    images = camvid40(parse(__doc__, ())[0])[::2]
    for init in ("tree", "random"):  # compiles the kernels
        curve(images[:3], init=init, moves=MOVES)
    curves = {"all moves": curve(images, init="random", moves=MOVES)}
    for move in MOVES:
        others = tuple(other for other in MOVES if other != move)
        curves[f"without {move}"] = curve(images, init="random", moves=others)
    curves["all moves, from the tree"] = curve(images, moves=MOVES)
    curves["default moves, from the tree"] = curve(images)
    curves["pairwise"] = pairwise_curve(images)

    figure, (left, right) = plt.subplots(1, 2, figsize=(12, 5), layout="constrained")
    row("Strategy", "CPU s", "Mean cost")
    for name, (times, costs) in curves.items():
        row(name, f"{times[-1]:.1f}", f"{costs[-1]:.0f}")
        right.plot(times, costs, marker=".", label=name)
    lowest = min(costs[-1] for _, costs in curves.values())
    right.set(
        xscale="log", xlabel="CPU seconds", ylabel="Mean cost", ylim=(0.98 * lowest, 1.4 * lowest)
    )
    right.legend()

    ks, bests = (1, 2, 3, 5, 10, 15), []
    row("k", "Mean cost of the best match")
    for k in ks:
        fields = PatchMatchGraphTransformer(k, init="random", **SETTINGS).fit_transform(images)
        bests.append(
            np.concatenate([v.cost[..., 0].ravel() for f in fields for v in f.levels]).mean()
        )
        row(k, f"{bests[-1]:.0f}")
    left.plot(ks, bests, marker="o")
    left.set(xlabel="k", ylabel="Mean cost of the best match")
    Path("skpmg-output").mkdir(exist_ok=True)
    figure.savefig("skpmg-output/search_moves.png")


if __name__ == "__main__":
    main()
