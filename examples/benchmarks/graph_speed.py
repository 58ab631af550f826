"""The speed and quality of the search, and of labelling by votes alone."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numba
import numpy as np
from common import clock, load, parse, row, scores

from skpmg import LabelTransferClassifier, PatchMatchGraphTransformer
from skpmg.datasets import load_stanford, read_image

PAPER = {"features": "lab_edge_row", "max_size": 160}
MATCHERS = {"the paper's": {"stride": 2, **PAPER}, "defaults": {}, "stride=2": {"stride": 2}}


def camvid40(data):
    names = (data / "camvid40.txt").read_text().split()
    return [
        read_image(next((data / "CamVid/train").glob(Path(name).stem + ".*"))) for name in names
    ]


@numba.njit
def least_cost(lines, patch, channels):
    """The least SAD of a patch over a level, by a plain loop that shares no code with skpmg."""
    best = 1 << 30
    for top in range(len(lines) - len(patch) + 1):
        for start in range(0, lines.shape[1] - patch.shape[1] + 1, channels):
            cost = 0
            for line in range(len(patch)):
                pixels, own = lines[top + line, start:], patch[line]
                for index in range(len(own)):
                    cost += abs(np.int32(pixels[index]) - np.int32(own[index]))
                if cost >= best:
                    break
            best = min(best, cost)
    return best


def ratio_to_exact(fields, n_samples=500):
    """The mean cost of sampled patches' matches, over that of their true k nearest."""
    levels = [(i, level) for i, field in enumerate(fields) for level in field.levels]
    lines = [level.features.reshape(len(level.features), -1) for _, level in levels]
    sizes = np.array([level.cost[..., 0].size for _, level in levels])
    random, ours, exact = np.random.default_rng(0), 0, 0
    for chosen in random.choice(len(levels), n_samples, p=sizes / sizes.sum()):
        own, level = levels[chosen]
        costs = level.cost
        r, c = random.integers(costs.shape[:2])
        patch = level.features[r : r + 8, c : c + 8]
        best = np.full(len(fields), np.inf)
        for view in (patch, patch[:, ::-1]):
            flat = np.ascontiguousarray(view).reshape(8, -1)
            for (image, _), values in zip(levels, lines, strict=True):
                if image != own:
                    best[image] = min(best[image], least_cost(values, flat, 5))
        ours, exact = ours + costs[r, c].sum(), exact + np.sort(best)[: costs.shape[2]].sum()
    return ours / exact


def timed_graph(images, repeats=1, **settings):
    """Return the fields, and the fastest of some runs."""
    PatchMatchGraphTransformer(**settings).fit_transform(images[:3])  # compiles the kernels
    runs = []
    for _ in range(repeats):
        with clock() as run:
            fields = PatchMatchGraphTransformer(**settings).fit_transform(images)
        runs.append(run)
    return fields, min(runs, key=lambda run: run.wall)


def speed(data):
    images = camvid40(data)
    fields, one = timed_graph(images, 3, stride=1, **PAPER)
    others, two = timed_graph(images, 3, stride=1, n_jobs=2, **PAPER)
    levels = [level for field in fields for level in field.levels]
    pairs = zip(levels, (level for field in others for level in field.levels), strict=True)
    same = all(np.array_equal(a.matches.words, b.matches.words) for a, b in pairs)
    n_matches = sum(level.cost.size for level in levels)
    n_bytes = sum(level.matches.words.nbytes + level.matches.costs.nbytes for level in levels)
    row("CPU s", f"{one.cpu:.2f}")
    row("Mean cost", f"{sum(level.cost.sum() for level in levels) / n_matches:.0f}")
    row(
        "Wall time, 1 thread over 2",
        f"{one.wall / two.wall:.2f}",
        "identical" if same else "DIFFERENT",
    )
    row("Bytes per match", n_bytes / n_matches)


def quality(data):
    fields, _ = timed_graph(camvid40(data), stride=1, **PAPER)
    row("× exact", f"{ratio_to_exact(fields):.4f}")


def shapes(data):
    """Time per patch as the patch, k, the channels and the metric vary."""
    images = [image[::4, ::4] for image in camvid40(data)]
    images += [image[::-1] // 2 for image in images[:15]]
    bands = {
        1: [i[..., 0] for i in images],
        3: images,
        8: [np.dstack([i, i[:, ::-1], i[::-1, :, :2]]) for i in images],
    }
    cases = [(size, 10, 3, "sad") for size in (4, 5, 6, 8, 11, 12, 16)]
    cases += [(8, k, 3, "sad") for k in (1, 3, 20, 50)]
    cases += [(8, 10, 1, "sad"), (8, 10, 8, "sad"), (8, 10, 3, "ssd")]
    row("Patch", "k", "Channels", "Metric", "µs per patch")
    for size, k, channels, metric in cases:
        settings = {"n_neighbors": k, "patch_size": size, "metric": metric, "min_size": 90}
        fields, run = timed_graph(bands[channels], features="raw", scale=1, stride=1, **settings)
        n_patches = sum(field.levels[0].cost[..., 0].size for field in fields)
        row(size, k, channels, metric, f"{1e6 * run.cpu / n_patches:.1f}")


def votes(data):
    for name in ("msrc", "stanford"):
        X, y, X_test, y_test = load(data, name)
        for title, settings in MATCHERS.items():
            matcher = PatchMatchGraphTransformer(**settings)
            model = LabelTransferClassifier(matcher=matcher, unary="votes", pairwise_weight=0)
            model.fit(X[:12], y[:12]).predict(X[12:13])
            with clock() as run:
                predicted = model.fit(X, y).predict(X_test)
            row(name, title, scores(y_test, predicted), f"{run.cpu:.1f} CPU s")


def duplicates(data):
    paths = [
        path
        for split in ("train", "test")
        for path in load_stanford(data, split, return_X_y=True)[0]
    ]
    for i, j in PatchMatchGraphTransformer().fit(paths).find_duplicates():
        row(paths[i].stem, paths[j].stem)


def start(data):
    """Seconds from a new interpreter to a first prediction, with an empty cache and a full one."""
    program = """
import time, numba, sklearn.base
began = time.process_time()
import skpmg
imported = time.process_time()
from skpmg import LabelTransferClassifier
from skpmg.datasets import make_scenes
loaded = time.process_time()
X, y = make_scenes(5, shape=(48, 64))
LabelTransferClassifier({}).fit(X[:4], y[:4]).predict(X[4:])
print(f"{{imported - began:.3f}} | {{loaded - began:.2f}} | {{time.process_time() - loaded:.1f}}")
"""
    row("Model", "Cache", "import skpmg", "and the classifier", "First fit and prediction")
    for settings in ('unary="votes", pairwise_weight=0', ""):
        with tempfile.TemporaryDirectory() as folder:
            environment = os.environ | {"NUMBA_CACHE_DIR": folder}
            for state in ("cold", "warm"):
                command = [sys.executable, "-c", program.format(settings)]
                output = subprocess.check_output(command, env=environment, text=True)
                row(settings or "defaults", state, output.strip())


if __name__ == "__main__":
    parts = {part.__name__: part for part in (speed, quality, shapes, votes, duplicates, start)}
    folder, names = parse(__doc__, parts)
    for name in names:
        parts[name](folder)
