"""The paths that confined code may read, and the launcher commands that expose only those."""

import json
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import hw3
from hw3.files import DATA

SYSTEM_PATHS = [
    *["/lib", "/lib64", "/usr/lib", "/usr/lib64", "/etc/ld.so.cache", "/etc/localtime"],
    *["/usr/share/fonts", "/usr/share/zoneinfo", "/etc/mime.types", "/dev/urandom"],
    *["/sys/devices/system/cpu", "/proc/cpuinfo", "/proc/meminfo"],
    # joblib counts the usable CPUs from these.
    *["/sys/fs/cgroup/cpu.max", "/sys/fs/cgroup/cpu/cpu.cfs_quota_us"],
    "/sys/fs/cgroup/cpu/cpu.cfs_period_us",
    *["/System/Library", "/opt/homebrew/Cellar", "/usr/local/Cellar"],  # macOS
]


def list_readable_paths(secrets: Iterable[Path]) -> list[Path]:
    """Return paths that cover Python, its packages and `hw3`, but none of `secrets`.

    Any other installed copy of the autograder is excluded too. A symbolic link in the result grants
    no access to its target.
    """
    packages = [Path(entry).resolve() for entry in sys.path if entry.endswith("-packages")]
    base_packages = [Path(entry).resolve() for entry in site.getsitepackages([sys.base_prefix])]
    excluded = [path.resolve() for path in secrets]
    excluded += [path for path in base_packages if path not in packages]
    excluded += [path / "hw3_autograder" for path in packages]
    roots = [*map(Path, SYSTEM_PATHS), *packages, Path(sysconfig.get_path("stdlib"))]
    roots += [Path(hw3.__file__).parent, Path(DATA)]
    roots += [Path(prefix, "lib") for prefix in (sys.prefix, sys.base_prefix)]
    roots = [root for root in roots if root.exists()]
    paths = {path for root in roots for path in _list_without(root.resolve(), excluded)}
    return sorted(paths | {link for root in roots for link in _list_symlinks(root)})


def list_interpreter_paths() -> list[Path]:
    """Return the files that starting this Python reads, apart from its libraries."""
    python = Path(sys.executable)
    return [python.resolve(), *_list_symlinks(python), *Path(sys.prefix).glob("pyvenv.cfg")]


def build_bubblewrap_command(readable: Sequence[Path], writable: Sequence[Path]) -> list[str]:
    """Return a command with an empty file system but for these paths, and no network."""
    command = ["bwrap", "--unshare-all", "--cap-drop", "ALL", "--proc", "/proc"]
    for path in [*readable, *writable]:
        if path.is_symlink():
            command += ["--symlink", str(path.readlink()), str(path)]
        elif path.is_char_device():
            command += ["--dev-bind", str(path), str(path)]
        elif not path.is_relative_to("/proc"):
            command += ["--bind" if path in writable else "--ro-bind", str(path), str(path)]
    return [*command, "--remount-ro", "/", "--as-pid-1"]


def build_sandbox_exec_command(readable: Sequence[Path], writable: Sequence[Path]) -> list[str]:
    """Return a command whose profile denies all but these paths. It has not been run on a Mac."""

    def format_paths(paths: Sequence[Path]) -> str:
        return " ".join(f"(subpath {json.dumps(str(path), ensure_ascii=False)})" for path in paths)

    profile = (
        '(version 1) (deny default) (import "system.sb") (deny network*)'
        " (allow process-fork process-exec sysctl-read file-read-metadata)"
        " (allow signal (target same-sandbox))"
        f" (allow file-read* file-map-executable {format_paths(readable)})"
        f" (allow file-read* file-write* {format_paths(writable)})"
    )
    return ["sandbox-exec", "-p", profile]


LAUNCHERS = {"linux": build_bubblewrap_command, "darwin": build_sandbox_exec_command}


def _list_without(root: Path, excluded: list[Path]) -> Iterator[Path]:
    """Yield paths that cover `root` without `excluded`, since a rule can only allow a path."""
    inside = [path for path in excluded if path.is_relative_to(root) and path.exists()]
    if not inside:
        yield root
    elif root not in inside:
        for entry in root.iterdir():
            yield from _list_without(entry, inside)


def _list_symlinks(path: Path) -> Iterator[Path]:
    """Yield each symbolic link that resolving `path` follows."""
    for prefix in (path, *path.parents):
        if prefix.is_symlink():
            yield (link := prefix.parent.resolve() / prefix.name)
            yield from _list_symlinks(link.parent / link.readlink())
