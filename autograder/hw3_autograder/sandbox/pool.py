"""Distribute tasks among several sandboxes."""

import os
import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, contextmanager

from hw3_autograder.sandbox.runner import Sandbox

#: Without --jobs. Beyond this, the grader's own thread is the bottleneck.
MAX_JOBS = 8


@contextmanager
def run_in_pool[T, R](
    work: Callable[[T, Sandbox], R],
    tasks: Sequence[T],
    make_sandbox: Callable[[threading.Event], Sandbox],
    jobs: int | None,
) -> Iterator[Iterator[R]]:
    """Provide the results in order of completion. Leaving the block cancels the remaining tasks."""
    jobs = min(jobs or min(os.process_cpu_count() or 1, MAX_JOBS), len(tasks))
    cancelled = threading.Event()
    idle: queue.SimpleQueue[Sandbox] = queue.SimpleQueue()

    def run_task(task: T) -> R:
        sandbox = idle.get()
        try:
            return work(task, sandbox)
        finally:
            idle.put(sandbox)

    def iterate_results(threads: ThreadPoolExecutor) -> Iterator[R]:
        pending: set[Future[R]] = set()
        for task_number, task in enumerate(tasks, start=1):
            pending.add(threads.submit(run_task, task))
            while len(pending) > (2 * jobs if task_number < len(tasks) else 0):
                done, pending = wait(pending, return_when=FIRST_COMPLETED)
                yield from (future.result() for future in done)

    with ExitStack() as stack:
        for _ in range(jobs):
            idle.put(stack.enter_context(closing(make_sandbox(cancelled))))
        threads = ThreadPoolExecutor(jobs)
        stack.callback(threads.shutdown, cancel_futures=True)
        stack.callback(cancelled.set)
        yield iterate_results(threads)
