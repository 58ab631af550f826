"""The one way in which work is spread: joblib, with threads unless the user sets a backend."""

import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from joblib import Parallel, delayed
from joblib.parallel import get_active_backend

_MOST_SHARDS_AT_ONCE = 64


class _ThreadLimit:
    """Holds BLAS and OpenCV to one thread for as long as any of our calls is running.

    `n_jobs` is then the only source of threads, and sums do not depend on the core count.
    """

    def __init__(self) -> None:
        self.lock, self.users, self.undo = threading.Lock(), 0, ExitStack()

    @contextmanager
    def __call__(self) -> Iterator[None]:
        import cv2

        with self.lock:
            if not self.users:
                self.undo.enter_context(_thread_pools().limit(limits=1, user_api="blas"))
                self.undo.callback(cv2.setNumThreads, cv2.getNumThreads())
                cv2.setNumThreads(1)
            self.users += 1
        try:
            yield
        finally:
            with self.lock:
                self.users -= 1
                if not self.users:
                    self.undo.close()

    def renew_lock(self) -> None:
        self.lock = threading.Lock()


@functools.cache
def _thread_pools() -> Any:
    import scipy.linalg  # noqa: F401  (loads the second BLAS, so that it is found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def without_openmp() -> Any:
    """Hold a user's classifier to one thread. OpenMP's limit is for the calling thread alone."""
    return _thread_pools().limit(limits=1, user_api="openmp")


single_threaded = _ThreadLimit()
if hasattr(os, "register_at_fork"):
    # The thread that held the lock does not exist in a child.
    os.register_at_fork(after_in_child=single_threaded.renew_lock)


class Shipped:
    """Base of large objects that never change, which a Dask worker receives only once."""

    @property
    def is_spread(self) -> bool:
        """Whether no worker may be sent all of this. Work that needs it stays in this process."""
        return False

    def for_workers(self) -> Any:
        """Return what a worker needs of this object."""
        return self


class _Place(NamedTuple):
    """Where a thread sends its work."""

    cluster: Any = None  # None: nowhere
    shard: range | None = None  # range(number, n_shards), to use that shard's workers only


# Set in the threads that we start, since joblib's configuration does not reach them.
_place = ContextVar[_Place | None]("place", default=None)


def _current_place() -> _Place:
    if (place := _place.get()) is not None:
        return place
    client = getattr(get_active_backend()[0], "client", None)
    if client is None:
        return _Place()
    from distributed.utils import thread_state

    from skpmg._cluster import cluster_of

    # A fit that is itself a task, as in a grid search, has its library where it runs.
    return _Place(None if hasattr(thread_state, "execution_state") else cluster_of(client))


def is_on_cluster() -> bool:
    return _current_place().cluster is not None


def _run(place: _Place | None, function: Callable[..., Any], *arguments: Any) -> Any:
    token = _place.set(place)
    try:
        with single_threaded():
            return function(*arguments)
    finally:
        _place.reset(token)


def parallel_map(
    function: Callable[..., Any],
    *columns: Sequence[Any],
    shared: tuple[Any, ...] = (),
    n_jobs: int | None = None,
    title: str = "",
    is_local: bool = False,
) -> Iterator[Any]:
    """Yield ``function(*shared, *row)`` for each row of the columns, in order.

    The function returns its result and changes nothing, so it may run on another machine, unless
    `is_local` says that the journey would cost more than the work. A `title` asks for a progress
    bar.
    """
    rows = list(zip(*columns, strict=True))
    with single_threaded():
        results = _results(function, shared, rows, n_jobs, is_local)
        if title:
            from tqdm.auto import tqdm

            results = tqdm(results, desc=title, total=len(rows), leave=False)
        yield from results


def _results(function: Any, shared: Any, rows: list[Any], n_jobs: Any, is_local: bool) -> Any:
    place = _current_place()
    if place.cluster is not None and not is_local:
        from skpmg._parcels import pack

        call = pack((function, shared))
        if not any(part.is_spread for part in call.parts.values()):
            return place.cluster.map(call, rows, place.shard)
    n_jobs = 1 if len(rows) == 1 and n_jobs is not None else n_jobs
    if hasattr(get_active_backend()[0], "client"):
        is_task = place.cluster is None
        parallel = Parallel(1 if is_task else n_jobs or -1, "threading", "generator")
    else:
        parallel = Parallel(n_jobs, prefer="threads", return_as="generator")
    inherited = None if place.cluster is None else place
    return parallel(delayed(_run)(inherited, function, *shared, *row) for row in rows)


def map_shards(function: Callable[..., Any], *columns: Sequence[Any]) -> list[Any]:
    """Return ``function(*row)`` for each shard's row.

    On a cluster they all run at once, and the `parallel_map` calls of each go to its own workers.
    """
    rows = list(zip(*columns, strict=True))
    if len(rows) == 1 or (cluster := _current_place().cluster) is None:
        return [function(*row) for row in rows]
    places = (_Place(cluster, range(number, len(rows))) for number in range(len(rows)))
    tasks = (delayed(_run)(place, function, *row) for place, row in zip(places, rows, strict=True))
    return Parallel(min(len(rows), _MOST_SHARDS_AT_ONCE), "threading")(tasks)


def call_on_shards(
    function: Callable[..., Any], shards: Sequence[Any], *columns: Sequence[Any]
) -> list[Any]:
    """Return ``function(shard, *row)`` for each shard, from the worker that holds it."""

    def call(shard: Any, *row: Any) -> Any:
        if len(shards) == 1 or not is_on_cluster():
            return function(shard, *row)
        (result,) = parallel_map(function, *([value] for value in row), shared=(shard,))
        return result

    return map_shards(call, shards, *columns)
