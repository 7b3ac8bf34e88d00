"""Several photos at once, so that a finished one makes room for the next."""

import os
import threading
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from itertools import batched, chain, islice
from typing import Any

from ..classifier import Classifier
from ..speed.traces import in_full_precision

_BATCH = 4  # photos, which share the cost of reading the weights
_MOST_WORKERS = 3
_AHEAD = 6  # batches that may be begun while an earlier one is unfinished
_worker = threading.local()


def side_by_side(
    work: Callable[[Sequence], list], jobs: Iterable, models: list[Classifier], are_large: bool
) -> Generator[Any]:
    """The results of `work` on batches of `jobs`, in their order. Large ones go one by one."""
    from ..classifier.foreign import Foreign

    rest = batched(jobs, 1 if are_large else _BATCH, strict=False)
    first = [*islice(rest, 0 if are_large else 2)]
    batches = chain(first, rest)
    # Only Keras's own models are known to be safe in threads.
    if len(first) < 2 or any(isinstance(model.model, Foreign) for model in models):
        yield from chain.from_iterable(map(work, batches))
        return

    workers, stop = min(os.process_cpu_count() or 1, _MOST_WORKERS), threading.Event()
    with (
        in_full_precision(),  # which is set for the whole process
        ThreadPoolExecutor(workers, initializer=setattr, initargs=(_worker, "stop", stop)) as pool,
    ):
        try:
            yield from chain.from_iterable(pool.map(work, batches, buffersize=_AHEAD))
        finally:  # after Ctrl-C too
            stop.set()
            pool.shutdown(cancel_futures=True)


def leave_if_stopped() -> None:
    if hasattr(_worker, "stop") and _worker.stop.is_set():
        raise CancelledError
