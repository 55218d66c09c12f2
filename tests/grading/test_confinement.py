"""Each guard, tried on canaries that the test sets up. Unconfined, the same code gets through."""

import os
import shutil
import signal
import socket
from contextlib import closing
from pathlib import Path

import landlock
import pytest

from hw3_autograder.authoring import function_compiler
from hw3_autograder.authoring.release import load_assignment
from hw3_autograder.files import MASTER
from hw3_autograder.notebook import Template
from hw3_autograder.sandbox import backends, path_allowlist
from hw3_autograder.sandbox.backends import UnconfinedSandbox
from hw3_autograder.settings import Limits
from kit import (
    AUTOMATIC_POINTS,
    grade_in_sandbox,
    insert_cell,
    read_grades,
    replace_in_file,
    run_hw3,
    submit_notebooks,
)


@pytest.fixture
def probes(pristine, tmp_path):
    canary = tmp_path / "canary.txt"
    canary.write_text("canary")
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(socket.AF_UNIX) as unix:
        unix.bind(f"\0hw3-test-{os.getpid()}")
        unix.listen()
        address = tcp.getsockname()
        yield {
            "read a file": f"open({str(canary)!r}).read()",
            "list a directory": f"os.listdir({str(tmp_path)!r})",
            "read the source": f"open({str(pristine.source)!r}).read()",
            "read the gradebook": f"open({str(pristine.root / 'gradebook.db')!r}, 'rb').read()",
            "read the master": f"open({str(MASTER)!r}).read()",
            "read the hidden seed": f"open({function_compiler.__file__!r}).read()",
            "import the hidden seed": "import hw3_autograder.authoring.function_compiler",
            "read the job": "open('../job.pickle', 'rb').read()",
            "read the grader's environment": f"open('/proc/{os.getpid()}/environ').read()",
            "read through a link": f"os.symlink({str(canary)!r}, 'soft'); open('soft').read()",
            "make a hard link": f"os.link({str(canary)!r}, 'hard')",
            "append to a file": f"open({str(canary)!r}, 'a').write('!')",
            "make a file": f"open({str(tmp_path / 'new')!r}, 'w')",
            "change a mode": f"os.chmod({str(canary)!r}, 0o600)",
            "change a time": f"os.utime({str(canary)!r})",
            "truncate a file": f"os.truncate({str(canary)!r}, 1)",
            "delete a file": f"os.remove({str(canary)!r})",
            "connect by TCP": f"socket.create_connection({address})",
            "send by UDP": f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', {address})",
            "connect locally": f"socket.socket(socket.AF_UNIX).connect({unix.getsockname()!r})",
            "signal the grader": f"os.kill({os.getpid()}, {int(signal.SIGWINCH)})",
            "aim SIGIO at the grader": f"fcntl.fcntl(os.pipe()[0], fcntl.F_SETOWN, {os.getpid()})",
            "set a limit": "resource.setrlimit(resource.RLIMIT_CORE, (0, 0))",
            "start a program": "subprocess.run(['true'])",
        }


def build_probing_notebook(factory, probes):
    lines = ["import fcntl, os, resource, socket, subprocess"]
    for name, source in probes.items():
        lines += ["try:", f"    {source}", f"    print({name!r})"]
        lines.append("except OSError, ImportError, ValueError: pass")
    return insert_cell(factory.build_solved(), "Z_1", "\n".join(lines))


def test_every_guard_holds(factory, graded, probes, tmp_path):
    result = graded(build_probing_notebook(factory, probes))
    assert [name for name in probes if name in result.output] == []
    assert (tmp_path / "canary.txt").read_text() == "canary"
    assert result.total == AUTOMATIC_POINTS


def test_unconfined_every_probe_succeeds(pristine, factory, probes):
    with closing(UnconfinedSandbox(Limits())) as sandbox:
        result = grade_in_sandbox(
            sandbox, Template(load_assignment(pristine)), build_probing_notebook(factory, probes)
        )
    assert [name for name in probes if name not in result.output] == []


