"""What the benchmarks of the graph and of label transfer share: data, clocks and table rows."""

import argparse
import time
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from skpmg import datasets, metrics


def parse(description, parts):
    """Read the data folder, and which parts of a benchmark to run; all by default."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder that holds the unpacked data sets")
    parser.add_argument("parts", nargs="*", metavar="part", help=", ".join(parts))
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"unknown parts: {sorted(unknown)}")
    return arguments.data, arguments.parts or list(parts)


@contextmanager
def clock():
    """Yield an object that has `cpu` and `wall` seconds once the block ends."""
    result, cpu, wall = SimpleNamespace(), time.process_time(), time.perf_counter()
    yield result
    result.cpu, result.wall = time.process_time() - cpu, time.perf_counter() - wall


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def scores(truth, predicted):
    """Pixel accuracy / class accuracy / mean IoU, in per cent."""
    functions = metrics.pixel_accuracy, metrics.class_accuracy, metrics.mean_iou
    return " / ".join(f"{100 * f(truth, predicted, ignore_label=-1):.1f}" for f in functions)


def decoded(images, masks, **options):
    labels = [
        m if isinstance(m, np.ndarray) else datasets.read_label_map(m, **options) for m in masks
    ]
    return [datasets.read_image(image) for image in images], labels


def load(data, name, **options):
    """Return decoded training images and labels, then test images and labels."""
    if name in ("dubai", "isbi"):
        if name == "dubai":
            paths = datasets.load_folder(data / "other/dubai/images", data / "other/dubai/labels")
            is_test = [path.name.startswith(("t2_", "t5_")) for path in paths[0]]
            X, y = decoded(*paths, ignore_label=255)
        else:
            paths = datasets.load_folder(
                data / "other/isbi2012/image", data / "other/isbi2012/label"
            )
            is_test = [int(path.stem) >= 20 for path in paths[0]]
            X, y = decoded(*paths)
        return [
            [item for item, flag in zip(items, is_test, strict=True) if flag == wanted]
            for wanted in (False, True)
            for items in (X, y)
        ]
    loader = getattr(datasets, "load_" + name.removesuffix("10"))
    train, test = (loader(data, split, return_X_y=True, **options) for split in ("train", "test"))
    if name == "stanford10":
        chosen = np.random.default_rng(0).choice(len(train[0]), 10, replace=False)
        train = [[items[index] for index in chosen] for items in train]
    return [*decoded(*train), *decoded(*test)]
