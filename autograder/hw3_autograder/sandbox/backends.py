"""The kinds of sandbox, and the choice of the first one that this machine supports."""

import shutil
import socket
import sys
import threading
from collections.abc import Sequence
from contextlib import closing
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

lazy import landlock
lazy import pyseccomp

from hw3_autograder.errors import KitError
from hw3_autograder.files import PACKAGE
from hw3_autograder.sandbox import path_allowlist
from hw3_autograder.sandbox.runner import Sandbox
from hw3_autograder.sandbox.workspace import Restrictions
from hw3_autograder.settings import Limits
lazy from hw3_autograder.sandbox.privileges import compile_seccomp_filter

ALTERNATIVES = """\
Nothing was graded. You can:
  - on Linux, install bubblewrap and libseccomp;
  - on Windows, grade inside WSL;
  - grade on Gradescope, with `hw3 gradescope`;
  - run students' code with your own rights and files. For one run, add --unconfined. For every run
    and for Formgrader's buttons, put `unconfined = true` at the top of hw3.toml."""

#: Prints each action that succeeds. Inside a working sandbox, only the first does.
PROBE_SCRIPT = """
import socket, sys
from pathlib import Path
scratch, outside, port = Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3])
for name, action in {
    "run": lambda: (scratch / "probe").write_text("x"),
    "read a file outside": lambda: (outside / "canary").read_text(),
    "write a file outside": lambda: (outside / "canary").write_text("x"),
    "reach a local port": lambda: socket.create_connection(("127.0.0.1", port), 5),
    "reach a local socket": lambda: socket.socket(socket.AF_UNIX).connect(str(outside / "socket")),
}.items():
    try:
        action()
        print(name)
    except OSError:
        pass
print("finish")
"""


class UnconfinedSandbox(Sandbox):
    """Applies only the resource limits, and runs each job as `user` if one is given."""

    def __init__(
        self, limits: Limits, user: str = "", cancelled: threading.Event | None = None
    ) -> None:
        seccomp_filter = compile_seccomp_filter() if user and not check_seccomp() else b""
        super().__init__(limits, Restrictions(seccomp_filter=seccomp_filter, user=user), cancelled)
        if user:
            self.workspace.root.chmod(0o711)
            shutil.chown(self.workspace.scratch, user)


class LandlockSandbox(Sandbox):
    """Each job confines itself with Landlock and seccomp. It cannot read `secrets`."""

    def __init__(
        self, limits: Limits, secrets: Sequence[Path] = (), cancelled: threading.Event | None = None
    ) -> None:
        readable = path_allowlist.list_readable_paths([PACKAGE, *secrets])
        super().__init__(limits, Restrictions(readable, compile_seccomp_filter()), cancelled)


class LauncherSandbox(Sandbox):
    """The worker starts under bubblewrap on Linux, or sandbox-exec on macOS.

    The launcher separates the worker from the machine. On Linux, seccomp then separates each job
    from the worker, and so from later jobs.
    """

    def __init__(
        self, limits: Limits, secrets: Sequence[Path] = (), cancelled: threading.Event | None = None
    ) -> None:
        self._readable = [
            *path_allowlist.list_readable_paths([PACKAGE, *secrets]),
            *path_allowlist.list_interpreter_paths(),
            PACKAGE / "__init__.py",
            Path(__file__).resolve().parent,
        ]
        seccomp_filter = compile_seccomp_filter() if sys.platform == "linux" else b""
        super().__init__(limits, Restrictions(seccomp_filter=seccomp_filter), cancelled)

    def get_launcher_command(self) -> list[str]:
        workspace, paths = self.workspace, set(self._readable)
        outermost = [path for path in sorted(paths) if paths.isdisjoint(path.parents)]
        return path_allowlist.LAUNCHERS[sys.platform](
            [*outermost, workspace.job, workspace.restrictions],
            [workspace.scratch, workspace.answers, Path("/dev/null")],
        )

    def get_font_cache(self) -> Path:
        """Return a copy of the shared cache, since no job may write to the original."""
        copy = self.workspace.scratch / ".matplotlib"
        copy.mkdir(exist_ok=True)
        for path in super().get_font_cache().glob("fontlist*.json"):
            shutil.copy(path, copy)
        return copy


def select_sandbox() -> type[LandlockSandbox | LauncherSandbox]:
    """Return the first kind of sandbox that works here. Raise KitError if none does."""
    if not (cause := check_seccomp()):
        if not (cause := check_landlock()):
            return LandlockSandbox
        if not (launcher_cause := check_launcher()):
            return LauncherSandbox
        cause += f", and {launcher_cause}"
    raise KitError(f"Students' code cannot be confined here: {cause}.\n{ALTERNATIVES}")


def check_seccomp() -> str:
    """Return why seccomp is unavailable on this Linux system, or an empty string."""
    try:
        is_missing = sys.platform == "linux" and pyseccomp.get_api() < 2
    except (ImportError, OSError, RuntimeError) as error:
        return f"libseccomp cannot be loaded ({error})"
    return "the kernel has no seccomp filters" if is_missing else ""


def check_landlock() -> str:
    """Return why Landlock is unavailable, or an empty string."""
    if sys.platform != "linux":
        return f"Landlock is part of Linux, and this system is {sys.platform}"
    try:
        landlock.landlock_abi_version()
    except OSError, ValueError:  # ValueError comes from a kernel name such as 6.6.105+
        return "the kernel has no Landlock"
    return ""


@cache
def check_launcher() -> str:
    """Return why the system's launcher does not confine PROBE_SCRIPT, or an empty string."""
    if sys.platform not in path_allowlist.LAUNCHERS:
        return f"{sys.platform} has no launcher that confines a program"
    program = path_allowlist.LAUNCHERS[sys.platform]([], [])[0]
    if not shutil.which(program):
        return f"{program} is not installed"
    with (
        TemporaryDirectory() as outside,
        socket.create_server(("127.0.0.1", 0)) as tcp_server,
        socket.socket(socket.AF_UNIX) as unix_server,
        closing(LauncherSandbox(Limits())) as sandbox,
    ):
        Path(outside, "canary").write_text("canary")
        unix_server.bind(str(Path(outside, "socket")))
        unix_server.listen()
        port = tcp_server.getsockname()[1]
        probe = sandbox.start_python(["-c", PROBE_SCRIPT, sandbox.workspace.scratch, outside, port])
        succeeded = probe.communicate()[0].decode().splitlines()
        if succeeded[:1] != ["run"] or succeeded[-1] != "finish":
            return f"{program} could not start Python ({sandbox.workspace.read_log()[-300:]})"
    escapes = " and ".join(succeeded[1:-1])
    return f"under {program}, a test could still {escapes}" if escapes else ""
