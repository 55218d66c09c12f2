"""Drop a process's privileges, with Linux's Landlock (files) and seccomp (system calls)."""

import ctypes
import errno
import fcntl
import os
import pwd
import resource
import signal
import socket
import struct
import sys
import tempfile
import termios
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import psutil
lazy import landlock
lazy import pyseccomp

from hw3_autograder.sandbox.limits import FILE_MB, MB, OPEN_FILES
from hw3_autograder.sandbox.workspace import Restrictions

#: What computation needs. Others, such as socket, kill, fork and chmod, fail with EPERM.
SYSTEM_CALLS = """
    read write readv writev pread64 pwrite64 lseek close dup dup2 dup3 pipe pipe2 sendfile
    stat lstat fstat newfstatat statx fstatfs access faccessat faccessat2 readlink readlinkat
    getdents getdents64 getcwd chdir fchdir fsync fdatasync ftruncate
    mkdir mkdirat rmdir unlink unlinkat rename renameat renameat2
    brk mmap munmap mremap mprotect madvise mbind membarrier
    futex set_robust_list set_tid_address rseq sched_yield sched_getaffinity getcpu
    rt_sigaction rt_sigprocmask rt_sigreturn sigaltstack restart_syscall alarm setitimer pause
    nanosleep clock_nanosleep clock_gettime clock_getres gettimeofday time times getrusage
    poll ppoll select pselect6 epoll_create1 epoll_ctl epoll_wait epoll_pwait
    getpid gettid getppid getuid geteuid getgid getegid uname sysinfo getrandom getrlimit
    sendto recvfrom getsockname exit exit_group
"""
CLONE_THREAD = 0x10000
SOCKET_TYPE_MASK = 0xF
ALL_BITS = (1 << 64) - 1
PR_SET_PDEATHSIG, PR_SET_DUMPABLE, PR_SET_SECCOMP, PR_SET_NO_NEW_PRIVS = 1, 4, 22, 38
SECCOMP_MODE_FILTER = 2
BPF_INSTRUCTION_SIZE = 8
#: threadpoolctl, and so scikit-learn, finds the loaded libraries here.
MEMORY_MAP = "/proc/self/maps"


class Confinement:
    """Rules that the worker builds once, and each of its children applies."""

    def __init__(self, restrictions: Restrictions, scratch: Path) -> None:
        self.user, self.prctl = restrictions.user, ctypes.CDLL(None).prctl
        paths = restrictions.landlock_paths
        self.file_rules = _build_file_rules(paths, scratch) if paths else None
        self.seccomp_filter = restrictions.seccomp_filter
        if self.seccomp_filter:
            self.prctl(PR_SET_DUMPABLE, 0)  # a child must not open this process's memory in /proc

    def apply(self, memory_limit: int, keep_descriptor: int) -> None:
        """Confine this process irreversibly. `memory_limit` is in bytes, above its present use."""
        self.prctl(PR_SET_DUMPABLE, 1)
        self.prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        _limit_resources(memory_limit)
        if self.user:
            _switch_user(self.user)
        if self.file_rules:
            ctypes.set_errno(0)  # the landlock package takes any leftover errno for a failure
            self.file_rules.allow(MEMORY_MAP, rules=landlock.FSAccess.READ_FILE)
            self.file_rules.apply()
            # Formatting a ModuleNotFoundError lists every entry, and fails on a forbidden one.
            sys.path[:] = filter(_is_listable, sys.path)
        if self.seccomp_filter:
            os.closerange(3, keep_descriptor)
            os.closerange(keep_descriptor + 1, 1 << 16)
            os.open(MEMORY_MAP, os.O_RDONLY)  # the rule holds only while this inode stays cached
            instruction_count = len(self.seccomp_filter) // BPF_INSTRUCTION_SIZE
            address = ctypes.cast(self.seccomp_filter, ctypes.c_void_p).value  # type: ignore[arg-type]
            program = struct.pack("HP", instruction_count, address)
            self.prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
            # Another user is already isolated, and Gradescope's host may refuse the filter.
            if self.prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, program) and not self.user:
                raise OSError("the kernel refused the seccomp filter")


