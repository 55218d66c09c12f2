#!/usr/bin/env bash
# Gradescope runs this once, as root, when it builds the image.
set -euo pipefail
umask 022
source=$(cd "$(dirname "$0")" && pwd)
root=$(dirname "$source")
env=$root/hw3-env
version=$(tr -d '[:space:]' < "$source/python-version")
cd /

# Print the first usable one of the named Pythons. It must be a final release (distributions also
# ship release candidates), and the user that runs students' code must be able to start it.
find_python() {
    local check='import ensurepip, sys
sys.exit(sys.version_info.releaselevel != "final")'
    for python in $(type -ap "$@"); do
        if chroot --userspec "nobody:$(id -g nobody)" / "$python" -c "$check" 2>/dev/null; then
            echo "$python"
            return
        fi
    done
    return 1
}

# Install a package of the distribution: the first name on Fedora and Rocky, the second on Ubuntu.
install_package() {
    if command -v dnf > /dev/null; then
        dnf install -y "$1"
    else
        apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y "$2"
    fi
}

# conda-forge has every released Python, built to run on any Linux. py-rattler installs it.
install_from_conda_forge() (
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
    python3 -m pip --version || install_package python3-pip python3-pip || exit
    python3 -m pip install --quiet --only-binary :all: --target "$scratch" 'py-rattler<0.31' || exit
    PYTHONPATH=$scratch XDG_CACHE_HOME=$scratch python3 - "$version" "$root/hw3-python" <<'PYTHON'
import asyncio, os, sys
from rattler import VirtualPackage, install, solve

async def main(version, prefix):
    specs = [f"python {version}.*"]
    packages = await solve(["conda-forge"], specs, virtual_packages=VirtualPackage.detect())
    await install(packages, prefix, show_progress=False)

asyncio.run(main(*sys.argv[1:]))
os._exit(0)  # py-rattler's threads sometimes abort an ordinary exit
PYTHON
)

# Gradescope's own programs need the system's python3, so it stays as it is. The course's version is
# looked for in the image, on conda-forge and in the distribution. No other version would do: it
# could fail a correct answer.
candidates=("python$version" "$root/hw3-python/bin/python$version")
find_python "${candidates[@]}" || install_from_conda_forge || true
find_python "${candidates[@]}" || install_package "python$version" "python$version-venv" || true
if ! python=$(find_python "${candidates[@]}"); then
    echo "Python $version could not be installed in this image. Choose a newer base image." >&2
    exit 1
fi
echo "The autograder will use $("$python" --version), at $python."

"$python" -m venv "$env"
"$env/bin/python" -m pip install --quiet --requirement "$source/requirements.txt"
# Students' code imports hw3. Only root may read the rest of the source directory.
cp -r "$source/hw3" "$("$env/bin/python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')"
chmod -R a+rX "$env"
rm -r "$source/hw3"
chmod 700 "$source"
