"""Odd inputs, and odd places to run: threads, a fork, a read-only install, Ctrl-C."""

import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import skpmg
from tests.estimators import odd_inputs
from tests.estimators.kit import TRAIN, X, Y, graph, latent, outputs, same, stacked, votes

ROOT = Path(__file__).parents[2]
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


@pytest.mark.parametrize("seed", range(16))
def test_odd_inputs(seed):
    odd_inputs.check(seed, odd_inputs.FEW_KERNELS, bands=[3])


@pytest.mark.parametrize("bands", [1, 8, 40])
def test_odd_bands(bands):
    odd_inputs.check(bands, odd_inputs.FEW_KERNELS, bands=[bands])


@pytest.mark.skipif("SKPMG_SLOW_TESTS" not in os.environ, reason="compiles every kernel again")
def test_odd_inputs_with_bounds_checks(tmp_path):
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "tests.estimators.odd_inputs", "100", "160"]
    assert subprocess.run(command, cwd=ROOT, env=environment, check=False).returncode == 0


@pytest.mark.parametrize("make", [graph, votes, latent])
def test_threads_may_share_a_model_and_a_cache(make, tmp_path):
    shared, expected = make().fit(*TRAIN), outputs(make().fit(*TRAIN))

    def run(turn):
        return outputs(make(memory=tmp_path, n_jobs=2).fit(*TRAIN) if turn % 2 else shared)

    with ThreadPoolExecutor(6) as pool:
        assert all(same(found, expected) for found in pool.map(run, range(6)))


def fit_and_predict():
    return outputs(stacked(n_jobs=2).fit(X[:3], Y[:3]))


@posix_only
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_works_after_its_parent_has_used_threads():
    expected = fit_and_predict()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert same(pool.apply_async(fit_and_predict).get(timeout=300), expected)


@posix_only
@pytest.mark.parametrize("n_jobs", [None, 2])
def test_ctrl_c_ends_a_fit_with_most_of_its_work_undone(n_jobs):
    calls, once = [], threading.Lock()

    def features(image):
        calls.append(1)
        if len(calls) > 40 and once.acquire(blocking=False):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return image

    model = votes(matcher=graph(features=features), n_jobs=n_jobs)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            model.fit(X * 100, Y * 100)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert len(calls) < 600
    assert not hasattr(model, "classes_")


def test_an_install_and_a_home_that_cannot_be_written_to(tmp_path):
    package = tmp_path / "skpmg"
    shutil.copytree(Path(skpmg.__file__).parent, package, ignore=shutil.ignore_patterns("__py*"))
    # Permissions do not stop root, but a file where a folder has to go stops anyone.
    for folder in [init.parent for init in package.rglob("__init__.py")]:
        (folder / "__pycache__").touch()
    (tmp_path / "home").touch()
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("NUMBA", "XDG"))}
    environment |= dict.fromkeys(["HOME", "LOCALAPPDATA"], str(tmp_path / "home"))
    program = (
        "import numpy, skpmg, skpmg._maps as maps; skpmg.LatentCRFBoFSegmenter();"
        "print(skpmg.__file__, maps.upsample_labels(numpy.ones((2, 2), 'i2'), (4, 4)).sum())"
    )
    files = set(tmp_path.rglob("*"))
    printed = subprocess.check_output(
        [sys.executable, "-c", program], cwd=tmp_path, env=environment
    )
    assert printed.decode().strip() == f"{package / '__init__.py'} 16"
    assert set(tmp_path.rglob("*")) == files
