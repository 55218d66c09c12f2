"""The grader's side of a sandbox: submit a job, enforce its limits, and collect its messages."""

import contextlib
import math
import os
import pickle
import queue
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import platformdirs
import psutil

import hw3
from hw3_autograder.errors import KitError
from hw3_autograder.files import PACKAGE
from hw3_autograder.sandbox.limits import FILE_MB, MAX_PROCESSES, MB, STATEMENTS_PER_NOTEBOOK
from hw3_autograder.sandbox.plan import Job
from hw3_autograder.sandbox.workspace import ExitCode, Restrictions, Workspace
from hw3_autograder.settings import Limits

POLL_INTERVAL = 0.2  # seconds
THREAD_COUNT_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)


@dataclass(frozen=True)
class Execution:
    lines: list[bytes]  # the messages that the job wrote
    accident: str  # why the job was terminated, if it was
    seconds: float
    exit_code: int


class CancelledError(Exception):
    """The grading run is being interrupted."""


class Sandbox:
    """Runs one job at a time, each in a new child of one long-lived worker process.

    Without `os.fork`, the worker runs the job itself and is restarted for the next.
    """

    def __init__(
        self, limits: Limits, restrictions: Restrictions, cancelled: threading.Event | None = None
    ) -> None:
        self.limits, self.cancelled = limits, cancelled or threading.Event()
        self.restrictions = replace(restrictions, fork=hasattr(os, "fork"))
        self.workspace = Workspace.create(Path(tempfile.mkdtemp(prefix="hw3-")).resolve())
        self.workspace.restrictions.write_bytes(pickle.dumps(self.restrictions))
        #: By time.monotonic(), for a host that ends the whole run at a fixed time.
        self.deadline = math.inf
        self._start_worker()

    def attempt(self, job: Job) -> Execution:
        """Run `job` to its end, or until it exceeds a limit."""
        execution = self._run_job(job, check_disk=False)
        # Polling detects a full scratch directory some steps late, and SIGKILL may come from
        # outside. In either case the last step may be innocent, so a second run decides.
        if execution.exit_code in (ExitCode.DISK, ExitCode.KILLED):
            execution = self._run_job(job, check_disk=True)
        if not execution.lines:
            raise KitError(f"The sandbox did not start. {self.workspace.read_log()}")
        return execution

    def close(self) -> None:
        self._kill_job_processes()
        self._stop_worker()
        self.workspace.remove()

    def get_launcher_command(self) -> list[str]:
        """Return the command prefix through which Python is started."""
        return []

    def get_font_cache(self) -> Path:
        """Return matplotlib's cache directory, which must be writable while it is imported."""
        return platformdirs.user_cache_path("hw3") / "matplotlib"

    def start_python(self, arguments: Sequence[object]) -> subprocess.Popen[bytes]:
        """Start Python with a minimal environment, in a session that Ctrl-C does not reach."""
        import_path = [str(Path(hw3.__file__).parents[1]), str(PACKAGE.parent)]
        import_path += [entry for entry in sys.path if entry.endswith("-packages")]
        inherited = os.environ.keys() & {"SYSTEMROOT", "PATH", "LD_LIBRARY_PATH"}
        home_variables = ["HOME", "USERPROFILE", "TMPDIR", "TEMP", "IPYTHONDIR"]
        environment = {
            **{name: os.environ[name] for name in inherited},
            **dict.fromkeys(home_variables, str(self.workspace.scratch)),
            **dict.fromkeys(THREAD_COUNT_VARIABLES, "1"),
            "PYTHONPATH": os.pathsep.join(dict.fromkeys(import_path)),
            "PYTHONHASHSEED": "0",
            "JOBLIB_MULTIPROCESSING": "0",  # scikit-learn's n_jobs then needs no new process
            "MPLBACKEND": "agg",
            "MPLCONFIGDIR": str(self.get_font_cache()),
            "NBGRADER_EXECUTION": "autograde",
        }
        with self.workspace.log.open("wb") as log:
            return subprocess.Popen(
                [*self.get_launcher_command(), sys.executable, "-P", *map(str, arguments)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                bufsize=0,
                env=environment,
                start_new_session=True,
            )

    def _start_worker(self) -> None:
        """The worker replies once when it is ready, and then with each job's exit code."""
        worker = self.start_python(["-m", "hw3_autograder.sandbox.worker", self.workspace.root])
        replies = queue.SimpleQueue[int]()

        def read_replies() -> None:
            assert worker.stdout
            with worker.stdout:
                for line in worker.stdout:
                    replies.put(int(line))
            replies.put(worker.wait())

        threading.Thread(target=read_replies, daemon=True).start()
        self.worker, self._replies = worker, replies
        self._resident: set[psutil.Process] | None = None  # the processes that outlive a job

    def _stop_worker(self) -> None:
        assert self.worker.stdin
        self.worker.stdin.close()
        self.worker.kill()
        self.worker.wait()

    def _wait_until_ready(self) -> None:
        if self._resident is not None and self.worker.poll() is not None:
            self._stop_worker()
            self._start_worker()
        if self._resident is None:
            self._resident = set()
            if self._replies.get():
                raise KitError(f"The sandbox did not start. {self.workspace.read_log()}")
            if self.restrictions.fork:
                self._resident = self._list_processes()
            self.workspace.clear()

    def _run_job(self, job: Job, check_disk: bool) -> Execution:
        self._require_free_space()
        self._wait_until_ready()
        self.workspace.job.write_bytes(pickle.dumps((job, check_disk)))
        self.workspace.answers.write_bytes(b"")
        assert self.worker.stdin
        with contextlib.suppress(BrokenPipeError):  # its exit code is then the reply
            self.worker.stdin.write(b"g")
        try:
            exit_code, seconds = self._wait_for_job()
            if not exit_code and self.workspace.exceeds_quota():
                exit_code = ExitCode.DISK
        finally:
            may_have_children = self.restrictions.user or not self.restrictions.seccomp_filter
            if may_have_children or self.worker.poll() is not None:
                self._kill_job_processes()
            self.workspace.clear()
        self._require_free_space()
        with self.workspace.answers.open("rb") as answers:
            lines = answers.read(FILE_MB * MB).splitlines()
        return Execution(lines, self._describe_exit(exit_code), seconds, exit_code)

    def _wait_for_job(self) -> tuple[int, float]:
        """Return the exit code and the seconds used: CPU time and sleep, but no run-queue time."""
        idle_time = cpu_time = step_start = 0.0
        message_size, initial_memory, exceeded = 0, 0, ExitCode.SUCCESS
        while True:
            with contextlib.suppress(queue.Empty):
                exit_code = self._replies.get(timeout=POLL_INTERVAL)
                return exceeded or exit_code, cpu_time + idle_time
            if self.cancelled.is_set():
                self._kill_job_processes()
                raise CancelledError
            processes = self._list_processes() - (self._resident or set())
            try:
                previous = cpu_time
                cpu_time = sum(sum(process.cpu_times()[:2]) for process in processes)
                memory = sum(process.memory_info().rss for process in processes)
                if cpu_time <= previous and not any(map(_is_runnable, processes)):
                    idle_time += POLL_INTERVAL
            except psutil.Error:  # one of them has just exited
                idle_time += POLL_INTERVAL
                continue
            seconds, initial_memory = cpu_time + idle_time, initial_memory or memory
            if (size := self.workspace.answers.stat().st_size) != message_size:
                message_size, step_start = size, seconds
            checks = {
                ExitCode.STEP_TIMEOUT: seconds - step_start > self.limits.seconds,
                ExitCode.JOB_TIMEOUT: seconds > self.limits.seconds * STATEMENTS_PER_NOTEBOOK
                or time.monotonic() > self.deadline,
                ExitCode.PROCESSES: len(processes) > MAX_PROCESSES,
                ExitCode.MEMORY: memory - initial_memory > self.limits.memory_mb * MB,
                ExitCode.DISK: size > FILE_MB * MB or self.workspace.exceeds_quota(),
            }
            if exceeded := next((code for code in checks if checks[code]), exceeded):
                self._kill_job_processes()

    def _list_processes(self) -> set[psutil.Process]:
        """Return the worker and its descendants."""
        with contextlib.suppress(psutil.Error):
            if self.worker.poll() is None:  # else its pid may be another process's by now
                worker = psutil.Process(self.worker.pid)
                return {worker, *worker.children(recursive=True)}
        return set()

    def _kill_job_processes(self) -> None:
        """A process that was orphaned is recognised by the HOME in its environment."""
        home, processes = str(self.workspace.scratch), self._list_processes()
        while True:
            for process in psutil.process_iter():
                with contextlib.suppress(psutil.Error):
                    if process.environ().get("HOME") == home:
                        processes.add(process)
            if not (processes := processes - (self._resident or set())):
                return
            while processes:
                with contextlib.suppress(psutil.Error):
                    processes.pop().kill()

    def _describe_exit(self, exit_code: int) -> str:
        descriptions: dict[int, str] = {
            ExitCode.SUCCESS: "",
            ExitCode.STEP_TIMEOUT: f"it ran for more than {self.limits.seconds:g} seconds",
            ExitCode.JOB_TIMEOUT: "the notebook as a whole ran for too long",
            ExitCode.PROCESSES: "it started too many processes",
            ExitCode.MEMORY: f"it needed more than {self.limits.memory_mb:g} MB of memory",
            ExitCode.DISK: "it wrote too much to disk",
        }
        return descriptions.get(exit_code, "it crashed Python")

    def _require_free_space(self) -> None:
        """On a full disk, a correct notebook could not write its answers."""
        if shutil.disk_usage(self.workspace.root).free < FILE_MB * MB:
            raise KitError(
                f"Grading stopped, because less than {FILE_MB} MB is free in"
                f" {self.workspace.root.parent}. Free some space there, or set TMPDIR to another"
                " directory. Then run the command again."
            )


def _is_runnable(process: psutil.Process) -> bool:
    """Return whether a thread of `process` waits for a CPU or the disk. Only Linux reports it."""
    states = (psutil.Process(thread.id).status() for thread in process.threads())
    return psutil.LINUX and any(state in ("running", "disk-sleep") for state in states)
