"""Work on the Dask cluster of joblib's backend.

joblib would send shared arguments again for every call, and Dask drops the copies that no queued
task needs. So each worker is given parcels of its own, and each task is addressed to one worker.
If that worker dies, the task goes to another, with the parcels that it lacks.
"""

import threading
import weakref
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from typing import Any

from distributed import KilledWorker

from skpmg._parallel import single_threaded
from skpmg._parcels import Packing, Parcel, pack, pack_reply, packing_of, unpack

_ATTEMPTS = 4
_LARGEST_BATCH = 8
_TASKS_PER_THREAD = 2  # one runs while the other travels
_MOST_TASKS = 256
_POLL_SECONDS, _WORKER_WAIT_SECONDS = 1, 60


class _WorkerLostError(Exception):
    pass


class Cluster:
    """What one client's workers hold, and which of them serve each shard."""

    def __init__(self, client: Any) -> None:
        self.client = client
        self._lock = threading.Lock()
        self._threads: dict[str, int] = {}  # of each live worker, by address
        self._busy = Counter[str]()
        self._homes: dict[int, set[str]] = {}
        self._sending: dict[str, threading.Lock] = defaultdict(threading.Lock)
        # Dask frees a parcel when its future goes, which is when the object in it does.
        self._sent = weakref.WeakKeyDictionary[Packing, dict[str, Any]]()

    def map(self, call: Packing, rows: Sequence[Any], shard: range | None) -> Iterator[Any]:
        """Yield the results of a packed ``(function, shared)`` for each row, in order.

        `shard` is ``range(number, n_shards)`` if only that shard's workers may run it.
        """
        self._survey()
        with self._lock:
            n_threads = sum(self._threads[address] for address in self._candidates(shard))
        n_tasks = min(_TASKS_PER_THREAD * n_threads, _MOST_TASKS)
        size = max(1, min(len(rows) // (4 * n_tasks), _LARGEST_BATCH))
        pool, queue = ThreadPoolExecutor(n_tasks), deque[Future]()
        try:
            for start in range(0, len(rows), size):
                queue.append(pool.submit(self._run, call, rows[start : start + size], shard))
                if len(queue) >= 2 * n_tasks:
                    yield from queue.popleft().result()
            while queue:
                yield from queue.popleft().result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _run(self, call: Packing, rows: Sequence[Any], shard: range | None) -> list[Any]:
        batch = pack(list(rows), in_one_piece=True)
        parts = call.parts | batch.parts
        packings = [*map(packing_of, parts.values()), call]
        for _ in range(_ATTEMPTS):
            with self._lock:
                address = min(self._candidates(shard), key=self._load)
                self._busy[address] += 1
            try:
                return unpack(self._run_at(address, batch.payload, packings), parts)
            except _WorkerLostError as error:
                cause = error.__cause__
                self._forget(address)
                self._survey()
            finally:
                with self._lock:
                    self._busy[address] -= 1
        raise RuntimeError(
            f"A task lost its Dask worker {_ATTEMPTS} times. If the workers run out of memory, "
            "pass a smaller shard_size or give them more."
        ) from cause

    def _run_at(self, address: str, batch: bytes, packings: Sequence[Packing]) -> bytes:
        with self._sending[address]:
            parcels = [self._deliver(packing, address) for packing in packings]
        task = self.client.submit(_work, batch, *parcels, workers=[address], pure=False)
        try:
            while not task.done():
                try:
                    task.exception(timeout=_POLL_SECONDS)
                except TimeoutError:
                    if address not in self.client.nthreads():
                        raise _WorkerLostError from None
            return task.result()
        except (CancelledError, KilledWorker) as error:
            raise _WorkerLostError from error

    def _deliver(self, packing: Packing, address: str) -> Any:
        with self._lock:
            copies = self._sent.setdefault(packing, {})
        future = copies.get(address)
        if future is None or future.status != "finished":
            try:
                (future,) = self.client.scatter([packing.parcel()], workers=[address], hash=False)
            except (OSError, CancelledError) as error:
                raise _WorkerLostError from error
            copies[address] = future
        return future

    def _forget(self, address: str) -> None:
        with self._lock:
            for copies in list(self._sent.values()):
                copies.pop(address, None)

    def _survey(self) -> None:
        while not (threads := self.client.nthreads()):
            self.client.wait_for_workers(1, timeout=_WORKER_WAIT_SECONDS)
        with self._lock:
            self._threads = threads

    def _load(self, address: str) -> float:
        return self._busy[address] / self._threads[address]

    def _candidates(self, shard: range | None) -> list[str]:
        """Give every shard a worker and every worker a shard, and move as few as possible."""
        workers = sorted(self._threads)
        if shard is None:
            return workers
        homes = [self._homes.setdefault(number, set()) for number in range(shard.stop)]
        for home in homes:
            home.intersection_update(workers)
        shares = Counter(address for home in homes for address in home)
        for home in homes:
            if not home:
                home.add(address := min(workers, key=shares.__getitem__))
                shares[address] += 1
        for address in workers:
            if not shares[address]:
                min(homes, key=len).add(address)
        return sorted(homes[shard.start])


_clusters: dict[Any, Cluster] = {}


def cluster_of(client: Any) -> Cluster:
    for other in list(_clusters):
        if other.status == "closed":
            _clusters.pop(other, None)
    return _clusters.setdefault(client, Cluster(client))


def _work(batch: bytes, *parcels: Parcel) -> bytes:
    parts: dict[str, Any] = {}
    for parcel in parcels[:-1]:
        parts[parcel.token] = parcel.open(parts)
    function: Callable[..., Any]
    function, shared = parcels[-1].open(parts)
    with single_threaded():
        return pack_reply([function(*shared, *row) for row in unpack(batch, parts)], parts)
