"""An accident costs only its own item, with confinement and without."""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing

import psutil
import pytest

from hw3_autograder.authoring.release import load_assignment
from hw3_autograder.notebook import Template
from hw3_autograder.sandbox.backends import LandlockSandbox, UnconfinedSandbox
from hw3_autograder.settings import Limits
from kit import AUTOMATIC_POINTS, grade_in_sandbox, insert_cell

ACCIDENTS = {
    "loop": ("while True: pass", "more than 1.5 seconds"),
    "loop that catches exceptions": (
        "while True:\n    try:\n        while True: pass\n    except BaseException: pass",
        "seconds",
    ),
    "sleep": ("__import__('time').sleep(1e6)", "seconds"),
    "input": ("A_out = input()", "EOFError"),
    "exit": ("exit()", "SystemExit"),
    "hard exit": ("__import__('os')._exit(0)", "ended the Python process"),
    "crash": ("__import__('ctypes').string_at(0)", "crashed"),
    "memory": ("arrays = [np.ones(10**6) for _ in range(10**6)]", "300 MB of memory"),
    "disk": ("for i in range(10**6): open(str(i), 'wb').write(bytes(10**7))", "too much to disk"),
    "one file": ("open('big', 'wb').write(bytes(10**8))", "File too large"),
    "nested directories": (
        "import os\nwhile True: os.mkdir('d'); os.chdir('d')",
        "too much to disk",
    ),
    "recursion": ("A_out = (lambda f: f(f))(lambda f: f(f))", "RecursionError"),
    "processes": (
        "import os\nfor _ in range(40):\n    if not os.fork(): __import__('time').sleep(99)",
        "PermissionError",
    ),
}


@pytest.mark.parametrize("accident", ACCIDENTS)
def test_an_accident_in_an_answer(factory, graded, accident):
    source, expected_text = ACCIDENTS[accident]
    result = graded(factory.build_solved(A_out=source))
    assert result.lost == {"A_out"}
    assert expected_text in result.items["A_out"].explanation[0]


@pytest.mark.parametrize(
    "body", ["while True: pass", "__import__('os').abort()", "exit()", "input()"]
)
def test_an_accident_inside_a_function_that_another_calls(factory, graded, body):
    result = graded(factory.build_solved(softmax=f"def softmax(Z):\n    {body}"))
    assert result.lost == {"softmax"}
    assert result.items["softmax"].explanation


@pytest.mark.parametrize(
    "source",
    [
        "for i in range(1100): open(f'file{i}', 'w').close()",
        "for i in range(7): open(f'file{i}', 'wb').truncate(16 << 20)",
    ],
)
def test_the_disk_quota_blames_the_statement_that_exceeded_it(factory, graded, source):
    result = graded(insert_cell(factory.build_solved(), "A_in_shape-answer", source))
    assert result.total == AUTOMATIC_POINTS
    assert result.accidents.count("too much to disk") == 1 and "A_in_shape" in result.accidents


def test_100_MB_of_output(factory, graded):
    result = graded(
        insert_cell(factory.build_solved(), "Z_1", "for _ in range(100): print('x' * 10**6)")
    )
    assert result.total == AUTOMATIC_POINTS and len(result.output) < 10_000


def test_closing_and_replacing_the_streams(factory, graded):
    source = "import os, sys\nsys.stdout.close()\nsys.stderr = None\nos.closerange(0, 99)"
    assert graded(insert_cell(factory.build_solved(), "Z_1", source)).total == AUTOMATIC_POINTS


def test_too_many_accidents_are_left_to_a_person(factory, graded):
    crashes = "import os\n" + "os._exit(1)\n" * 30
    result = graded(insert_cell(factory.build_solved(), "A_1-answer", crashes))
    assert result.total == 11
    assert "stopped for good" in result.items["A_1"].question


def test_a_missing_package_is_left_to_a_person(factory, graded):
    result = graded(factory.build_solved(cosine="def cosine(u, v):\n    import my_tools"))
    assert "my_tools" in result.items["cosine"].question
    assert not result.accidents


def test_unseeded_randomness_gives_one_result(factory, graded):
    source = (
        "import random, os\nnp.random.seed()\nrandom.seed()\n"
        "print(np.random.rand(), random.random(),"
        " np.random.default_rng().random(), random.Random().random(), os.urandom(4), {*'abcdef'})"
    )
    first, second = (
        graded(insert_cell(factory.build_solved(), "Z_1", source)).output for _ in range(2)
    )
    assert first == second and "b'" in first.replace('b"', "b'")


def test_waiting_for_a_busy_processor_is_not_a_time_out(pristine, factory):
    """The student's 0.3 s of work shares one core with enough others to take several seconds."""
    work = (
        "import time\nstart = time.process_time()\nwhile time.process_time() < start + 0.3: pass\n"
    )
    notebook = factory.build_solved(A_out=work + "A_out = hw3.relu(Z_out)")
    with closing(LandlockSandbox(Limits(seconds=1))) as sandbox:
        layout = Template(load_assignment(pristine))
        grade_in_sandbox(sandbox, layout, factory.build_solved())
        busy_loops = [
            subprocess.Popen(["sh", "-c", "while :; do :; done"], start_new_session=True)
            for _ in range(6)
        ]
        try:
            for process in (*busy_loops, sandbox.worker):
                os.sched_setaffinity(process.pid, [min(os.sched_getaffinity(0))])
            result = grade_in_sandbox(sandbox, layout, notebook)
        finally:
            for busy_loop in busy_loops:
                busy_loop.kill()
                busy_loop.wait()
    assert result.total == AUTOMATIC_POINTS and not result.accidents


def test_a_child_that_is_killed_from_outside_is_not_blamed(pristine, factory):
    with closing(LandlockSandbox(Limits())) as sandbox:

        def kill_once():
            while not (sandbox.workspace.scratch / "here").exists():
                time.sleep(0.01)
            psutil.Process(sandbox.worker.pid).children()[0].send_signal(signal.SIGKILL)

        threading.Thread(target=kill_once, daemon=True).start()
        slow = "A_out = [open('here', 'w'), __import__('time').sleep(2), hw3.relu(Z_out)][-1]"
        assert (
            grade_in_sandbox(
                sandbox, Template(load_assignment(pristine)), factory.build_solved(A_out=slow)
            ).total
            == AUTOMATIC_POINTS
        )


@pytest.mark.parametrize("has_fork", [True, False])
def test_unconfined_leaves_no_process_or_file(pristine, factory, monkeypatch, has_fork):
    if not has_fork:
        monkeypatch.delattr(os, "fork")
    marker = f"stray-{os.getpid()}"
    spawn = f"[{sys.executable!r}, '-c', 'import time; time.sleep(99)', {marker!r}]"
    notebook = factory.build_solved(
        A_out="while True: pass",
        b_1_new=f"import subprocess\nsubprocess.Popen({spawn}, start_new_session=True)",
    )
    with closing(UnconfinedSandbox(Limits(seconds=1.5))) as sandbox:
        result = grade_in_sandbox(sandbox, Template(load_assignment(pristine)), notebook)
    assert result.lost == {"A_out", "b_1_new"}
    assert not [
        process
        for process in psutil.process_iter(["cmdline"])
        if marker in (process.info["cmdline"] or [])
    ]
    assert not sandbox.workspace.root.exists()