def _is_listable(directory: str) -> bool:
    try:
        os.scandir(directory or os.curdir).close()
    except OSError:
        return False
    return True


def _limit_resources(memory_limit: int) -> None:
    for kind, limit in (
        (resource.RLIMIT_DATA, psutil.Process().memory_info().data + memory_limit),
        (resource.RLIMIT_FSIZE, FILE_MB * MB),
        (resource.RLIMIT_NOFILE, OPEN_FILES),
        (resource.RLIMIT_CORE, 0),
    ):
        _, hard_limit = resource.getrlimit(kind)
        limit = limit if hard_limit == resource.RLIM_INFINITY else min(limit, hard_limit)
        resource.setrlimit(kind, (limit, limit))


def _switch_user(user: str) -> None:
    account = pwd.getpwnam(user)
    os.setgroups([])
    os.setgid(account.pw_gid)
    os.setuid(account.pw_uid)
    resource.setrlimit(resource.RLIMIT_NPROC, (32, 32))


def _build_file_rules(readable: Sequence[Path], scratch: Path) -> Any:
    ctypes.set_errno(0)
    rules, access = landlock.Ruleset(), landlock.FSAccess
    for path in readable:
        if not path.is_symlink():
            rules.allow(path, rules=access.READ_FILE)
    # An import lists the directories of sys.path, of which some are only partly readable.
    partly_readable = {path.parent for path in readable} & {
        Path(entry).resolve() for entry in sys.path
    }
    for directory in {*readable, *partly_readable}:
        if directory.is_dir() and not directory.is_symlink():
            rules.allow(directory, rules=access.READ_DIR)
    rules.allow(os.devnull, rules=access.READ_FILE | access.WRITE_FILE)
    special = access.EXECUTE | access.MAKE_CHAR | access.MAKE_BLOCK | access.MAKE_SYM
    rules.allow(scratch, rules=access.all() & ~special)
    return rules


@cache
def compile_seccomp_filter() -> bytes:
    """Return the system-call allowlist as a BPF program, so that no sandbox needs libseccomp."""
    rules = pyseccomp.SyscallFilter(pyseccomp.ERRNO(errno.EPERM))

    def allow_call(name: str, *conditions: tuple[int, int, int]) -> None:
        """Allow a call if, for each (index, mask, value), argument[index] & mask == value."""
        arguments = [
            pyseccomp.Arg(index, pyseccomp.MASKED_EQ, mask, value)
            for index, mask, value in conditions
        ]
        if pyseccomp.resolve_syscall(pyseccomp.Arch.NATIVE, name) >= 0:  # else not on this CPU
            rules.add_rule(pyseccomp.ALLOW, name, *arguments)

    for name in SYSTEM_CALLS.split():
        allow_call(name)
    allow_call("clone", (0, CLONE_THREAD, CLONE_THREAD))
    rules.add_rule(pyseccomp.ERRNO(errno.ENOSYS), "clone3")  # libc then falls back to clone
    allow_call("prlimit64", (2, ALL_BITS, 0))  # to read a limit, not to set one
    # asyncio wakes its loop through a stream pair, which can reach no other address.
    allow_call(
        "socketpair", (0, ALL_BITS, socket.AF_UNIX), (1, SOCKET_TYPE_MASK, socket.SOCK_STREAM)
    )
    for name, flags_index in (("open", 1), ("openat", 2)):  # early Landlock lets a reader truncate
        allow_call(name, (flags_index, os.O_TRUNC, 0))
        allow_call(name, (flags_index, os.O_ACCMODE, os.O_WRONLY))
        allow_call(name, (flags_index, os.O_ACCMODE, os.O_RDWR))
    for command in ("F_GETFD", "F_SETFD", "F_GETFL", "F_SETFL", "F_DUPFD_CLOEXEC"):
        allow_call("fcntl", (1, ALL_BITS, getattr(fcntl, command)))  # F_SETOWN would send signals
    for request in ("TCGETS", "TIOCGWINSZ", "FIOCLEX", "FIONCLEX", "FIONBIO"):
        allow_call("ioctl", (1, ALL_BITS, getattr(termios, request)))
    with tempfile.TemporaryFile() as file:
        rules.export_bpf(file)
        file.seek(0)
        return file.read()
