"""The sandbox's worker: it imports the libraries once, and forks a restricted child for each job.

It never holds a job or an answer, because the child reads the job after the fork. Each byte on
standard input starts a job. Standard output gets a 0 when the worker is ready, and then each job's
exit code. Answers leave the child as lines of JSON.
"""

import gc
import io
import json
import multiprocessing.context
import os
import pickle
import queue
import random
import sys
import threading
import traceback
import warnings
from pathlib import Path
from typing import Any, NoReturn

import matplotlib.pyplot  # noqa: F401 (nearly every notebook imports it)
import numpy as np
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from hw3.plots.projection import project
from hw3.plots.words import scatter_words
from hw3_autograder.sandbox.driver import Driver, warm_up
from hw3_autograder.sandbox.limits import MB
from hw3_autograder.sandbox.workspace import ExitCode, Workspace
lazy from hw3_autograder.sandbox.privileges import Confinement


def create_namespace() -> dict[str, Any]:
    """Return the namespace of an IPython shell, which provides `display` and the magics."""
    scatter_words(project(np.eye(3))[0], "abc", title="ab")
    warm_up()

    shell: Any = InteractiveShell.instance(config=Config({"HistoryManager": {"enabled": False}}))
    shell.display_formatter.active_types = ["text/plain"]
    shell.system = shell.getoutput = lambda *args, **kwargs: []  # shell commands do nothing
    shell.user_ns.update(exit=sys.exit, quit=sys.exit)
    return shell.user_ns


def run_job(
    workspace: Workspace, namespace: dict[str, Any], confinement: Confinement | None
) -> NoReturn:
    """Read the job, drop this process's privileges, run the job, and exit."""
    exit_code = 1
    try:
        job, check_disk = pickle.loads(workspace.job.read_bytes())  # only the grader writes it
        answers = workspace.answers.open("wb", buffering=0)
        os.chdir(workspace.scratch)
        sys.path.append("")
        if confinement:
            confinement.apply(int(job.memory_mb * MB), keep_descriptor=answers.fileno())
        for name, content in job.files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_bytes(content)

        def send_message(**message: object) -> None:
            if check_disk and workspace.exceeds_quota():
                os._exit(ExitCode.DISK)
            answers.write(json.dumps(message).encode() + b"\n")

        _isolate_streams()
        _seed_generators()
        exit_code = ExitCode.SUCCESS
        Driver(job, namespace, send_message).run()
    except MemoryError:
        exit_code = ExitCode.MEMORY
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(exit_code)


def _isolate_streams() -> None:
    with Path(os.devnull).open("r+b") as null_device:
        for descriptor in (0, 1, 2):
            os.dup2(null_device.fileno(), descriptor)
    sys.stdin = io.StringIO()


def _seed_generators() -> None:
    """Start unseeded generators from a fixed state, so that a notebook always gets one score."""
    entropy, original_seed = random.Random(0), random.Random.seed

    def seed(self: random.Random, a: Any = None, version: int = 2) -> None:
        original_seed(self, entropy.getrandbits(64) if a is None else a, version)

    random.Random.seed = seed  # type: ignore[method-assign]
    random.seed = lambda *args, **kwargs: seed(random._inst, *args, **kwargs)
    os.urandom = random._urandom = entropy.randbytes  # type: ignore[attr-defined]
    random.seed(0)
    np.random.seed(0)


def _use_thread_locks() -> None:
    """A confined job has no /dev/shm for semaphores, and only threads to synchronise."""
    for name in ("Lock", "RLock", "Semaphore", "BoundedSemaphore", "Condition", "Event"):
        setattr(multiprocessing.context.BaseContext, name, staticmethod(getattr(threading, name)))


def main() -> None:
    workspace = Workspace(Path(sys.argv.pop()))
    restrictions = pickle.loads(workspace.restrictions.read_bytes())
    requests, request_descriptor, reply_descriptor = queue.SimpleQueue[bytes](), os.dup(0), 1
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def read_requests() -> None:
        while request := os.read(request_descriptor, 1):
            requests.put(request)
        workspace.remove()  # the grader has exited
        if hasattr(os, "killpg"):
            os.killpg(0, 9)
        os._exit(1)

    threading.Thread(target=read_requests, daemon=True).start()
    warnings.simplefilter("ignore")
    confinement = Confinement(restrictions, workspace.scratch) if sys.platform == "linux" else None
    if restrictions.seccomp_filter or restrictions.user:
        _use_thread_locks()
    threading.stack_size(2 * MB)  # each thread's stack counts against the memory limit
    namespace = create_namespace()
    os.environ["PATH"] = os.defpath
    gc.freeze()  # else the children's collections would copy every page
    exit_code = 0
    while os.write(reply_descriptor, b"%d\n" % exit_code) and requests.get():
        if not restrictions.fork or not (pid := os.fork()):
            run_job(workspace, namespace, confinement)
        exit_code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


if __name__ == "__main__":
    main()