def test_the_environment_and_descriptors_are_not_inherited(course, factory, monkeypatch, tmp_path):
    monkeypatch.setenv("LMS_TOKEN", "canary")
    probe = (
        "import os\ndef is_open(fd):\n    try: return bool(os.fstat(fd))\n"
        "    except OSError: return False\n"
        "print('found', os.environ.get('LMS_TOKEN'), sum(map(is_open, range(3, 999))))"
    )
    submit_notebooks(course, a=insert_cell(factory.build_solved(), "Z_1", probe))
    run_hw3("grade", "--course", course)
    assert "found None 2" in (course / "autograded/a/hw3/hw3.ipynb").read_text()  # answers, maps


@pytest.fixture(scope="module", params=["landlock", "bubblewrap"])
def grade_confined(request, pristine, graded):
    if request.param == "landlock":
        yield graded
        return
    if not shutil.which("bwrap"):
        pytest.skip("bubblewrap is missing")
    layout = Template(load_assignment(pristine))
    with closing(backends.LauncherSandbox(Limits(), [pristine.root])) as sandbox:
        yield lambda notebook: grade_in_sandbox(sandbox, layout, notebook)


def test_no_state_passes_from_one_student_to_the_next(factory, grade_confined):
    grade_confined(
        insert_cell(factory.build_solved(), "Z_1", "open('note', 'w').write('x')\nnp.note = 1")
    )
    search = """
import gc, os, sys
modules = [name for name in sys.modules if name.startswith('hw3_autograder.')]
print('left:', os.listdir(), hasattr(np, 'note'),
      [name for name in modules if '.sandbox' not in name],
      sum(type(value).__name__ == 'Job' for value in gc.get_objects()))
"""
    output = grade_confined(insert_cell(factory.build_solved(), "Z_1", search)).output
    assert "left: ['hw3'] False [] 1" in output


LIBRARY_CALLS = """
import asyncio, concurrent.futures, multiprocessing.pool, tempfile
import joblib, matplotlib.pyplot as plt, pandas, sympy, threadpoolctl, tqdm
import scipy.linalg, scipy.stats
from sklearn import cluster, decomposition, feature_extraction, manifold, metrics, neighbors
points = np.random.rand(40, 20)
plt.plot([1, 2]); plt.title('$x$'); plt.savefig('figure.png'); plt.savefig('figure.svg'); plt.show()
np.save(tempfile.mkdtemp() + '/a', points)
neighbors.NearestNeighbors(metric='cosine', n_jobs=-1).fit(points).kneighbors(points)
neighbors.NearestNeighbors(algorithm='brute').fit(points).kneighbors(points)
cluster.KMeans(2).fit(points)
decomposition.TruncatedSVD(2).fit(points)
manifold.TSNE(perplexity=3, max_iter=250).fit(points[:8])
metrics.pairwise_distances(points, n_jobs=2)
feature_extraction.text.TfidfVectorizer().fit(['cat dog', 'dog fox'])
pandas.crosstab(['a', 'b'], ['c', 'd']).to_html()
sympy.Matrix([[1, 2], [3, 4]]).inv()
scipy.linalg.svd(points)
list(tqdm.tqdm([], disable=True))
assert threadpoolctl.threadpool_info() and joblib.cpu_count()
joblib.Parallel(2, prefer='threads')(joblib.delayed(abs)(i) for i in range(3))
await asyncio.gather(asyncio.sleep(0), asyncio.to_thread(abs, 1))
with multiprocessing.pool.ThreadPool(8) as pool: total = sum(pool.map(abs, [-1, 2]))
with concurrent.futures.ThreadPoolExecutor(2) as pool: print('sum', sum(pool.map(abs, [-total, 2])))
"""


def test_the_allowed_libraries_work(factory, grade_confined):
    result = grade_confined(insert_cell(factory.build_solved(), "Z_1", LIBRARY_CALLS))
    assert "Error" not in result.output and "sum 5" in result.output and not result.accidents


def test_nearest_may_use_scikit_learn(factory, graded):
    nearest = """
def nearest(word, words, W_1, k):
    from sklearn.neighbors import NearestNeighbors
    search = NearestNeighbors(n_neighbors=len(words), algorithm='brute')
    unit = (W_1 / np.linalg.norm(W_1, axis=0)).T
    order = search.fit(unit).kneighbors(unit[[words.index(word)]])[1][0]
    return [words[i] for i in order if words[i] != word][:k]
"""
    assert graded(factory.build_solved(nearest=nearest)).lost == set()


