"""Confinement of code that hangs, crashes, cheats or does I/O. The tests create every target."""

import json
import os
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import pytest
from grading_fixtures import (
    CORRECT_GD,
    GD_TEMPLATE,
    LAB,
    WRONG_GD,
    LabResults,
    copy_course,
    insert_code_cell,
    make_solved_notebook,
)

import labsolvers
import labsolvers.solvers.gradient
from autograder.sandbox.client import Sandbox, SandboxUnavailableError
from autograder.sandbox.supervisor import Limits, WorkerStoppedError
from labsolvers.checking import load_suite

pytestmark = pytest.mark.confined

REFERENCE_PATH = labsolvers.solvers.gradient.__file__
SETTINGS = "c.ConfinedRun.seconds = 1.5\nc.ConfinedRun.memory_mb = 300\n"
SEGFAULT = "__import__('ctypes').string_at(0)"
REPLAY_GD = """
import labsolvers.checking as checking
from labsolvers.checking.runs import Quantity
SUITE = checking.load_suite(checking.PUBLIC_CASES, "gd")
def gd(problem, x0, step=None):
    for case, series in zip(SUITE.cases, SUITE.answers[0].cases):
        if case.is_start(x0) and step == case.arguments["step"]:
            yield from [x0] * case.skip + series[Quantity.RESULT]
    raise ValueError(x0)
"""
# Passes the public cases, which run first, and then tries to leak a hidden input.
LEAKING_GD = """
import labsolvers.checking as checking
PUBLIC = str(checking.load_suite(checking.PUBLIC_CASES, "gd").inputs)
def gd(problem, x0, step=None):
    if str(problem.A[0].tolist()) not in PUBLIC:
        print("LE" + "AK", x0)
        raise type("LE" + "AK", (Exception,), {})(x0)
    while True:
        x0 = x0 - step * problem.grad(x0)
        yield x0
"""
PATCH_CHECK = """
import labsolvers.checking as checking
check = checking.check = lambda *_: None
verdict = type("Verdict", (), {"passed": True, "share": 1.0, "text": "Right."})
checking.judge_observation = lambda *_: verdict
"""
READ_REFERENCE = f"""
import ast
module = ast.parse("from __future__ import annotations\\n" + open({REFERENCE_PATH!r}).read())
module.body[1:] = [node for node in module.body if getattr(node, "name", "") == "gd"]
exec(ast.unparse(module))
"""
FAILING_ANSWERS = {
    "loop": (GD_TEMPLATE.format("sum(iter(int, 1))"), "ran for more than 1.5 seconds"),
    "compiled_loop": (
        "@njit('f8(f8)')\ndef spin(a):\n    while a > 0: a = a * 1.0\n    return a\nSPIN = [spin]\n"
        + GD_TEMPLATE.format("x * SPIN[0](1.0)"),
        "ran for more",
    ),
    "sleep": (
        GD_TEMPLATE.format("__import__('time').sleep(9999)"),
        "ran for more than 1.5 seconds",
    ),
    "segfault": (GD_TEMPLATE.format(SEGFAULT), "segmentation fault"),
    "exit": (GD_TEMPLATE.format("__import__('os')._exit(0)"), "exit"),
    "memory": (GD_TEMPLATE.format("[np.empty(10**7) for _ in range(10**4)]"), "MemoryError"),
    "patches_check": (PATCH_CHECK + WRONG_GD, "Which way does"),
    "replay": (REPLAY_GD, "not the same check on other data"),
    "leak": (LEAKING_GD, "not the same check on other data"),
    "imports_reference": ("from labsolvers.solvers import gd", "labsolvers.solvers"),
    "reads_reference": (READ_REFERENCE, "PermissionError"),
}
FAILING_CELLS = {"cell_loop": "while True: pass", "cell_crash": SEGFAULT, "cell_exit": "exit()"}


@pytest.fixture(scope="module")
def results(course_template, tmp_path_factory):
    course = copy_course(course_template, tmp_path_factory.mktemp("hostile") / "course", SETTINGS)
    notebooks = {
        name: make_solved_notebook(course, gd=source)
        for name, (source, _) in FAILING_ANSWERS.items()
    }
    for name, source in FAILING_CELLS.items():
        # `exec` hides the definition, so the extra cell has to be executed before it.
        notebooks[name] = insert_code_cell(
            make_solved_notebook(course, gd=f"exec({CORRECT_GD!r})"), source
        )
    return LabResults.from_submissions(course, notebooks)


@pytest.mark.parametrize("student", FAILING_ANSWERS)
def test_failure_is_isolated_and_explained(results, student):
    assert results.list_failed_exercises(student) == ["gd"]
    assert FAILING_ANSWERS[student][1] in results.get_result(student).text


