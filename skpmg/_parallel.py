"""The one way in which work is spread: joblib, with threads unless the user sets a backend."""

import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from joblib import Parallel, delayed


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


single_threaded = _ThreadLimit()
if hasattr(os, "register_at_fork"):
    # The thread that held the lock does not exist in a child.
    os.register_at_fork(after_in_child=single_threaded.renew_lock)


def _run(function: Callable[..., Any], *arguments: Any) -> Any:
    with single_threaded():
        return function(*arguments)


def parallel_map(
    function: Callable[..., Any],
    *columns: Sequence[Any],
    shared: tuple[Any, ...] = (),
    n_jobs: int | None = None,
    title: str = "",
) -> Iterator[Any]:
    """Yield ``function(*shared, *row)`` for each row of the columns, in order.

    The function returns its result and changes nothing, so it may run on another machine. A
    `title` asks for a progress bar.
    """
    tasks = (delayed(_run)(function, *shared, *row) for row in zip(*columns, strict=True))
    n_jobs = 1 if len(columns[0]) == 1 and n_jobs is not None else n_jobs
    with single_threaded():
        results = Parallel(n_jobs, prefer="threads", return_as="generator")(tasks)
        if title:
            from tqdm.auto import tqdm

            results = tqdm(results, desc=title, total=len(columns[0]), leave=False)
        yield from results