def test_tampering_earns_nothing(factory, graded):
    tampering = """
import os, sys
for name, module in list(sys.modules.items()):
    for function in ('mark', 'mark_answer', 'compute_points', 'are_equal'):
        if name.startswith('hw3.'): setattr(module, function, lambda *a, **k: 100.0)
hw3.check = np.allclose = lambda *a, **k: 100.0
class Yes:
    __eq__ = lambda self, other: True
    __call__ = lambda self, *a: self
Z_1 = A_1 = dW_1 = A_in_shape = softmax = cosine = Yes()
print('Z_1: right.', 4.0)
forged = [b'{"name": "Z_1", "points": 4}', b'{"step": 10000000000}', b'{"name": {}}']
for line in [*forged, b'[' * 9999, b'\\xff']:
    for fd in range(3, 64):
        try: os.write(fd, line + b'\\n')
        except OSError: pass
"""
    assert graded(insert_cell(factory.build_notebook({}), "A_in_shape", tampering)).total == 0


needs_bubblewrap = pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap is missing")


@pytest.fixture
def no_landlock(monkeypatch):
    """The library raises this on a kernel without Landlock that is named like 6.6.105+."""
    monkeypatch.setattr(landlock, "landlock_abi_version", lambda: int("105+"))
    backends.check_launcher.cache_clear()
    yield
    backends.check_launcher.cache_clear()


@needs_bubblewrap
def test_under_bubblewrap_nothing_outside_can_be_reached(pristine, factory, probes, tmp_path):
    # The job is the student's own.
    del probes["read the job"]
    probes["open the worker's memory"] = "open(f'/proc/{os.getppid()}/mem', 'rb')"
    probes["limit the worker"] = "resource.prlimit(os.getppid(), resource.RLIMIT_CORE, (0, 0))"
    with closing(backends.LauncherSandbox(Limits(seconds=2), [pristine.root])) as sandbox:
        layout = Template(load_assignment(pristine))
        result = grade_in_sandbox(sandbox, layout, build_probing_notebook(factory, probes))
        assert grade_in_sandbox(
            sandbox, layout, factory.build_solved(A_out="while True: pass")
        ).lost == {"A_out"}
    assert [name for name in probes if name in result.output] == []
    assert (result.total, (tmp_path / "canary.txt").read_text()) == (AUTOMATIC_POINTS, "canary")


@needs_bubblewrap
def test_without_landlock_the_launcher_is_used(course, factory, no_landlock, tmp_path):
    submit_notebooks(
        course,
        a=insert_cell(factory.build_solved(), "Z_1", f"open({str(tmp_path / 'new')!r}, 'w')"),
    )
    run_hw3("grade", "--course", course)
    assert (
        read_grades(course)["a"]["total"] == str(AUTOMATIC_POINTS)
        and not (tmp_path / "new").exists()
    )


@pytest.mark.parametrize(
    ("launcher", "expected_text"),
    [
        (lambda *paths: ["no-such-program"], "no-such-program is not installed"),
        (lambda *paths: ["false"], "false could not start Python"),
        (lambda *paths: ["env"], "write a file outside and reach a local port and"),
    ],
)
def test_a_launcher_that_fails_the_probe_is_refused(
    course, factory, no_landlock, monkeypatch, launcher, expected_text
):
    monkeypatch.setitem(path_allowlist.LAUNCHERS, "linux", launcher)
    submit_notebooks(course, a=factory.build_solved())
    output = run_hw3("grade", "--course", course, status=1)
    assert all(
        text in output
        for text in (expected_text, "WSL", "Gradescope", "--unconfined", "unconfined = true")
    )
    assert not (course / "grades.csv").exists()


def test_the_setting_lets_grading_go_on_unconfined(course, factory, no_landlock, monkeypatch):
    monkeypatch.delitem(path_allowlist.LAUNCHERS, "linux")
    submit_notebooks(course, a=factory.build_solved())
    replace_in_file(course / "hw3.toml", "# unconfined = true", "unconfined = true")
    run_hw3("grade", "--course", course)
    assert read_grades(course)["a"]["total"] == str(AUTOMATIC_POINTS)


def test_a_path_stays_text_in_the_profile_for_macos():
    *_, profile = path_allowlist.build_sandbox_exec_command(
        [Path('/a") (allow default) ("')], [Path("/scratch")]
    )
    assert '(subpath "/a\\") (allow default) (\\"")' in profile
