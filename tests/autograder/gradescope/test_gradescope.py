"""Runs the package's `setup.sh` and `run_autograder` in Gradescope's directory layout."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import pytest
from grading_fixtures import (
    GD_TEMPLATE,
    LAB,
    WRONG_GD,
    LabResults,
    copy_course,
    insert_code_cell,
    make_solved_notebook,
)

from autograder.common.files import write_files
from autograder.gradescope.package import write_package

pytestmark = pytest.mark.confined

WITHOUT_LANDLOCK = """
import errno, os, sys, pyseccomp
calls = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
calls.add_rule(pyseccomp.ERRNO(errno.ENOSYS), "landlock_create_ruleset")
calls.load()
os.execv(sys.argv[1], sys.argv[1:])
"""
# SIGNED_GD is correct only if the statement in DENIAL_TEMPLATE was denied.
DENIAL_TEMPLATE = "try:\n    {}\nexcept PermissionError:\n    SIGN = 1\nelse:\n    SIGN = -1"
SIGNED_GD = GD_TEMPLATE.format("x - SIGN * step * problem.grad(x)")


@pytest.fixture(scope="module")
def packaged_course(course_template, tmp_path_factory):
    directory = tmp_path_factory.mktemp("gradescope")
    course = copy_course(course_template, directory / "course", "c.ConfinedRun.seconds = 5\n")
    assert "points to 11" in write_package(course, LAB)
    return course


@pytest.fixture
def root_directory(packaged_course):
    with tempfile.TemporaryDirectory() as name:  # other users cannot enter pytest's tmp_path
        Path(name).chmod(0o755)
        zipfile.ZipFile(packaged_course.root / "gradescope" / f"{LAB}.zip").extractall(
            f"{name}/source"
        )
        shutil.copy(Path(name, "source", "run_autograder"), name)
        Path(name, "run_autograder").chmod(0o755)
        yield Path(name)


def run_command(root_directory, *command):
    environment = os.environ | {"AUTOGRADER_DIR": str(root_directory), "PYTHONPATH": ""}
    subprocess.run(command, env=environment, check=True, cwd=root_directory)


def grade_files(root_directory, files, *wrapper):
    """Submit `files`, run the grader under the `wrapper` command, and return results.json."""
    shutil.rmtree(root_directory / "submission", ignore_errors=True)
    data = {
        name: content if isinstance(content, bytes) else json.dumps(content).encode()
        for name, content in files.items()
    }
    write_files(root_directory / "submission", data)
    run_command(root_directory, *wrapper, root_directory / "run_autograder")
    return json.loads((root_directory / "results" / "results.json").read_text("utf-8"))


def get_scores(results):
    return {test["name"]: test["score"] for test in results["tests"]}


def assert_confined(course, root_directory, *wrapper):
    for statement in (
        f"open({str(root_directory / 'source/bundle/cases/gd.json')!r})",
        f"open({str(root_directory / 'results/results.json')!r}, 'a')",
        "__import__('socket').socket()",
    ):
        notebook = insert_code_cell(
            make_solved_notebook(course, gd=SIGNED_GD), DENIAL_TEMPLATE.format(statement)
        )
        assert (
            get_scores(grade_files(root_directory, {"a.ipynb": notebook}, *wrapper))["gd"] == 2
        ), statement
        exec(f"{statement}.close()")  # the control: unconfined, it succeeds


def test_results_match_optlab_grade(packaged_course, root_directory):
    """Uses the current Python environment instead of the one that setup.sh installs."""
    (root_directory / "venv").symlink_to(sys.prefix)
    shutil.copytree(root_directory / "source" / "kit", root_directory / "kit")
    notebook = make_solved_notebook(
        packaged_course, gd=WRONG_GD, agd="def agd(problem, x0, step):\n    while True: pass"
    )
    results = LabResults.from_submissions(packaged_course, {"synthetic": notebook})
    blank = packaged_course.get_release_path(LAB).read_bytes()
    tests = grade_files(root_directory, {"lab/my lab.ipynb": notebook, "lab/blank.ipynb": blank})[
        "tests"
    ]
    assert [(test["name"], test["score"], test["max_score"], test["output"]) for test in tests] == [
        (score.question.title, round(score.points, 4), score.question.points, score.result.text)
        for score in results.get_row("synthetic").test_scores
    ]
    module = b"def move(problem, x, step): return x - step * problem.grad(x)"
    source = "from mine import move\n" + GD_TEMPLATE.format("move(problem, x, step)")
    files = {"a.ipynb": make_solved_notebook(packaged_course, gd=source), "mine.py": module}
    assert get_scores(grade_files(root_directory, files))["gd"] == 2
    assert "only report.pdf" in grade_files(root_directory, {"report.pdf": b"%PDF"})["output"]
    assert_confined(packaged_course, root_directory)


def test_fallback_result_on_startup_failure(root_directory):
    assert "not a mark" in grade_files(root_directory, {"a.ipynb": b""})["output"]


def test_package_excludes_solutions(packaged_course):
    archive = zipfile.ZipFile(packaged_course.root / "gradescope" / f"{LAB}.zip")
    assert {"setup.sh", "run_autograder"} <= set(archive.namelist())
    text = b"".join(map(archive.read, archive.namelist()))
    assert b"x - step * problem.grad(x)" not in text and b"lightly damped spring" not in text


@pytest.mark.slow
def test_setup_with_and_without_landlock(packaged_course, root_directory):
    if os.geteuid():
        pytest.skip("Gradescope runs the scripts as root")
    run_command(root_directory, "bash", root_directory / "source" / "setup.sh")
    results = grade_files(
        root_directory, {"a.ipynb": make_solved_notebook(packaged_course, compiled=True)}
    )
    assert set(get_scores(results).values()) == {2, 3, 4}
    assert_confined(packaged_course, root_directory)
    assert_confined(packaged_course, root_directory, sys.executable, "-c", WITHOUT_LANDLOCK)
