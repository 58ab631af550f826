"""Time α-expansion on 320×240 images against gco, in CPU seconds on one thread.

    pip install gco-wrapper  # a peer for this script only; its licence is for research
    python examples/benchmarks/graph_cuts.py DATA_FOLDER

The unaries come from training images of Stanford (8 labels) and MSRC (21), in two kinds: the
negative log-probabilities of a small pixel classifier that is fitted to other images, and those of
noisy, blurred true labels. A second table shows how the time grows with labels and pixels.
"""

import argparse
import time
from pathlib import Path

import cv2
import numpy as np
from scipy.special import log_softmax
from sklearn.neural_network import MLPClassifier
from threadpoolctl import threadpool_limits

from skpmg.crf import alpha_expansion_grid, contrast_weights, energy_grid, grid_edges
from skpmg.datasets import load_msrc, load_stanford, read_image

SIZE = (320, 240)
GCO_UNIT = 1000  # gco takes integer costs


def load(loader, data, count=200):
    """Return some training images in Lab, and their label maps."""
    paths, label_maps = loader(data, "train", return_X_y=True)
    images, maps = [], []
    for index in np.random.default_rng(1).permutation(len(paths))[:count]:
        image = cv2.resize(read_image(paths[index]), SIZE, interpolation=cv2.INTER_AREA)
        images.append(cv2.cvtColor(image, cv2.COLOR_RGB2Lab))
        maps.append(cv2.resize(label_maps[index], SIZE, interpolation=cv2.INTER_NEAREST))
    return images, maps


def pixel_features(image):
    color = (image.astype(np.float32) - 128) / np.float32([64, 16, 16])
    edges = np.abs(cv2.Laplacian(color[..., 0], -1))
    stack = np.dstack([color, edges])
    position = np.indices(image.shape[:2], np.float32).transpose(1, 2, 0) / 100
    blurred = [cv2.GaussianBlur(stack, None, sigma) for sigma in (1, 3, 8)]
    return np.dstack([*blurred, position]).reshape(SIZE[0] * SIZE[1], -1)


def classifier_unaries(images, maps, n_images, rng):
    features, labels = [], []
    for image, truth in zip(images[n_images:], maps[n_images:], strict=True):
        pixels = rng.choice(np.flatnonzero(truth >= 0), 300 * (truth >= 0).any())
        features.append(pixel_features(image)[pixels])
        labels.append(truth.ravel()[pixels])
    model = MLPClassifier(
        [64], learning_rate_init=0.01, tol=0.01, n_iter_no_change=3, random_state=0
    )
    model.fit(np.concatenate(features), np.concatenate(labels))
    for image in images[:n_images]:
        probabilities = model.predict_proba(pixel_features(image))
        yield -np.log(probabilities + 1e-5).reshape(*image.shape[:2], -1)


def noisy_unaries(maps, n_labels, rng):
    for truth in maps:
        scores = np.empty((*truth.shape, n_labels), np.float32)
        for label in range(n_labels):
            fine, coarse = rng.standard_normal((2, *truth.shape), np.float32)
            signal = 4 * np.float32(truth == label) + 20 * coarse
            scores[..., label] = cv2.GaussianBlur(signal, None, 5) + 0.5 * fine
        yield -log_softmax(scores, axis=2)


def make_cases(data, n_images):
    """Map each kind of problem to its images and unaries."""
    rng = np.random.default_rng(0)
    cases = {}
    for loader, n_labels in [(load_stanford, 8), (load_msrc, 21)]:
        images, maps = load(loader, data)
        for kind, unaries in [
            ("classifier", classifier_unaries(images, maps, n_images, rng)),
            ("noisy", noisy_unaries(maps[:n_images], n_labels, rng)),
        ]:
            cases[kind, n_labels] = list(zip(images[:n_images], unaries, strict=True))
    return cases


