"""Time the marking page and formgrader in Chromium.

    python benchmarks/marking.py --size 2000

Only latency is timed: from the key press that grades one answer until the next is displayed.
"""

import argparse
import os
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

from autograder.authoring import init_course
from autograder.course import Course
from autograder.demo import write_synthetic_class
from autograder.gradebook.sync import open_gradebook
from autograder.grading.batch import grade_lab
from autograder.marking.server import load_or_create_token

LAB = "lab1_gradient"
READING_SECONDS = 0.3  # for each answer; much less than a marker needs
ANSWER_SELECTOR = "#workspace[data-group-key]:not([data-group-key=''])"
# Presses F, and returns the seconds until the next answer is displayed and the grade is saved.
GRADE_ANSWER_SCRIPT = """async () => {
    const { dataset } = document.getElementById("workspace");
    const waitForFrame = () => new Promise(requestAnimationFrame);
    const previousKey = dataset.groupKey;
    const startTime = performance.now();
    document.body.dispatchEvent(new KeyboardEvent("keydown", {key: "f", bubbles: true}));
    do await waitForFrame(); while ([previousKey, ""].includes(dataset.groupKey));
    const displayTime = performance.now();
    while (document.getElementById("save-status").textContent !== "Saved") await waitForFrame();
    return [(displayTime - startTime) / 1000, (performance.now() - startTime) / 1000];
}"""


@contextmanager
def run_server(course: Course, *command: str) -> Iterator[str]:
    """Run Python with the arguments `command` on a free port, and yield the base URL."""
    with socket.socket() as port_finder:
        port_finder.bind(("127.0.0.1", 0))
        port = port_finder.getsockname()[1]
    discard_output = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(
        [sys.executable, *command, f"--port={port}"], cwd=course.root, **discard_output
    ) as process:
        try:
            while process.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


def time_page(course: Course, tab: Page) -> None:
    start_time = time.perf_counter()
    command = "-c", "from autograder.cli import main; main()", "mark", LAB, "--no-browser"
    with run_server(course, *command) as base_url:
        tab.goto(f"{base_url}/?token={load_or_create_token(course)}")
        tab.wait_for_selector(ANSWER_SELECTOR)
        print(f"optlab mark: first answer after {time.perf_counter() - start_time:.1f} s")
        durations = []
        for _ in range(50):
            time.sleep(READING_SECONDS)
            durations.append(tab.evaluate(GRADE_ANSWER_SCRIPT))
    for label, seconds in zip(
        ("the next answer", "saved"), zip(*durations, strict=True), strict=True
    ):
        print(f"  {label}: median {statistics.median(seconds):.3f} s, worst {max(seconds):.3f} s")


def time_formgrader(course: Course, tab: Page) -> None:
    with open_gradebook(course, LAB) as session:
        notebook_id = next(iter(session.nbgrader_tables.get_submissions().values())).notebook_id
        cell_ids = [question.cell for question in session.get_questions() if not question.is_test]
    options = "--ip=127.0.0.1", "--allow-root", "--IdentityProvider.token=synthetic"
    with run_server(course, "-m", "jupyter_server", *options) as base_url:
        # Block formgrader's request for MathJax, so that the CDN's latency is not timed.
        tab.route(lambda url: not url.startswith(base_url), lambda route: route.abort())
        tab.goto(f"{base_url}/api?token=synthetic")
        tab.goto(f"{base_url}/formgrader/submissions/{notebook_id}/?token=synthetic", timeout=0)
        durations = []
        for _ in range(5):
            start_time = time.perf_counter()
            for cell_id in cell_ids:
                # formgrader saves only a change, and a reused course may have this mark already.
                points = "1" if tab.input_value(f"input#{cell_id}") == "1.5" else "1.5"
                with tab.expect_response(lambda response: response.request.method == "PUT"):
                    tab.fill(f"input#{cell_id}", points)
                    tab.locator(f"input#{cell_id}").blur()
            tab.click("li.next a", timeout=0)
            tab.wait_for_load_state("networkidle")
            durations.append((time.perf_counter() - start_time) / len(cell_ids))
    print(f"formgrader: median {statistics.median(durations):.2f} s an answer")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=200, help="number of students")
    parser.add_argument(
        "--course-directory", type=Path, help="keep the graded course here for the next run"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory, sync_playwright() as playwright:
        os.environ |= {
            f"JUPYTER_{kind}_DIR": temporary_directory for kind in ("CONFIG", "DATA", "RUNTIME")
        }
        course_directory = options.course_directory or Path(temporary_directory, "course")
        if not course_directory.exists():
            write_synthetic_class(
                init_course(course_directory), LAB, Path(temporary_directory, "work"), options.size
            )
            grade_lab(Course.open(course_directory), LAB, Path(temporary_directory, "work"))
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        time_page(Course.open(course_directory), browser.new_page())
        time_formgrader(Course.open(course_directory), browser.new_page())


if __name__ == "__main__":
    main()
