"""Fixtures for every test directory: a course, its sandbox setting, and a browser."""

import functools
import os
import shutil
import sys
from pathlib import Path

# Set before NumPy loads: tests run in parallel, and BLAS threads would oversubscribe the cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "agg")

import pytest

from autograder.course import Course

INTEGRATION_TEST_PATTERNS = (
    "**/tests/book/*",
    "**/test_exercises.py",
    "**/test_labs.py",
    "**/test_demo.py",
)


@functools.cache
def can_confine():
    """Return whether the sandbox is available. In CI on Linux, its absence is an error."""
    from autograder.sandbox.fork_server import prepare_confinement

    try:
        prepare_confinement(Path(__file__).parent, Path(__file__).parent, None)
    except Exception:
        if os.environ.get("CI") and sys.platform == "linux":
            raise
        return False
    return True


@pytest.hookimpl(tryfirst=True)  # before `-m` deselects
def pytest_collection_modifyitems(items):
    """Mark the tests that `make test-quick` omits."""
    for item in items:
        needs_course_or_browser = {"configure_sandbox", "browser"} & set(item.fixturenames)
        if needs_course_or_browser or any(map(item.path.full_match, INTEGRATION_TEST_PATTERNS)):
            item.add_marker("integration")


def pytest_runtest_setup(item):
    if item.get_closest_marker("confined") and not can_confine():
        pytest.skip("students' code cannot be confined on this system")


@pytest.fixture(scope="session")
def configure_sandbox():
    """A function that disables a course's sandbox if this system does not support it."""

    def configure_course(course):
        with course.config_path.open("a", encoding="utf-8") as config:
            config.write("" if can_confine() else "c.ConfinedRun.sandbox = False\n")
        return course

    return configure_course


@pytest.fixture(scope="session")
def course_template(tmp_path_factory, configure_sandbox):
    """A course created by `optlab init`. It is shared: tests that modify it must use `course`."""
    from autograder.authoring import init_course

    return configure_sandbox(init_course(tmp_path_factory.mktemp("template") / "course"))


@pytest.fixture
def course(course_template, tmp_path):
    return Course.open(shutil.copytree(course_template.root, tmp_path / "course"))


@pytest.fixture(scope="module")
def browser():
    """Headless Chromium, driven by Playwright. It is required in CI, and optional elsewhere."""
    from booktools.pdf import find_chromium

    path = find_chromium()
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)
