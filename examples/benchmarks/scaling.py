"""Time, memory and disk as libraries and images grow, on SIFT Flow.

    python examples/benchmarks/scaling.py DATA classifier --model MODEL
    python examples/benchmarks/scaling.py DATA load --model MODEL
    python examples/benchmarks/scaling.py DATA add --model MODEL
    python examples/benchmarks/scaling.py DATA steps --images 2488
    python examples/benchmarks/scaling.py DATA dense --images 2488
    python examples/benchmarks/scaling.py DATA sizes
    python examples/benchmarks/scaling.py DATA large
    python examples/benchmarks/scaling.py DATA dask --images 300

"classifier" writes the folder that "load" and "add" read. Run each in a process of its own, since
peak memory is the process's. Seconds are CPU seconds unless they say "on the clock". Linux only.
"""

import argparse
import copy
import os
import resource
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import cv2
import joblib
import numpy as np
import psutil
from sklearn.frozen import FrozenEstimator

import skpmg
from skpmg import LabelTransferClassifier, PatchMatchGraphTransformer, metrics
from skpmg.datasets import load_siftflow, read_image

GIB = 2**30
N_HELD_BACK = 12  # from the classifier, for "add"


@contextmanager
def timed(title):
    cpu, clock = time.process_time(), time.perf_counter()
    yield
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    cpu, clock = time.process_time() - cpu, time.perf_counter() - clock
    print(f"{title}: {cpu:.2f} s ({clock:.2f} on the clock), peak {peak:.2f} GiB", flush=True)


def disk_bytes(folder, pattern="*"):
    return sum(path.stat().st_blocks * 512 for path in Path(folder).glob(pattern))


def split(args, name, n_images=None):
    """Return a split in a fixed random order, since its files are sorted by kind of scene."""
    X, y = load_siftflow(args.data, name, return_X_y=True)
    order = np.random.default_rng(0).permutation(len(X))[:n_images]
    return [X[i] for i in order], [y[i] for i in order]


def report_accuracy(title, model, args):
    X, y = split(args, "test")
    found = model.predict(X)
    pixel, per_class = metrics.pixel_accuracy(y, found), metrics.class_accuracy(y, found)
    print(f"{title}: pixel accuracy {pixel:.2%}, class accuracy {per_class:.2%}", flush=True)


def classifier(args):
    X, y = split(args, "train", args.images - N_HELD_BACK)
    LabelTransferClassifier(20).fit(X[:4], y[:4])  # compiles the kernels
    with timed(f"fit on {len(X)} images"):
        model = LabelTransferClassifier(20).fit(X, y)
    with timed("save"):
        skpmg.save(model, args.model)
    for kind in ("library", "matches", "labels", "pixels", "weights", "skpmg"):
        print(f"  {kind}: {disk_bytes(args.model, kind + '-*') / len(X):,.0f} bytes an image")


def load(args):
    X, _ = split(args, "test", 21)
    with timed("load and first prediction"):
        with timed("  load"):
            model = skpmg.load(args.model)
        model.predict(X[:1])
    with timed("20 more predictions"):
        model.predict(X[1:])


def add(args):
    X, y = (part[-N_HELD_BACK:][:10] for part in split(args, "train", args.images))
    model = skpmg.load(args.model)
    few = split(args, "train", 4)
    LabelTransferClassifier(20, unary="votes").fit(*few).partial_fit(X[:1], y[:1])  # compiles
    with timed("10 images added"):
        grown = copy.copy(model).partial_fit(X, y)
    with tempfile.TemporaryDirectory(dir=args.model.parent) as folder:
        for path in args.model.iterdir():
            os.link(path, Path(folder, path.name))
        with timed("saved over the earlier model"):
            skpmg.save(grown, folder)
        new = [path for path in Path(folder).iterdir() if path.stat().st_nlink == 1]
        print(f"  wrote {sum(path.stat().st_size for path in new) / disk_bytes(folder):.1%} of it")
    del grown
    commonest = np.bincount(np.concatenate(y, axis=None) + 1)[1:].argmax()
    renamed = [np.where(labels == commonest, np.int16(99), labels) for labels in y]
    with timed("10 images added with a new class"):
        model.partial_fit(X, renamed)


def steps(args):
    X, y = split(args, "train", args.images)
    crf = "auto" if args.unary == "stacked" else 0
    grown, whole = (LabelTransferClassifier(unary=args.unary, pairwise_weight=crf) for _ in "ab")
    with timed("ten steps"):
        for part in np.array_split(range(len(X)), 10):
            grown.partial_fit([X[i] for i in part], [y[i] for i in part])
    report_accuracy("ten steps", grown, args)
    with timed("one fit"):
        whole.fit(X, y)
    report_accuracy("one fit", whole, args)


