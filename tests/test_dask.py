"""A real cluster of two processes on loopback gives what one process does."""

import os
import signal
from collections import Counter, defaultdict

import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

from skpmg import LabelTransferClassifier, LatentCRFBoFSegmenter, PatchMatchGraphTransformer
from skpmg._cluster import Cluster
from skpmg._parallel import parallel_map
from skpmg._parcels import packing_of
from skpmg.datasets import make_scenes

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X, y = make_scenes(12, shape=(32, 40), random_state=0)


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:  # noqa: SIM117
        with Client(cluster, set_as_default=False) as client:
            yield client


@pytest.fixture
def on_dask(client):
    client.wait_for_workers(2)
    return lambda: joblib.parallel_config("dask", client=client)


@pytest.fixture
def sent(client, monkeypatch):
    """For each parcel's token, how often it went to each worker."""
    counts, scatter = defaultdict(Counter), client.scatter

    def spy(parcels, workers, **options):
        counts[parcels[0].token].update(workers)
        return scatter(parcels, workers=workers, **options)

    monkeypatch.setattr(client, "scatter", spy)
    return counts


def voter(**parameters):
    matcher = PatchMatchGraphTransformer(3, **parameters)
    return LabelTransferClassifier(matcher=matcher, unary="votes", pairwise_weight=1)


def assert_all_equal(first, second):
    for a, b in zip(first, second, strict=True):
        assert_array_equal(a, b, strict=True)


def segments_of(model):
    return [[*map(packing_of, shard.library.segments)] for shard in model.matcher_.index_.graphs]


@pytest.mark.parametrize(("shard_size", "unary"), [(None, "stacked"), (3, "votes")])
def test_results_equal_the_local_ones(on_dask, shard_size, unary, tmp_path):
    def run(storage):
        model = voter(shard_size=shard_size, storage=storage)
        model.set_params(unary=unary, pairwise_weight="auto").fit(X[:5], y[:5])
        if unary == "votes":
            model.partial_fit(X[5:7], y[5:7]).remove(X[:1])
        return [*model.predict_proba(X[4:8]), *model.predict(X[7:9])]

    with on_dask():
        remote = run(tmp_path)
    assert_all_equal(remote, run(None))


def test_the_library_reaches_each_worker_once(on_dask, sent):
    with on_dask():
        model = voter().fit(X[:8], y[:8])
        model.predict(X[8:])
        model.partial_fit(X[8:9], y[8:9]).predict(X[8:])
    ((first, _),) = segments_of(model)
    assert list(sent[first.token].values()) == [1, 1]
    assert max(max(counts.values()) for counts in sent.values()) == 1
    assert packing_of(model.lessons_).parcel().blob.nbytes < y[0].size


def test_a_worker_gets_only_its_own_shard(on_dask, sent):
    with on_dask():
        model = voter(shard_size=4).fit(X[:8], y[:8])
        model.predict(X[8:])
    (first,), (second,) = segments_of(model)
    assert sent[first.token].total() == sent[second.token].total() == 1
    assert sent[first.token].keys() != sent[second.token].keys()


def test_fields_come_back_without_a_copy_of_the_catalog(on_dask):
    index = PatchMatchGraphTransformer().fit(X[:5]).index_
    picture = PatchMatchGraphTransformer().fit_transform(X[5:7])[0].picture
    with on_dask():
        (field,) = parallel_map(type(index).field, [picture], ["image"], shared=(index,))
    assert field.library is field.levels[0].library is index.catalog


@pytest.mark.parametrize("model", ["pairwise", "structured"])
def test_the_structural_svm_infers_on_the_workers(on_dask, model, monkeypatch):
    segmenter = LatentCRFBoFSegmenter(model=model, unary="chi2_svm", n_words=8, max_iter=2)
    local = clone(segmenter).fit(X[:5], y[:5])
    # This process cannot infer from now on; the workers import the real thing.
    monkeypatch.setattr("skpmg.latent._model.LatentCRF.loss_augmented_inference", None)
    with on_dask():
        segmenter.fit(X[:5], y[:5])
        predicted = segmenter.predict(X[5:7])
    assert_all_equal(segmenter.weights_, local.weights_)
    assert_all_equal(predicted, local.predict(X[5:7]))


def test_fits_that_are_tasks_do_not_wait_for_each_other(on_dask):
    with on_dask():
        scores = cross_val_score(voter(shard_size=4), X, y, cv=3, n_jobs=2, error_score="raise")
    assert_array_equal(scores, cross_val_score(voter(shard_size=4), X, y, cv=3))


def test_an_error_on_a_worker_arrives_as_it_is(on_dask):
    model = voter().fit(X[:4], y[:4])
    with on_dask(), pytest.raises(ValueError, match="image 1"):
        model.predict([X[0], np.zeros((32, 40, 7), np.uint8)])


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")
@pytest.mark.parametrize("shard_size", [None, 4])
def test_a_job_survives_a_killed_worker(client, on_dask, shard_size, monkeypatch):
    pids, submit, turns = client.run(os.getpid), client.submit, iter(range(10**6))

    def submit_and_kill(*arguments, workers, **options):
        task = submit(*arguments, workers=workers, **options)
        if next(turns) == 25:  # in the middle of the search
            os.kill(pids[workers[0]], signal.SIGKILL)
        return task

    monkeypatch.setattr(client, "submit", submit_and_kill)
    with on_dask():
        remote = voter(shard_size=shard_size).fit(X[:8], y[:8]).predict_proba(X[8:])
    assert pids.keys() - client.nthreads().keys()
    assert_all_equal(remote, voter(shard_size=shard_size).fit(X[:8], y[:8]).predict_proba(X[8:]))


@pytest.mark.parametrize(("n_workers", "n_shards"), [(2, 5), (5, 2), (3, 3)])
def test_shards_are_dealt_evenly_and_stay_put(n_workers, n_shards):
    cluster = Cluster(None)
    cluster._threads = dict.fromkeys("abcde"[:n_workers], 1)

    def homes():
        return [set(cluster._candidates(range(i, n_shards))) for i in range(n_shards)]

    before = homes()
    loads = Counter(worker for home in before for worker in home)
    assert len(loads) == n_workers
    assert max(loads.values()) - min(loads.values()) <= 1
    del cluster._threads["a"]
    assert all(new and old - {"a"} <= new for old, new in zip(before, homes(), strict=True))