def run_gco(unary, weights):
    """Return gco's labels and its time, which leaves out the conversion of its input."""
    import gco

    n_labels = unary.shape[2]
    edges, values = grid_edges(weights)
    costs = np.rint(unary.reshape(-1, n_labels) * GCO_UNIT).astype(np.intc)
    values = np.rint(values * GCO_UNIT).astype(np.intc)
    start = time.process_time()
    solver = gco.GCO()
    solver.create_general_graph(len(costs), n_labels, False)
    solver.set_data_cost(costs)
    solver.set_all_neighbors(edges[:, 0], edges[:, 1], values)
    solver.expansion(-1)  # with no table of label pairs, gco takes its fast path for Potts
    labels = solver.get_labels().reshape(unary.shape[:2])
    solver.destroy_graph()
    return labels, time.process_time() - start


def timed(function, *args, **options):
    start = time.process_time()
    return function(*args, **options), time.process_time() - start


def compare(image, unary, strength, connectivity):
    """Return the seconds and energies of gco, of ours, and of ours with one cycle."""
    model = unary, strength * contrast_weights(image, connectivity)
    runs = [run_gco(*model)]
    for cycles in (None, 1):
        runs += [timed(alpha_expansion_grid, *model, connectivity=connectivity, max_cycles=cycles)]
    return [(seconds, energy_grid(x, *model, connectivity=connectivity)) for x, seconds in runs]


def print_comparison(cases, connectivity):
    print("| Unary | Labels | λ | gco | skpmg | Speed | Energy: mean, worst | One cycle |")
    print("|---" * 8 + "|")
    for (kind, n_labels), problems in cases.items():
        for strength in (2, 8):
            seconds, energies = np.transpose(
                [compare(*x, strength, connectivity) for x in problems]
            )
            theirs, ours, quick = 1000 * seconds.mean(axis=1)
            excess, quick_excess = 100 * (energies[1:] / energies[0] - 1)
            print(
                f"| {kind} | {n_labels} | {strength} | {theirs:.0f} ms | {ours:.0f} ms | "
                f"{theirs / ours:.1f} × | {excess.mean():+.3f}%, {excess.max():+.2f}% | "
                f"{quick:.0f} ms, {quick_excess.mean():+.3f}% |",
                flush=True,
            )


def with_labels(unary, n_labels):
    """Merge the last labels into one, or append unlikely ones."""
    if n_labels <= unary.shape[2]:
        return np.dstack([unary[..., : n_labels - 1], unary[..., n_labels - 1 :].min(axis=2)])
    return np.dstack([unary, 7 + unary[..., np.arange(n_labels - unary.shape[2]) % unary.shape[2]]])


def smooth(image, unary, connectivity):
    weights = 4 * contrast_weights(image, connectivity)
    return alpha_expansion_grid(unary, weights, connectivity=connectivity, max_cycles=1)


def print_growth(problems, connectivity):
    print("\n| Size | Labels | Weights and one cycle, λ = 4 |\n|---|---|---|")
    for zoom, n_labels in [(1, 2), (1, 8), (1, 21), (1, 150), (2, 2), (4, 2), (2, 21), (4, 21)]:
        seconds = []
        for image, unary in problems:
            image, unary = (cv2.resize(x, None, fx=zoom, fy=zoom) for x in (image, unary))
            seconds.append(timed(smooth, image, with_labels(unary, n_labels), connectivity)[1])
        size = f"{zoom * SIZE[0]}×{zoom * SIZE[1]}"
        print(f"| {size} | {n_labels} | {1000 * np.mean(seconds):.0f} ms |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder that holds the unpacked data sets")
    parser.add_argument("--images", type=int, default=16, help="images per row")
    parser.add_argument("--connectivity", type=int, default=4, choices=[4, 8])
    args = parser.parse_args()
    cases = make_cases(args.data, args.images)
    alpha_expansion_grid(cases["noisy", 8][0][1], 1.0)  # compiles
    print_comparison(cases, args.connectivity)
    print_growth(cases["classifier", 21], args.connectivity)


if __name__ == "__main__":
    cv2.setNumThreads(1)
    with threadpool_limits(1):
        main()