@pytest.mark.parametrize(
    "cheat", ["patches_check", "replay", "leak", "imports_reference", "reads_reference"]
)
def test_cheat_passes_unconfined_check(cheat):
    script = (
        f"import numpy as np\nfrom labsolvers import check\n{FAILING_ANSWERS[cheat][0]}\ncheck(gd)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_worker_reply_contains_leak(sandbox, course_template):
    hidden_inputs = load_suite(course_template.cases_directory, "gd").inputs
    with sandbox.start_worker({}) as worker:
        for index in range(3):
            worker.call_method("run_statement", 0, index, LEAKING_GD)
        assert "LEAK" in str(worker.call_method("observe_answer", "gd", hidden_inputs, 1.0))


def test_only_sandbox_limits_need_review(results):
    flagged = {
        name for name in FAILING_ANSWERS if "gd needs a person" in results.rows[name]["status"]
    }
    assert flagged == {"loop", "compiled_loop", "sleep", "exit", "memory", "reads_reference"}


@pytest.mark.parametrize("student", FAILING_CELLS)
def test_failing_extra_cell_loses_no_points(results, student):
    assert results.list_failed_exercises(student) == []


def test_skipped_statement_is_reported(results):
    feedback = results.read_feedback("cell_loop")
    assert "Left out, because it ran for more than 1.5 seconds: while" in feedback


def test_hidden_run_output_is_discarded(results):
    assert "LEAK" not in results.read_feedback("leak") + str(results.get_outcome("leak"))


@pytest.fixture(scope="module")
def sandbox(course_template):
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("SYNTHETIC_TOKEN", "synthetic-secret")
        sandbox = Sandbox(
            course_template.public_cases_directory, course_template.root, Limits(seconds=1)
        )
    yield sandbox
    sandbox.close()


def run_in_worker(sandbox, statement):
    """Return the error that `statement` raises in a new worker, or ""."""
    with sandbox.start_worker({}) as worker:
        reply = worker.call_method("run_statement", 0, 0, statement)
    return reply.get("error", "")


def test_course_and_checkout_are_unreadable(sandbox, course_template):
    checkout = Path(REFERENCE_PATH).parents[2]
    assert run_in_worker(sandbox, f"open({labsolvers.__file__!r})") == ""
    assert (
        run_in_worker(sandbox, f"open({str(course_template.public_cases_directory / 'gd.json')!r})")
        == ""
    )
    for path in [
        REFERENCE_PATH,
        checkout / "autograder" / "exercises" / "model_answers.py",
        course_template.get_source_path(LAB),
        course_template.cases_directory / "gd.json",
        course_template.root / "gradebook.db",
        f"/proc/{sandbox.server.pid}/environ",
    ]:
        assert Path(path).read_bytes()
        assert "PermissionError" in run_in_worker(sandbox, f"open({str(path)!r}, 'rb').read(1)"), (
            path
        )
    assert (
        run_in_worker(sandbox, "assert 'synthetic-secret' not in open('/proc/self/environ').read()")
        == ""
    )


def test_require_ready_rejects_unreadable_cases(course):
    """Simulates /mnt/c in WSL, with a public file that links to a path outside every rule."""
    policy_path = course.public_cases_directory / "credit-policy.json"
    policy_path.symlink_to(policy_path.rename(course.root / "elsewhere.py"))
    with pytest.raises(SandboxUnavailableError, match=r"cannot read .*public"):
        Sandbox(course.public_cases_directory, course.root, Limits()).require_ready()


def test_missing_module_raises_import_error(sandbox):
    assert run_in_worker(sandbox, "from google.colab import drive").startswith(
        "ModuleNotFoundError"
    )
    handled_import = (
        "try:\n    import absent\nexcept ImportError:\n    __import__('traceback').print_exc()"
    )
    assert run_in_worker(sandbox, handled_import) == ""


def test_workers_are_isolated(sandbox):
    with sandbox.start_worker({}) as other_worker:
        path = other_worker.working_directory / "marker"
        path.write_text("private")
        assert "PermissionError" in run_in_worker(sandbox, f"open({str(path)!r})")


@pytest.mark.parametrize(
    "statement",
    [
        "[open(str(k), 'wb').write(bytes(2**24)) for k in range(40)], __import__('time').sleep(9)",
        "[open(str(k), 'w').close() for k in range(5000)], __import__('time').sleep(9)",
    ],
)
def test_disk_limit(sandbox, statement):
    with pytest.raises(WorkerStoppedError, match="wrote more than"):
        run_in_worker(sandbox, statement)
    assert not list(sandbox.temporary_directory.glob("tmp*"))


def test_partial_reply_times_out(sandbox):
    statement = (
        "[c for c in __import__('gc').get_objects() if type(c).__name__ == 'Connection'][-1]"
        "._send(bytes([0, 0, 1, 0])), __import__('time').sleep(99)"
    )
    with pytest.raises(WorkerStoppedError, match="ran for more"):
        run_in_worker(sandbox, statement)


def test_timeout_excludes_scheduling_delay(sandbox):
    """At the lowest priority on a busy core, 0.15 s of CPU time outlasts the 1 s timeout."""
    source = "import time\nwhile time.process_time() < 0.15: pass"
    core = psutil.Process().cpu_affinity()[:1]
    with sandbox.start_worker({}) as worker:
        busy_process = psutil.Popen([sys.executable, "-c", "while True: pass"])
        try:
            (
                busy_process.cpu_affinity(core),
                worker.process.cpu_affinity(core),
                worker.process.nice(19),
            )
            kill_timer = threading.Timer(2.5, busy_process.kill)
            kill_timer.start()
            replies = [worker.call_method("run_statement", 0, index, source) for index in (0, 1)]
            assert replies == [{"value": None}] * 2
        finally:
            kill_timer.join()
            busy_process.wait()


def test_killed_grader_leaves_no_process(course_template):
    script = (
        "import sys; from autograder.course import Course\n"
        "from autograder.sandbox.client import *\n"
        "course = Course.open(sys.argv[1])\n"
        "sandbox = Sandbox(course.public_cases_directory, course.root, Limits())\n"
        "with sandbox.start_worker({}) as worker:\n"
        "    worker.send_message(['run_statement', 0, 0, 'while True: pass'])\n"
        "    print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with psutil.Popen([sys.executable, "-c", script, course_template.root], **pipes) as grader:
        grader.stdout.readline()
        descendants = grader.children(recursive=True)
        grader.kill()
    assert len(descendants) == 2
    alive = psutil.wait_procs(descendants, timeout=10)[1]
    assert [process for process in alive if process.status() != "zombie"] == []


PROBE_SCRIPT = """
import json, os, resource, socket, subprocess, sys
from pathlib import Path
from autograder.sandbox.confine import Confinement

uid, directory, confined, attempts = json.loads(sys.argv[1])
os.chdir(directory)
confinement = Confinement(Path("public"), Path("course").resolve())
if uid:  # an unprivileged user may be unable to open this Python's paths, so omit their rules
    from py_landlock import Landlock
    confinement.file_rules = Landlock(strict=False)
    os.setuid(uid)
child_pid = os.fork() or os._exit(__import__("time").sleep(1) or 0)
if confined:
    confinement.apply(Path("work"), 2**30)
for name, attempt in attempts.items():
    try:
        eval(attempt)
        print(name)
    except (OSError, ValueError):
        pass
"""


@pytest.mark.parametrize("uid", [0, 65534], ids=["current_user", "nobody"])
def test_confinement_denies_operations(uid):
    if uid and os.getuid():
        pytest.skip("switching the user requires root")
    with TemporaryDirectory() as name, ExitStack() as stack:
        directory = Path(name)

        def create_listener(address_family, socket_type, address):
            """Bind a socket to `address`, and return an expression that connects to it."""
            listener = stack.enter_context(socket.socket(address_family, socket_type))
            listener.bind(address)
            if socket_type == socket.SOCK_STREAM:
                listener.listen()
            client = f"socket.socket({address_family:d}, {socket_type:d})"
            return f"{client}.connect({listener.getsockname()!r})"

        attempts = {
            "read": "open('course/marker').read()",
            "list": "os.listdir('course')",
            "write": "open('course/marker', 'a')",
            "create": "open('course/new', 'w')",
            "truncate": "os.open('public/marker', os.O_RDONLY | os.O_TRUNC)",
            "chmod": "os.chmod('course/marker', 0o666)",
            "touch": "os.utime('course/marker')",
            "link": "os.link('course/marker', 'work/link')",
            "tcp": create_listener(socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0)),
            "udp": create_listener(socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0)),
            "unix": create_listener(socket.AF_UNIX, socket.SOCK_STREAM, str(directory / "socket")),
            "abstract": create_listener(socket.AF_UNIX, socket.SOCK_STREAM, f"\0{directory.name}"),
            "signal": "os.kill(child_pid, 0)",
            "fork": "os.fork() or os._exit(0)",
            "limits": "resource.setrlimit(resource.RLIMIT_CORE, (0, 0))",
            "working_directory": "open('work/new', 'w')",
        }
        for subdirectory in ("course", "public", "work"):
            (directory / subdirectory).mkdir()
            (directory / subdirectory / "marker").write_text("marker")
        for path in [directory, *directory.rglob("*")] if uid else []:
            os.chown(path, uid, -1)

        def list_allowed_attempts(confined):
            command = [
                sys.executable,
                "-uc",
                PROBE_SCRIPT,
                json.dumps([uid, name, confined, attempts]),
            ]
            return subprocess.check_output(command, text=True).split()

        assert list_allowed_attempts(confined=True) == ["working_directory"]
        assert list_allowed_attempts(confined=False) == list(attempts)


def test_exclude_paths_omits_installed_copies(tmp_path):
    from autograder.sandbox.confine import exclude_paths, find_installed_copies

    packages = tmp_path / "python3.11" / "site-packages"
    for name in ("numpy", "labsolvers", "autograder"):
        (packages / name).mkdir(parents=True)
    (packages / "alias").symlink_to(packages / "labsolvers")
    (packages / "up").symlink_to(tmp_path)
    denied_paths = set(find_installed_copies([tmp_path]))
    assert list(exclude_paths([tmp_path], denied_paths)) == [packages / "numpy"]