def dense(args):
    X, _ = split(args, "train", args.images)
    resource.setrlimit(resource.RLIMIT_DATA, (4 * GIB, 4 * GIB))
    heap = [0]

    def watch():
        while True:
            memory = psutil.Process().memory_info()
            heap[0] = max(heap[0], memory.rss - memory.shared)
            time.sleep(0.1)

    threading.Thread(target=watch, daemon=True).start()
    with tempfile.TemporaryDirectory() as folder:
        paper = {"features": "lab_edge_row", "max_size": 160, "stride": 1}
        graph, fields = PatchMatchGraphTransformer(20, storage=folder, **paper), []
        for title, work in (
            (f"fit on {len(X)} images", lambda: graph.fit(X)),
            ("their dense fields", lambda: fields.extend(graph.transform(X[: args.fields]))),
        ):
            with timed(title):
                work()
            print(
                f"  heap at most {heap[0] / GIB:.2f} GiB, disk {disk_bytes(folder) / GIB:.2f} GiB"
            )
        print(f"  {len(fields)} fields")


def augmented(args, name, n_images):
    """Return random crops of a split, each of about half an image's area, and their labels."""
    X, y = split(args, name)
    X, random, crops = [read_image(path) for path in X], np.random.default_rng(0), []
    for index in range(n_images):
        size, shape = random.integers(140, 220), (args.side, args.side)
        at = tuple(slice(start, start + size) for start in random.integers(0, 256 - size, 2))
        image = cv2.resize(X[index % len(X)][at], shape, interpolation=cv2.INTER_AREA)
        labels = cv2.resize(y[index % len(X)][at], shape, interpolation=cv2.INTER_NEAREST)
        crops.append((image, labels))
    return map(list, zip(*crops, strict=True))


def sizes(args):
    (X, y), (queries, _) = augmented(args, "train", 25_000), augmented(args, "test", 200)
    LabelTransferClassifier().fit(X[:30], y[:30]).predict(queries[:1])  # compiles
    for n_images in (248, 2486, 25_000):
        with timed(f"graph of {n_images} images"):
            graph = PatchMatchGraphTransformer().fit(X[:n_images])
        with tempfile.TemporaryDirectory() as folder:
            skpmg.save(graph, folder)
            print(f"  {disk_bytes(folder) / n_images:,.0f} bytes an image, {graph.n_iter_} rounds")
        with timed("  the classifier on it"):
            model = LabelTransferClassifier(matcher=FrozenEstimator(graph), pairwise_weight=2)
            model.fit(X[:n_images], y[:n_images]).predict(queries[:1])
        for method in (graph.transform, model.predict):
            with timed(f"  {method.__name__}, {len(queries)} images"):
                method(queries)


def large(args):
    X, y = split(args, "train", 20)
    model = LabelTransferClassifier().set_params(matcher__scale=1).fit(X, y)
    print(f"{len(model.classes_)} classes")
    tiles = [read_image(path) for path in split(args, "train", 800)[0][32:]]
    mosaic = np.vstack([np.hstack(tiles[row : row + 32]) for row in range(0, len(tiles), 32)])
    del tiles
    for height, width in ((750, 1000), (1500, 2000), (6000, 8000)):
        with timed(f"{width} × {height}"):
            model.predict([mosaic[:height, :width]])


def dask(args):
    from distributed import Client, LocalCluster

    X, y = split(args, "train", args.images)
    queries = split(args, "test", args.images // 2)[0]

    def job(n_images=None):
        model = LabelTransferClassifier(20, unary="votes", pairwise_weight=2)
        return model.fit(X[:n_images], y[:n_images]).predict(queries[:n_images])

    job(8)
    with timed("local"):
        expected = job()
    for n_workers in (1, 2):
        options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
        with (
            LocalCluster(n_workers=n_workers, **options) as cluster,
            Client(cluster) as client,
            joblib.parallel_config(backend="dask"),
        ):
            job(8)
            before = client.run(time.process_time)
            with timed(f"{n_workers} workers; the caller and the scheduler"):
                found = job()
            spent = [round(t - before[w], 2) for w, t in client.run(time.process_time).items()]
        print(f"  workers {spent} s, identical: {all(map(np.array_equal, found, expected))}")


if __name__ == "__main__":
    rows = {f.__name__: f for f in (classifier, load, add, steps, dense, sizes, large, dask)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, help="the folder that holds SIFT Flow")
    parser.add_argument("row", choices=rows)
    parser.add_argument("--model", type=Path, default=Path("skpmg-output/siftflow"))
    parser.add_argument("--images", type=int, default=2488, help="of the training split")
    parser.add_argument("--fields", type=int, help="for dense: how many images to fill in")
    parser.add_argument("--unary", default="stacked", help="for steps")
    parser.add_argument("--side", type=int, default=96, help="of the crops, for sizes")
    arguments = parser.parse_args()
    rows[arguments.row](arguments)
